//! partitionline's fastest path: `try_send` of static `Bytes`, with no result per record.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use job::{Driver, Job, Numbers};
use partitionline::{Compression, Error, ProduceRecord, Producer, ProducerConfig};
use tokio::runtime::Runtime;

struct Partitionline<'a> {
    job: &'static Job,
    runtime: &'a Runtime,
    producer: &'static Producer,
    topics: Vec<Arc<str>>,
}

impl Partitionline<'_> {
    fn record(&self, number: usize) -> ProduceRecord {
        let mut record = ProduceRecord::to(self.topics[self.job.topic_index(number)].clone())
            .value(Bytes::from_static(self.job.value(number)));
        record.key = self.job.key(number).map(Bytes::from_static);
        self.job.headers.iter().fold(record, |record, (name, value)| record.header(*name, *value))
    }
}

impl Driver for Partitionline<'_> {
    fn send(&self, numbers: Numbers) {
        let _inside = self.runtime.enter();
        for number in numbers {
            while let Err(error) = self.producer.try_send(self.record(number)) {
                assert!(matches!(error, Error::QueueFull), "{error}");
                thread::sleep(Duration::from_micros(200));
            }
        }
    }

    fn send_and_wait(&self, number: usize) {
        self.runtime.block_on(self.producer.send(self.record(number))).unwrap();
    }

    /// It has no callbacks, so each record gets a task.
    fn send_timed(&self, number: usize) {
        let (job, delivery) = (self.job, self.producer.send(self.record(number)));
        self.runtime.spawn(async move {
            delivery.await.unwrap();
            job.acknowledged(number);
        });
    }

    fn flush(&self) {
        self.runtime.block_on(self.producer.flush()).unwrap();
    }
}

fn config(job: &Job) -> ProducerConfig {
    let mut config = ProducerConfig::bootstrap([job.config["bootstrap.servers"].clone()]);
    config.enable_idempotence = true;
    config.linger = Duration::from_millis(5);
    for (key, value) in &job.config {
        match key.as_str() {
            "bootstrap.servers" => {}
            "compression.type" => config.compression = Compression::from_name(value).unwrap(),
            "linger.ms" => config.linger = Duration::from_millis(value.parse().unwrap()),
            other => panic!("no mapping for {other}"),
        }
    }
    config
}

fn main() {
    let (job, runtime) = (Job::from_args(), &Runtime::new().unwrap());
    job.drive(|| {
        let producer = Box::leak(Box::new(runtime.block_on(Producer::new(config(job))).unwrap()));
        Partitionline { job, runtime, producer, topics: job.topics.iter().map(|topic| topic.as_str().into()).collect() }
    });
}
