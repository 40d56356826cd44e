//! The readiness check: each step from a name to a topic, for every broker.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::MetadataRequest;
use eilbote_wire::protocol::messages::metadata_response::MetadataResponseTopic;

use super::background::{in_background, in_parallel};
use super::connection::Connection;
use super::metadata::Metadata;
use crate::cluster::{METADATA_VERSIONS, metadata};
use crate::config::{Address, Config, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::net::Step;

/// The bit for writing among a topic's authorized operations.
const WRITE: i32 = 1 << 4;

/// How one step went.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finding {
    /// What was tried.
    pub step: Step,
    /// The broker it was tried on.
    pub address: Address,
    /// What was found, or what failed and what to change.
    pub outcome: Result<String>,
}

/// One line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outcome {
            Ok(found) => write!(f, "ok      {:<8}  {}: {found}", self.step, self.address),
            Err(error) => write!(f, "FAILED  {:<8}  {error}", self.step),
        }
    }
}

/// What [`check`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// Broker by broker, up to the first step that failed on each. The topics come last.
    pub steps: Vec<Finding>,
}

impl Report {
    /// The first failure, if there is one.
    pub fn result(&self) -> Result<()> {
        self.steps.iter().try_for_each(|finding| finding.outcome.clone().map(drop))
    }
}

/// A line for each step.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}

/// Finds out whether a producer with `config` could write to `topics`, and if not, why. It writes and creates nothing.
///
/// It walks DNS, TCP, TLS, the login and metadata on each of `bootstrap.servers`, then on every broker that they
/// advertise. `timeout` applies to each connection and each request. The call itself only fails for a configuration
/// that cannot be used; what the cluster gets wrong is in the report.
///
/// It runs on any executor. If the future is dropped, the check ends in the background.
///
/// ```no_run
/// # async fn example(config: eilbote::Config) -> eilbote::Result<()> {
/// let report = eilbote::client::check(&config, &["orders"], std::time::Duration::from_secs(5)).await?;
/// print!("{report}");
/// report.result()
/// # }
/// ```
pub async fn check(config: &Config, topics: &[&str], timeout: Duration) -> Result<Report> {
    let checker = Checker::new(config, topics, timeout)?;
    in_background("check", move || checker.run()).await
}

/// Like [`check`], on the calling thread.
pub fn check_blocking(config: &Config, topics: &[&str], timeout: Duration) -> Result<Report> {
    Checker::new(config, topics, timeout)?.run()
}

struct Checker {
    settings: Arc<Settings>,
    topics: Vec<String>,
    timeout: Duration,
}

/// The steps at one broker, and its metadata if they all passed.
struct Visit {
    address: Address,
    steps: Vec<Finding>,
    metadata: Option<Metadata>,
}

impl Visit {
    fn note(&mut self, step: Step, outcome: Result<String>) {
        self.steps.push(Finding { step, address: self.address.clone(), outcome });
    }
}

impl Checker {
    fn new(config: &Config, topics: &[&str], timeout: Duration) -> Result<Self> {
        Ok(Self {
            settings: Arc::new(config.settings()?),
            topics: topics.iter().map(|it| it.to_string()).collect(),
            timeout,
        })
    }

    fn run(self) -> Result<Report> {
        let Settings { bootstrap, cluster_id, pin_cluster, .. } = &*self.settings;
        let mut visits = self.visit_all(bootstrap)?;
        let Some(metadata) = visits.iter().find_map(|it| it.metadata.clone()) else {
            return Ok(Report { steps: visits.into_iter().flat_map(|visit| visit.steps).collect() });
        };
        let others: Vec<_> = metadata.addresses().filter(|address| !bootstrap.contains(address)).collect();
        visits.extend(self.visit_all(&others)?.into_iter().map(blame_advertisement));

        let Metadata { response, source } = metadata;
        let expected = cluster_id.as_deref().or(response.cluster_id.as_deref()).filter(|_| *pin_cluster);
        let mut steps = Vec::new();
        for mut visit in visits {
            if let Some(metadata) = visit.metadata.take() {
                visit.note(Step::Metadata, judge_cluster(&metadata, expected));
            }
            steps.append(&mut visit.steps);
        }
        let topics = response.topics.iter().filter(|_| !self.topics.is_empty());
        steps.extend(topics.map(|it| Finding { step: Step::Topic, address: source.clone(), outcome: judge_topic(it) }));
        Ok(Report { steps })
    }

    fn visit_all(&self, addresses: &[Address]) -> Result<Vec<Visit>> {
        in_parallel(addresses, |address| self.visit(address))?.into_iter().collect()
    }

    fn visit(&self, address: &Address) -> Result<Visit> {
        let mut visit = Visit { address: address.clone(), steps: Vec::new(), metadata: None };
        let mut connection = Connection::new(self.settings.clone(), address.clone(), self.timeout)?;
        let outcome = connection.connect();
        let outcome = outcome.and_then(|()| self.ask(&mut connection).map_err(|error| (Step::Metadata, error)));
        // A missing login or client certificate only shows at the next request.
        let outcome = outcome.map_err(|(step, error)| match error.kind() {
            ErrorKind::Tls if step <= Step::Kafka => (Step::Tls, error),
            ErrorKind::Authentication => (Step::Sasl, error),
            _ => (step, error),
        });
        let reached = outcome.as_ref().map_or_else(|(step, _)| *step, |_| Step::Metadata);
        for (step, found) in self.successes(address).filter(|(step, _)| *step < reached) {
            visit.note(step, Ok(found));
        }
        match outcome {
            Ok(metadata) => visit.metadata = Some(metadata),
            Err((step, error)) => visit.note(step, Err(advised(step, error))),
        }
        Ok(visit)
    }

    /// The steps of connecting that apply, each with what its success means.
    fn successes(&self, address: &Address) -> impl Iterator<Item = (Step, String)> {
        use crate::config::tls::Verify;
        let target = self.settings.rewrites.apply(address);
        let tls = self.settings.tls.as_ref().map(|tls| match tls.verify {
            Verify::ChainAndName => "the certificate is trusted and names this host",
            Verify::Chain => "the certificate is trusted; its host name is not checked",
            Verify::Nothing => "encrypted, but the certificate is not checked",
        });
        let steps = [
            (Step::Dns, target.host.parse::<std::net::IpAddr>().is_err().then(|| format!("{} resolves", target.host))),
            (
                Step::Tcp,
                Some(if target == *address { "connected".into() } else { format!("connected through {target}") }),
            ),
            (Step::Tls, tls.map(Into::into)),
            (Step::Kafka, Some("it speaks Kafka's protocol".into())),
            (Step::Sasl, self.settings.sasl.as_ref().map(|_| "logged in".into())),
        ];
        steps.into_iter().filter_map(|(step, found)| Some((step, found?)))
    }

    fn ask(&self, connection: &mut Connection) -> Result<Metadata> {
        let tells_rights = connection.version::<MetadataRequest>(METADATA_VERSIONS)? >= 8;
        connection.metadata(&metadata::request(&self.topics).with_include_topic_authorized_operations(tells_rights))
    }
}

/// Errors of other kinds bring their own advice.
fn advised(step: Step, error: Error) -> Error {
    let advice = match step {
        _ if error.kind() != ErrorKind::Connection => return error,
        Step::Dns => "check the spelling, and that this machine can see the name",
        Step::Tcp => "check that the broker runs, the port, and any firewall",
        _ => "check that this is Kafka's port, and security.protocol",
    };
    Error::new(error.kind(), format!("{error}; {advice}"))
}

/// The commonest mistake of all: a broker that can be reached, and that names an address which cannot.
fn blame_advertisement(mut visit: Visit) -> Visit {
    if let Some(Finding { step: Step::Dns | Step::Tcp, outcome: Err(error), .. }) = visit.steps.last_mut() {
        let advice = "the cluster advertises this address: correct advertised.listeners, or set broker.address.rewrite";
        *error = Error::new(error.kind(), format!("{error}; {advice}"));
    }
    visit
}

fn judge_cluster(Metadata { response, source }: &Metadata, expected: Option<&str>) -> Result<String> {
    expected.map_or(Ok(()), |expected| metadata::check_cluster(source, response, expected))?;
    let id = response.cluster_id.as_deref().unwrap_or("without an id");
    Ok(format!("cluster {id} with {}", counted(response.brokers.len(), "broker")))
}

fn judge_topic(topic: &MetadataResponseTopic) -> Result<String> {
    let name = topic.name.as_ref().map_or("", |name| name.as_str());
    let leaderless = topic.partitions.iter().filter(|partition| *partition.leader_id < 0).count();
    // The field holds `i32::MIN` if the broker does not say.
    let may_write = topic.topic_authorized_operations == i32::MIN || topic.topic_authorized_operations & WRITE != 0;
    match ResponseError::try_from_code(topic.error_code) {
        Some(ResponseError::UnknownTopicOrPartition) => {
            let message = format!("topic {name} does not exist; create it, unless brokers create topics on first use");
            Err(Error::new(ErrorKind::Broker, message))
        }
        Some(_) => Err(Error::from_broker(format_args!("topic {name}"), topic.error_code, None)),
        None if !may_write => Err(Error::new(ErrorKind::Authorization, format!("topic {name} may not be written to"))),
        None if leaderless > 0 => {
            let message =
                format!("topic {name} has {} without a leader; a broker is down", counted(leaderless, "partition"));
            Err(Error::new(ErrorKind::Broker, message))
        }
        None => Ok(format!("{name} has {}, each with a leader", counted(topic.partitions.len(), "partition"))),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
