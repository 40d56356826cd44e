//! Consumer groups and their offsets.

use eilbote_broker::ResponseError::{self, *};

use crate::client::*;
use crate::produce::start;

fn join_request(member: &str, protocol: &str) -> JoinGroupRequest {
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text(protocol));
    let request = JoinGroupRequest::default().with_group_id(text(GROUP)).with_member_id(text(member));
    let request = request.with_session_timeout_ms(600_000).with_rebalance_timeout_ms(600_000);
    request.with_protocol_type(text("consumer")).with_protocols(vec![protocol])
}

fn new_member_id(client: &mut Client) -> String {
    let response = client.call(&join_request("", "range"), 8);
    assert_eq!(verdict(response.error_code), Err(MemberIdRequired));
    response.member_id.to_string()
}

/// Assigns each of `members` its own id.
fn sync_request(member: &str, generation: i32, members: &[&str]) -> SyncGroupRequest {
    let assignment = |&id: &&str| {
        let assignment = sync_group_request::SyncGroupRequestAssignment::default().with_member_id(text(id));
        assignment.with_assignment(id.to_owned().into())
    };
    let request = SyncGroupRequest::default().with_group_id(text(GROUP)).with_member_id(text(member));
    request.with_generation_id(generation).with_assignments(members.iter().map(assignment).collect())
}

fn heartbeat(client: &mut Client, member: &str, generation: i32) -> Result<(), ResponseError> {
    let request = HeartbeatRequest::default().with_group_id(text(GROUP)).with_member_id(text(member));
    verdict(client.call(&request.with_generation_id(generation), 4).error_code)
}

fn delete_group(client: &mut Client) -> Result<(), ResponseError> {
    verdict(client.call(&DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP)]), 2).results[0].error_code)
}

#[test]
fn a_second_member_starts_a_rebalance_and_the_old_generation_is_fenced() {
    let (cluster, ref mut first) = start(&[]);
    let second = &mut Client::connect(cluster.address(0));
    let (a, b) = (&new_member_id(first), &new_member_id(second));
    assert_eq!(first.call(&join_request(a, "range"), 8).generation_id, 1);
    assert_eq!(first.call(&sync_request(a, 1, &[a]), 5).assignment, a);
    assert_eq!(verdict(second.call(&join_request("", "sticky"), 3).error_code), Err(InconsistentGroupProtocol));

    second.send(&join_request(b, "range"), 8).unwrap();
    wait_until(|| heartbeat(first, a, 1) == Err(RebalanceInProgress));
    first.commit_offset(a, 1, 3).unwrap();
    assert_eq!(first.call(&join_request(a, "range"), 8).members.len(), 2);
    let joined = second.receive::<JoinGroupRequest>(8).unwrap();
    assert_eq!((joined.generation_id, joined.leader.as_str(), joined.members.len()), (2, &**a, 0));
    second.send(&sync_request(b, 2, &[]), 5).unwrap();
    first.call(&sync_request(a, 2, &[a, b]), 5);
    assert_eq!(second.receive::<SyncGroupRequest>(5).unwrap().assignment, b);

    let stale = [first.commit_offset(a, 1, 4), first.commit_offset("", -1, 4), delete_group(first)];
    assert_eq!(stale, [Err(IllegalGeneration), Err(UnknownMemberId), Err(NonEmptyGroup)]);
    second.call(&LeaveGroupRequest::default().with_group_id(text(GROUP)).with_member_id(text(b)), 2);
    assert_eq!((heartbeat(first, a, 2), first.stable_offset()), (Err(RebalanceInProgress), Ok(3)));
}

#[test]
fn offsets_go_with_their_group_or_topic() {
    let (cluster, ref mut client) = start(&[]);
    client.commit_offset("", -1, 7).unwrap();
    assert_eq!(client.call(&ListGroupsRequest::default(), 5).groups[0].group_state.as_str(), "Empty");
    assert_eq!([delete_group(client), delete_group(client)], [Ok(()), Err(GroupIdNotFound)]);
    client.commit_offset("", -1, 7).unwrap();
    cluster.delete_topic(TOPIC);
    assert_eq!((client.stable_offset(), client.commit_offset("", -1, 7)), (Ok(-1), Err(UnknownTopicOrPartition)));
}

#[test]
fn a_consumer_of_the_newer_protocol_is_told_to_use_the_classic_one_which_works() {
    let (_cluster, mut client) = start(&[]);
    let advertised = client.call(&ApiVersionsRequest::default(), 0).api_keys;
    assert!(advertised.iter().any(|api| api.api_key == ApiKey::ConsumerGroupHeartbeat as i16));
    let refused = client.call(&ConsumerGroupHeartbeatRequest::default().with_group_id(text(GROUP)), 1);
    assert_eq!(verdict(refused.error_code), Err(UnsupportedVersion));
    assert!(refused.error_message.unwrap().ends_with("set group.protocol=classic"));
    assert_eq!(verdict(client.call(&join_request("", "range"), 3).error_code), Ok(()));
}
