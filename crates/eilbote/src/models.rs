//! What the simulator's one thread cannot see: [loom] runs callers against the real sender in every interleaving with
//! one preemption. The clock stands still, so loom sees a lost wake-up as a deadlock.
//!
//! `RUSTFLAGS='--cfg loom' cargo test -p eilbote --lib --target-dir target/loom models`

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use eilbote_wire::batch::Batch;
use eilbote_wire::frame::encode_response;
use eilbote_wire::protocol::messages::api_versions_response::ApiVersion;
use eilbote_wire::protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use eilbote_wire::protocol::messages::{ApiKey, ApiVersionsResponse, MetadataResponse, ProduceRequest, TopicName};
use eilbote_wire::protocol::protocol::{Decodable, decode_request_header_from_buffer};
use futures_lite::future::poll_once;
use loom::sync::Notify;
use loom::thread::JoinHandle;

use crate::config::{Hooks, Settings};
use crate::net::transport::{ConnectionId, Event, Frame, Transport, Versions};
use crate::producer::Core;
use crate::sender::{Next, Sender};
use crate::util::blocking::block_on;
use crate::util::clock::Clock;
use crate::util::latch::Latch;
use crate::{Address, Config, Error, ErrorKind, Producer, Record};

const TOPIC: &str = "events";
const VERSION: i16 = 7;

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}

/// `LOOM_MAX_PREEMPTIONS` searches deeper.
fn model(preemptions: usize, scene: impl Fn() + Clone + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(move || spawn(scene.clone()).join().unwrap());
}

/// A broker that is always there at once. It stores each record's first byte.
#[derive(Default)]
struct Broker {
    events: Vec<Event>,
    log: Vec<u8>,
}

impl Transport for Broker {
    fn connect(&mut self, id: ConnectionId, _: &Address) {
        let api = |key: ApiKey| ApiVersion::default().with_api_key(key as i16).with_max_version(VERSION);
        let versions = ApiVersionsResponse::default().with_api_keys(vec![api(ApiKey::Produce), api(ApiKey::Metadata)]);
        self.events.push(Event::Open(id, Versions(versions)));
    }

    fn send(&mut self, id: ConnectionId, frame: Frame) {
        let mut request = Bytes::from(frame.slices().collect::<Vec<_>>().concat()).slice(4..);
        let header = decode_request_header_from_buffer(&mut request).unwrap();
        self.events.push(Event::Written(id));
        if frame.unanswered {
            let request = ProduceRequest::decode(&mut request, VERSION).unwrap();
            let batch = Batch::take(&mut request.topic_data[0].partition_data[0].records.as_deref().unwrap()).unwrap();
            let first_byte = |record: eilbote_wire::record::RecordView<'_>| record.fields.value.unwrap()[0];
            self.log.extend(batch.records(&mut Vec::new(), 0).unwrap().map(Result::unwrap).map(first_byte));
        } else {
            let topic = MetadataResponseTopic::default()
                .with_name(Some(TopicName(TOPIC.into())))
                .with_partitions(vec![MetadataResponsePartition::default()]);
            let brokers = vec![MetadataResponseBroker::default()];
            let response = MetadataResponse::default().with_brokers(brokers).with_topics(vec![topic]);
            let reply = encode_response(&response, VERSION, header.correlation_id).unwrap();
            self.events.push(Event::Reply(id, Bytes::from(reply).slice(4..)));
        }
    }

    fn close(&mut self, _: ConnectionId) -> u64 {
        0
    }
}

/// Like the real waker it remembers a wake-up that comes before the sleep.
struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

struct Driver {
    sender: Sender,
    broker: Broker,
    now: Instant,
}

impl Driver {
    /// Takes turns until the sender has nothing to do at present. `false` once it has stopped.
    fn work(&mut self) -> bool {
        loop {
            let events = std::mem::take(&mut self.broker.events);
            match self.sender.turn(self.now, events.into_iter(), &mut self.broker) {
                Next::Stop => return false,
                Next::SleepUntil(time) if self.broker.events.is_empty() && time.is_none_or(|it| it > self.now) => {
                    return true;
                }
                Next::SleepUntil(_) => {}
            }
        }
    }
}

fn settings(keys: &[(&str, &str)]) -> Arc<Settings> {
    let mut config = Config::new();
    for (key, value) in [("bootstrap.servers", "broker"), ("acks", "0")].iter().chain(keys) {
        config.set(key, value).unwrap();
    }
    Arc::new(config.settings().unwrap())
}

/// Runs `scene` with a producer that knows its topic, closes it, and returns what the broker was sent.
fn with_producer(settings: &Arc<Settings>, scene: impl FnOnce(&Producer)) -> Vec<u8> {
    let (now, bell, stopped) = (Instant::now(), Arc::new(Bell(Notify::new())), Arc::new(Latch::default()));
    let clock = Clock::Virtual(Arc::new((now, 0).into()));
    let (core, _jobs) = Core::new(settings.clone(), Hooks::default(), clock, 0, Waker::from(bell.clone()));
    let accumulator = core.accumulator.clone();
    let producer = Producer::around(core.clone(), stopped.clone());
    let mut driver =
        Driver { sender: Sender::new(accumulator.clone(), core.meter, 1).unwrap(), broker: Broker::default(), now };
    accumulator.metadata.look_up(TOPIC);
    driver.work();
    let sender = spawn(move || {
        loop {
            bell.0.wait();
            if !driver.work() {
                driver.sender.abandon(Error::new(ErrorKind::Closed, "closed"));
                stopped.set(());
                return driver.broker.log;
            }
        }
    });
    scene(&producer);
    producer.close_blocking(Duration::from_secs(1)).unwrap();
    let log = sender.join().unwrap();
    assert_eq!((accumulator.pool.used(), accumulator.results.succeeded()), (0, log.len() as u64));
    log
}

fn record(mark: u8, len: usize) -> Record<'static> {
    Record::to(TOPIC).value(vec![mark; len])
}

fn beside<T: Send + 'static>(producer: &Producer, work: impl FnOnce(Producer) -> T + Send + 'static) -> JoinHandle<T> {
    let producer = producer.clone();
    spawn(move || work(producer))
}

#[test]
fn racing_appends_keep_each_record_once_and_in_its_callers_order() {
    // Two records fill a batch, and the second needs a further chunk.
    let settings = settings(&[("batch.size", "500"), ("linger.ms", "0")]);
    model(1, move || {
        let mut log = with_producer(&settings, |producer| {
            let other = beside(producer, |producer| producer.enqueue_blocking(record(3, 200)).unwrap());
            [1, 2].into_iter().for_each(|mark| producer.enqueue_blocking(record(mark, 200)).unwrap());
            other.join().unwrap();
        });
        assert_eq!(log.len(), 3);
        log.retain(|mark| *mark != 3);
        assert_eq!(log, [1, 2]);
    });
}

#[test]
fn every_batch_wakes_the_sender_and_every_result_its_caller() {
    let settings = settings(&[("linger.ms", "0")]);
    model(1, move || {
        let log = with_producer(&settings, |producer| {
            for mark in [1, 2] {
                producer.send_blocking(record(mark, 1)).unwrap().wait().unwrap();
            }
        });
        assert_eq!(log, [1, 2]);
    });
}

#[test]
fn a_caller_who_waits_for_memory_ends_lingering() {
    let settings = settings(&[("buffer.memory", "1100"), ("linger.ms", "1000")]);
    model(1, move || {
        let log = with_producer(&settings, |producer| {
            [1, 2, 3].into_iter().for_each(|mark| producer.enqueue_blocking(record(mark, 400)).unwrap());
        });
        assert_eq!(log, [1, 2, 3]);
    });
}

#[test]
fn a_flush_waits_for_all_before_it_while_others_send() {
    let settings = settings(&[("linger.ms", "1000")]);
    model(1, move || {
        let log = with_producer(&settings, |producer| {
            let other = beside(producer, |producer| producer.enqueue_blocking(record(2, 1)).unwrap());
            let mut delivery = producer.send_blocking(record(1, 1)).unwrap();
            producer.flush_blocking().unwrap();
            delivery.try_wait().expect("the flush ended early").unwrap();
            other.join().unwrap();
        });
        assert_eq!(log.len(), 2);
    });
}

#[test]
fn a_send_that_races_a_close_is_delivered_or_refused() {
    // The second record joins the open batch, needs a new one, or waits for memory.
    for (len, batch_size, memory) in [(1, "500", "9000"), (400, "500", "9000"), (400, "500", "1100")] {
        let settings = settings(&[("batch.size", batch_size), ("buffer.memory", memory), ("linger.ms", "1000")]);
        model(1, move || {
            let mut accepted = 0;
            let log = with_producer(&settings, |producer| {
                producer.enqueue_blocking(record(1, len)).unwrap();
                let other = beside(producer, move |producer| producer.send_blocking(record(2, len)));
                producer.close_blocking(Duration::from_secs(1)).unwrap();
                let result = other.join().unwrap().map(|mut delivery| delivery.try_wait().unwrap().unwrap());
                accepted = 1 + usize::from(result.inspect_err(|it| assert_eq!(it.kind(), ErrorKind::Closed)).is_ok());
            });
            assert_eq!(log.len(), accepted);
        });
    }
}

/// Nothing leaves until somebody waits for memory, and the buffer holds one such record.
fn tight() -> Arc<Settings> {
    settings(&[("buffer.memory", "1100"), ("linger.ms", "1000")])
}

#[test]
fn freed_memory_reaches_every_waiter() {
    let settings = tight();
    model(1, move || {
        let log = with_producer(&settings, |producer| {
            producer.enqueue_blocking(record(1, 400)).unwrap();
            let other = beside(producer, |producer| producer.enqueue_blocking(record(2, 400)).unwrap());
            producer.enqueue_blocking(record(3, 400)).unwrap();
            other.join().unwrap();
        });
        assert_eq!(log.len(), 3);
    });
}

#[test]
fn a_waiting_send_is_not_overtaken_and_a_cancelled_one_passes_its_turn_on() {
    let settings = tight();
    for cancel in [false, true] {
        let settings = settings.clone();
        model(1, move || {
            let log = with_producer(&settings, |producer| {
                producer.enqueue_blocking(record(1, 400)).unwrap();
                let mut second = Box::pin(producer.enqueue(record(2, 400)));
                let done = block_on(poll_once(&mut second)).is_some();
                let other = beside(producer, |producer| producer.enqueue_blocking(record(3, 1)).unwrap());
                if !done && !cancel {
                    block_on(&mut second).unwrap();
                }
                drop(second);
                other.join().unwrap();
            });
            assert!(log == [1, 2, 3] || cancel && log == [1, 3], "{log:?}");
        });
    }
}
