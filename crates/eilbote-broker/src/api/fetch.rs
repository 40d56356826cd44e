//! Fetch: waits for records and sends them straight from their files.
//!
//! The response is encoded here, since the protocol crate can only send records that it holds in memory.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use bytes::BufMut;
use eilbote_log::Slice;
use eilbote_wire::frame::set_len;
use eilbote_wire::protocol::messages::fetch_request::FetchPartition;
use eilbote_wire::protocol::messages::{FetchRequest, TopicName};

use super::{Answer, Api, Call, Disconnect, Reply};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields};
use crate::hooks::{Scope, Subject};
use crate::partition::producers::Aborted;
use crate::partition::watchers::Watcher;
use crate::partition::{Isolation, Watermarks};
use crate::resources::Permit;
use crate::{limits, millis};

/// A waiting fetch does not notice that its client has left, so this is how long its thread may linger.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A partition in a waiting fetch: its part of the request, and its subscription.
const WATCHED_BYTES: usize = size_of::<FetchPartition>() + 56;
/// A fetch that holds so little may always wait.
const FREE_WAITING_BYTES: usize = 64 << 10;

struct Found {
    watermarks: Watermarks,
    aborted: Option<Vec<Aborted>>,
    records: Option<Slice>,
}

type Partitions = Vec<(i32, ApiResult<Found>)>;

#[derive(Default)]
pub(super) struct Fetched {
    throttle_ms: i32,
    error_code: i16,
    topics: Vec<(TopicName, Partitions)>,
    bytes: usize,
    /// Each partition with records holds a file open.
    files: Option<Permit>,
}

impl Fetched {
    /// How many more bytes it should wait for, if any.
    fn lacks(&self, min_bytes: i32) -> Option<usize> {
        let failed = self.topics.iter().flat_map(|(_, partitions)| partitions).any(|(_, found)| found.is_err());
        let lacking = (min_bytes.max(0) as usize).saturating_sub(self.bytes);
        (lacking > 0 && !failed).then_some(lacking)
    }
}

impl Api for FetchRequest {
    type Answer = Fetched;

    fn serve(self, call: &Call) -> Fetched {
        // Every request for a fetch session is declined, so none exists.
        if self.session_id != 0 && self.session_epoch > 0 {
            return Fetched { error_code: FetchSessionIdNotFound.code(), ..Fetched::default() };
        }
        let (held, mut room) = (held_bytes(&self, call), call.resources.waiting.none());
        let may_wait = held <= FREE_WAITING_BYTES || room.try_grow(held);
        let deadline = Instant::now() + millis(if may_wait { self.max_wait_ms } else { 0 }).min(LONGEST_WAIT);
        if let ControlFlow::Break(fetched) = try_fetch(&self, call, deadline) {
            return fetched;
        }
        let mut partitions = Vec::new();
        for topic in &self.topics {
            let wanted = topic.partitions.iter();
            partitions.extend(wanted.filter_map(|wanted| call.topics.partition(&topic.topic, wanted.partition).ok()));
        }
        let watcher = Watcher::new(self.isolation_level.into());
        let sources = partitions.iter().map(|partition| &partition.watchers).chain([&call.watchers]);
        let _subscriptions: Vec<_> = sources.map(|watchers| watchers.subscribe(&watcher)).collect();
        loop {
            match try_fetch(&self, call, deadline) {
                ControlFlow::Break(fetched) => return fetched,
                ControlFlow::Continue(lacking) => call.pause(|| watcher.wait(lacking, deadline)),
            }
        }
    }

    fn subjects(&self, _: &Call) -> Vec<Subject> {
        let topics = self.topics.iter();
        topics.flat_map(|t| t.partitions.iter().map(|wanted| Subject::partition(&t.topic, wanted.partition))).collect()
    }
}

/// What a fetch holds while it sleeps. The buffer of its frame, up to twice as long, counts double, so that those who
/// sleep leave half of the memory for requests.
fn held_bytes(request: &FetchRequest, call: &Call) -> usize {
    let entries = request.topics.iter().map(|topic| 1 + topic.partitions.len()).sum::<usize>();
    (entries + request.forgotten_topics_data.len()) * WATCHED_BYTES + 4 * call.frame_bytes
}

/// The answer if it is due, or else how many bytes it lacks.
fn try_fetch(request: &FetchRequest, call: &Call, deadline: Instant) -> ControlFlow<Fetched, usize> {
    let fetched = collect(request, call);
    match fetched.lacks(request.min_bytes) {
        Some(lacking) if Instant::now() < deadline && !call.is_closed() => ControlFlow::Continue(lacking),
        _ => ControlFlow::Break(fetched),
    }
}

fn collect(request: &FetchRequest, call: &Call) -> Fetched {
    let (limit, mut fetched) = (limits::FETCH_BYTES.min(request.max_bytes.max(0) as usize), Fetched::default());
    let mut files = call.resources.fetched_files.none();
    for topic in &request.topics {
        let partitions = topic.partitions.iter().map(|wanted| {
            let room = limit.saturating_sub(fetched.bytes).min(wanted.partition_max_bytes.max(0) as usize);
            let scope = Scope::Partition(&topic.topic, wanted.partition);
            let mut found =
                call.attempt(scope, || find(call, &topic.topic, wanted, request.isolation_level.into(), room));
            if let Ok(found) = &mut found {
                // A response's first batch may be over the limit and needs no descriptor, so that a consumer gets on.
                found.records.take_if(|records| fetched.bytes > 0 && (records.size() > room || !files.try_grow(1)));
                fetched.bytes += found.records.as_ref().map_or(0, Slice::size);
                found.aborted.iter_mut().filter(|_| found.records.is_none()).for_each(|aborted| *aborted = Vec::new());
            }
            (wanted.partition, found)
        });
        let partitions = partitions.collect();
        fetched.topics.push((topic.topic.clone(), partitions));
    }
    Fetched { files: Some(files), ..fetched }
}

fn find(call: &Call, topic: &str, wanted: &FetchPartition, isolation: Isolation, room: usize) -> ApiResult<Found> {
    let partition = call.led_partition(topic, wanted.partition, wanted.current_leader_epoch)?;
    let (watermarks, offset) = (partition.watermarks(), wanted.fetch_offset);
    let records = partition.log.slice(offset..watermarks.visible_end(isolation), room)?;
    let aborted = match (isolation, &records) {
        (Isolation::Uncommitted, _) => None,
        (Isolation::Committed, None) => Some(Vec::new()),
        (Isolation::Committed, Some(records)) => Some(partition.aborted(offset..records.next_offset())?),
    };
    Ok(Found { watermarks, aborted, records })
}

impl Answer for Fetched {
    fn throttle(&mut self, ms: i32) {
        self.throttle_ms = ms;
    }

    fn into_reply(self, version: i16, correlation_id: i32) -> Result<Reply, Disconnect> {
        let mut reply = Reply { _files: self.files, ..Reply::from(vec![0; 4]) };
        reply.bytes.put_i32(correlation_id);
        reply.bytes.put_i32(self.throttle_ms);
        if version >= 7 {
            reply.bytes.put_i16(self.error_code);
            reply.bytes.put_i32(0); // No session.
        }
        reply.bytes.put_i32(self.topics.len() as i32);
        for (name, partitions) in self.topics {
            reply.bytes.put_i16(name.len() as i16);
            reply.bytes.put_slice(name.as_bytes());
            reply.bytes.put_i32(partitions.len() as i32);
            partitions.into_iter().for_each(|(index, found)| put_partition(&mut reply, version, index, found));
        }
        let total = reply.bytes.len() + self.bytes;
        set_len(&mut reply.bytes, total);
        Ok(reply)
    }
}

fn put_partition(reply: &mut Reply, version: i16, index: i32, found: ApiResult<Found>) {
    let out = &mut reply.bytes;
    out.put_i32(index);
    out.put_i16(found.code());
    let nothing = Found { watermarks: Watermarks { start: -1, stable: -1, end: -1 }, aborted: None, records: None };
    let Found { watermarks, aborted, records } = found.unwrap_or(nothing);
    out.put_i64(watermarks.end);
    out.put_i64(watermarks.stable);
    if version >= 5 {
        out.put_i64(watermarks.start);
    }
    out.put_i32(aborted.as_ref().map_or(-1, |aborted| aborted.len() as i32));
    for aborted in aborted.iter().flatten() {
        out.put_i64(aborted.producer_id);
        out.put_i64(aborted.first_offset);
    }
    if version >= 11 {
        out.put_i32(-1); // No preferred replica.
    }
    out.put_i32(records.as_ref().map_or(0, Slice::size) as i32);
    reply.slices.extend(records.map(|records| (out.len(), records)));
}
