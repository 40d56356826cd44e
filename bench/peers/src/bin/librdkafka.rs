//! librdkafka through the rdkafka crate's cheapest interface: `ThreadedProducer`, with reports only where needed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::Duration;

use job::{Driver, Job, Numbers};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

/// What to do with the report of a success.
enum Reports {
    None,
    Time(&'static Job),
    Wake(Thread, AtomicBool),
}

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        if let Err((error, _)) = result {
            eprintln!("delivery failed: {error}");
            std::process::exit(1);
        }
        match self {
            Self::None => {}
            Self::Time(job) => job.acknowledged(number),
            Self::Wake(sender, done) => {
                done.store(true, Relaxed);
                sender.unpark();
            }
        }
    }
}

struct Librdkafka {
    job: &'static Job,
    producer: ThreadedProducer<Reports>,
}

impl Librdkafka {
    fn new(job: &'static Job) -> Self {
        let reports = match job.way.as_str() {
            "paced" => Reports::Time(job),
            "round-trip" | "first" => Reports::Wake(thread::current(), AtomicBool::new(false)),
            _ => Reports::None,
        };
        let mut config = ClientConfig::new();
        config.set("enable.idempotence", "true").set("partitioner", "murmur2_random");
        config.set("delivery.report.only.error", matches!(reports, Reports::None).to_string());
        for (key, value) in job.config.iter().filter(|(key, _)| *key != "ssl.truststore.type") {
            config.set(key.replace("ssl.truststore.", "ssl.ca."), value);
        }
        Self { job, producer: config.create_with_context(reports).unwrap() }
    }

    fn send_one(&self, number: usize) {
        let mut record = BaseRecord::with_opaque_to(self.job.topic(number), number).payload(self.job.value(number));
        record.key = self.job.key(number);
        record.headers = (!self.job.headers.is_empty()).then(|| {
            let headers = self.job.headers.iter().map(|(key, value)| Header { key, value: Some(*value) });
            headers.fold(OwnedHeaders::new(), OwnedHeaders::insert)
        });
        while let Err((_, full)) = self.producer.send(record) {
            record = full;
            thread::sleep(Duration::from_micros(500));
        }
    }

    fn transaction(&self, numbers: Numbers) {
        self.producer.begin_transaction().unwrap();
        self.send(numbers);
        // SAFETY: the handle lives as long as the producer. The crate's own commit polls in steps of 100 ms, which
        // would be all that we timed.
        let error = unsafe { rdkafka::bindings::rd_kafka_commit_transaction(self.producer.client().native_ptr(), -1) };
        assert!(error.is_null(), "the commit failed");
    }
}

impl Driver for Librdkafka {
    fn send(&self, numbers: Numbers) {
        numbers.for_each(|number| self.send_one(number));
    }

    fn send_and_wait(&self, number: usize) {
        let Reports::Wake(_, done) = &**self.producer.context() else { unreachable!() };
        self.send_one(number);
        while !done.swap(false, Relaxed) {
            thread::park();
        }
    }

    fn send_timed(&self, number: usize) {
        self.send_one(number);
    }

    /// The crate's flush polls in steps of 100 ms.
    fn flush(&self) {
        while self.producer.in_flight_count() > 0 {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn main() {
    let job = Job::from_args();
    if job.way != "transactions" {
        return job.drive(|| Librdkafka::new(job));
    }
    let driver = Librdkafka::new(job);
    driver.producer.init_transactions(Duration::from_secs(10)).unwrap();
    job.measure(|records| job.transactions(records).for_each(|numbers| driver.transaction(numbers)));
}
