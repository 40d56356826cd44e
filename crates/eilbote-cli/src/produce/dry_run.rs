//! A load that only checks, and shows how it would begin.

use std::collections::HashMap;
use std::time::Instant;

use eilbote::Record;
use eilbote::envelope::Envelope;
use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::record::{Fields, MAX_POSITION_LEN};
use jiff::Timestamp;

use super::ledger::Ledger;
use super::load::{Job, Load};
use super::report::Report;
use super::sender::{Outlet, Refusal};
use super::target::Target;
use crate::cluster::{self, no_such_partition};
use crate::failure::Result;

/// How many records are shown.
const SHOWN: usize = 10;
const BEFORE: &str = "message.timestamp.before.max.ms";
const AFTER: &str = "message.timestamp.after.max.ms";

pub struct DryRun {
    /// The first records, as envelopes.
    shown: Vec<Vec<u8>>,
    limits: HashMap<String, Limits>,
}

/// What a topic takes.
#[derive(Clone, Copy)]
struct Limits {
    /// The setting that limits a record's size most, and its value.
    size: (&'static str, usize),
    /// The first and the last timestamp.
    times: (i64, i64),
}

pub fn dry_run(job: Job<'_>, target: Option<Target>, mut ledger: Ledger<'_>) -> Result<Report> {
    let start = Instant::now();
    let mut dry_run = DryRun { shown: Vec::new(), limits: HashMap::new() };
    let stop = Load::new(job, Outlet::DryRun(&mut dry_run), target, &mut ledger).run().err();
    Ok(Report::new(job, ledger.tally, stop, start.elapsed()).of_dry_run(dry_run.shown))
}

impl DryRun {
    /// Refuses what a send would, and returns the record's partition if that is certain.
    #[inline(never)]
    pub fn check(
        &mut self,
        job: Job<'_>,
        target: &Target,
        record: &Record<'_>,
    ) -> std::result::Result<Option<i32>, Refusal> {
        let mut envelope = Envelope::of(record);
        let fields = Fields { key: envelope.key, value: envelope.value, headers: envelope.headers.clone() };
        let size = HEADER_LEN + MAX_POSITION_LEN + fields.encoded_len();
        let Limits { size: (key, limit), times: (first, last) } = self.limits(job, target);
        if let Some(timestamp) = record.timestamp.filter(|timestamp| !(first..=last).contains(timestamp)) {
            let time = Timestamp::from_millisecond(timestamp).unwrap_or(Timestamp::MAX);
            let key = if timestamp < first { BEFORE } else { AFTER };
            return Err(Refusal::OwnFault(format!("the timestamp is {time}, which the topic's {key} rules out")));
        }
        if size > limit {
            return Err(Refusal::OwnFault(format!("the record takes {size} bytes, and {key} is {limit}")));
        }
        let partition = match (record.partition, target.presence.partitions()) {
            (Some(partition), Some(count)) if partition as u32 >= count.get() => {
                return Err(Refusal::Other(no_such_partition(&target.name, partition, count.get() as usize)));
            }
            (None, Some(count)) => {
                let placed =
                    job.placement.partition(fields.key, count).map_err(|error| Refusal::Other(error.into()))?;
                placed.or((count.get() == 1).then_some(0))
            }
            (partition, _) => partition,
        };
        if self.shown.len() < SHOWN {
            let mut line = Vec::new();
            envelope.partition = partition;
            envelope.write(&mut line);
            self.shown.push(line);
        }
        Ok(partition)
    }

    fn limits(&mut self, job: Job<'_>, target: &Target) -> Limits {
        match self.limits.get(&target.name) {
            Some(limits) => *limits,
            None => *self.limits.entry(target.name.clone()).or_insert(Limits::read(job, &target.name)),
        }
    }
}

impl Limits {
    fn read(job: Job<'_>, topic: &str) -> Self {
        let settings = job.cluster.and_then(|cluster| cluster.topic_settings(topic)).unwrap_or_default();
        let ours = ["max.request.size", "buffer.memory"].map(|key| (key, cluster::setting(job.config, key)));
        // The broker measures a batch after compression, which cannot be foreseen.
        let is_plain = cluster::setting::<String>(job.config, "compression.type").is_none_or(|codec| codec == "none");
        let theirs = settings.get("max.message.bytes").filter(|_| is_plain).and_then(|size| size.parse().ok());
        let sizes = ours.into_iter().chain([("the topic's max.message.bytes", theirs)]);
        let size = sizes.filter_map(|(key, limit)| Some((key, limit?))).min_by_key(|(_, limit)| *limit);

        let keeps_our_time = settings.get("message.timestamp.type").is_none_or(|kind| kind == "CreateTime");
        let leeway =
            |key| settings.get(key).filter(|_| keeps_our_time).and_then(|ms| ms.parse().ok()).unwrap_or(i64::MAX);
        let now = Timestamp::now().as_millisecond();
        let times = (now.saturating_sub(leeway(BEFORE)), now.saturating_add(leeway(AFTER)));
        Self { size: size.unwrap_or(("", usize::MAX)), times }
    }
}
