//! Joining a consumer group, staying in it and leaving it.

use std::ops::RangeInclusive;
use std::time::Instant;

use bytes::Bytes;
use eilbote_wire::protocol::messages::join_group_response::JoinGroupResponseMember;
use eilbote_wire::protocol::messages::leave_group_response::MemberResponse;
use eilbote_wire::protocol::messages::*;

use super::{Api, Call};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields, refuse};
use crate::groups::{Caller, JoinInfo, Joined, Phase};
use crate::millis;

/// Kafka's `group.min.session.timeout.ms` and `group.max.session.timeout.ms`.
const SESSION_TIMEOUT_MS: RangeInclusive<i32> = 6_000..=1_800_000;

impl Api for JoinGroupRequest {
    type Answer = JoinGroupResponse;

    fn serve(self, call: &Call) -> JoinGroupResponse {
        let mut id = self.member_id.to_string();
        let joined = call.coordinate(|| join(&self, call, &mut id));
        let response = JoinGroupResponse::default().with_error_code(joined.code()).with_member_id(id.into());
        let Ok(Joined { generation, protocol_type, protocol, leader, members }) = joined else { return response };
        call.reserve(members.iter().map(|member| member.join_info.bytes()).sum());
        let members = members.into_iter().map(|member| {
            JoinGroupResponseMember::default()
                .with_metadata(member.join_info.metadata(&protocol).cloned().unwrap_or_default())
                .with_group_instance_id(member.join_info.instance.filter(|_| call.version >= 5).map(Into::into))
                .with_member_id(member.id.into())
        });
        response
            .with_members(members.collect())
            .with_generation_id(generation)
            .with_protocol_type(Some(protocol_type.into()))
            .with_protocol_name(Some(protocol.into()))
            .with_leader(leader.into())
    }
}

/// Gives a new member its `id`.
fn join(request: &JoinGroupRequest, call: &Call, id: &mut String) -> ApiResult<Joined> {
    if request.group_id.is_empty() {
        return Err(InvalidGroupId.into());
    }
    if !SESSION_TIMEOUT_MS.contains(&request.session_timeout_ms) {
        return Err(InvalidSessionTimeout.into());
    }
    let join_info = JoinInfo {
        instance: request.group_instance_id.as_deref().map(Into::into),
        client_id: call.client_id.to_string(),
        host: format!("/{}", call.peer.remote),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(if call.version == 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        }),
        protocol_type: request.protocol_type.to_string(),
        // Copied, so that a member does not pin the connection's buffer.
        protocols: request
            .protocols
            .iter()
            .map(|p| (p.name.to_string(), Bytes::copy_from_slice(&p.metadata)))
            .collect(),
    };
    if id.is_empty() {
        *id = call.groups.offer_id(&request.group_id, &join_info)?;
        // A client that gives up on this join and tries again then leaves no stale member behind (KIP-394).
        if call.version >= 4 && join_info.instance.is_none() {
            return Err(MemberIdRequired.into());
        }
    }
    call.groups.join(&request.group_id, id, join_info)
}

impl Api for SyncGroupRequest {
    type Answer = SyncGroupResponse;

    fn serve(self, call: &Call) -> SyncGroupResponse {
        let instance = self.group_instance_id.as_deref();
        let caller = Caller { member: &self.member_id, instance, generation: self.generation_id };
        let assignments =
            self.assignments.iter().map(|a| (a.member_id.as_str(), Bytes::copy_from_slice(&a.assignment)));
        let assignment = call.coordinate(|| call.groups.sync(&self.group_id, caller, assignments.collect()));
        call.reserve(assignment.as_ref().map_or(0, Bytes::len));
        SyncGroupResponse::default()
            .with_error_code(assignment.code())
            .with_assignment(assignment.unwrap_or_default())
            .with_protocol_type(self.protocol_type)
            .with_protocol_name(self.protocol_name)
    }
}

impl Api for HeartbeatRequest {
    type Answer = HeartbeatResponse;

    fn serve(self, call: &Call) -> HeartbeatResponse {
        let instance = self.group_instance_id.as_deref();
        let caller = Caller { member: &self.member_id, instance, generation: self.generation_id };
        let heard = call.coordinate(|| {
            call.groups.with(&self.group_id, |group| {
                group.heartbeat(caller, Instant::now())?;
                if let Phase::Joining(_) = group.phase { Err(RebalanceInProgress.into()) } else { Ok(()) }
            })
        });
        HeartbeatResponse::default().with_error_code(heard.code())
    }
}

impl Api for LeaveGroupRequest {
    type Answer = LeaveGroupResponse;

    fn serve(self, call: &Call) -> LeaveGroupResponse {
        let leave = |id: &str, instance: Option<&str>| {
            call.groups.with(&self.group_id, |group| group.leave(id, instance, Instant::now()))
        };
        let members = call.coordinate(|| {
            if call.version < 3 {
                leave(&self.member_id, None)?;
            }
            let members = self.members.iter().map(|member| {
                MemberResponse::default()
                    .with_error_code(leave(&member.member_id, member.group_instance_id.as_deref()).code())
                    .with_member_id(member.member_id.clone())
                    .with_group_instance_id(member.group_instance_id.clone())
            });
            Ok(members.collect())
        });
        LeaveGroupResponse::default().with_error_code(members.code()).with_members(members.unwrap_or_default())
    }
}

/// Advertised only to be refused. librdkafka would otherwise wait in silence for a broker that has it.
impl Api for ConsumerGroupHeartbeatRequest {
    type Answer = ConsumerGroupHeartbeatResponse;

    fn serve(self, _: &Call) -> ConsumerGroupHeartbeatResponse {
        const ADVICE: &str = "this broker has only classic consumer groups: set group.protocol=classic";
        tracing::warn!("a consumer is refused, since {ADVICE}");
        let refused = refuse::<()>(UnsupportedVersion, ADVICE);
        ConsumerGroupHeartbeatResponse::default().with_error_code(refused.code()).with_error_message(refused.message())
    }
}
