//! One group under the classic rebalance protocol, without locks or a clock.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use uuid::Uuid;

use crate::ResponseError::*;
use crate::api_error::ApiResult;

/// What a member or an offered id takes in memory, with that id and its part of the group.
const MEMBER_BYTES: usize = 1024;
const PROTOCOL_BYTES: usize = 128;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Empty,
    /// Every member has until then to join again.
    Joining(Instant),
    /// The leader has until then to hand in the assignments.
    Syncing(Instant),
    Stable,
}

impl Phase {
    /// Kafka's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Joining(_) => "PreparingRebalance",
            Self::Syncing(_) => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

/// Who a request says it comes from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub member: &'a str,
    /// The `group.instance.id` of a static member.
    pub instance: Option<&'a str>,
    pub generation: i32,
}

/// What a member says of itself when it joins.
#[derive(Debug, Clone)]
pub(crate) struct JoinInfo {
    pub instance: Option<String>,
    pub client_id: String,
    pub host: String,
    pub session_timeout: Duration,
    pub rebalance_timeout: Duration,
    pub protocol_type: String,
    /// Names, in the order of preference, and what goes with each.
    pub protocols: Vec<(String, Bytes)>,
}

impl JoinInfo {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }

    /// The memory that a member takes with this.
    pub fn bytes(&self) -> usize {
        let protocols = self.protocols.iter().map(|(name, metadata)| PROTOCOL_BYTES + name.len() + metadata.len());
        let names = self.instance.as_ref().map_or(0, String::len) + self.client_id.len() + self.protocol_type.len();
        MEMBER_BYTES + names + protocols.sum::<usize>()
    }

    fn new_member_id(&self) -> String {
        let prefix: String = self.instance.as_ref().unwrap_or(&self.client_id).chars().take(255).collect();
        format!("{prefix}-{}", Uuid::new_v4())
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub id: String,
    pub join_info: JoinInfo,
    pub assignment: Bytes,
    /// Whether it has done its part of the current phase. It cannot send heartbeats while it waits for the others.
    waiting: bool,
    heard: Instant,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Group {
    pub phase: Phase,
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: String,
    pub members: Vec<Member>,
    /// Ids that were handed out to join with, and until when.
    offered: HashMap<String, Instant>,
}

impl Group {
    pub fn is_unused(&self) -> bool {
        self.members.is_empty() && self.offered.is_empty()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let members = self.members.iter().map(|member| member.join_info.bytes() + member.assignment.len());
        self.offered.len() * MEMBER_BYTES + members.sum::<usize>()
    }

    /// Where a member stands in `members`, unless it has left or a newer one has taken its instance id.
    pub fn position(&self, id: &str, instance: Option<&str>) -> ApiResult<usize> {
        if self.position_of_instance(instance).is_some_and(|at| self.members[at].id != id) {
            return Err(FencedInstanceId.into());
        }
        Ok(self.members.iter().position(|member| member.id == id).ok_or(UnknownMemberId)?)
    }

    fn position_of_instance(&self, instance: Option<&str>) -> Option<usize> {
        self.members.iter().position(|member| instance.is_some() && member.join_info.instance.as_deref() == instance)
    }

    /// Checks that the caller is a member of the current generation, and counts the call as a heartbeat.
    pub fn heartbeat(&mut self, caller: Caller, now: Instant) -> ApiResult<usize> {
        let at = self.position(caller.member, caller.instance)?;
        if caller.generation != self.generation {
            return Err(IllegalGeneration.into());
        }
        self.members[at].heard = now;
        Ok(at)
    }

    /// Hands out the id that a new member is to join with.
    pub fn offer_id(&mut self, join_info: &JoinInfo, now: Instant) -> String {
        let id = join_info.new_member_id();
        self.offered.insert(id.clone(), now + join_info.session_timeout);
        id
    }

    /// Takes a member in, or takes it in again. It has its answer once it no longer [waits](Self::is_waiting).
    pub fn join(&mut self, id: &str, join_info: JoinInfo, now: Instant) -> ApiResult<()> {
        let known = match self.offered.remove(id) {
            Some(_) => self.position_of_instance(join_info.instance.as_deref()),
            None => Some(self.position(id, join_info.instance.as_deref())?),
        };
        let others = || self.members.iter().enumerate().filter(|&(at, _)| Some(at) != known).map(|(_, m)| &m.join_info);
        let fits =
            |other: &JoinInfo, name| other.protocol_type == join_info.protocol_type && other.metadata(name).is_some();
        let shared = join_info.protocols.iter().any(|(name, _)| others().all(|other| fits(other, name)));
        if !shared || join_info.protocol_type.is_empty() {
            return Err(InconsistentGroupProtocol.into());
        }

        let undisturbed = known.is_some_and(|at| self.keeps_its_assignment(&self.members[at], id, &join_info));
        let assignment = known.map(|at| self.members.remove(at).assignment).unwrap_or_default();
        self.protocol_type.clone_from(&join_info.protocol_type);
        let at = known.unwrap_or(self.members.len());
        self.members.insert(at, Member { id: id.into(), join_info, assignment, waiting: false, heard: now });
        if !undisturbed {
            self.rebalance(now);
            self.members[at].waiting = true;
            self.advance(now);
        }
        Ok(())
    }

    /// A join changes nothing if it repeats one whose answer was lost, or if a static member has restarted.
    fn keeps_its_assignment(&self, old: &Member, id: &str, new: &JoinInfo) -> bool {
        let repeats = old.id == id && old.join_info.protocols == new.protocols;
        match self.phase {
            Phase::Syncing(_) => repeats,
            Phase::Stable if old.id == id => repeats && self.leader != id,
            Phase::Stable => new.metadata(&self.protocol).is_some(),
            Phase::Empty | Phase::Joining(_) => false,
        }
    }

    pub fn is_waiting(&self, id: &str) -> bool {
        self.members.iter().any(|member| member.id == id && member.waiting)
    }

    /// Takes the leader's assignments, or has a follower wait for them.
    pub fn sync(&mut self, caller: Caller, mut assignments: HashMap<&str, Bytes>, now: Instant) -> ApiResult<()> {
        let at = self.heartbeat(caller, now)?;
        match self.phase {
            Phase::Syncing(_) if caller.member == self.leader => {
                self.members.iter_mut().for_each(|m| m.assignment = assignments.remove(&*m.id).unwrap_or_default());
                self.enter(Phase::Stable, now);
            }
            Phase::Syncing(_) => self.members[at].waiting = true,
            Phase::Empty | Phase::Joining(_) | Phase::Stable => {}
        }
        Ok(())
    }

    /// A static member may be named by its instance id alone.
    pub fn leave(&mut self, id: &str, instance: Option<&str>, now: Instant) -> ApiResult<()> {
        let at = self.position_of_instance(instance).filter(|_| id.is_empty());
        self.members.remove(at.map_or_else(|| self.position(id, instance), Ok)?);
        self.rebalance(now);
        self.advance(now);
        Ok(())
    }

    /// Drops the members that have missed a deadline, and ends a round of joining that all others have made.
    pub fn advance(&mut self, now: Instant) {
        self.offered.retain(|_, deadline| *deadline > now);
        let overdue = matches!(self.phase, Phase::Joining(deadline) | Phase::Syncing(deadline) if deadline <= now);
        let before = self.members.len();
        self.members
            .retain(|member| member.waiting || !overdue && member.heard + member.join_info.session_timeout > now);
        if self.members.len() < before {
            self.rebalance(now);
        }
        if matches!(self.phase, Phase::Joining(_)) && self.members.iter().all(|member| member.waiting) {
            self.start_generation(now);
        }
    }

    fn rebalance(&mut self, now: Instant) {
        if !matches!(self.phase, Phase::Joining(_)) {
            self.enter(Phase::Joining(self.deadline(now)), now);
        }
    }

    fn deadline(&self, now: Instant) -> Instant {
        now + self.members.iter().map(|member| member.join_info.rebalance_timeout).max().unwrap_or_default()
    }

    fn start_generation(&mut self, now: Instant) {
        self.generation += 1;
        self.protocol = self.vote().unwrap_or_default();
        self.leader = self.members.first().map(|oldest| oldest.id.clone()).unwrap_or_default();
        self.members.iter_mut().for_each(|member| member.assignment = Bytes::new());
        self.enter(if self.members.is_empty() { Phase::Empty } else { Phase::Syncing(self.deadline(now)) }, now);
    }

    /// Each member votes for its favourite among the protocols that all know.
    fn vote(&self) -> Option<String> {
        let shared = |name: &&String| self.members.iter().all(|member| member.join_info.metadata(name).is_some());
        let favourites = self.members.iter().map(|m| m.join_info.protocols.iter().map(|(name, _)| name).find(shared));
        let votes: Vec<_> = favourites.flatten().collect();
        votes.iter().rev().max_by_key(|name| votes.iter().filter(|vote| vote == name).count()).map(|&name| name.clone())
    }

    /// Every change of phase answers those who wait.
    fn enter(&mut self, phase: Phase, now: Instant) {
        self.phase = phase;
        for member in self.members.iter_mut().filter(|member| member.waiting) {
            (member.waiting, member.heard) = (false, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn join(group: &mut Group, instance: Option<&str>, now: Instant) -> String {
        let join_info = JoinInfo {
            instance: instance.map(Into::into),
            client_id: "client".into(),
            host: "host".into(),
            session_timeout: 10 * SECOND,
            rebalance_timeout: 60 * SECOND,
            protocol_type: "consumer".into(),
            protocols: vec![("range".into(), Bytes::new())],
        };
        let id = group.offer_id(&join_info, now);
        group.join(&id, join_info, now).unwrap();
        id
    }

    fn stable(instance: Option<&str>, now: Instant) -> (Group, String) {
        let mut group = Group::default();
        let id = join(&mut group, instance, now);
        group.sync(Caller { member: &id, instance, generation: 1 }, [(&*id, "all".into())].into(), now).unwrap();
        assert_eq!(group.phase, Phase::Stable);
        (group, id)
    }

    #[test]
    fn a_silent_member_is_dropped_after_its_session_timeout() {
        let start = Instant::now();
        let (mut group, _) = stable(None, start);
        let second = join(&mut group, None, start);
        group.advance(start + 9 * SECOND);
        assert!(group.is_waiting(&second));
        group.advance(start + 10 * SECOND);
        assert_eq!((group.is_waiting(&second), group.generation, &group.leader), (false, 2, &second));
    }

    #[test]
    fn a_member_that_only_sends_heartbeats_is_dropped_after_the_rebalance_timeout() {
        let start = Instant::now();
        let (mut group, first) = stable(None, start);
        join(&mut group, None, start);
        for (seconds, members) in [(59, 2), (60, 1)] {
            group
                .heartbeat(Caller { member: &first, instance: None, generation: 1 }, start + seconds * SECOND)
                .unwrap();
            group.advance(start + seconds * SECOND);
            assert_eq!(group.members.len(), members);
        }
    }

    #[test]
    fn a_restarted_static_member_keeps_its_assignment_and_fences_its_old_self() {
        let now = Instant::now();
        let (mut group, old) = stable(Some("pod-0"), now);
        join(&mut group, Some("pod-0"), now);
        assert_eq!((group.phase, group.generation, &group.members[0].assignment[..]), (Phase::Stable, 1, &b"all"[..]));
        assert_eq!(group.position(&old, Some("pod-0")), Err(FencedInstanceId.into()));
    }
}
