//! eilbote through its ordinary public calls: one send per record, topic by name, borrowed bytes.

mod ways;

use eilbote::{Config, Producer, Record, TransactionalProducer};
use job::{Driver, Job, Numbers};

#[inline(always)]
fn without_headers(job: &Job, number: usize) -> Record<'_> {
    Record::to(job.topic(number)).key(job.key(number)).value(job.value(number))
}

#[inline(always)]
fn record(job: &Job, number: usize) -> Record<'_> {
    let mut record = without_headers(job, number);
    for (name, value) in job.headers {
        record.headers.push(*name, *value);
    }
    record
}

fn config(job: &Job) -> Config {
    let mut config = Config::new();
    for (key, value) in &job.config {
        config.set(key, value).unwrap();
    }
    config
}

struct Eilbote {
    job: &'static Job,
    producer: Producer,
}

impl Eilbote {
    fn new(job: &'static Job, config: Config) -> Self {
        Self { job, producer: Producer::new(config).unwrap() }
    }

    #[inline(always)]
    fn record(&self, number: usize) -> Record<'static> {
        record(self.job, number)
    }

    /// Times `send` on the job's threads, with a flush at the end.
    fn measure(&self, send: impl Fn(Numbers) + Sync) {
        self.job.measure(|records| {
            self.job.on_threads(records, &send);
            self.flush();
        });
    }
}

impl Driver for Eilbote {
    fn send(&self, numbers: Numbers) {
        for number in numbers {
            self.producer.send_blocking(self.record(number)).unwrap();
        }
    }

    fn send_and_wait(&self, number: usize) {
        self.producer.send_blocking(self.record(number)).unwrap().wait().unwrap();
    }

    fn send_timed(&self, number: usize) {
        let job = self.job;
        let callback = move |ack: eilbote::Result<_>| ack.map(|_| job.acknowledged(number)).unwrap();
        self.producer.send_with_blocking(self.record(number), callback).unwrap();
    }

    fn flush(&self) {
        self.producer.flush_blocking().unwrap();
    }
}

fn transactions(job: &Job) {
    let mut producer = TransactionalProducer::new(config(job)).unwrap();
    job.measure(|records| {
        for numbers in job.transactions(records) {
            let transaction = producer.begin_blocking().unwrap();
            for number in numbers {
                transaction.send_blocking(record(job, number)).unwrap();
            }
            transaction.commit_blocking().unwrap();
        }
    });
}

fn main() {
    let job = Job::from_args();
    let new = || Eilbote::new(job, config(job));
    match job.way.as_str() {
        "transactions" => transactions(job),
        "async" => ways::from_tasks(Box::leak(Box::new(new()))),
        "callback" => ways::with_callbacks(&new()),
        "header-chain" => ways::with_header_chain(&new()),
        "bulk" => ways::in_bulk(&new()),
        "typed" => ways::typed(&new()),
        "interceptor" => ways::intercepted(job),
        "spool" => ways::spooled(job),
        _ => job.drive(new),
    }
}
