//! A load that only checks, and shows how it would begin.

use std::collections::HashMap;
use std::time::Instant;

use eilbote::Record;
use eilbote_wire::batch::HEADER_LEN;
use eilbote_wire::envelope::Envelope;
use eilbote_wire::record::{Fields, MAX_POSITION_LEN};

use super::ledger::Ledger;
use super::load::{Job, Load};
use super::report::Report;
use super::sender::{Outlet, Refusal};
use super::target::Target;
use crate::cluster::{self, no_such_partition};
use crate::failure::Result;

/// How many records are shown.
const SHOWN: usize = 10;

pub struct DryRun {
    /// The first records, as envelopes.
    shown: Vec<Vec<u8>>,
    /// For each topic, the setting that limits a record's size most, and its value.
    limits: HashMap<String, (&'static str, usize)>,
}

pub fn rehearse(job: Job<'_>, target: Option<Target>, mut ledger: Ledger<'_>) -> Result<Report> {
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
        let headers: Vec<_> = record.headers.iter().map(|(name, value)| (name.as_bytes(), value)).collect();
        let fields =
            Fields { key: record.key.as_deref(), value: record.value.as_deref(), headers: headers.iter().copied() };
        let size = HEADER_LEN + MAX_POSITION_LEN + fields.encoded_len();
        let (key, limit) = self.limit(job, target);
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
            let (topic, timestamp, mut line) = (Some(&target.name[..]), record.timestamp, Vec::new());
            Envelope { topic, partition, partitions: None, offset: None, timestamp, fields, error: None }
                .write(&mut line);
            self.shown.push(line);
        }
        Ok(partition)
    }

    fn limit(&mut self, job: Job<'_>, target: &Target) -> (&'static str, usize) {
        if let Some(limit) = self.limits.get(&target.name) {
            return *limit;
        }
        let ours = ["max.request.size", "buffer.memory"].map(|key| (key, cluster::setting(job.config, key)));
        // The broker measures a batch after compression, which cannot be foreseen.
        let is_plain = cluster::setting::<String>(job.config, "compression.type").is_none_or(|codec| codec == "none");
        let settings = job.cluster.filter(|_| is_plain).and_then(|cluster| cluster.topic_settings(&target.name));
        let theirs = settings.and_then(|settings| settings.get("max.message.bytes")?.parse().ok());
        let limits = ours.into_iter().chain([("the topic's max.message.bytes", theirs)]);
        let limit = limits.map(|(key, limit)| (key, limit.unwrap_or(usize::MAX))).min_by_key(|(_, limit)| *limit);
        *self.limits.entry(target.name.clone()).or_insert(limit.unwrap_or(("", usize::MAX)))
    }
}
