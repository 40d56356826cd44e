//! The group coordinator. Members are not stored: after a restart they join again, and find their offsets.
//!
//! Its lock is taken before those of transactions and the journal.

mod group;

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

pub(crate) use self::group::{Caller, Group, Member, Phase, Profile};
use crate::ResponseError::*;
use crate::refusal::Verdict;

#[derive(Default)]
pub(crate) struct Groups {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Only groups with members, or with somebody about to join.
    by_id: BTreeMap<String, Group>,
    closed: bool,
}

/// A generation, as one of its members is told of it.
pub(crate) struct Joined {
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    /// Only the leader gets these.
    pub members: Vec<Member>,
}

impl Groups {
    /// Locks a group for `work`. One that nobody uses is empty.
    pub fn with<T>(&self, id: &str, work: impl FnOnce(&mut Group) -> T) -> T {
        self.with_waiting(id, "", work, |_, done| done)
    }

    /// Does `work`, waits until the group has an answer for `member`, and has it `read`.
    fn with_waiting<T, U>(
        &self,
        id: &str,
        member: &str,
        work: impl FnOnce(&mut Group) -> T,
        read: impl FnOnce(&mut Group, T) -> U,
    ) -> U {
        let mut state = self.state.lock();
        let done = work(state.by_id.entry(id.into()).or_default());
        self.changed.notify_all();
        let waits =
            |state: &mut State| !state.closed && state.by_id.get(id).is_some_and(|group| group.is_waiting(member));
        self.changed.wait_while(&mut state, waits);
        let answer = read(state.by_id.entry(id.into()).or_default(), done);
        if state.by_id[id].is_unused() {
            state.by_id.remove(id);
        }
        answer
    }

    /// Waits until all members have joined.
    pub fn join(&self, id: &str, member: &str, profile: Profile) -> Verdict<Joined> {
        let instance = profile.instance.clone();
        let read = |group: &mut Group, joined: Verdict<()>| {
            joined.and_then(|()| group.position(member, instance.as_deref()))?;
            Ok(Joined {
                generation: group.generation,
                protocol_type: group.protocol_type.clone(),
                protocol: group.protocol.clone(),
                leader: group.leader.clone(),
                members: if group.leader == member { group.members.clone() } else { Vec::new() },
            })
        };
        self.with_waiting(id, member, |group| group.join(member, profile, Instant::now()), read)
    }

    /// Waits for the leader, and returns the caller's assignment.
    pub fn sync(&self, id: &str, caller: Caller, assignments: HashMap<&str, Bytes>) -> Verdict<Bytes> {
        let read = |group: &mut Group, synced: Verdict<()>| {
            let at = synced.and_then(|()| group.hear(caller, Instant::now()))?;
            match group.phase {
                Phase::Stable => Ok(group.members[at].assignment.clone()),
                _ => Err(RebalanceInProgress.into()),
            }
        };
        self.with_waiting(id, caller.member, |group| group.sync(caller, assignments, Instant::now()), read)
    }

    /// The groups that have members.
    pub fn ids(&self) -> Vec<String> {
        self.state.lock().by_id.keys().cloned().collect()
    }

    pub fn time_out(&self, now: Instant) {
        self.state.lock().by_id.retain(|_, group| {
            group.advance(now);
            !group.is_unused()
        });
        self.changed.notify_all();
    }

    /// Ends every wait. The connections must be closed already, since the answers would be wrong.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}
