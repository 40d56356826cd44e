//! A bare client that sends exactly the requests that a test builds.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_broker::ResponseError;
use eilbote_wire::batch::{Batch, Builder, CONTROL};
use eilbote_wire::frame;
pub use eilbote_wire::protocol::messages::*;
use eilbote_wire::protocol::protocol::{Request, StrBytes};
use eilbote_wire::record::Fields;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const TOPIC: &str = "t";
pub const GROUP: &str = "g";

pub struct Client(pub TcpStream);

pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from(text.to_owned()).into()
}

pub fn verdict(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn push(batch: &mut Builder, timestamp: i64, key: Option<&str>, value: &str) {
    let (key, value) = (key.map(str::as_bytes), Some(value.as_bytes()));
    batch.push(timestamp, &Fields { key, value, headers: std::iter::empty() });
}

pub fn batch(values: &[&str]) -> Builder {
    let mut batch = Builder::default();
    values.iter().for_each(|value| push(&mut batch, now_ms(), None, value));
    batch
}

/// A batch of the producer with this id and epoch.
pub fn sequenced((id, epoch): (i64, i16), sequence: i32, values: &[&str]) -> Builder {
    let mut batch = batch(values);
    (batch.header.producer_id, batch.header.producer_epoch, batch.header.base_sequence) = (id, epoch, sequence);
    batch
}

pub fn produce_request(partitions: &[i32], batch: &[u8]) -> ProduceRequest {
    let data = produce_request::PartitionProduceData::default().with_records(Some(Bytes::copy_from_slice(batch)));
    let data = partitions.iter().map(|&index| data.clone().with_index(index)).collect();
    let topic = produce_request::TopicProduceData::default().with_name(text(TOPIC)).with_partition_data(data);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

pub fn fetch_request(offset: i64) -> FetchRequest {
    let partition =
        fetch_request::FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
    let topic = fetch_request::FetchTopic::default().with_topic(text(TOPIC)).with_partitions(vec![partition]);
    FetchRequest::default().with_topics(vec![topic])
}

/// Asks so many `times` for the settings of [`TOPIC`].
pub fn describe_configs_request(times: usize) -> DescribeConfigsRequest {
    let topic = describe_configs_request::DescribeConfigsResource::default().with_resource_type(2);
    DescribeConfigsRequest::default().with_resources(vec![topic.with_resource_name(text(TOPIC)); times])
}

/// The values in fetched batches, and the offset behind them.
pub fn values(mut batches: &[u8]) -> (Vec<String>, Option<i64>) {
    let (mut values, mut next) = (Vec::new(), None);
    while !batches.is_empty() {
        let batch = Batch::take(&mut batches).unwrap();
        batch.verify().unwrap();
        next = Some(batch.header.last_offset() + 1);
        for record in batch.records(&mut Vec::new(), 1 << 24).unwrap().filter(|_| !batch.header.has(CONTROL)) {
            values.push(String::from_utf8(record.unwrap().fields.value.unwrap().into()).unwrap());
        }
    }
    (values, next)
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket)
    }

    pub fn send<R: Request>(&mut self, request: &R, version: i16) -> io::Result<()> {
        self.0.write_all(&frame::encode_request(request, version, 7, &text("tests")).unwrap())
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut len = [0; 4];
        self.0.read_exact(&mut len)?;
        let mut reply = vec![0; u32::from_be_bytes(len) as usize];
        self.0.read_exact(&mut reply)?;
        assert_eq!(frame::correlation_id(&reply), Ok(7));
        Ok(frame::decode_response(reply.into(), version).unwrap())
    }

    pub fn try_call<R: Request>(&mut self, request: &R, version: i16) -> io::Result<R::Response> {
        self.send(request, version)?;
        self.receive::<R>(version)
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.try_call(request, version).unwrap()
    }

    /// Whether the broker hangs up without a further byte.
    pub fn is_closed(&mut self) -> bool {
        matches!(self.0.read(&mut [0]).map_err(|error| error.kind()), Ok(0) | Err(io::ErrorKind::ConnectionReset))
    }

    pub fn produce_bytes(&mut self, batch: &[u8]) -> produce_response::PartitionProduceResponse {
        self.call(&produce_request(&[0], batch), 11).responses.remove(0).partition_responses.remove(0)
    }

    pub fn produce(&mut self, mut batch: Builder) -> Result<i64, ResponseError> {
        let response = self.produce_bytes(batch.finish());
        verdict(response.error_code).map(|()| response.base_offset)
    }

    pub fn fetch(&mut self, request: &FetchRequest) -> fetch_response::PartitionData {
        self.call(request, 11).responses.remove(0).partitions.remove(0)
    }

    /// The values of partition 0, from `offset` to its end.
    pub fn read_from(&mut self, mut offset: i64) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let fetched = self.fetch(&fetch_request(offset));
            verdict(fetched.error_code).unwrap();
            let (values, Some(next)) = values(&fetched.records.unwrap()) else { return all };
            all.extend(values);
            offset = next;
        }
    }

    pub fn list_offset(&mut self, timestamp: i64) -> i64 {
        let partition = list_offsets_request::ListOffsetsPartition::default().with_timestamp(timestamp);
        let topic = list_offsets_request::ListOffsetsTopic::default().with_name(text(TOPIC));
        let request = ListOffsetsRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
        self.call(&request, 7).topics[0].partitions[0].offset
    }

    /// Asks for one topic, which creates it.
    pub fn metadata(&mut self, topic: &str) -> MetadataResponse {
        let topic = metadata_request::MetadataRequestTopic::default().with_name(Some(text(topic)));
        self.call(&MetadataRequest::default().with_topics(Some(vec![topic])), 13)
    }
}

/// Consuming and administering.
impl Client {
    /// The values that a `read_committed` consumer gets, by the rule that Java's follows.
    pub fn read_committed(&mut self, partition: i32) -> Vec<String> {
        let (mut request, mut all) = (fetch_request(0).with_isolation_level(1), Vec::new());
        request.topics[0].partitions[0].partition = partition;
        // One batch at a time, so that each response must name the aborted transaction that its batch belongs to.
        request.max_bytes = 1;
        loop {
            let fetched = self.fetch(&request);
            let records = fetched.records.unwrap();
            let (values, Some(next)) = values(&records) else { return all };
            let header = Batch::take(&mut &records[..]).unwrap().header;
            let mut aborted = fetched.aborted_transactions.unwrap().into_iter();
            if !aborted.any(|txn| txn.producer_id.0 == header.producer_id && txn.first_offset <= header.base_offset) {
                all.extend(values);
            }
            request.topics[0].partitions[0].fetch_offset = next;
        }
    }

    /// What [`GROUP`] has committed for partition 0.
    pub fn stable_offset(&mut self) -> Result<i64, ResponseError> {
        let topic = offset_fetch_request::OffsetFetchRequestTopic::default().with_name(text(TOPIC));
        let request = OffsetFetchRequest::default().with_group_id(text(GROUP)).with_require_stable(true);
        let response = self.call(&request.with_topics(Some(vec![topic.with_partition_indexes(vec![0])])), 7);
        let partition = &response.topics[0].partitions[0];
        verdict(partition.error_code).map(|()| partition.committed_offset)
    }

    pub fn commit_offset(&mut self, member: &str, generation: i32, offset: i64) -> Result<(), ResponseError> {
        let partition = offset_commit_request::OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = offset_commit_request::OffsetCommitRequestTopic::default().with_name(text(TOPIC));
        let request = OffsetCommitRequest::default().with_group_id(text(GROUP)).with_member_id(text(member));
        let request = request.with_generation_id_or_member_epoch(generation);
        verdict(
            self.call(&request.with_topics(vec![topic.with_partitions(vec![partition])]), 8).topics[0].partitions[0]
                .error_code,
        )
    }

    pub fn create_topic(&mut self, name: &str, partitions: i32, config: &[(&str, &str)]) -> Result<(), ResponseError> {
        let setting = |&(name, value): &(&str, &str)| {
            create_topics_request::CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        let topic =
            create_topics_request::CreatableTopic::default().with_name(text(name)).with_num_partitions(partitions);
        let topic = topic.with_replication_factor(-1).with_configs(config.iter().map(setting).collect());
        verdict(self.call(&CreateTopicsRequest::default().with_topics(vec![topic]), 7).topics[0].error_code)
    }

    pub fn delete_topic(&mut self, name: &str) -> Result<(), ResponseError> {
        verdict(
            self.call(&DeleteTopicsRequest::default().with_topic_names(vec![text(name)]), 5).responses[0].error_code,
        )
    }
}
