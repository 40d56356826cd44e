//! The group coordinator. Members are not stored: after a restart they join again, and find their offsets.
//!
//! Its lock is taken before those of transactions and the journal.

mod group;

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

pub(crate) use self::group::{Caller, Group, JoinInfo, Member, Phase};
use crate::ResponseError::*;
use crate::api_error::ApiResult;
use crate::limits;

#[derive(Default)]
pub(crate) struct Groups {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Only groups with members, or with somebody about to join.
    by_id: BTreeMap<String, Group>,
    /// The memory that they take.
    bytes: usize,
    closed: bool,
}

impl State {
    /// Does `work` on a group, and tells it how much memory is left.
    fn change<T>(&mut self, id: &str, work: impl FnOnce(&mut Group, Room) -> T) -> T {
        let group = self.by_id.entry(id.into()).or_default();
        let others = self.bytes - group_bytes(id, group);
        let done = work(group, Room(limits::GROUP_BYTES.saturating_sub(self.bytes)));
        self.bytes = others + group_bytes(id, group);
        done
    }
}

fn group_bytes(id: &str, group: &Group) -> usize {
    if group.is_unused() { 0 } else { id.len() + group.bytes() }
}

/// The bytes by which the groups may grow.
struct Room(usize);

impl Room {
    fn check(self, growth: usize) -> ApiResult<()> {
        if growth <= self.0 { Ok(()) } else { Err(GroupMaxSizeReached.into()) }
    }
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
        self.with_waiting(id, "", |group, _| work(group), |_, done| done)
    }

    /// Does `work`, waits until the group has an answer for `member`, and calls `read` for it.
    fn with_waiting<T, U>(
        &self,
        id: &str,
        member: &str,
        work: impl FnOnce(&mut Group, Room) -> T,
        read: impl FnOnce(&mut Group, T) -> U,
    ) -> U {
        let mut state = self.state.lock();
        let done = state.change(id, work);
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

    /// Hands out the id that a new member is to join with.
    pub fn offer_id(&self, id: &str, join_info: &JoinInfo) -> ApiResult<String> {
        let offer = |group: &mut Group, room: Room| {
            room.check(join_info.bytes()).map(|()| group.offer_id(join_info, Instant::now()))
        };
        self.with_waiting(id, "", offer, |_, offered| offered)
    }

    /// Waits until all members have joined.
    pub fn join(&self, id: &str, member: &str, join_info: JoinInfo) -> ApiResult<Joined> {
        let instance = join_info.instance.clone();
        let read = |group: &mut Group, joined: ApiResult<()>| {
            joined.and_then(|()| group.position(member, instance.as_deref()))?;
            Ok(Joined {
                generation: group.generation,
                protocol_type: group.protocol_type.clone(),
                protocol: group.protocol.clone(),
                leader: group.leader.clone(),
                members: if group.leader == member { group.members.clone() } else { Vec::new() },
            })
        };
        let join = |group: &mut Group, room: Room| {
            let had = group.position(member, None).map_or(0, |at| group.members[at].join_info.bytes());
            room.check(join_info.bytes().saturating_sub(had))?;
            group.join(member, join_info, Instant::now())
        };
        self.with_waiting(id, member, join, read)
    }

    /// Waits for the leader, and returns the caller's assignment.
    pub fn sync(&self, id: &str, caller: Caller, assignments: HashMap<&str, Bytes>) -> ApiResult<Bytes> {
        let read = |group: &mut Group, synced: ApiResult<()>| {
            let at = synced.and_then(|()| group.heartbeat(caller, Instant::now()))?;
            match group.phase {
                Phase::Stable => Ok(group.members[at].assignment.clone()),
                _ => Err(RebalanceInProgress.into()),
            }
        };
        let sync = |group: &mut Group, room: Room| {
            room.check(assignments.values().map(Bytes::len).sum())?;
            group.sync(caller, assignments, Instant::now())
        };
        self.with_waiting(id, caller.member, sync, read)
    }

    /// The memory that the members take.
    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    /// The groups that have members.
    pub fn ids(&self) -> Vec<String> {
        self.state.lock().by_id.keys().cloned().collect()
    }

    pub fn time_out(&self, now: Instant) {
        let mut state = self.state.lock();
        state.by_id.retain(|_, group| {
            group.advance(now);
            !group.is_unused()
        });
        state.bytes = state.by_id.iter().map(|(id, group)| group_bytes(id, group)).sum();
        self.changed.notify_all();
    }

    /// Ends every wait. The connections must be closed already, since the answers would be wrong.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}
