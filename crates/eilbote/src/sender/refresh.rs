//! When to ask for metadata.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::backoff::Delays;
use crate::clock::earliest;
use crate::config::Settings;

/// What a Metadata request is for.
pub(super) struct Question {
    /// The topics that callers wait for.
    pub lookups: BTreeSet<Arc<str>>,
    /// Whether it also covers every topic in use.
    pub all: bool,
}

#[derive(Default)]
pub(super) struct Refresh {
    /// Topics that nobody has asked for lately. They skip the backoff.
    new: BTreeSet<Arc<str>>,
    /// Topics that the last answer did not settle.
    again: BTreeSet<Arc<str>>,
    /// Whether something went wrong that fresh metadata may mend.
    stale: bool,
    stale_at: Option<Instant>,
    not_before: Option<Instant>,
    /// Answers in a row after which we had to ask again.
    pub streak: u32,
    asking: bool,
}

impl Refresh {
    pub fn look_up(&mut self, topic: Arc<str>, asked_before: bool) {
        if asked_before { &mut self.again } else { &mut self.new }.insert(topic);
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    /// Like [`invalidate`](Self::invalidate), but skips the backoff.
    pub fn invalidate_urgently(&mut self) {
        (self.stale, self.not_before) = (true, None);
    }

    pub fn invalidate_at(&mut self, time: Instant) {
        self.stale_at = earliest(self.stale_at, Some(time));
    }

    /// When the next request is due.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        if self.asking {
            None
        } else if !self.new.is_empty() {
            Some(now)
        } else {
            let wanted = if self.stale || !self.again.is_empty() { Some(now) } else { self.stale_at };
            wanted.map(|wanted| self.not_before.map_or(wanted, |time| time.max(wanted)))
        }
    }

    pub fn ask(&mut self, now: Instant, settings: &Settings, delays: &mut Delays) -> Question {
        self.asking = true;
        let mut question = Question { lookups: std::mem::take(&mut self.new), all: false };
        if self.not_before.is_none_or(|time| time <= now) {
            question.all = std::mem::take(&mut self.stale) | self.stale_at.take_if(|time| *time <= now).is_some();
            if question.all || !self.again.is_empty() {
                question.lookups.append(&mut self.again);
                let calm = self.not_before.is_none_or(|time| now > time + 2 * settings.retry_backoff.max);
                self.streak = if calm { 0 } else { self.streak.saturating_add(1) };
                self.not_before = Some(now + delays.after(settings.retry_backoff, self.streak));
            }
        }
        question
    }

    pub fn answered(&mut self, now: Instant, settings: &Settings) {
        self.asking = false;
        if let Some(max_age) = settings.metadata_max_age {
            self.invalidate_at(now + max_age);
        }
    }

    /// Puts back a question that got no usable answer.
    pub fn unanswered(&mut self, mut question: Question) {
        self.asking = false;
        self.again.append(&mut question.lookups);
        self.stale |= question.all;
    }

    /// Takes the topics that callers wait for, to tell them that there is no hope.
    pub fn take_lookups(&mut self) -> BTreeSet<Arc<str>> {
        self.new.append(&mut self.again);
        std::mem::take(&mut self.new)
    }
}
