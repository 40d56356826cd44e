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
    topic: Arc<str>,
}

impl Kacrab<'_> {
    /// Offers a record to `send` until there is room for it.
    fn offer<T>(&self, number: usize, send: impl Fn(ProducerRecord) -> Result<T, ProducerError>) -> T {
        loop {
            let mut record =
                ProducerRecord::topic_value(self.topic.clone(), Bytes::from_static(self.job.value(number)));
            record.key = self.job.key(number).map(Bytes::from_static);
            match send(record) {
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
    let (job, runtime) = (Job::from_args(), &Runtime::new().unwrap());
    let _inside = runtime.enter();
    job.drive(|| {
        let builder =
            job.config.iter().fold(Producer::builder(), |all, (key, value)| all.set(key.clone(), value.clone()));
        let producer = runtime.block_on(builder.build()).unwrap();
        // Cold metadata would send the whole run down its slow queue.
        runtime.block_on(producer.partitions_for(&job.topic)).unwrap();
        Kacrab { job, runtime, producer, topic: job.topic.as_str().into() }
    });
}
