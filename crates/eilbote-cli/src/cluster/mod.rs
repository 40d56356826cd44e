//! The cluster that a command works with, and the first contact with it.

mod args;
mod layout;
mod trouble;

use std::time::Duration;

use eilbote::client::Connection;
use eilbote::{Address, Config};
use eilbote_broker::{Broker, Options};

use crate::console::{self, counted};
use crate::failure::{Exit, Result};
pub use args::{ClusterArgs, ConfigArgs};
pub use layout::{IfMissing, Layout, describe, no_such_partition, topic_name};
pub use trouble::{Attempt, Trouble, retry};

pub struct Cluster {
    pub config: Config,
    /// How long to try when nothing answers.
    pub patience: Duration,
    _local: Option<Broker>,
}

impl Cluster {
    /// Starts the broker if it is a local one. It makes no connection yet.
    pub fn open(args: &ClusterArgs, mut config: Config) -> Result<Self> {
        let options = |dir| Options { partitions: args.partitions.unwrap_or(1), ..Options::new(dir) };
        let local = args.local.as_ref().map(|dir| Broker::start(options(dir))).transpose()?;
        if let Some(broker) = &local {
            config.set("bootstrap.servers", broker.address().to_string())?;
        }
        if config.get("bootstrap.servers").is_none() {
            return Err(Exit::Usage.because("name a cluster with -b HOSTS, or a folder with --local DIR"));
        }
        config.validate()?;
        Ok(Self { config, patience: args.connect_timeout, _local: local })
    }

    /// For commands that only look, and should not make a broker's folder of a mistyped name.
    pub fn open_existing(args: &ClusterArgs) -> Result<Self> {
        match &args.local {
            Some(dir) if !dir.is_dir() => Err(Exit::Failed.because("there is no such folder").about(dir.display())),
            Some(dir) if !dir.join("eilbote-format").exists() => {
                Err(Exit::Failed.because("no broker has kept records in this folder").about(dir.display()))
            }
            _ => Self::open(args, args.config.load()?),
        }
    }

    /// Waits until a broker answers.
    pub fn reach(&self) -> Result<()> {
        retry(self.patience, |left| Ok(Connection::bootstrap(&self.config, left).map(drop)?))
    }

    /// Waits until records can go to `topic`, and returns its number of partitions. It says so if that creates it.
    pub fn prepare_topic(&self, topic: &str) -> Result<usize> {
        let may_create = self.setting("allow.auto.create.topics").unwrap_or(true);
        let mut was_missing = false;
        let count = retry(self.patience, |left| {
            let mut connection = Connection::bootstrap(&self.config, left)?;
            let mut layout = describe(&mut connection, topic, IfMissing::Leave)?;
            if layout.is_none() && may_create {
                was_missing = true;
                layout = describe(&mut connection, topic, IfMissing::Create)?;
            }
            let missing = || Trouble::Passing(format!("topic {topic} does not exist, and is not created on demand"));
            let layout = layout.ok_or_else(missing)?;
            self.reach_a_leader(topic, &layout, connection.address(), left).map(|()| layout.len())
        })?;
        if was_missing {
            console::note(format_args!("Created topic {topic} with {}.", counted(count as u64, "partition")));
        }
        Ok(count)
    }

    /// A broker in a container often answers, and then names an address that only the container can reach.
    fn reach_a_leader(&self, topic: &str, layout: &Layout, reached: &Address, left: Duration) -> Attempt<()> {
        let mut leaders: Vec<_> = layout.values().flatten().collect();
        if leaders.contains(&reached) {
            return Ok(());
        }
        leaders.sort_by_key(|leader| (&leader.host, leader.port));
        leaders.dedup();
        let mut cause = format!("no partition of topic {topic} has a leader");
        for leader in &leaders {
            match Connection::open(&self.config, leader, left / leaders.len() as u32).map_err(Trouble::from) {
                Err(Trouble::Passing(error)) => {
                    cause = format!("{reached} answers, but no leader of {topic} at its advertised address: {error}");
                }
                opened => return opened.map(drop),
            }
        }
        Err(Trouble::Passing(cause))
    }

    /// The value that a setting has in effect.
    pub fn setting<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.config.entries().into_iter().find(|entry| entry.key == key)?.value.parse().ok()
    }
}
