//! The other ways into the library, each timed as the plain one is.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use eilbote::serializer::Raw;
use eilbote::{Ack, BoxError, Interceptor, Producer, Record, Result, Spool, Topic, Verdict};
use job::{Driver, Job, Numbers};
use tokio::task::JoinSet;

use crate::{Eilbote, config, record};

/// Over all tasks: about as many small records as `buffer.memory` holds.
const OPEN_DELIVERIES: usize = 250_000;

pub fn from_tasks(Eilbote { job, producer }: &Eilbote) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    job.measure(|records| {
        let tasks: JoinSet<_> = job.shares(records).map(|numbers| task(job, producer.clone(), numbers)).collect();
        runtime.block_on(tasks.join_all());
    });
}

async fn task(job: &'static Job, producer: Producer, numbers: Numbers) {
    let mut open = VecDeque::new();
    let window = OPEN_DELIVERIES.div_ceil(job.threads);
    for number in numbers {
        open.push_back(producer.send(record(job, &job.topic, number)).await.unwrap());
        if open.len() == window {
            open.pop_front().unwrap().await.unwrap();
        }
    }
    for delivery in open {
        delivery.await.unwrap();
    }
}

pub fn with_callbacks(eilbote: &Eilbote) {
    let written: &AtomicUsize = Box::leak(Box::default());
    let callback = move |ack: Result<Ack>| _ = written.fetch_add(ack.is_ok().into(), Relaxed);
    eilbote.job.measure(|records| {
        eilbote.job.on_threads(records, |numbers| {
            for number in numbers {
                eilbote.producer.send_with_blocking(eilbote.record(number), callback).unwrap();
            }
        });
        eilbote.flush();
        assert_eq!(written.swap(0, Relaxed), records, "flush returned before the callbacks had run");
    });
}

pub fn typed(eilbote: &Eilbote) {
    let job = eilbote.job;
    let topic: Topic<[u8], [u8]> = eilbote.producer.topic(&job.topic, Raw, Raw);
    eilbote.measure(|numbers| {
        for number in numbers {
            topic.send_blocking((job.key(number).unwrap(), job.value(number))).unwrap();
        }
    });
}

pub fn with_headers(eilbote: &Eilbote) {
    eilbote.measure(|numbers| {
        for number in numbers {
            let record = eilbote.record(number).header("source", "web").header("type", "order").header("v", "2");
            eilbote.producer.send_blocking(record).unwrap();
        }
    });
}

pub fn to_many_topics(eilbote: &Eilbote) {
    let job = eilbote.job;
    let topics: Vec<String> = (0..job.option("topics")).map(|i: usize| format!("{}-{i}", job.topic)).collect();
    eilbote.measure(|numbers| {
        for (number, topic) in numbers.zip(topics.iter().cycle()) {
            eilbote.producer.send_blocking(record(job, topic, number)).unwrap();
        }
    });
}

struct Guard;

impl Interceptor for Guard {
    fn on_send(&self, record: &mut Record<'_>) -> std::result::Result<Verdict, BoxError> {
        Ok(if record.value.is_some() { Verdict::Send } else { Verdict::Filter })
    }

    fn on_outcome(&self, _: &str, outcome: &Result<Ack>) {
        assert!(outcome.is_ok());
    }
}

pub fn intercepted(job: &'static Job) {
    let mut config = config(job);
    config.interceptor(Guard);
    let eilbote = Eilbote::new(job, config);
    eilbote.measure(|numbers| eilbote.send(numbers));
}

/// The clock stops when all is on disk. The spool sends on meanwhile, and the rest afterwards.
pub fn spooled(job: &Job) {
    // Beside the payload, because the system's temporary folder may be in memory.
    let folder = tempfile::tempdir_in(job.option::<PathBuf>("payload").parent().unwrap()).unwrap();
    let spool = Spool::open(folder.path(), config(job)).unwrap();
    job.measure(|records| {
        job.on_threads(records, |numbers| {
            for number in numbers {
                spool.send_blocking(record(job, &job.topic, number)).unwrap();
            }
        });
        spool.sync_blocking().unwrap();
    });
    spool.flush_blocking().unwrap();
}
