//! Sending many records in one call.
//!
//! The records are first sorted into one [`Group`] for each partition. A group is then appended a buffer at a time, each
//! under one hold of its partition's lock. [waiting] and [all_or_none] differ in how they get the memory.
//!
//! Once any record may be in a batch, the call can no longer fail as a whole. So a record that is refused is accepted
//! all the same, and fails at once through its delivery.

mod all_or_none;
mod waiting;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Appender, Stop, check_size};
use crate::accumulator::{
    Accumulator, Arrival, Attach, LATEST, Local, OpenBatch, PartitionQueue, StickyPartitioner, Watch, WithDelivery,
};
use crate::config::AfterFailure;
use crate::delivery::Outcome;
use crate::memory::prefetch;
use crate::producer::validate::{check_name, check_partition, check_timestamp};
use crate::util::clock::TimestampCache;
use crate::util::sync::Ordering;
use crate::{BulkDelivery, Delivery, Error, Record, Result, Verdict};

/// Ends a group's chain.
const END: usize = usize::MAX;

/// The records of one call.
struct Bulk<'a> {
    accumulator: &'a Accumulator,
    /// As the interceptors left them.
    records: Cow<'a, [Record<'a>]>,
    /// One for each record.
    links: Vec<Link>,
    deliveries: Vec<Delivery>,
    /// For the records that have none.
    timestamp: i64,
    /// The records that cannot be sent, until they are failed.
    refused: Vec<(usize, Error)>,
}

#[derive(Clone, Copy)]
struct Link {
    fields_len: usize,
    /// The next record of the same group.
    next: usize,
}

/// Records that have yet to be appended, as a chain through [`Bulk::links`] in the order of the call.
#[derive(Clone, Copy)]
struct Group {
    first: usize,
    last: usize,
    /// What was ever added.
    records: usize,
    fields_len: usize,
}

impl Default for Group {
    fn default() -> Self {
        Self { first: END, last: END, records: 0, fields_len: 0 }
    }
}

impl Group {
    #[inline(always)]
    fn push(&mut self, links: &mut [Link], index: usize) {
        *links.get_mut(self.last).map_or(&mut self.first, |last| &mut last.next) = index;
        (self.last, self.records) = (index, self.records + 1);
        self.fields_len += links[index].fields_len;
    }

    /// Takes the first record out, so that it can join another group.
    #[inline(always)]
    fn pop(&mut self, links: &mut [Link]) -> Option<usize> {
        let next = std::mem::replace(&mut links.get_mut(self.first)?.next, END);
        Some(std::mem::replace(&mut self.first, next))
    }
}

/// Groups by partition, in the order of their first records.
#[derive(Default)]
struct Groups {
    all: Vec<(Arc<PartitionQueue>, Group)>,
    by_address: HashMap<usize, usize>,
}

impl Groups {
    #[inline(always)]
    fn of(&mut self, queue: &Arc<PartitionQueue>) -> &mut Group {
        let index = *self.by_address.entry(Arc::as_ptr(queue).addr()).or_insert_with(|| {
            self.all.push((queue.clone(), Group::default()));
            self.all.len() - 1
        });
        &mut self.all[index].1
    }
}

/// Where a call's records go.
#[derive(Default)]
struct Sorted {
    placed: Groups,
    /// For each topic, its records from the first on that lacks metadata. They come after all that are placed.
    unplaced: HashMap<Box<str>, Group>,
}

impl<'a> Bulk<'a> {
    #[inline(always)]
    fn arrival(&self, index: usize) -> Arrival<'_> {
        arrival(&self.records[index], self.links[index], self.timestamp)
    }

    /// The first record of `group`, and a watch that appends as many of the others with it as fit.
    fn next_of<'b>(&'b mut self, group: &'b mut Group) -> Option<(Arrival<'b>, Run<'b>)> {
        let Self { records, links, deliveries, timestamp, .. } = self;
        let first = arrival(records.get(group.first)?, links[group.first], *timestamp);
        Some((first, Run { records, links, deliveries, timestamp: *timestamp, next: &mut group.first }))
    }

    fn fail(&mut self, index: usize, partition: Option<i32>, error: Error) {
        let (accumulator, arrival) = (self.accumulator, self.arrival(index));
        let outcome = || Outcome::open((*arrival.record.topic).into(), -1, accumulator.process);
        let (delivery, mut watch) = WithDelivery.defer(outcome);
        let error = error.with_partition(partition.or(arrival.record.partition));
        watch.fail(accumulator, arrival, || outcome().finish(), accumulator.results.admit_failure(), error)();
        self.deliveries[index] = delivery;
        accumulator.wake_sender_if_idle();
    }

    fn fail_refused(&mut self) {
        std::mem::take(&mut self.refused).into_iter().for_each(|(index, error)| self.fail(index, None, error));
    }

    fn finish(self) -> BulkDelivery {
        BulkDelivery::new(self.deliveries)
    }
}

#[inline(always)]
fn arrival<'a>(record: &'a Record<'a>, link: Link, timestamp: i64) -> Arrival<'a> {
    Arrival { record, fields_len: link.fields_len, timestamp: record.timestamp.unwrap_or(timestamp) }
}

/// Gives a group's records their deliveries as they are appended.
struct Run<'a> {
    records: &'a [Record<'a>],
    links: &'a [Link],
    deliveries: &'a mut [Delivery],
    timestamp: i64,
    next: &'a mut usize,
}

impl Attach for Run<'_> {
    type Output = ();

    #[inline(always)]
    fn attach(&mut self, batch: &mut OpenBatch, index: u32, timestamp: i64) {
        self.deliveries[*self.next] = WithDelivery.attach(batch, index, timestamp);
        *self.next = self.links[*self.next].next;
    }

    fn append_more(&mut self, accumulator: &Accumulator, batch: &mut OpenBatch, limit: usize) {
        while let Some(record) = self.records.get(*self.next) {
            let link = self.links[*self.next];
            let later = self.links.get(link.next).map_or(END, |next| next.next);
            self.records.get(later).inspect(|later| prefetch::whole(*later));
            self.records.get(link.next).and_then(|next| next.value.as_deref()).inspect(|next| prefetch::value(next));
            if batch.append_within(limit, accumulator, arrival(record, link, self.timestamp), self).is_none() {
                return;
            }
        }
    }
}

impl Appender {
    /// Runs the interceptors, checks each record and finds its partition. It accepts none.
    fn sort<'a>(&'a self, records: &'a [Record<'a>]) -> Result<(Bulk<'a>, Sorted)> {
        let accumulator = &*self.core.accumulator;
        if let Err(error) =
            accumulator.process.ensure_current().and_then(|()| accumulator.results.flushes.ensure_open())
        {
            return Err(self.refuse_all(records, error));
        }
        let mut bulk = Bulk {
            accumulator,
            records: Cow::Borrowed(records),
            links: vec![Link { fields_len: 0, next: END }; records.len()],
            deliveries: records.iter().map(|_| Delivery::FILTERED).collect(),
            timestamp: accumulator.clock.timestamp(&mut TimestampCache::default()),
            refused: Vec::new(),
        };
        let verdicts = self.intercept(records, &mut bulk);
        let mut sorted = Sorted::default();
        let mut sort_with = |local: &mut Local| {
            for index in 0..records.len() {
                let checked = match verdicts.get(index) {
                    None | Some(Ok(Verdict::Send)) => self.sort_one(local, &mut bulk, index, &mut sorted),
                    Some(Ok(Verdict::Filter)) => Ok(()),
                    Some(Err(error)) => Err(error.clone()),
                };
                if let Err(error) = checked {
                    bulk.refused.push((index, error));
                }
            }
            Some(())
        };
        if Local::with(&mut sort_with).is_none() {
            sort_with(&mut Local::default());
        }
        // Nothing may be written behind a refused record, and the simplest way to see to that is to take none.
        match bulk.refused.first() {
            Some((index, error)) if accumulator.settings.after_failure == AfterFailure::Halt => {
                let error = error.clone().with_topic(&*bulk.records[*index].topic);
                Err(self.refuse_all(&bulk.records, error))
            }
            _ => Ok((bulk, sorted)),
        }
    }

    /// Returns each record's verdict, or none at all if there are no interceptors.
    fn intercept<'a>(&self, records: &'a [Record<'a>], bulk: &mut Bulk<'a>) -> Vec<Result<Verdict>> {
        if self.core.hooks.interceptors.is_empty() {
            return Vec::new();
        }
        let mut changed: Vec<_> = records.iter().map(Record::reborrow).collect();
        let verdicts: Vec<_> = changed.iter_mut().map(|record| self.core.hooks.on_send(record)).collect();
        let filtered = verdicts.iter().filter(|verdict| matches!(verdict, Ok(Verdict::Filter))).count();
        self.core.meter.filtered.fetch_add(filtered as u64, Ordering::Relaxed);
        bulk.records = Cow::Owned(changed);
        verdicts
    }

    #[inline(always)]
    fn sort_one(&self, local: &mut Local, bulk: &mut Bulk<'_>, index: usize, sorted: &mut Sorted) -> Result<()> {
        let (accumulator, Bulk { records, links, timestamp, .. }) = (bulk.accumulator, bulk);
        // Records mostly lie in memory in the order of the call, which is therefore the cheapest in which to fetch them.
        records[index].value.as_deref().inspect(|value| prefetch::value(value));
        links[index].fields_len = records[index].fields().encoded_len();
        let arrival = arrival(&records[index], links[index], *timestamp);
        let topic = &*arrival.record.topic;
        check_timestamp(arrival.record)?;
        check_size(&accumulator.settings, arrival)?;
        accumulator.halted.check(topic, LATEST)?;
        if sorted.unplaced.is_empty() || !sorted.unplaced.contains_key(topic) {
            let placed = local.with_cursor(
                accumulator,
                topic,
                #[inline(always)]
                |cursor| self.place(&cursor.queues, &mut cursor.sticky, arrival, &mut sorted.placed),
            );
            if let Some(group) = placed.transpose()?.flatten() {
                group.push(links, index);
                return Ok(());
            }
        }
        check_name(topic).and_then(|()| check_partition(arrival.record))?;
        sorted.unplaced.entry(topic.into()).or_default().push(links, index);
        Ok(())
    }

    /// The group of the record's partition, or `None` if it names one that `queues` lacks.
    #[inline(always)]
    fn place<'g>(
        &self,
        queues: &[Arc<PartitionQueue>],
        sticky: &mut StickyPartitioner,
        arrival: Arrival<'_>,
        groups: &'g mut Groups,
    ) -> Result<Option<&'g mut Group>> {
        match self.choose_partition(queues, sticky, arrival) {
            Ok((partition, _)) => Ok(Some(groups.of(&queues[partition]))),
            Err(Stop::Refused(error, _)) => Err(error),
            Err(Stop::Metadata | Stop::Stalled(_)) => Ok(None),
        }
    }

    /// Refuses every record for the same reason. Returns the error for the caller.
    #[cold]
    fn refuse_all(&self, records: &[Record<'_>], error: Error) -> Error {
        records.iter().for_each(|record| _ = self.refuse(&record.topic, None, error.clone()));
        error.with_fate(crate::Fate::NotWritten)
    }
}
