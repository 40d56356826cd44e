//! Completes each record with what the command line says, and sends it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::num::NonZeroU32;

use eilbote::{Delivery, ErrorKind, Producer, Record, Spool, Transaction};
use jiff::Timestamp;

use super::dry_run::DryRun;
use super::ledger::Ledger;
use super::load::Job;
use super::tally::Tally;
use super::target::{Presence, Target};
use crate::failure::{Exit, Failure};
use crate::format::Entry;
use crate::parse;

/// Where records go.
pub enum Outlet<'a> {
    Producer(&'a Producer),
    Transaction(&'a Transaction<'a>),
    Spool(&'a Spool),
    DryRun(&'a mut DryRun),
}

/// What became of a record that was taken.
pub enum Taken {
    Sent(Delivery),
    /// A spool answers for its records itself.
    Spooled,
    Checked,
}

/// Why a record was not taken.
pub enum Refusal {
    /// Others may still get through.
    OwnFault(String),
    Other(Failure),
}

pub struct Sender<'a> {
    job: Job<'a>,
    outlet: Outlet<'a>,
    /// In the order of the tally's topics.
    targets: Vec<Target>,
    /// The index of each topic that an envelope has named.
    indexes: HashMap<String, usize>,
    /// Milliseconds since 1970, as of the last look at the deliveries.
    now: i64,
}

impl<'a> Sender<'a> {
    /// `target` is the topic of `-t`.
    pub fn new(job: Job<'a>, outlet: Outlet<'a>, target: Option<Target>, tally: &mut Tally) -> Self {
        let (indexes, now) = (HashMap::new(), Timestamp::now().as_millisecond());
        let mut this = Self { job, outlet, targets: Vec::new(), indexes, now };
        target.into_iter().for_each(|target| _ = this.add(target, tally));
        this
    }

    /// Brings `ledger` up to date.
    pub fn report_to(&mut self, ledger: &mut Ledger<'_>) {
        self.now = Timestamp::now().as_millisecond();
        ledger.settle();
        if let Outlet::Spool(spool) = self.outlet {
            ledger.follow_spool(&spool.stats());
        }
    }

    /// Also returns the index of the record's topic in `tally`.
    #[inline(always)]
    pub fn send(&mut self, entry: Entry<'_>, tally: &mut Tally) -> Result<(usize, Taken), Refusal> {
        let args = self.job.args;
        let (topic, index) = match (args.topic.as_deref(), entry.topic) {
            (Some(topic), _) => (topic, 0),
            (None, Some(topic)) => (topic, self.index_of(topic, tally)?),
            (None, None) => return Err(Refusal::OwnFault("the envelope names no topic; pass -t".into())),
        };
        let mut record = Record::to(topic);
        record.key = entry.key.or(args.key.as_deref().map(str::as_bytes)).map(Cow::Borrowed);
        record.value = entry.value.map(Cow::Borrowed);
        record.partition = args.partition.filter(|partition| *partition >= 0);
        record.timestamp = entry.timestamp;
        for (name, value) in entry.headers.clone() {
            let name = str::from_utf8(name).map_err(|_| Refusal::OwnFault("a header's name is not UTF-8".into()))?;
            record = with_header(record, name, value);
        }
        for (name, value) in &args.headers {
            record = with_header(record, name, value.as_deref().map(str::as_bytes));
        }
        if self.targets[index].presence.partitions().is_none() {
            self.prepare(index, &record, entry.partition, tally)?;
        }
        if entry.partition.is_some() || entry.timestamp.is_some() {
            record.partition = self.fit(index, &entry)?.or(record.partition);
        }
        let taken = match &mut self.outlet {
            Outlet::Producer(producer) => producer.send_blocking(&record).map(Taken::Sent),
            Outlet::Transaction(transaction) => transaction.send_blocking(&record).map(Taken::Sent),
            Outlet::Spool(spool) => spool.enqueue_blocking(&record).map(|()| Taken::Spooled),
            Outlet::DryRun(dry_run) => {
                dry_run
                    .check(self.job, &self.targets[index], &record)
                    .map(|partition| tally.add(index, partition, None))?;
                Ok(Taken::Checked)
            }
        };
        taken.map(|taken| (index, taken)).map_err(|error| self.refusal(error))
    }

    /// Gets a topic that may not exist ready for `record`. A spool creates it later, and a dry run never.
    #[inline(never)]
    fn prepare(
        &mut self,
        index: usize,
        record: &Record<'_>,
        named: Option<i32>,
        tally: &mut Tally,
    ) -> Result<(), Refusal> {
        if record.partition.or(named).is_none() {
            let placed = self.job.placement.partition(record.key.as_deref(), NonZeroU32::MIN);
            placed.map_err(|error| Refusal::Other(error.into()))?;
        }
        let target = &mut self.targets[index];
        if let (Outlet::Producer(_) | Outlet::Transaction(_), Some(cluster)) = (&self.outlet, self.job.cluster) {
            let count = target.create(cluster).map_err(Refusal::Other)?;
            tally.note_creation(&target.name, count);
            target.check_partition(self.job.args).map_err(Refusal::Other)?;
        }
        Ok(())
    }

    /// Checks what the input says about a record against the topic, and returns the partition that follows from it.
    fn fit(&mut self, index: usize, entry: &Entry<'_>) -> Result<Option<i32>, Refusal> {
        let (args, target) = (self.job.args, &mut self.targets[index]);
        if let (Some(timestamp), Some(cluster), false) = (entry.timestamp, self.job.cluster, args.allow_expired) {
            target.check_age(cluster, timestamp, self.now).map_err(Refusal::OwnFault)?;
        }
        match entry.partition.filter(|_| args.partition.is_none()) {
            named @ Some(_) if args.keep_partitions => Ok(named),
            // A dry run cannot know how wide a missing topic will be.
            Some(_) if args.dry_run && target.presence.partitions().is_none() => Ok(None),
            Some(named) => {
                let placed = target.place(entry, named, self.job.placement);
                placed.map_err(|cause| Refusal::Other(Exit::Usage.because(cause)))
            }
            None => Ok(None),
        }
    }

    fn index_of(&mut self, name: &str, tally: &mut Tally) -> Result<usize, Refusal> {
        if let Some(&index) = self.indexes.get(name) {
            return Ok(index);
        }
        let name = parse::topic(name).map_err(|rule| Refusal::OwnFault(format!("topic {name:?}: {rule}")))?;
        let target = Target::find(self.job.args, self.job.cluster, &name).map_err(Refusal::Other)?;
        let index = self.add(target, tally);
        self.indexes.insert(name, index);
        Ok(index)
    }

    fn add(&mut self, mut target: Target, tally: &mut Tally) -> usize {
        let args = self.job.args;
        tally.add_topic(&target.name, target.presence);
        // The width of a local topic is known beforehand.
        if args.dry_run && args.cluster.local.is_some() && target.presence == Presence::Missing {
            let count = NonZeroU32::new(args.cluster.partitions.unwrap_or(1) as u32);
            target.presence = count.map_or(Presence::Missing, Presence::Exists);
        }
        self.targets.push(target);
        self.targets.len() - 1
    }

    #[cold]
    fn refusal(&self, error: eilbote::Error) -> Refusal {
        let has_full_disk = |spool: &Spool| spool.stats().trouble.is_some_and(|it| it.kind() == ErrorKind::SpoolFull);
        let hint = match (error.kind(), &self.outlet) {
            (ErrorKind::TooLarge, _) if self.job.args.whole => "; without --whole, each line is a record",
            (ErrorKind::UnknownPartition, _) => "; -p -1 leaves the choice to the partitioner",
            (ErrorKind::SpoolFull, Outlet::Spool(spool)) if !has_full_disk(spool) => {
                "; the flag for the limit is --spool-max-bytes"
            }
            _ => "",
        };
        let cause = format!("{error}{hint}");
        if error.is_record_fault() {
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
