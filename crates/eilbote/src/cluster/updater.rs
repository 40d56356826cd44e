//! When to ask for metadata.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::backoff::Delays;
use crate::accumulator::HEARTBEAT;
use crate::config::Settings;
use crate::util::clock::earliest;

/// What a Metadata request is for.
pub(crate) enum Question {
    /// Topics that records wait for. Asking may create them.
    Lookup(BTreeSet<Arc<str>>),
    /// Keeping these topics fresh, which creates none.
    Refresh(BTreeSet<Arc<str>>),
    /// The same for all known topics.
    RefreshAll,
    /// Only whether the cluster answers.
    Heartbeat,
}

#[derive(Default)]
pub(crate) struct MetadataUpdater {
    /// Topics that nobody has asked for lately. They skip the backoff.
    new: BTreeSet<Arc<str>>,
    /// Topics that the last answer did not settle.
    again: BTreeSet<Arc<str>>,
    /// Whether something went wrong that fresh metadata may mend.
    stale: bool,
    /// Topics of which that is true, if it is not of all.
    stale_topics: BTreeSet<Arc<str>>,
    stale_at: Option<Instant>,
    not_before: Option<Instant>,
    /// Answers in a row after which we had to ask again.
    streak: u32,
    /// When to ask even if nothing is needed, once somebody cares about health.
    heartbeat_at: Option<Instant>,
    /// The questions that are out.
    asking: usize,
}

impl MetadataUpdater {
    pub fn look_up(&mut self, topic: Arc<str>) {
        self.new.insert(topic);
    }

    /// Like [`look_up`](Self::look_up), but after the backoff.
    pub fn look_up_again(&mut self, topic: Arc<str>) {
        self.again.insert(topic);
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    pub fn invalidate_topic(&mut self, topic: &Arc<str>) {
        if !self.stale {
            self.stale_topics.insert(topic.clone());
        }
    }

    /// Whether something is to be asked as soon as the backoff allows.
    fn has_questions(&self) -> bool {
        self.stale || !self.stale_topics.is_empty() || !self.again.is_empty()
    }

    /// Makes sure that something is asked at once.
    pub fn invalidate_urgently(&mut self) {
        (self.stale, self.not_before) = (self.stale || self.new.is_empty() && self.again.is_empty(), None);
    }

    pub fn invalidate_at(&mut self, time: Instant) {
        self.stale_at = earliest(self.stale_at, Some(time));
    }

    pub fn start_heartbeats(&mut self, now: Instant) {
        self.heartbeat_at = Some(now);
    }

    /// When the next request is due.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        if self.asking > 0 {
            None
        } else if !self.new.is_empty() {
            Some(now)
        } else {
            let wanted = if self.has_questions() { Some(now) } else { self.stale_at };
            earliest(wanted.map(|wanted| self.not_before.map_or(wanted, |time| time.max(wanted))), self.heartbeat_at)
        }
    }

    pub fn ask(&mut self, now: Instant, settings: &Settings, delays: &mut Delays) -> Vec<Question> {
        let (mut lookups, mut refresh) = (std::mem::take(&mut self.new), None);
        if self.not_before.is_none_or(|time| time <= now) {
            self.stale |= self.stale_at.take_if(|time| *time <= now).is_some();
            if self.has_questions() {
                refresh = match (std::mem::take(&mut self.stale), std::mem::take(&mut self.stale_topics)) {
                    (true, _) => Some(Question::RefreshAll),
                    (false, topics) => (!topics.is_empty()).then_some(Question::Refresh(topics)),
                };
                lookups.append(&mut self.again);
                let calm = self.not_before.is_none_or(|time| now > time + 2 * settings.retry_backoff.max);
                self.streak = if calm { 0 } else { self.streak.saturating_add(1) };
                self.not_before = Some(now + delays.after(settings.retry_backoff, self.streak));
            }
        }
        let lookup = (!lookups.is_empty()).then_some(Question::Lookup(lookups));
        let mut questions: Vec<_> = lookup.into_iter().chain(refresh).collect();
        if questions.is_empty() && self.heartbeat_at.is_some_and(|time| time <= now) {
            questions.push(Question::Heartbeat);
        }
        self.asking = questions.len();
        questions
    }

    pub fn answered(&mut self, now: Instant, settings: &Settings) {
        self.asking -= 1;
        self.heartbeat_at = self.heartbeat_at.map(|_| now + HEARTBEAT);
        if let Some(max_age) = settings.metadata_max_age {
            self.invalidate_at(now + max_age);
        }
    }

    /// Whether `answers` in a row have mended nothing, since this last said so.
    pub fn has_asked_in_vain(&mut self, answers: u32) -> bool {
        let is_time = self.streak % answers == answers - 1;
        self.streak += u32::from(is_time);
        is_time
    }

    /// Puts back a question that got no usable answer.
    pub fn unanswered(&mut self, question: Question) {
        self.asking = 0;
        match question {
            Question::Lookup(mut topics) => self.again.append(&mut topics),
            Question::Refresh(mut topics) => self.stale_topics.append(&mut topics),
            Question::RefreshAll => self.stale = true,
            Question::Heartbeat => {}
        }
    }

    /// Takes the topics that are to be looked up.
    pub fn take_lookups(&mut self) -> BTreeSet<Arc<str>> {
        self.new.append(&mut self.again);
        std::mem::take(&mut self.new)
    }
}
