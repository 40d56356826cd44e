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
