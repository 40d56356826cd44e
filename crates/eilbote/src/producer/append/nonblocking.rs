//! What becomes of a record that cannot join a batch at once, if its send must not wait: it is staged, or declined.

use std::time::Duration;

use super::{Appender, Stop, check_size, errors};
use crate::accumulator::{Arrival, Kind, NoRoom, Notice, Room, Route, Staged, Watch, no_such_partition};
use crate::delivery::{FlushGuard, Outcome};
use crate::memory::{Priority, Shortage};
use crate::{Error, Record, Result};

/// How soon the sender learns that sends are declined for lack of memory. If it were woken at once, a caller that
/// tries in a loop would keep it busy.
const TELL_WITHIN: Duration = Duration::from_millis(1);

impl Appender {
    #[cold]
    pub(super) fn put_without_waiting<W: Watch>(
        &self,
        record: &Record<'_>,
        stop: Stop,
        watch: &mut W,
    ) -> Result<W::Output> {
        let (accumulator, topic) = (&*self.core.accumulator, &*record.topic);
        let stalled = if let Stop::Stalled(it) = &stop { Some((it.queues[0].clone(), it.shortage)) } else { None };
        let (arrival, route) = self.route(record, stop)?;
        let declined = match stalled {
            Some((queue, shortage)) => {
                let mut shortage = shortage.or_else(|| accumulator.pool.wait_of(queue.account()).0);
                if shortage.is_none() && !accumulator.metadata.waits_for_memory(&queue) {
                    match self.stage(arrival, Route::to(queue.partition), Priority::Impatient, watch) {
                        Ok(result) => return result,
                        Err(NoRoom::Quota) => {
                            let error = errors::no_staging_room(accumulator, topic);
                            return Err(self.decline(topic, error.with_partition(queue.partition)));
                        }
                        Err(NoRoom::Buffer(lacking)) => shortage = Some(lacking),
                    }
                }
                shortage.inspect(|shortage| self.end_lingering_for(*shortage));
                errors::no_room(accumulator, &queue, shortage, None, None).with_partition(queue.partition)
            }
            None => {
                if let Err(error) =
                    check_size(&accumulator.settings, arrival).and_then(|()| self.check_metadata(record))
                {
                    return Err(self.refuse(topic, None, error.with_partition(record.partition)));
                }
                match self.stage(arrival, route, Priority::Impatient, watch) {
                    Ok(result) => return result,
                    Err(NoRoom::Buffer(Shortage::Records)) => {
                        self.end_lingering_for(Shortage::Records);
                        accumulator.metadata.look_up(topic);
                        let error = errors::too_many_records(format_args!("topic {topic:?}"), None);
                        let error = error.caused_by(accumulator.metadata.last_error(topic));
                        return Err(self.decline(topic, error.with_partition(record.partition)));
                    }
                    Err(NoRoom::Buffer(shortage)) => self.end_lingering_for(shortage),
                    Err(NoRoom::Quota) => {}
                }
                accumulator.metadata.look_up(topic);
                errors::no_staging_room(accumulator, topic).with_partition(record.partition)
            }
        };
        Err(self.decline(topic, declined))
    }

    /// Unlike a refusal, this halts nothing and dooms no transaction: the record is the caller's to send again.
    pub(super) fn decline(&self, topic: &str, error: Error) -> Error {
        self.tell_interceptors(topic, self.not_accepted(topic, None, error))
    }

    pub(super) fn end_lingering_for(&self, shortage: Shortage) {
        if self.core.accumulator.pool.note_refusal(shortage) {
            self.core
                .accumulator
                .mailbox
                .post_by(Notice::Declined(shortage), self.core.accumulator.clock.now() + TELL_WITHIN);
        }
    }

    /// Fails if the cluster has just said that the record cannot be sent, and asks it again for the next.
    pub(super) fn check_metadata(&self, record: &Record<'_>) -> Result<()> {
        let (metadata, topic) = (&self.core.accumulator.metadata, &*record.topic);
        let missing = || {
            let (partition, count) = record.partition.zip(metadata.count(topic))?;
            (partition as usize >= count).then(|| no_such_partition(topic, partition, count))
        };
        let error = metadata.verdict(topic, self.core.accumulator.clock.now()).or_else(missing);
        error.inspect(|_| metadata.look_up(topic)).map_or(Ok(()), Err)
    }

    /// Stages a callback's record if it would have to wait behind others, who may be waiting for the callback to end.
    pub(super) fn stage_for_callback<W: Watch>(
        &self,
        record: &Record<'_>,
        stop: &Stop,
        watch: &mut W,
    ) -> Option<Result<W::Output>> {
        let Stop::Stalled(stalled) = stop else { return None };
        let arrival = Arrival { record, fields_len: record.fields().encoded_len(), timestamp: stalled.timestamp };
        let route = stalled.shortage.is_none().then(|| Route::to(stalled.queues[0].partition))?;
        self.stage(arrival, route, Priority::Urgent, watch).ok()
    }

    /// Stages a record, which accepts it, unless there is no room for it.
    fn stage<W: Watch>(
        &self,
        arrival: Arrival<'_>,
        route: Route,
        priority: Priority,
        watch: &mut W,
    ) -> Result<Result<W::Output>, NoRoom> {
        // Reserve first: the stager does not end while any room is reserved, so a close cannot strand the record.
        let room = self.reserve_staging(arrival, priority)?;
        Ok(match self.admit_staged() {
            Ok(flush_guard) => Ok(self.stage_in(room, flush_guard, arrival, route, watch)),
            Err(error) => Err(self.refuse(&arrival.record.topic, None, error)),
        })
    }

    pub(super) fn reserve_staging(&self, arrival: Arrival<'_>, priority: Priority) -> Result<Room, NoRoom> {
        let (accumulator, topic) = (&*self.core.accumulator, &*arrival.record.topic);
        accumulator.staging.reserve(topic, accumulator.metadata.count(topic).is_some(), arrival.fields_len, priority)
    }

    pub(super) fn admit_staged(&self) -> Result<FlushGuard> {
        self.threads.start_stager(&self.core).and_then(|()| self.core.accumulator.results.admit())
    }

    pub(super) fn stage_in<W: Watch>(
        &self,
        room: Room,
        flush_guard: FlushGuard,
        arrival: Arrival<'_>,
        route: Route,
        watch: &mut W,
    ) -> W::Output {
        let (accumulator, now) = (&*self.core.accumulator, self.core.accumulator.clock.now());
        let place = accumulator.metadata.join(&arrival.record.topic, route, Kind::Staged, now);
        let (output, watch) = watch.defer(|| Outcome::open(place.topic.clone(), -1, accumulator.process));
        accumulator.staging.push(Staged::new(arrival, now, place, flush_guard, watch, room));
        output
    }
}
