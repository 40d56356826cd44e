//! The other ways into the library, each timed as the plain one is.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use eilbote::serializer::Raw;
use eilbote::{Ack, BoxError, Interceptor, Record, Result, Spool, Topic, Verdict};
use job::{Driver, Job};

use crate::{Eilbote, config, record, without_headers};

#[expect(clippy::async_yields_async, reason = "a send gives a delivery, which is awaited later")]
pub fn from_tasks(eilbote: &'static Eilbote) {
    let send = move |number| async move { eilbote.producer.send(without_headers(eilbote.job, number)).await.unwrap() };
    eilbote.job.measure_tasks(&tokio::runtime::Runtime::new().unwrap(), send);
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

/// The job's `group` is the records in each call.
pub fn in_bulk(eilbote: &Eilbote) {
    let len = eilbote.job.option("group");
    eilbote.measure(|mut numbers| {
        let mut records = Vec::with_capacity(len);
        while numbers.len() > 0 {
            records.clear();
            records.extend(numbers.by_ref().take(len).map(|number| without_headers(eilbote.job, number)));
            eilbote.producer.send_all_blocking(&records).unwrap();
        }
    });
}

pub fn with_header_chain(eilbote: &Eilbote) {
    let job = eilbote.job;
    eilbote.measure(|numbers| {
        for number in numbers {
            let record = without_headers(job, number);
            let record = record.header("source", "web").header("type", "order").header("v", "2");
            eilbote.producer.send_blocking(record).unwrap();
        }
    });
}

pub fn typed(eilbote: &Eilbote) {
    let job = eilbote.job;
    let topic: Topic<[u8], [u8]> = eilbote.producer.topic(job.topic(0), Raw, Raw);
    eilbote.measure(|numbers| {
        for number in numbers {
            topic.send_blocking((job.key(number).unwrap(), job.value(number))).unwrap();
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
                spool.send_blocking(record(job, number)).unwrap();
            }
        });
        spool.sync_blocking().unwrap();
    });
    spool.flush_blocking().unwrap();
}
