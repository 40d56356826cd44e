//! What becomes of a record that cannot join a batch at once, if its send must not wait: it is staged, or declined.

use std::time::Duration;

use super::causes;
use super::intake::{Intake, Stop, check_size};
use crate::accumulator::{Arrival, Kind, NoRoom, Notice, Priority, Route, Shortage, Staged, no_such_partition};
use crate::outcome::{Outcome, Watch};
use crate::{Error, Fate, Record, Result};

/// How soon the sender hears that sends are declined for lack of memory. At once would have it keep pace with a
/// caller that tries in a loop.
const TELL_WITHIN: Duration = Duration::from_millis(1);

impl Intake {
    #[cold]
    pub(super) fn put_without_waiting<W: Watch>(
        &self,
        record: &Record<'_>,
        stop: Stop,
        watch: &mut W,
    ) -> Result<W::Output> {
        let (shared, topic) = (&*self.shared, &*record.topic);
        let stalled = if let Stop::Stalled(it) = &stop { Some((it.slots[0].clone(), it.shortage)) } else { None };
        let (arrival, route) = self.route(record, stop)?;
        let declined = match stalled {
            Some((slot, shortage)) => {
                let mut shortage = shortage.or_else(|| shared.pool.wait_of(slot.account()).0);
                if shortage.is_none() && !shared.directory.waits_for_memory(&slot) {
                    match self.stage(arrival, Route::to(slot.partition), Priority::Impatient, watch) {
                        Ok(result) => return result,
                        Err(NoRoom::Quota) => return Err(self.decline(topic, causes::no_staging_room(shared, topic))),
                        Err(NoRoom::Buffer(lacking)) => shortage = Some(lacking),
                    }
                }
                shortage.inspect(|shortage| self.end_lingering_for(*shortage));
                causes::no_room(shared, &slot, shortage, None, None)
            }
            None => {
                if let Err(error) = check_size(&shared.settings, arrival).and_then(|()| self.check_hope(record)) {
                    return Err(self.refuse(topic, None, error));
                }
                match self.stage(arrival, route, Priority::Impatient, watch) {
                    Ok(result) => return result,
                    Err(NoRoom::Buffer(Shortage::Records)) => {
                        self.end_lingering_for(Shortage::Records);
                        shared.directory.look_up(topic);
                        let error = causes::too_many_records(format_args!("topic {topic:?}"), None);
                        return Err(self.decline(topic, error.caused_by(shared.directory.trouble(topic))));
                    }
                    Err(NoRoom::Buffer(shortage)) => self.end_lingering_for(shortage),
                    Err(NoRoom::Quota) => {}
                }
                shared.directory.look_up(topic);
                causes::no_staging_room(shared, topic)
            }
        };
        Err(self.decline(topic, declined))
    }

    /// Unlike a refusal, this halts nothing and dooms no transaction: the record is the caller's to send again.
    fn decline(&self, topic: &str, error: Error) -> Error {
        self.tell_interceptors(topic, error.with_fate(Fate::NotWritten))
    }

    fn end_lingering_for(&self, shortage: Shortage) {
        if self.shared.pool.note_refusal(shortage) {
            self.shared.mailbox.post_by(Notice::Declined(shortage), self.shared.clock.now() + TELL_WITHIN);
        }
    }

    /// Fails if the cluster has just said that the record cannot be sent, and asks it again for the next.
    fn check_hope(&self, record: &Record<'_>) -> Result<()> {
        let (directory, topic) = (&self.shared.directory, &*record.topic);
        let missing = || {
            let (partition, count) = record.partition.zip(directory.count(topic))?;
            (partition as usize >= count).then(|| no_such_partition(topic, partition, count))
        };
        let error = directory.verdict(topic, self.shared.clock.now()).or_else(missing);
        error.inspect(|_| directory.look_up(topic)).map_or(Ok(()), Err)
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
        let route = stalled.shortage.is_none().then(|| Route::to(stalled.slots[0].partition))?;
        self.stage(arrival, route, Priority::Urgent, watch).ok()
    }

    /// Accepts a record into the line, unless there is no room for it.
    fn stage<W: Watch>(
        &self,
        arrival: Arrival<'_>,
        route: Route,
        priority: Priority,
        watch: &mut W,
    ) -> Result<Result<W::Output>, NoRoom> {
        let (shared, topic) = (&*self.shared, &*arrival.record.topic);
        // The room comes first, since the stager does not end while anybody has some.
        let room =
            shared.staging.reserve(topic, shared.directory.count(topic).is_some(), arrival.fields_len, priority)?;
        let ticket = match self.threads.start_stager(&self.shared).and_then(|()| shared.results.admit()) {
            Ok(ticket) => ticket,
            Err(error) => return Ok(Err(self.refuse(topic, None, error))),
        };
        let now = shared.clock.now();
        let place = shared.directory.join(topic, route, Kind::Staged, now);
        let (output, watch) = watch.defer(|| Outcome::new(place.topic.clone(), -1, shared.process));
        shared.staging.push(Staged::new(arrival, now, place, ticket, watch, room));
        Ok(Ok(output))
    }
}
