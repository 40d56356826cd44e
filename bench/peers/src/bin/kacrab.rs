//! kacrab, with static `Bytes` so that it copies nothing and counts no references.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use job::{Driver, Job, Numbers};
use kacrab::producer::{Producer, ProducerError, ProducerRecord};
use tokio::runtime::Runtime;

struct Kacrab<'a> {
    job: &'static Job,
    runtime: &'a Runtime,
    producer: Producer,
    topics: Vec<Arc<str>>,
}

impl Kacrab<'_> {
    fn record(&self, number: usize) -> ProducerRecord {
        let (job, topic) = (self.job, self.topics[self.job.topic_index(number)].clone());
        let mut record = ProducerRecord::topic_value(topic, Bytes::from_static(job.value(number)));
        record.key = job.key(number).map(Bytes::from_static);
        job.headers.iter().fold(record, |record, (name, value)| record.header(*name, *value))
    }

    /// Offers a record to `send` until there is room for it.
    fn offer<T>(&self, number: usize, send: impl Fn(ProducerRecord) -> Result<T, ProducerError>) -> T {
        loop {
            match send(self.record(number)) {
                Err(ProducerError::Backpressure) => thread::sleep(Duration::from_micros(500)),
                result => return result.unwrap(),
            }
        }
    }
}

impl Driver for Kacrab<'_> {
    fn send(&self, numbers: Numbers) {
        let _inside = self.runtime.enter();
        numbers.for_each(|number| drop(self.offer(number, |record| self.producer.send(record))));
    }

    fn send_and_wait(&self, number: usize) {
        self.runtime.block_on(self.offer(number, |record| self.producer.send(record))).unwrap();
    }

    fn send_timed(&self, number: usize) {
        let job = self.job;
        let callback = move |result: Result<_, _>| result.map(|_| job.acknowledged(number)).unwrap();
        drop(self.offer(number, |record| self.producer.send_with_callback(record, callback)));
    }

    fn flush(&self) {
        self.runtime.block_on(self.producer.flush()).unwrap();
    }
}

fn main() {
    let (job, runtime) = (Job::from_args(), &*Box::leak(Box::new(Runtime::new().unwrap())));
    let _inside = runtime.enter();
    let new = || {
        let builder =
            job.config.iter().fold(Producer::builder(), |all, (key, value)| all.set(key.clone(), value.clone()));
        let producer = runtime.block_on(builder.build()).unwrap();
        // Cold metadata would send the whole run down its slow queue.
        job.topics.iter().for_each(|topic| _ = runtime.block_on(producer.partitions_for(topic)).unwrap());
        Kacrab { job, runtime, producer, topics: job.topics.iter().map(|topic| topic.as_str().into()).collect() }
    };
    if job.way != "async" {
        return job.drive(new);
    }
    let driver = &*Box::leak(Box::new(new()));
    job.measure_tasks(runtime, move |number| async move {
        loop {
            match driver.producer.send(driver.record(number)) {
                Err(ProducerError::Backpressure) => tokio::time::sleep(Duration::from_micros(500)).await,
                result => break result.unwrap(),
            }
        }
    });
}
