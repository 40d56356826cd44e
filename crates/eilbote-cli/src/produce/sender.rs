//! Completes each record with what the command line says, and sends it.

use std::borrow::Cow;
use std::collections::HashMap;

use eilbote::{Delivery, ErrorKind, Producer, Record, Spool, Transaction};

use super::args::Args;
use super::ledger::{Ledger, is_own_fault};
use super::tally::Tally;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::format::Entry;
use crate::parse;

/// Where records go.
#[derive(Clone, Copy)]
pub enum Outlet<'a> {
    Producer(&'a Producer),
    Transaction(&'a Transaction<'a>),
    Spool(&'a Spool),
}

impl Outlet<'_> {
    /// A spool answers for its records itself, so they have no delivery.
    #[inline(always)]
    fn send(self, record: &Record<'_>) -> eilbote::Result<Option<Delivery>> {
        match self {
            Self::Producer(producer) => producer.send_blocking(record).map(Some),
            Self::Transaction(transaction) => transaction.send_blocking(record).map(Some),
            Self::Spool(spool) => spool.enqueue_blocking(record).map(|()| None),
        }
    }

    fn has_full_disk(self) -> bool {
        matches!(self, Self::Spool(spool) if spool.stats().trouble.is_some_and(|it| it.kind() == ErrorKind::SpoolFull))
    }

    /// Brings `ledger` up to date.
    pub fn report_to(self, ledger: &mut Ledger<'_>) {
        match self {
            Self::Producer(_) | Self::Transaction(_) => ledger.settle(),
            Self::Spool(spool) => ledger.follow_spool(&spool.stats()),
        }
    }
}

/// Why a record was not taken.
pub enum Refusal {
    /// Others may still get through.
    OwnFault(String),
    Other(Failure),
}

pub struct Sender<'a> {
    args: &'a Args,
    cluster: &'a Cluster,
    pub outlet: Outlet<'a>,
    headers: Vec<(&'a str, Option<&'a str>)>,
    /// The tally's index for each topic that an envelope has named.
    topics: HashMap<String, usize>,
}

impl<'a> Sender<'a> {
    pub fn new(args: &'a Args, cluster: &'a Cluster, outlet: Outlet<'a>, tally: &mut Tally) -> Self {
        if let Some(topic) = &args.topic {
            tally.add_topic(topic);
        }
        let header = |text: &'a String| text.split_once('=').map_or((&text[..], None), |(name, v)| (name, Some(v)));
        Self { args, cluster, outlet, headers: args.headers.iter().map(header).collect(), topics: HashMap::new() }
    }

    /// Returns the index of the record's topic in `tally`, and its delivery.
    #[inline(always)]
    pub fn send(&mut self, entry: Entry<'_>, tally: &mut Tally) -> Result<(usize, Option<Delivery>), Refusal> {
        let args = self.args;
        let (topic, topic_index) = match (args.topic.as_deref(), entry.topic) {
            (Some(topic), _) => (topic, 0),
            (None, Some(topic)) => (topic, self.topic_index(topic, tally)?),
            (None, None) => return Err(Refusal::OwnFault("the envelope names no topic; pass -t".into())),
        };
        let mut record = Record::to(topic);
        record.key = entry.fields.key.or(args.key.as_deref().map(str::as_bytes)).map(Cow::Borrowed);
        record.value = entry.fields.value.map(Cow::Borrowed);
        record.partition = args.partition.or(entry.partition).filter(|partition| *partition >= 0);
        record.timestamp = entry.timestamp;
        for (name, value) in entry.fields.headers {
            let name = str::from_utf8(name).map_err(|_| Refusal::OwnFault("a header's name is not UTF-8".into()))?;
            record = with_header(record, name, value);
        }
        for &(name, value) in &self.headers {
            record = with_header(record, name, value.map(str::as_bytes));
        }
        self.outlet.send(&record).map(|delivery| (topic_index, delivery)).map_err(|error| self.refusal(error))
    }

    fn topic_index(&mut self, name: &str, tally: &mut Tally) -> Result<usize, Refusal> {
        if let Some(&index) = self.topics.get(name) {
            return Ok(index);
        }
        let name = parse::topic(name).map_err(|rule| Refusal::OwnFault(format!("topic {name:?}: {rule}")))?;
        if !matches!(self.outlet, Outlet::Spool(_)) {
            self.cluster.prepare_topic(&name).map_err(Refusal::Other)?;
        }
        let index = tally.add_topic(&name);
        self.topics.insert(name, index);
        Ok(index)
    }

    #[cold]
    fn refusal(&self, error: eilbote::Error) -> Refusal {
        let hint = match error.kind() {
            ErrorKind::TooLarge if self.args.whole => "; without --whole, each line is a record",
            ErrorKind::UnknownPartition => "; -p -1 leaves the choice to the partitioner",
            ErrorKind::SpoolFull if !self.outlet.has_full_disk() => "; the flag for the limit is --spool-max-bytes",
            _ => "",
        };
        let cause = format!("{error}{hint}");
        if is_own_fault(&error) {
            Refusal::OwnFault(cause)
        } else {
            Refusal::Other(Failure::from(error).exit.because(cause))
        }
    }
}

fn with_header<'a>(record: Record<'a>, name: &'a str, value: Option<&'a [u8]>) -> Record<'a> {
    match value {
        Some(value) => record.header(name, value),
        None => record.null_header(name),
    }
}
