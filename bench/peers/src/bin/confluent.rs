//! Confluent's native Rust client, through its borrowed-bytes send.

use std::collections::HashMap;

use confluent_kafka::common::Error;
use confluent_kafka::common::header::{RecordHeader, RecordHeaders};
use confluent_kafka::common::serialization::ByteArraySerializer;
use confluent_kafka::producer::{KafkaProducer, Producer, ProducerConfig, ProducerRecord, RecordMetadata};
use job::{Driver, Job, Numbers};
use tokio::runtime::Runtime;

struct Confluent<'a> {
    job: &'static Job,
    runtime: &'a Runtime,
    producer: KafkaProducer<Vec<u8>, Vec<u8>>,
}

impl Confluent<'_> {
    fn record(&self, number: usize) -> ProducerRecord<&'static [u8], &'static [u8]> {
        let (job, topic) = (self.job, self.job.topic(number).into());
        let (key, value) = (job.key(number), Some(job.value(number)));
        if job.headers.is_empty() {
            return ProducerRecord::with_key(topic, key, value);
        }
        let header = |(name, value): &(&str, &str)| RecordHeader::new((*name).into(), Some(value.as_bytes().into()));
        let headers = RecordHeaders::with_header_iter(job.headers.iter().map(header));
        ProducerRecord::with_partition_key_headers(topic, None, key, value, headers).unwrap()
    }
}

impl Driver for Confluent<'_> {
    fn send(&self, numbers: Numbers) {
        self.runtime.block_on(async {
            for number in numbers {
                self.producer.send(self.record(number), None).await.unwrap();
            }
        });
    }

    fn send_and_wait(&self, number: usize) {
        let delivery = self.runtime.block_on(self.producer.send(self.record(number), None)).unwrap();
        self.runtime.block_on(delivery.get()).unwrap();
    }

    fn send_timed(&self, number: usize) {
        let job = self.job;
        let callback = move |_: Option<&RecordMetadata>, error: Option<&Error>| {
            assert!(error.is_none(), "{error:?}");
            job.acknowledged(number);
        };
        self.runtime.block_on(self.producer.send(self.record(number), Some(Box::new(callback)))).unwrap();
    }

    fn flush(&self) {
        self.runtime.block_on(Producer::flush(&self.producer)).unwrap();
    }
}

fn main() {
    let (job, runtime) = (Job::from_args(), &*Box::leak(Box::new(Runtime::new().unwrap())));
    let _inside = runtime.enter();
    let new = || {
        let config = ProducerConfig::new(&job.config.clone().into_iter().collect::<HashMap<_, _>>()).unwrap();
        let producer = KafkaProducer::new(config, ByteArraySerializer::default(), ByteArraySerializer::default());
        Confluent { job, runtime, producer: producer.unwrap() }
    };
    if job.way != "async" {
        return job.drive(new);
    }
    let driver = &*Box::leak(Box::new(new()));
    job.measure_tasks(runtime, move |number| async move {
        let delivery = driver.producer.send(driver.record(number), None).await.unwrap();
        async move { delivery.get().await }
    });
}
