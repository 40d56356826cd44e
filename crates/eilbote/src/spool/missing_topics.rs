//! Topics and partitions that the cluster does not have, remembered so that each of their records does not wait again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use eilbote_wire::protocol::ResponseError;

use crate::{Error, Record};

/// How long the cluster's answer is trusted before it is asked again.
const TRUSTED: Duration = Duration::from_secs(10);
/// After so long without news, the topic may have existed in between.
const FORGOTTEN: Duration = Duration::from_secs(60);

/// Whether the cluster said that it lacks the topic.
pub(super) fn lacks_topic(error: &Error) -> bool {
    error.code() == Some(ResponseError::UnknownTopicOrPartition.code())
}

struct Absence {
    since: Instant,
    confirmed: Instant,
    /// Set once its records are given up on.
    error: Option<Error>,
}

/// By topic, and by partition if that is what is missing.
#[derive(Default)]
pub(super) struct MissingTopics(HashMap<(String, Option<i32>), Absence>);

impl MissingTopics {
    /// Notes an absence, and says whether it has outlasted `grace`.
    pub fn note(&mut self, topic: &str, partition: Option<i32>, error: Error, grace: Duration) -> bool {
        let now = Instant::now();
        let new = Absence { since: now, confirmed: now, error: None };
        let absence = self.0.entry((topic.into(), partition)).or_insert(new);
        absence.confirmed = now;
        absence.error = (now - absence.since >= grace).then_some(error);
        absence.error.is_some()
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, absence| absence.confirmed.elapsed() < FORGOTTEN);
    }

    /// The error that `record` fails with at once, if its topic or partition has been missing for too long.
    pub fn error_for(&self, record: &Record<'_>) -> Option<Error> {
        if self.0.is_empty() {
            return None;
        }
        let absences = [None, record.partition].map(|partition| self.0.get(&(record.topic.to_string(), partition)));
        absences.into_iter().flatten().filter(|it| it.confirmed.elapsed() < TRUSTED).find_map(|it| it.error.clone())
    }
}
