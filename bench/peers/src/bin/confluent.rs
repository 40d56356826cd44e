//! Confluent's native Rust client, through its borrowed-bytes send.

use std::collections::HashMap;

use confluent_kafka::common::Error;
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
        ProducerRecord::with_key(self.job.topic.clone(), self.job.key(number), Some(self.job.value(number)))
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
    let (job, runtime) = (Job::from_args(), &Runtime::new().unwrap());
    let _inside = runtime.enter();
    job.drive(|| {
        let config = ProducerConfig::new(&job.config.clone().into_iter().collect::<HashMap<_, _>>()).unwrap();
        let producer = KafkaProducer::new(config, ByteArraySerializer::default(), ByteArraySerializer::default());
        Confluent { job, runtime, producer: producer.unwrap() }
    });
}
