//! Fetches a topic's partitions from their leaders, and follows them when they move.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use eilbote::Config;
use eilbote::admin::TopicInfo;
use eilbote::client::{Connection, Fetch, Isolation, OFFSET_OUT_OF_RANGE};

use super::batches::{Fetched, Source, Unpacker};
use super::cursor::{self, Cursor, Extent, only};
use super::memory::ReplyLimit;
use super::selection::Selection;
use super::settings::Settings;
use crate::cluster::{Attempt, AttemptError, Cluster, no_such_partition, no_such_topic, retry};
use crate::failure::{Exit, Result};

/// When following, the leaders are asked in turn and share this wait.
const IDLE_WAIT: Duration = Duration::from_millis(100);

/// The least time that a read under way is given, which is enough for a cluster to replace a dead leader.
const FAILOVER_TIME: Duration = Duration::from_secs(60);

pub struct Reader<'a> {
    cluster: &'a Cluster,
    selection: &'a Selection,
    settings: Settings,
    reply_limit: ReplyLimit,
    /// For the connections that fetch.
    config: Config,
    /// As it was at `refreshed`.
    topic: TopicInfo,
    refreshed: Instant,
    /// Of the partitions that have more to read.
    cursors: BTreeMap<i32, Cursor>,
    /// Empty after a failed fetch.
    leaders: Vec<Leader>,
    /// Since when open transactions have been in the way of all that is left.
    blocked_since: Option<Instant>,
    unpacker: Unpacker,
}

struct Leader {
    id: i32,
    connection: Connection,
    partitions: Vec<i32>,
}

impl<'a> Reader<'a> {
    pub fn open(cluster: &'a Cluster, selection: &'a Selection, settings: Settings) -> Result<Self> {
        let name = &selection.topic;
        let topic = retry(cluster.patience, |left| {
            cluster.one_attempt(left).find_topic_blocking(name)?.ok_or_else(|| match no_such_topic(name) {
                missing if selection.follows => AttemptError::Retriable(missing.message),
                missing => missing.into(),
            })
        })?;
        let count = topic.partitions.len();
        let mut named = selection.partitions.iter().chain(selection.own_starts.keys());
        if let Some(missing) = named.find(|partition| **partition as usize >= count) {
            return Err(no_such_partition(name, *missing, count));
        }
        let selected = only(&topic, |partition| selection.includes(partition));
        let mut cursors = cursor::place(&cluster.admin, &selected, selection, settings)?;
        cursors.retain(|_, cursor| !cursor.is_done());
        let (reply_limit, config) = ReplyLimit::find(cluster)?;
        let (refreshed, leaders, unpacker) = (Instant::now(), Vec::new(), Unpacker::default());
        let mut reader = Self {
            cluster,
            selection,
            settings,
            reply_limit,
            config,
            topic,
            refreshed,
            cursors,
            leaders,
            blocked_since: None,
            unpacker,
        };
        // If a leader has gone just now, the first fetch looks for the new one.
        reader.leaders = reader.connect().unwrap_or_default();
        Ok(reader)
    }

    pub fn is_done(&self) -> bool {
        self.cursors.is_empty()
    }

    /// Asks each leader once, and hands `visit` what comes.
    pub fn fetch(&mut self, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Result<()> {
        let patience = if self.selection.follows { Duration::MAX } else { self.cluster.patience.max(FAILOVER_TIME) };
        let mut has_warned = false;
        retry(patience, |_| {
            let attempt = self.try_fetch(visit);
            if let Err(AttemptError::Retriable(cause)) = &attempt {
                self.leaders.clear();
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{cause}; trying again");
                }
            }
            attempt
        })
    }

    fn try_fetch(&mut self, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Attempt<()> {
        if self.leaders.is_empty() || (self.selection.follows && self.refreshed.elapsed() >= self.settings.refresh) {
            self.refresh()?;
        }
        let positions = |cursors: &BTreeMap<_, Cursor>| Vec::from_iter(cursors.values().map(|it| (it.next, it.end)));
        let before = positions(&self.cursors);
        for leader in 0..self.leaders.len() {
            self.fetch_from(leader, visit)?;
        }
        let has_moved = positions(&self.cursors) != before;
        self.cursors.retain(|_, cursor| !cursor.is_done());
        if has_moved || self.selection.follows || self.is_done() {
            self.blocked_since = None;
            return Ok(());
        }
        self.await_transactions()
    }

    /// For a round of fetches that brought nothing.
    fn await_transactions(&mut self) -> Attempt<()> {
        let (topic, patience) = (&self.topic.name, self.cluster.patience);
        if !self.cursors.values().all(|cursor| cursor.is_blocked) {
            return Err(AttemptError::Retriable(format!("topic {topic} has records that no broker hands out")));
        }
        if self.blocked_since.get_or_insert_with(Instant::now).elapsed() < patience {
            return Ok(());
        }
        let rest = |(partition, cursor): (_, &Cursor)| {
            format!("partition {partition}, offsets {} to {}", cursor.next, cursor.end - 1)
        };
        let unread = self.cursors.iter().map(rest).collect::<Vec<_>>().join("; ");
        Err(AttemptError::Fatal(Exit::Failed.because(format_args!(
            "a transaction in topic {topic} is still open after {patience:?}, and keeps back the rest ({unread}); \
             -m SECONDS waits longer, and --uncommitted shows records whether or not they are committed"
        ))))
    }

    /// The topic as it is now, if it is still the same one.
    fn look_again(&self) -> Attempt<TopicInfo> {
        let name = &self.selection.topic;
        let topic = self.cluster.one_attempt(self.cluster.patience).find_topic_blocking(name)?;
        let topic = self.same_topic(topic)?;
        if topic.partitions.len() < self.topic.partitions.len() {
            return Err(AttemptError::Retriable(format!(
                "{} lists fewer partitions of {name} than before",
                topic.reported_by
            )));
        }
        Ok(topic)
    }

    /// Fails unless `found` is the topic that we began with.
    fn same_topic(&self, found: Option<TopicInfo>) -> Attempt<TopicInfo> {
        let name = &self.topic.name;
        let found = found.ok_or_else(|| AttemptError::Retriable(format!("topic {name} does not exist any more")))?;
        if found.id.as_ref().zip(self.topic.id.as_ref()).is_some_and(|(now, before)| now != before) {
            return Err(Exit::Failed.because(format_args!("topic {name} was deleted and created anew")).into());
        }
        Ok(found)
    }

    /// A fetch goes by name, so its records are this topic's only if the leader still has the same id afterwards.
    fn confirm_topic(&mut self, leader: usize) -> Attempt<()> {
        let found = self.leaders[leader].connection.find_topic(&self.topic.name)?;
        self.same_topic(found).map(drop)
    }

    /// Finds the leaders anew, and takes up partitions that were added.
    fn refresh(&mut self) -> Attempt<()> {
        let (topic, known) = (self.look_again()?, self.topic.partitions.len());
        if topic.partitions.len() > known && self.selection.follows && self.selection.partitions.is_empty() {
            self.cursors.extend(topic.partitions[known..].iter().map(|info| (info.partition, Cursor::at(0))));
            self.leaders.clear();
        }
        (self.topic, self.refreshed) = (topic, Instant::now());
        if self.leaders.is_empty() {
            self.leaders = self.connect()?;
        }
        Ok(())
    }

    fn connect(&self) -> Attempt<Vec<Leader>> {
        let mut leaders = Vec::<Leader>::new();
        for info in self.topic.partitions.iter().filter(|info| self.cursors.contains_key(&info.partition)) {
            let (topic, partition) = (&self.topic.name, info.partition);
            let leaderless = || AttemptError::Retriable(format!("{topic}, partition {partition} has no leader"));
            let leader = info.leader.as_ref().ok_or_else(leaderless)?;
            match leaders.iter_mut().find(|known| known.id == leader.id) {
                Some(known) => known.partitions.push(partition),
                None => {
                    let connection = Connection::open(&self.config, &leader.address, self.cluster.patience)?;
                    leaders.push(Leader { id: leader.id, connection, partitions: vec![partition] });
                }
            }
        }
        Ok(leaders)
    }

    fn fetch_from(&mut self, leader: usize, visit: &mut impl FnMut(&Fetched<'_>) -> Result<()>) -> Attempt<()> {
        let selection = self.selection;
        let next = |&partition: &i32| Some((partition, self.cursors.get(&partition).filter(|it| !it.is_done())?.next));
        let offsets: Vec<_> = self.leaders[leader].partitions.iter().filter_map(next).collect();
        if offsets.is_empty() {
            return Ok(());
        }
        let mut fetch = Fetch::new(&selection.topic, &offsets);
        fetch.isolation = self.settings.isolation;
        fetch.max_wait = IDLE_WAIT / self.leaders.len() as u32 + Duration::from_millis(1);
        let answers = self.leaders[leader].connection.fetch(&fetch).map_err(|error| self.reply_limit.judge(error))?;
        let has_batches = answers.iter().any(|(_, data)| data.as_ref().is_ok_and(|data| !data.batches.is_empty()));
        if has_batches && self.topic.id.is_some() {
            self.confirm_topic(leader)?;
        }
        let source =
            Source { selection, partitions: self.topic.partitions.len() as i32, broker: self.leaders[leader].id };
        for (partition, data) in answers {
            let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
            if data.as_ref().is_err_and(|error| error.code() == Some(OFFSET_OUT_OF_RANGE)) {
                self.reset(partition)?;
                continue;
            }
            let data = data?;
            self.unpacker.visit_records(source, partition, &data, cursor, visit)?;
            cursor.is_blocked = self.settings.isolation == Isolation::Committed
                && (data.last_stable_offset..data.high_watermark).contains(&cursor.next);
        }
        self.unpacker.shrink();
        if selection.follows {
            // A response fills up in the order of the request, so a busy partition would starve those behind it.
            self.leaders[leader].partitions.rotate_left(1);
        }
        Ok(())
    }

    /// For a partition that does not have the offset to be read next.
    fn reset(&mut self, partition: i32) -> Attempt<()> {
        self.look_again()?;
        let (admin, topic) = (self.cluster.one_attempt(self.cluster.patience), only(&self.topic, |it| it == partition));
        let extents = Extent::of_each(&admin, &topic, self.settings.isolation)?;
        let place = format!("{}, partition {partition}", topic.name);
        if let Some((cursor, extent)) = self.cursors.get_mut(&partition).zip(extents.get(&partition))
            && !extent.offsets().contains(&cursor.next)
        {
            cursor.next = extent.reset(&place, cursor.next, self.settings.reset)?;
            return Ok(());
        }
        Err(AttemptError::Retriable(format!("{place}: its leader refuses an offset that it lists")))
    }
}
