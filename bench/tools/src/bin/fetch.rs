//! Reads a topic from its start without opening the batches, so that the broker is what is timed.
//!
//! `fetch ADDRESS TOPIC PARTITIONS PASSES` prints how many records it was served in all, and how long that took.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::{ApiKey, FetchRequest, FetchResponse, RequestHeader, ResponseHeader, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable};
use tools::{BatchHeader, Frames};

const VERSION: i16 = 11;
/// The defaults of Java's consumer.
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

struct Reader {
    socket: TcpStream,
    frames: Frames,
    topic: TopicName,
}

impl Reader {
    fn fetch(&mut self, offsets: &[i64]) -> FetchResponse {
        let partition = |(index, offset): (i32, &i64)| {
            let partition = FetchPartition::default().with_partition(index).with_fetch_offset(*offset);
            partition.with_partition_max_bytes(PARTITION_MAX_BYTES)
        };
        let partitions = (0..).zip(offsets).map(partition).collect();
        let topic = FetchTopic::default().with_topic(self.topic.clone()).with_partitions(partitions);
        let request = FetchRequest::default().with_max_bytes(MAX_BYTES).with_topics(vec![topic]);
        let header =
            RequestHeader::default().with_request_api_key(ApiKey::Fetch as i16).with_request_api_version(VERSION);
        let frame = tools::frame(|out| {
            header.encode(out, ApiKey::Fetch.request_header_version(VERSION)).unwrap();
            request.encode(out, VERSION).unwrap();
        });
        self.socket.write_all(&frame).unwrap();
        let mut reply = self.frames.read(&mut self.socket).unwrap();
        ResponseHeader::decode(&mut reply, ApiKey::Fetch.response_header_version(VERSION)).unwrap();
        FetchResponse::decode(&mut reply, VERSION).unwrap()
    }

    fn count_records(&mut self, partitions: usize) -> i64 {
        let (mut offsets, mut records) = (vec![0; partitions], 0);
        loop {
            let before = records;
            for partition in self.fetch(&offsets).responses.into_iter().flat_map(|topic| topic.partitions) {
                assert_eq!(partition.error_code, 0, "the broker refused the fetch");
                let mut rest = partition.records.as_deref().unwrap_or_default();
                while let Some(batch) = BatchHeader::parse(rest) {
                    offsets[partition.partition_index as usize] = batch.base_offset + i64::from(batch.count);
                    records += i64::from(batch.count);
                    rest = &rest[batch.len..];
                }
            }
            if records == before {
                return records;
            }
        }
    }
}

fn main() {
    let [_, address, topic, partitions, passes] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: fetch ADDRESS TOPIC PARTITIONS PASSES")
    };
    let socket = TcpStream::connect(address).unwrap();
    socket.set_nodelay(true).unwrap();
    let mut reader = Reader { socket, frames: Frames::default(), topic: TopicName(topic.clone().into()) };
    let start = Instant::now();
    let records: i64 =
        (0..passes.parse().unwrap()).map(|_: u32| reader.count_records(partitions.parse().unwrap())).sum();
    println!(r#"{{"records":{records},"seconds":{}}}"#, start.elapsed().as_secs_f64());
}
