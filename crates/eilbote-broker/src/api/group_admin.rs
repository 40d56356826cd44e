//! Listing, describing and deleting consumer groups. A group exists while it has members or offsets.

use std::collections::BTreeSet;

use eilbote_wire::protocol::messages::delete_groups_response::DeletableGroupResult;
use eilbote_wire::protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use eilbote_wire::protocol::messages::list_groups_response::ListedGroup;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::StrBytes;

use super::{Api, Call, distinct};
use crate::ResponseError::*;
use crate::api_error::{ApiResult, ErrorFields};
use crate::groups::Group;
use crate::hooks::Scope;
use crate::journal::Change;
use crate::transactions::unavailable;

const GROUP_TYPE: &str = "classic";

fn find(call: &Call, id: &str) -> ApiResult<Group> {
    match call.groups.with(id, |group| group.clone()) {
        group if !group.is_unused() => Ok(group),
        _ if call.journal.offsets(Some(id)).is_empty() => Err(GroupIdNotFound.into()),
        mut group => {
            group.protocol_type = "consumer".into();
            Ok(group)
        }
    }
}

impl Api for ListGroupsRequest {
    type Answer = ListGroupsResponse;

    fn reported_bytes(&self, call: &Call) -> usize {
        call.journal.bytes() + call.groups.bytes()
    }

    fn serve(self, call: &Call) -> ListGroupsResponse {
        let result = call.attempt(Scope::Request, || Ok(()));
        let mut ids = BTreeSet::new();
        if call.coordinate(|| Ok(())).is_ok() {
            ids.extend(call.journal.offsets(None).into_iter().map(|(place, _)| place.group).chain(call.groups.ids()));
        }
        let passes =
            |filter: &[StrBytes], value| filter.is_empty() || filter.iter().any(|v| v.eq_ignore_ascii_case(value));
        let groups = ids.into_iter().filter_map(|id| {
            let group = find(call, &id).ok()?;
            (passes(&self.states_filter, group.phase.name()) && passes(&self.types_filter, GROUP_TYPE)).then(|| {
                ListedGroup::default()
                    .with_group_id(GroupId(id.into()))
                    .with_protocol_type(group.protocol_type.into())
                    .with_group_state(group.phase.name().into())
                    .with_group_type(GROUP_TYPE.into())
            })
        });
        ListGroupsResponse::default().with_error_code(result.code()).with_groups(groups.collect())
    }
}

impl Api for DescribeGroupsRequest {
    type Answer = DescribeGroupsResponse;

    fn reported_bytes(&self, call: &Call) -> usize {
        call.journal.bytes() + call.groups.bytes()
    }

    fn serve(self, call: &Call) -> DescribeGroupsResponse {
        let groups = distinct(self.groups, Clone::clone).map(|id| {
            let described = match call.coordinate(|| find(call, &id)) {
                Ok(group) => describe(group),
                // Before version 6, an unknown group is a dead one and no error.
                Err(api_error) => {
                    let code =
                        if api_error.error == GroupIdNotFound && call.version < 6 { 0 } else { api_error.error.code() };
                    DescribedGroup::default().with_group_state("Dead".into()).with_error_code(code)
                }
            };
            described.with_group_id(id)
        });
        DescribeGroupsResponse::default().with_groups(groups.collect())
    }
}

fn describe(group: Group) -> DescribedGroup {
    let members = group.members.into_iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_metadata(member.join_info.metadata(&group.protocol).cloned().unwrap_or_default())
            .with_member_assignment(member.assignment)
            .with_member_id(member.id.into())
            .with_group_instance_id(member.join_info.instance.map(Into::into))
            .with_client_id(member.join_info.client_id.into())
            .with_client_host(member.join_info.host.into())
    });
    DescribedGroup::default()
        .with_members(members.collect())
        .with_group_state(group.phase.name().into())
        .with_protocol_type(group.protocol_type.into())
        .with_protocol_data(group.protocol.into())
}

impl Api for DeleteGroupsRequest {
    type Answer = DeleteGroupsResponse;

    fn serve(self, call: &Call) -> DeleteGroupsResponse {
        let results = self.groups_names.into_iter().map(|id| {
            let deleted = call.coordinate(|| call.groups.with(&id, |group| delete(call, &id, group)));
            DeletableGroupResult::default().with_error_code(deleted.code()).with_group_id(id)
        });
        DeleteGroupsResponse::default().with_results(results.collect())
    }
}

fn delete(call: &Call, id: &str, group: &Group) -> ApiResult<()> {
    let removals: Vec<_> =
        call.journal.offsets(Some(id)).iter().map(|(place, _)| Change::remove(place.key())).collect();
    if !group.members.is_empty() {
        Err(NonEmptyGroup.into())
    } else if removals.is_empty() {
        Err(GroupIdNotFound.into())
    } else {
        call.journal.write(removals).map_err(unavailable)
    }
}
