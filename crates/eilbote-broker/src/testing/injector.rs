//! Records the requests that a test cluster's nodes read, and applies the faults that match them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::api::{Disconnect, Reply};
use crate::api_error::ApiResult;
use crate::hooks::{RequestHooks, Scope, SeenRequest};
use crate::{ApiKey, ResponseError};

/// How long a test waits for something that should happen at once, before it fails instead of hanging.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// When a fault strikes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    /// Before the request takes effect.
    Request,
    /// After it has, and before the client hears of it.
    Reply,
}

#[derive(Debug, Clone)]
pub(super) enum Effect {
    Fail(Moment, ResponseError),
    /// Until the fault is cleared, or at most for so long.
    Wait(Moment, Option<Duration>),
    Disconnect(Moment),
    Throttle(Duration),
    /// In bytes per second.
    Quota(u32),
    Replace(Vec<u8>),
}

#[derive(Debug, Clone)]
pub(super) struct Filter {
    pub api: Option<ApiKey>,
    pub node: Option<i32>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// Which of the matching requests are struck, counted from 0.
    pub skip: usize,
    pub times: usize,
}

impl Filter {
    fn matches(&self, request: &SeenRequest) -> bool {
        let names_subject = || {
            request.subjects.iter().any(|subject| {
                let partition = subject.partition.or(self.partition).unwrap_or(0);
                self.covers(Scope::Partition(&subject.topic, partition))
            })
        };
        self.api.is_none_or(|api| api == request.api)
            && self.node.is_none_or(|node| node == request.node)
            && (self.covers(Scope::Request) || names_subject())
    }

    fn covers(&self, scope: Scope) -> bool {
        let (topic, partition) = match scope {
            Scope::Request => (None, None),
            Scope::Topic(topic) => (Some(topic), None),
            Scope::Partition(topic, partition) => (Some(topic), Some(partition)),
        };
        self.topic.as_deref().is_none_or(|only| Some(only) == topic)
            && self.partition.is_none_or(|only| Some(only) == partition)
    }
}

#[derive(Debug)]
pub(super) struct Rule {
    filter: Filter,
    effect: Effect,
    progress: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    matched: usize,
    /// The requests that it has claimed and that are still being served.
    pub active: usize,
    pub hits: usize,
    pub cleared: bool,
    /// When the requests so far are paid for, under a quota.
    paid_at: Option<Instant>,
}

impl Progress {
    fn debt(&self) -> Duration {
        self.paid_at.map_or(Duration::ZERO, |time| time.saturating_duration_since(Instant::now()))
    }

    /// Adds `cost` to the debt, and returns what that was before.
    fn charge(&mut self, cost: Duration) -> Duration {
        let debt = self.debt();
        self.paid_at = Some(Instant::now() + debt + cost);
        debt
    }
}

impl Rule {
    pub fn update<T>(&self, update: impl FnOnce(&mut Progress) -> T) -> T {
        let result = update(&mut self.progress.lock());
        self.changed.notify_all();
        result
    }

    /// Whether `done` came true within [`WAIT_TIMEOUT`].
    pub fn wait(&self, done: impl Fn(&Progress) -> bool) -> bool {
        let mut progress = self.progress.lock();
        self.changed.wait_while_for(&mut progress, |progress| !done(progress), WAIT_TIMEOUT);
        done(&progress)
    }

    fn claim(&self, request: &SeenRequest) -> bool {
        self.filter.matches(request)
            && self.update(|progress| {
                let nth = progress.matched.checked_sub(self.filter.skip);
                let claimed = !progress.cleared && nth.is_some_and(|nth| nth < self.filter.times);
                progress.matched += 1;
                progress.active += usize::from(claimed);
                claimed
            })
    }

    /// The moment at which it counts as a hit, so that a test that waits for one finds the request in that state.
    fn moment(&self) -> Moment {
        match self.effect {
            Effect::Wait(moment, _) | Effect::Disconnect(moment) => moment,
            Effect::Quota(_) => Moment::Request,
            _ => Moment::Reply,
        }
    }

    fn pause(&self, limit: Option<Duration>) {
        let (mut progress, held) = (self.progress.lock(), |progress: &mut Progress| !progress.cleared);
        match limit.and_then(|limit| Instant::now().checked_add(limit)) {
            Some(deadline) => drop(self.changed.wait_while_until(&mut progress, held, deadline)),
            None => self.changed.wait_while(&mut progress, held),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct FaultInjector {
    rules: Mutex<Vec<Arc<Rule>>>,
    pub(super) requests: Mutex<Vec<SeenRequest>>,
    pub(super) version_caps: Mutex<HashMap<i16, i16>>,
}

impl FaultInjector {
    pub(super) fn add(&self, filter: Filter, effect: Effect) -> Arc<Rule> {
        let rule = Arc::new(Rule { filter, effect, progress: Mutex::default(), changed: Condvar::new() });
        self.rules.lock().push(rule.clone());
        rule
    }

    pub fn clear_faults(&self) {
        self.rules.lock().drain(..).for_each(|rule| rule.update(|progress| progress.cleared = true));
    }

    pub fn observe(&self, request: SeenRequest) -> RequestFaults {
        // Faults that end a request take turns, so that two of them added with `once` strike two requests.
        let (mut rules, mut ending) = (Vec::new(), Vec::<Arc<Rule>>::new());
        for rule in self.rules.lock().iter() {
            let ends = !matches!(rule.effect, Effect::Wait(..) | Effect::Throttle(_) | Effect::Quota(_));
            let same_part = |other: &Arc<Rule>| {
                (&other.filter.topic, other.filter.partition) == (&rule.filter.topic, rule.filter.partition)
            };
            if !(ends && ending.iter().any(same_part)) && rule.claim(&request) {
                rules.push(rule.clone());
                ending.extend(ends.then(|| rule.clone()));
            }
        }
        let faults = RequestFaults { rules, bytes: request.bytes };
        self.requests.lock().push(request);
        faults
    }
}

/// The faults that strike one request.
#[derive(Debug)]
pub(super) struct RequestFaults {
    rules: Vec<Arc<Rule>>,
    /// The request's size.
    bytes: usize,
}

impl RequestHooks for RequestFaults {
    fn before_request(&self) -> Result<(), Disconnect> {
        self.strike(Moment::Request)
    }

    fn before_part(&self, scope: Scope) -> ApiResult<()> {
        self.fail(|moment, filter| moment == Moment::Request && filter.covers(scope))
    }

    fn after_part(&self, scope: Scope) -> ApiResult<()> {
        self.fail(|moment, filter| moment == Moment::Reply && filter.covers(scope))
    }

    fn check_partition(&self, topic: &str, index: i32) -> ApiResult<()> {
        self.fail(|_, filter| filter.covers(Scope::Partition(topic, index)) && !filter.covers(Scope::Request))
    }

    fn throttle_ms(&self) -> i32 {
        let throttle = |rule: &Arc<Rule>| match rule.effect {
            Effect::Throttle(time) => time.as_millis(),
            Effect::Quota(_) => rule.progress.lock().debt().as_millis(),
            _ => 0,
        };
        self.rules.iter().map(throttle).max().unwrap_or(0).try_into().unwrap_or(i32::MAX)
    }

    fn before_reply(&self, reply: Reply) -> Result<Reply, Disconnect> {
        self.strike(Moment::Reply)?;
        let replaced = self.rules.iter().find_map(|rule| match &rule.effect {
            Effect::Replace(bytes) => Some(bytes.clone().into()),
            _ => None,
        });
        Ok(replaced.unwrap_or(reply))
    }
}

impl RequestFaults {
    fn strike(&self, moment: Moment) -> Result<(), Disconnect> {
        for rule in self.rules.iter().filter(|rule| rule.moment() == moment) {
            rule.update(|progress| progress.hits += 1);
            match rule.effect {
                Effect::Wait(_, limit) => rule.pause(limit),
                Effect::Quota(rate) => {
                    let cost = Duration::from_secs(self.bytes as u64) / rate;
                    rule.pause(Some(rule.update(|progress| progress.charge(cost))));
                }
                Effect::Disconnect(_) => return Err(Disconnect::Injected),
                _ => {}
            }
        }
        Ok(())
    }

    fn fail(&self, applies: impl Fn(Moment, &Filter) -> bool) -> ApiResult<()> {
        self.rules.iter().try_for_each(|rule| match rule.effect {
            Effect::Fail(moment, error) if applies(moment, &rule.filter) => Err(error.into()),
            _ => Ok(()),
        })
    }
}

impl Drop for RequestFaults {
    fn drop(&mut self) {
        self.rules.iter().for_each(|rule| rule.update(|progress| progress.active -= 1));
    }
}
