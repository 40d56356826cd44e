//! How clients learn what is served, and by whom: versions, coordinators and the cluster.

use eilbote_wire::protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use eilbote_wire::protocol::messages::describe_cluster_response::DescribeClusterBroker;
use eilbote_wire::protocol::messages::find_coordinator_response::Coordinator;
use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::StrBytes;

use super::{Api, Call, Peer, SERVED, Served};
use crate::ResponseError::*;
use crate::TransactionVersion;
use crate::api_error::{ApiResult, ErrorFields};
use crate::hooks::Scope;

const TRANSACTION_FEATURE: &str = "transaction.version";

fn advertised(api: &Served, peer: &Peer) -> Option<ApiVersion> {
    let (min, max) = api.versions(peer).into_inner();
    (min <= max).then(|| ApiVersion::default().with_api_key(api.key).with_min_version(min).with_max_version(max))
}

/// The answer, in the layout of version 0, to an ApiVersions request that is too new.
pub(super) fn too_new(api: &Served, peer: &Peer) -> ApiVersionsResponse {
    let api_keys = advertised(api, peer).into_iter().collect();
    ApiVersionsResponse::default().with_error_code(UnsupportedVersion.code()).with_api_keys(api_keys)
}

impl Api for ApiVersionsRequest {
    type Answer = ApiVersionsResponse;

    fn serve(self, call: &Call) -> ApiVersionsResponse {
        let result = call.attempt(Scope::Request, || check_destination(&self, call));
        let mut response = ApiVersionsResponse::default().with_error_code(result.code());
        if result.is_err() {
            return response;
        }
        response.api_keys = SERVED.iter().filter_map(|api| advertised(api, call.peer)).collect();
        let serves = |key: ApiKey, version| {
            response.api_keys.iter().any(|api| api.api_key == key as i16 && api.max_version >= version)
        };
        let can_v2 = serves(ApiKey::Produce, 12) && serves(ApiKey::EndTxn, 5) && serves(ApiKey::TxnOffsetCommit, 5);
        if can_v2 && call.settings().transaction_version == TransactionVersion::V2 {
            let supported = SupportedFeatureKey::default().with_min_version(1).with_max_version(2);
            let finalized = FinalizedFeatureKey::default().with_min_version_level(2).with_max_version_level(2);
            response.supported_features.push(supported.with_name(TRANSACTION_FEATURE.into()));
            response.finalized_features.push(finalized.with_name(TRANSACTION_FEATURE.into()));
        }
        // Clients take features only from an epoch later than the last they saw.
        response.with_finalized_features_epoch(crate::now_ms())
    }
}

/// A client may say which node of which cluster it meant to reach (KIP-1242).
fn check_destination(request: &ApiVersionsRequest, call: &Call) -> ApiResult<()> {
    match (&request.cluster_id, request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (Some(_), -1) => Err(InvalidRequest.into()),
        (Some(cluster), node) if cluster.as_str() == call.id && node == call.peer.node => Ok(()),
        _ => Err(RebootstrapRequired.into()),
    }
}

impl Api for FindCoordinatorRequest {
    type Answer = FindCoordinatorResponse;

    fn serve(self, call: &Call) -> FindCoordinatorResponse {
        let found = call.attempt(Scope::Request, || {
            let node = call.nodes.read().coordinator;
            Ok((node, call.endpoint(node).ok_or(CoordinatorNotAvailable)?))
        });
        let code = found.code();
        let (node, (host, port)) = found.unwrap_or((-1, (StrBytes::default(), -1)));
        let response = FindCoordinatorResponse::default();
        if call.version < 4 {
            return response.with_error_code(code).with_node_id(node.into()).with_host(host).with_port(port);
        }
        let found =
            Coordinator::default().with_error_code(code).with_node_id(node.into()).with_host(host).with_port(port);
        response.with_coordinators(self.coordinator_keys.into_iter().map(|key| found.clone().with_key(key)).collect())
    }
}

impl Api for DescribeClusterRequest {
    type Answer = DescribeClusterResponse;

    fn serve(self, call: &Call) -> DescribeClusterResponse {
        const BROKERS: i8 = 1;
        let result = call.attempt(Scope::Request, || match self.endpoint_type {
            BROKERS => Ok(()),
            _ => Err(MismatchedEndpointType.into()),
        });
        let brokers = call.endpoints().map(|(node, (host, port))| {
            DescribeClusterBroker::default().with_broker_id(node.into()).with_host(host).with_port(port)
        });
        let controller = call.nodes.read().listed_from(0);
        DescribeClusterResponse::default()
            .with_error_code(result.code())
            .with_cluster_id(call.id.clone().into())
            .with_controller_id(controller.into())
            .with_brokers(brokers.collect())
    }
}

/// Kafka's answer on a listener without SASL, from which a client can tell its user what is wrong.
impl Api for SaslHandshakeRequest {
    type Answer = SaslHandshakeResponse;

    fn serve(self, call: &Call) -> SaslHandshakeResponse {
        let result = call.attempt::<()>(Scope::Request, || Err(IllegalSaslState.into()));
        SaslHandshakeResponse::default().with_error_code(result.code())
    }
}
