//! What the producer costs in allocations, heap and processor time. These are counted for the whole process, so the
//! tests have a binary of their own and take turns.

use std::alloc::System;
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use eilbote::serializer::{BigEndian, Utf8};
use eilbote::{BoxError, Config, Interceptor, Producer, Record, Verdict};
use eilbote_broker::{ApiKey, TestCluster};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TOPIC: &str = "orders";

struct Rig {
    producer: Producer,
    cluster: TestCluster,
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    fn start(partitions: i32, configure: impl FnOnce(&mut Config) -> eilbote::Result<&mut Config>) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (cluster, mut config) = (TestCluster::start(1), Config::new());
        cluster.create_topic(TOPIC, partitions);
        config.set("bootstrap.servers", cluster.bootstrap()).and_then(|it| it.set("drop.timeout.ms", "0")).unwrap();
        configure(&mut config).unwrap();
        let producer = Producer::new(config).unwrap();
        producer.enqueue_blocking(Record::to(TOPIC)).and_then(|()| producer.flush_blocking()).unwrap();
        Self { producer, cluster, _turn }
    }
}

/// Counts the allocations of the caller, the producer's threads and the broker together.
fn assert_no_allocation_per_record(producer: &Producer, form: &str, mut send: impl FnMut()) {
    const RECORDS: usize = 50_000;
    let region = Region::new(ALLOCATOR);
    (0..RECORDS).for_each(|_| send());
    producer.flush_blocking().unwrap();
    let allocations = region.change().allocations + region.change().reallocations;
    assert!(allocations < RECORDS / 25, "{form}: {allocations} allocations for {RECORDS} records");
}

#[test]
fn no_form_of_send_allocates_per_record() {
    let Rig { producer, .. } = &Rig::start(4, |config| config.set("linger.ms", "100000"));
    let record = || Record::to(TOPIC).key("key").value("value");
    let topic = producer.topic(TOPIC, Utf8, BigEndian);
    let check = |form, send: &dyn Fn()| assert_no_allocation_per_record(producer, form, send);
    check("blocking", &|| drop(producer.send_blocking(record()).unwrap()));
    check("async", &|| drop(futures_lite::future::block_on(producer.send(record())).unwrap()));
    check("keyless", &|| producer.try_enqueue(Record::to(TOPIC).value("value")).unwrap());
    check("headers", &|| producer.try_enqueue(record().header("a", "1").header("b", "2").header("c", "3")).unwrap());
    check("typed", &|| topic.try_enqueue(("key", &7_i64)).unwrap());
    let luggage = [0_u64; 4];
    check("callback", &|| producer.try_send_with(record(), move |_| _ = std::hint::black_box(luggage)).unwrap());
}

#[test]
fn an_interceptor_and_a_codec_allocate_nothing_per_record() {
    struct Stamp;

    impl Interceptor for Stamp {
        fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
            record.headers.push("service", "checkout");
            Ok(Verdict::Send)
        }
    }

    let Rig { producer, .. } = &Rig::start(4, |config| {
        config.interceptor(Stamp).set("linger.ms", "100000")?.set("compression.type", "snappy")
    });
    assert_no_allocation_per_record(producer, "intercepted", || producer.try_enqueue(Record::to(TOPIC)).unwrap());
}

#[test]
fn against_a_stalled_broker_the_heap_stays_within_the_buffer_and_a_kilobyte_per_partition() {
    const BUFFER: usize = 8 << 20;
    for (partitions, callbacks) in [(10, false), (10, true), (2000, false), (2000, true)] {
        let Rig { producer, cluster, .. } = &Rig::start(partitions, |it| it.set("buffer.memory", BUFFER.to_string()));
        cluster.stall(0);
        let region = Region::new(ALLOCATOR);
        let send = |number: &i32| {
            let record = Record::to(TOPIC).value(&[0; 100]).partition(number % partitions);
            if callbacks { producer.try_send_with(record, drop) } else { producer.try_enqueue(record) }
        };
        let accepted = (0..1_000_000).take_while(|number| send(number).is_ok()).count();
        let heap = region.change().bytes_allocated.saturating_sub(region.change().bytes_deallocated);
        println!("{partitions} partitions, callbacks {callbacks}: {accepted} records in {heap} bytes");
        assert!(heap < BUFFER + (512 << 10) + 1024 * partitions as usize);
        assert!(accepted * 100 > BUFFER / 4);
    }
}

const SOON_IDLE: (&str, &str) = ("metadata.max.idle.ms", "200");

/// The bytes in use by the whole process, without the cluster's list of requests.
fn heap(cluster: &TestCluster) -> usize {
    cluster.clear_requests();
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated.saturating_sub(stats.bytes_deallocated)
}

#[track_caller]
fn assert_heap_returns(cluster: &TestCluster, before: usize, slack: usize) {
    let deadline = Instant::now() + Duration::from_secs(25);
    while heap(cluster) > before + slack {
        assert!(Instant::now() < deadline, "{} KiB are not given back", heap(cluster).saturating_sub(before) >> 10);
        thread::sleep(Duration::from_millis(10));
    }
}

fn create_topics(cluster: &TestCluster, count: usize, partitions: i32) -> Vec<String> {
    cluster.auto_create_topics(None);
    (0..count).map(|number| format!("job-{number}")).inspect(|topic| cluster.create_topic(topic, partitions)).collect()
}

/// Frees the cluster's share of the heap: the topics, and the buffers of its connections.
fn delete_topics(cluster: &TestCluster, topics: Vec<String>) {
    topics.iter().for_each(|topic| cluster.delete_topic(topic));
    cluster.disconnect(0);
}

/// How many records the buffer takes while the broker takes none.
fn capacity(producer: &Producer, cluster: &TestCluster) -> usize {
    producer.send_blocking(Record::to(TOPIC)).unwrap().wait().unwrap();
    let held = cluster.on(ApiKey::Produce).hold();
    let accepted = (0..).take_while(|_| producer.try_enqueue(Record::to(TOPIC).value(&[0; 1000])).is_ok()).count();
    held.release();
    producer.flush_blocking().unwrap();
    accepted
}

#[test]
fn idle_topics_give_back_their_heap_and_their_part_of_the_buffer() {
    let Rig { producer, cluster, .. } =
        &Rig::start(1, |it| it.set(SOON_IDLE.0, SOON_IDLE.1)?.set("buffer.memory", "4000000"));
    let before = heap(cluster);
    let topics = create_topics(cluster, 200, 50);
    topics.iter().for_each(|topic| producer.enqueue_blocking(Record::to(&**topic).value("x")).unwrap());
    producer.flush_blocking().unwrap();
    delete_topics(cluster, topics);
    assert_heap_returns(cluster, before, 1 << 20);
    assert!(capacity(producer, cluster) > 3000);
}

/// Has each of so many threads send to every topic, and returns what `look` sees before they end.
fn with_threads<T>(producer: &Producer, threads: usize, topics: &[String], look: impl FnOnce() -> T) -> T {
    let barrier = Barrier::new(threads + 1);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let sent = topics.iter().try_for_each(|topic| producer.enqueue_blocking(Record::to(&**topic)));
                barrier.wait();
                barrier.wait();
                sent.unwrap();
            });
        }
        barrier.wait();
        let seen = look();
        barrier.wait();
        seen
    })
}

/// Makes the topics known all at once, which takes few requests.
fn look_up(producer: &Producer, topics: &[String]) {
    use futures_lite::future::{block_on, poll_once};

    topics.iter().for_each(|topic| drop(block_on(poll_once(producer.partition_count(topic)))));
    topics.iter().for_each(|topic| _ = producer.partition_count_blocking(topic).unwrap());
}

#[test]
fn what_a_thread_keeps_does_not_grow_with_the_topics_that_it_has_sent_to() {
    const THREADS: usize = 16;
    let Rig { producer, cluster, .. } = &Rig::start(1, |it| it.set("linger.ms", "100000"));
    let topics = create_topics(cluster, 3000, 1);
    look_up(producer, &topics);
    // The records of the other threads fit into the batches that this one opens.
    topics.iter().for_each(|topic| producer.enqueue_blocking(Record::to(&**topic)).unwrap());
    let outside_the_buffer = || heap(cluster).saturating_sub(producer.stats().memory_used);
    let before = outside_the_buffer();
    let each = with_threads(producer, THREADS, &topics, outside_the_buffer).saturating_sub(before) / THREADS;
    assert!(each < 256 << 10, "{} KiB for each thread", each >> 10);
    producer.flush_blocking().unwrap();
}

#[test]
fn what_threads_kept_is_freed_once_they_have_ended() {
    let Rig { producer, cluster, .. } = &Rig::start(1, |it| it.set(SOON_IDLE.0, SOON_IDLE.1));
    let before = heap(cluster);
    let topics = create_topics(cluster, 100, 1);
    with_threads(producer, 200, &topics, || ());
    producer.flush_blocking().unwrap();
    delete_topics(cluster, topics);
    assert_heap_returns(cluster, before, 1 << 20);
}

#[test]
fn the_pages_of_a_burst_are_freed_once_they_go_unused() {
    let Rig { producer, cluster, .. } = &Rig::start(1, |it| it.set(SOON_IDLE.0, SOON_IDLE.1));
    let before = heap(cluster);
    assert!(capacity(producer, cluster) > 25_000);
    delete_topics(cluster, vec![TOPIC.into()]);
    assert_heap_returns(cluster, before, 2 << 20);
}

/// How long the producer's threads have run, and how often they have gone to sleep.
#[cfg(target_os = "linux")]
fn effort() -> (Duration, u64) {
    let of_thread = |dir: std::path::PathBuf| {
        let read = |name| std::fs::read_to_string(dir.join(name)).ok();
        let status = read("status").filter(|status| status.starts_with("Name:\teilbote-"))?;
        let sleeps = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:")).unwrap();
        let stat = read("stat")?;
        let user_and_system = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = user_and_system.map(|field| field.parse::<u64>().unwrap()).sum();
        Some((Duration::from_millis(10 * ticks), sleeps.trim().parse::<u64>().unwrap()))
    };
    let threads = std::fs::read_dir("/proc/self/task").unwrap().filter_map(|entry| of_thread(entry.ok()?.path()));
    threads.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).expect("the producer has threads")
}

/// A busy loop shows in the time, and polling in the wake-ups. Other load on the machine can only lower both.
#[cfg(target_os = "linux")]
#[test]
fn the_producer_sleeps_when_idle_during_an_outage_and_after_it() {
    let assert_asleep = |state| {
        let mut seen = Vec::new();
        // The first of these periods may still see the work that the change of state has caused.
        let asleep = (0..4).any(|_| {
            let before = effort();
            thread::sleep(Duration::from_millis(500));
            let after = effort();
            let (busy, wakeups) = (after.0.saturating_sub(before.0), after.1.saturating_sub(before.1));
            seen.push((busy, wakeups));
            busy <= Duration::from_millis(20) && wakeups <= 20
        });
        assert!(asleep, "{state}: time and wake-ups in each half second: {seen:?}");
    };
    let Rig { producer, cluster, .. } = &Rig::start(320, |config| Ok(config));
    let send = || (0..320).for_each(|partition| producer.try_enqueue(Record::to(TOPIC).partition(partition)).unwrap());
    assert_asleep("idle");
    cluster.stall(0);
    send();
    assert_asleep("frozen");
    cluster.stop(0);
    assert_asleep("gone");
    cluster.restart(0);
    producer.flush_blocking().unwrap();
    assert_asleep("back");
}
