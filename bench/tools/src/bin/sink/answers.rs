//! The requests that a producer makes, answered as by one healthy broker on which every topic exists.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::sync::Mutex;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Request, StrBytes, decode_request_header_from_buffer};

use crate::ledger::Ledger;

const NODE: BrokerId = BrokerId(1);

/// Each API with its newest version. Fetch and ListOffsets are listed because librdkafka infers features from them.
const APIS: [(ApiKey, i16); 9] = [
    (ApiKey::Produce, 12),
    (ApiKey::Fetch, 12),
    (ApiKey::ListOffsets, 7),
    (ApiKey::Metadata, 12),
    (ApiKey::FindCoordinator, 3),
    (ApiKey::ApiVersions, 4),
    (ApiKey::InitProducerId, 5),
    (ApiKey::AddPartitionsToTxn, 3),
    (ApiKey::EndTxn, 5),
];

pub struct Sink {
    pub address: SocketAddr,
    pub partitions: i32,
    pub ledger: Mutex<Ledger>,
}

impl Sink {
    pub fn answer(&self, mut body: Bytes) -> BytesMut {
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let ledger = || self.ledger.lock().unwrap();
        match ApiKey::try_from(header.request_api_key).unwrap() {
            ApiKey::Produce => reply(&header, body, |request| produce(&mut ledger(), request)),
            ApiKey::ApiVersions => reply(&header, body, versions),
            ApiKey::Metadata => reply(&header, body, |request| self.metadata(request)),
            ApiKey::InitProducerId => reply(&header, body, |_: InitProducerIdRequest| {
                InitProducerIdResponse::default().with_producer_id(ledger().new_producer().into())
            }),
            ApiKey::FindCoordinator => reply(&header, body, |_: FindCoordinatorRequest| {
                let response = FindCoordinatorResponse::default().with_node_id(NODE);
                response.with_host(self.host()).with_port(self.address.port().into())
            }),
            ApiKey::AddPartitionsToTxn => reply(&header, body, add_partitions),
            ApiKey::EndTxn => reply(&header, body, |request: EndTxnRequest| {
                ledger().end_transaction(request.committed);
                let response = EndTxnResponse::default().with_producer_id(request.producer_id);
                response.with_producer_epoch(request.producer_epoch + 1)
            }),
            other => panic!("the sink does not serve {other:?}"),
        }
    }

    fn host(&self) -> StrBytes {
        self.address.ip().to_string().into()
    }

    fn metadata(&self, request: MetadataRequest) -> MetadataResponse {
        let partition = |index| {
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(NODE)
                .with_leader_epoch(0)
                .with_replica_nodes(vec![NODE])
                .with_isr_nodes(vec![NODE])
        };
        let topic = |topic: metadata_request::MetadataRequestTopic| {
            let id = BuildHasherDefault::<DefaultHasher>::new().hash_one(&topic.name);
            MetadataResponseTopic::default()
                .with_name(topic.name)
                .with_topic_id(uuid::Uuid::from_u64_pair(id, id))
                .with_partitions((0..self.partitions).map(partition).collect())
        };
        let broker = MetadataResponseBroker::default().with_node_id(NODE).with_host(self.host());
        MetadataResponse::default()
            .with_brokers(vec![broker.with_port(self.address.port().into())])
            .with_cluster_id(Some("sink".into()))
            .with_controller_id(NODE)
            .with_topics(request.topics.into_iter().flatten().map(topic).collect())
    }
}

fn reply<R: Request>(header: &RequestHeader, mut body: Bytes, answer: impl FnOnce(R) -> R::Response) -> BytesMut {
    let version = header.request_api_version;
    let response = answer(R::decode(&mut body, version).unwrap());
    tools::frame(|out| {
        let header_version = ApiKey::try_from(R::KEY).unwrap().response_header_version(version);
        ResponseHeader::default().with_correlation_id(header.correlation_id).encode(out, header_version).unwrap();
        response.encode(out, version).unwrap();
    })
}

/// As Kafka 4 does, it offers the second generation of transactions and still serves the first.
fn versions(_: ApiVersionsRequest) -> ApiVersionsResponse {
    let api = |(key, max)| ApiVersion::default().with_api_key(key as i16).with_max_version(max);
    let name = StrBytes::from("transaction.version");
    let supported = SupportedFeatureKey::default().with_name(name.clone()).with_min_version(1).with_max_version(2);
    let finalized = FinalizedFeatureKey::default().with_name(name).with_min_version_level(2).with_max_version_level(2);
    ApiVersionsResponse::default()
        .with_api_keys(APIS.map(api).into())
        .with_supported_features(vec![supported])
        .with_finalized_features_epoch(1)
        .with_finalized_features(vec![finalized])
}

fn produce(ledger: &mut Ledger, request: ProduceRequest) -> ProduceResponse {
    assert_eq!(request.acks, -1, "the race is run with acks=all");
    let topics = request.topic_data.into_iter().map(|topic| {
        let partitions = topic.partition_data.iter().map(|partition| {
            let offset = ledger.add(&topic.name, partition.index, partition.records.as_ref().unwrap());
            PartitionProduceResponse::default().with_index(partition.index).with_base_offset(offset)
        });
        TopicProduceResponse::default().with_partition_responses(partitions.collect()).with_name(topic.name)
    });
    ProduceResponse::default().with_responses(topics.collect())
}

fn add_partitions(request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let added = |index| AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
    let topics = request.v3_and_below_topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(added).collect();
        AddPartitionsToTxnTopicResult::default().with_name(topic.name).with_results_by_partition(partitions)
    });
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(topics.collect())
}
