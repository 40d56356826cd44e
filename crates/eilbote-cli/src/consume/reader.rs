//! Fetches a topic's partitions from their leaders, and follows them when they move.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use eilbote::Address;
use eilbote::client::Connection;
use eilbote_wire::protocol::ResponseError;
use eilbote_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use eilbote_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use eilbote_wire::protocol::messages::{FetchRequest, ListOffsetsRequest};

use super::Args;
use super::batches::visit_records;
use super::output::Fetched;
use super::start::Start;
use crate::cluster::{Attempt, Cluster, IfMissing, Trouble, describe, no_such_partition, retry, topic_name};
use crate::failure::{Exit, Result};

/// What ListOffsets takes in place of a time.
const LATEST: i64 = -1;
const EARLIEST: i64 = -2;

const MAX_FETCH_BYTES: i32 = 8 << 20;
const MAX_PARTITION_BYTES: i32 = 4 << 20;
/// When following, the leaders are asked in turn and share this wait.
const IDLE_WAIT_MS: i32 = 100;

/// The least time that a read under way is given, which is enough for a cluster to replace a dead leader.
const FAILOVER_TIME: Duration = Duration::from_secs(60);

pub struct Reader<'a> {
    cluster: &'a Cluster,
    args: &'a Args,
    /// The offsets still to read, of the partitions that have any.
    wanted: BTreeMap<i32, Range<i64>>,
    /// Empty at first and after trouble.
    leaders: Vec<Leader>,
    scratch: Vec<u8>,
}

struct Leader {
    connection: Connection,
    partitions: Vec<i32>,
}

impl<'a> Reader<'a> {
    pub fn open(cluster: &'a Cluster, args: &'a Args) -> Result<Self> {
        let mut reader = Self { cluster, args, wanted: BTreeMap::new(), leaders: Vec::new(), scratch: Vec::new() };
        retry(cluster.patience, |left| {
            reader.leaders = reader.find_leaders(left)?;
            reader.find_offsets()
        })?;
        Ok(reader)
    }

    pub fn is_done(&self) -> bool {
        self.wanted.is_empty()
    }

    /// Asks each leader once, and hands `visit` what comes.
    pub fn fetch(&mut self, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Result<()> {
        let patience = if self.args.follow { Duration::MAX } else { self.cluster.patience.max(FAILOVER_TIME) };
        let mut has_warned = false;
        retry(patience, |_| {
            let attempt = self.try_fetch(visit);
            if let Err(Trouble::Passing(cause)) = &attempt {
                self.leaders.clear();
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{cause}; trying again");
                }
            }
            attempt
        })
    }

    fn try_fetch(&mut self, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Attempt<()> {
        if self.leaders.is_empty() {
            self.leaders = self.find_leaders(self.cluster.patience)?;
        }
        let before = self.wanted.clone();
        for leader in 0..self.leaders.len() {
            self.fetch_from(leader, visit)?;
        }
        if self.wanted == before && !self.args.follow {
            return Err(Trouble::Passing(format!("topic {} has records that no broker hands out", self.args.topic)));
        }
        self.wanted.retain(|_, offsets| !offsets.is_empty());
        Ok(())
    }

    fn fetch_from(&mut self, leader: usize, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Attempt<()> {
        let Some(request) = self.fetch_request(leader) else { return Ok(()) };
        let response = self.leaders[leader].connection.call(&request, 4..=12)?;
        let topic = &self.args.topic;
        Trouble::check(format_args!("topic {topic}"), response.error_code)?;
        for data in response.responses.iter().flat_map(|topic| &topic.partitions) {
            let Some(wanted) = self.wanted.get_mut(&data.partition_index) else { continue };
            let place = format!("{topic}, partition {}, offset {}", data.partition_index, wanted.start);
            if data.error_code == ResponseError::OffsetOutOfRange.code() {
                return Err(Exit::Failed.because("it was deleted before it could be read").about(place).into());
            }
            Trouble::check(place, data.error_code)?;
            visit_records(topic, data, wanted, &mut self.scratch, visit)?;
        }
        if self.args.follow {
            // A response fills up in the order of the request, so a busy partition would starve those behind it.
            self.leaders[leader].partitions.rotate_left(1);
        }
        Ok(())
    }

    fn fetch_request(&self, leader: usize) -> Option<FetchRequest> {
        let ask = |&partition: &i32| {
            let offset = self.wanted.get(&partition)?.start;
            let asked = FetchPartition::default().with_partition(partition).with_fetch_offset(offset);
            Some(asked.with_partition_max_bytes(MAX_PARTITION_BYTES))
        };
        let partitions: Vec<_> = self.leaders[leader].partitions.iter().filter_map(ask).collect();
        (!partitions.is_empty()).then(|| {
            FetchRequest::default()
                .with_max_wait_ms(IDLE_WAIT_MS / self.leaders.len() as i32 + 1)
                .with_min_bytes(1)
                .with_max_bytes(MAX_FETCH_BYTES)
                .with_isolation_level(self.isolation_level())
                .with_topics(vec![
                    FetchTopic::default().with_topic(topic_name(&self.args.topic)).with_partitions(partitions),
                ])
        })
    }

    fn find_leaders(&self, timeout: Duration) -> Attempt<Vec<Leader>> {
        let (config, topic) = (&self.cluster.config, &self.args.topic);
        let layout = describe(&mut Connection::bootstrap(config, timeout)?, topic, IfMissing::Leave)?;
        let mut layout = layout.ok_or_else(|| {
            let message = format!("topic {topic} does not exist");
            if self.args.follow { Trouble::Passing(message) } else { Exit::Failed.because(message).into() }
        })?;
        let count = layout.len();
        if let Some(only) = self.args.partition {
            layout.retain(|partition, _| *partition == only);
            if layout.is_empty() {
                return Err(no_such_partition(topic, only, count).into());
            }
        }
        let mut leaders = Vec::new();
        let mut index_of = HashMap::<Address, usize>::new();
        for (partition, address) in layout {
            let address =
                address.ok_or_else(|| Trouble::Passing(format!("{topic}, partition {partition} has no leader")))?;
            let next = index_of.len();
            let index = *index_of.entry(address.clone()).or_insert(next);
            if index == next {
                leaders.push(Leader {
                    connection: Connection::open(config, &address, self.cluster.patience)?,
                    partitions: Vec::new(),
                });
            }
            leaders[index].partitions.push(partition);
        }
        Ok(leaders)
    }

    fn find_offsets(&mut self) -> Attempt<()> {
        let start = self.args.since.unwrap_or(self.args.offset);
        let firsts = self.list_offsets(if let Start::Time(time) = start { time } else { EARLIEST })?;
        let ends = self.list_offsets(LATEST)?;
        self.wanted.clear();
        for ((partition, first), end) in firsts.into_iter().zip(ends.into_values()) {
            let from = match start {
                Start::Offset(offset) => offset.max(first),
                Start::BeforeEnd(count) => end.saturating_sub(count).max(first),
                Start::Time(_) if first < 0 => end,
                Start::Time(_) => first,
            };
            let offsets = from.min(end)..if self.args.follow { i64::MAX } else { end };
            self.wanted.extend((!offsets.is_empty()).then_some((partition, offsets)));
        }
        Ok(())
    }

    /// Each partition's first offset at or after `time`.
    fn list_offsets(&mut self, time: i64) -> Attempt<BTreeMap<i32, i64>> {
        let (topic, isolation_level) = (&self.args.topic, self.isolation_level());
        let mut offsets = BTreeMap::new();
        for Leader { connection, partitions } in &mut self.leaders {
            let ask = |&partition| ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(time);
            let asked = ListOffsetsTopic::default().with_name(topic_name(topic));
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(isolation_level)
                .with_topics(vec![asked.with_partitions(partitions.iter().map(ask).collect())]);
            let response = connection.call(&request, 2..=7)?;
            let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
            let answers: HashMap<_, _> = answers.map(|answer| (answer.partition_index, answer)).collect();
            for partition in &*partitions {
                let place = format!("{topic}, partition {partition}");
                let answer =
                    answers.get(partition).ok_or_else(|| Trouble::Passing(format!("{place}: no offset came")))?;
                Trouble::check(place, answer.error_code)?;
                offsets.insert(*partition, answer.offset);
            }
        }
        Ok(offsets)
    }

    fn isolation_level(&self) -> i8 {
        i8::from(!self.args.uncommitted)
    }
}
