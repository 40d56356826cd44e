//! What the producer costs in allocations, heap and processor time. These are counted for the whole process, so the
//! tests have a binary of their own and take turns.

use std::alloc::System;
use std::sync::{Mutex, MutexGuard, PoisonError};

use eilbote::serializer::{BigEndian, Utf8};
use eilbote::{BoxError, Config, Interceptor, Producer, Record, Verdict};
use eilbote_broker::TestCluster;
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

/// A busy loop would use the whole pause; other load on the machine can only lower the count.
#[cfg(target_os = "linux")]
#[test]
fn the_producer_sleeps_when_idle_during_an_outage_and_after_it() {
    let ticks = || -> u64 {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        user_and_system.map(|field| field.parse::<u64>().unwrap()).sum()
    };
    let assert_asleep = |state| {
        let before = ticks();
        std::thread::sleep(std::time::Duration::from_millis(400));
        assert!(ticks() - before <= 20, "{state}: busy for {}0 of 400 ms", ticks() - before);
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
