//! A bulk send that never waits, and accepts all of its records or none.
//!
//! It first gets hold of all that it needs: a charge on the budget for each group, room for the records that have to be
//! staged, and a guard against a close. After that nothing can keep a record out.

use eilbote_wire::record::MAX_POSITION_LEN;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Appender, Bulk, Group, Sorted};
use crate::accumulator::{
    Accumulator, BATCH_OVERHEAD, Kind, LATEST, NoRoom, PartitionQueue, Room, Route, Standing, WithDelivery,
};
use crate::config::{AfterFailure, Settings};
use crate::memory::{Account, Permits, Priority, SMALLEST_BUFFER, Shortage};
use crate::producer::append::{errors, routes};
use crate::{BulkDelivery, Error, ErrorKind, Fate, Record, Result};

/// What a group takes of `buffer.memory`, about.
fn cost(settings: &Settings, group: &Group) -> usize {
    let bytes = group.fields_len + group.records * MAX_POSITION_LEN / 3;
    let by_size = settings.batch_size.map_or(1, |size| bytes.div_ceil(size.max(1)));
    match by_size.max(group.records.div_ceil(settings.batch_records as usize)).min(group.records) {
        ..=1 => bytes + BATCH_OVERHEAD,
        // Small batches leave much of their buffers unused.
        batches => bytes + batches * (BATCH_OVERHEAD + (bytes / batches / 2).max(SMALLEST_BUFFER)),
    }
}

impl Appender {
    pub fn try_put_all(&self, records: &[Record<'_>]) -> Result<BulkDelivery> {
        let (mut bulk, sorted) = self.sort(records)?;
        match ensure_fits(bulk.accumulator, &sorted).and_then(|()| self.admit_all(&mut bulk, sorted)) {
            Ok(()) => {
                bulk.fail_refused();
                Ok(bulk.finish())
            }
            // The caller can send the same records again, so nothing halts and no transaction is doomed.
            Err(error) if matches!(error.kind(), ErrorKind::BufferFull | ErrorKind::TooLarge) => {
                bulk.records.iter().for_each(|record| _ = self.decline(&record.topic, error.clone()));
                Err(error.with_fate(Fate::NotWritten))
            }
            Err(error) => Err(self.refuse_all(&bulk.records, error)),
        }
    }

    fn admit_all(&self, bulk: &mut Bulk<'_>, Sorted { placed, unplaced }: Sorted) -> Result<()> {
        let (accumulator, now) = (bulk.accumulator, bulk.accumulator.clock.now());
        // A topic at which somebody has a place is not forgotten, so a queue that is not held now stays in use.
        let mut places = HashMap::default();
        let (mut direct, mut to_stage) = (Vec::new(), Vec::new());
        for (queue, mut group) in placed.all {
            let join = || accumulator.metadata.join(&queue.topic, Route::Partitions(SmallVec::new()), Kind::Send, now);
            places.entry(queue.topic.clone()).or_insert_with(join);
            if !queue.is_held() {
                direct.push((queue, group));
                continue;
            }
            let shortage = accumulator.pool.wait_of(queue.account()).0;
            if shortage.is_some() || accumulator.metadata.waits_for_memory(&queue) {
                return Err(self.no_room(&queue, shortage));
            }
            let indexes = std::iter::from_fn(|| group.pop(&mut bulk.links));
            to_stage.extend(indexes.map(|index| (index, Route::to(queue.partition))));
        }
        for mut group in unplaced.into_values() {
            while let Some(index) = group.pop(&mut bulk.links) {
                let record = &bulk.records[index];
                match self.check_metadata(record).and_then(|()| routes::without_metadata(&self.core, record)) {
                    Ok(route) => to_stage.push((index, route)),
                    Err(error) if accumulator.settings.after_failure == AfterFailure::Halt => return Err(error),
                    Err(error) => bulk.refused.push((index, error)),
                }
            }
        }
        let rooms: Vec<_> = to_stage.iter().map(|(index, _)| self.room_for(bulk, *index)).collect::<Result<_>>()?;
        let lacking = |shortage| self.no_room(&direct[0].0, Some(shortage));
        let records = direct.iter().map(|(_, group)| group.records).sum();
        let needs_permits = accumulator.pool.limits_records() && records > 0;
        let _permits = needs_permits.then(|| Permits::try_take(&accumulator.pool, Account::STAGED, records));
        let _permits = _permits.transpose().map_err(lacking)?;
        let claims: Vec<_> =
            direct.iter().map(|(queue, group)| (queue.account(), cost(&accumulator.settings, group))).collect();
        let charges = accumulator.pool.try_charge_all(&claims).map_err(lacking)?;
        let flush_guard = if rooms.is_empty() { accumulator.results.admit() } else { self.admit_staged() }?;

        let standing = Standing::Staged { ticket: LATEST, flush_guard: &flush_guard, accepted: now };
        for ((queue, mut group), _charge) in direct.into_iter().zip(charges) {
            while let Some((arrival, mut run)) = bulk.next_of(&mut group) {
                if let Err(halted) = queue.append_staged(accumulator, arrival, standing, &mut run) {
                    bulk.fail_group(std::mem::take(&mut group), Some(queue.partition), &halted);
                }
            }
        }
        for ((index, route), room) in to_stage.into_iter().zip(rooms) {
            let delivery = self.stage_in(room, flush_guard.clone(), bulk.arrival(index), route, &mut WithDelivery);
            bulk.deliveries[index] = delivery;
        }
        drop(flush_guard);
        accumulator.wake_sender_if_idle();
        Ok(())
    }

    fn room_for(&self, bulk: &Bulk<'_>, index: usize) -> Result<Room> {
        let (arrival, accumulator) = (bulk.arrival(index), bulk.accumulator);
        self.reserve_staging(arrival, Priority::Impatient).map_err(|no_room| {
            if let NoRoom::Buffer(shortage) = no_room {
                self.end_lingering_for(shortage);
            }
            accumulator.metadata.look_up(&arrival.record.topic);
            errors::no_staging_room(accumulator, &arrival.record.topic)
        })
    }

    fn no_room(&self, queue: &PartitionQueue, shortage: Option<Shortage>) -> Error {
        shortage.inspect(|shortage| self.end_lingering_for(*shortage));
        errors::no_room(&self.core.accumulator, queue, shortage, None, None)
    }
}

/// Fails if the records would not fit into an empty buffer.
fn ensure_fits(accumulator: &Accumulator, Sorted { placed, unplaced }: &Sorted) -> Result<()> {
    let groups = || placed.all.iter().map(|(_, group)| group).chain(unplaced.values());
    let records: usize = groups().map(|group| group.records).sum();
    let bytes: usize = groups().map(|group| cost(&accumulator.settings, group)).sum();
    let limit = accumulator.pool.usage().limit;
    let message = match accumulator.settings.buffer_records.filter(|limit| records > *limit) {
        Some(limit) => {
            format!("{records} records can never be queued at once: queue.buffering.max.messages is {limit}")
        }
        None if bytes > limit => format!("{records} records take {bytes} bytes, and buffer.memory holds {limit}"),
        None => return Ok(()),
    };
    Err(Error::new(ErrorKind::TooLarge, message).with_advice("send fewer in one call, or use send_all, which waits"))
}
