use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use eilbote::Stats;

use crate::support::*;

fn fates(stats: &Stats) -> [u64; 4] {
    [stats.pending, stats.written, stats.not_written, stats.possibly_written]
}

#[test]
fn every_accepted_record_is_counted_once_as_pending_and_then_by_its_fate() {
    let mut rig = Rig::start(1, 1, &[LINGER, SMALL_BUFFER]);
    rig.send_many(0, 4);
    rig.producer.try_enqueue(record("refused").timestamp(-5)).unwrap_err();
    let stats = rig.producer.stats();
    assert_eq!((fates(&stats), stats.memory_limit), ([4, 0, 0, 0], 65536));
    assert!(stats.memory_used > 0);

    rig.assert_all_written();
    for (error, count) in [(ResponseError::PolicyViolation, 2), (ResponseError::UnknownServerError, 1)] {
        rig.cluster.on(ApiKey::Produce).once().fail(error);
        rig.send_many(0, count);
        rig.audit();
    }
    assert_eq!(fates(&rig.producer.stats()), [0, 4, 2, 1]);
    eventually(|| rig.producer.stats().memory_used == 0);
}

#[test]
fn refused_sends_and_failed_records_are_counted_by_topic_and_kind() {
    let cluster = cluster(1, 2);
    cluster.create_topic("logs", 1);
    let producer = producer(&cluster, &[LINGER]);
    cluster.on(ApiKey::Produce).topic("logs").fail(ResponseError::PolicyViolation);
    for record in [record("a").partition(0), record("b").partition(1), record("c").partition(1), Record::to("logs")] {
        producer.enqueue_blocking(record).unwrap();
    }
    for record in [record("d").timestamp(-5), Record::to("logs").timestamp(-5), record("x".repeat(2 << 20))] {
        producer.enqueue_blocking(record).unwrap_err();
    }
    assert_eq!([TOPIC, "logs"].map(|topic| producer.stats().topics[topic].pending), [3, 1]);

    finish(producer.flush()).unwrap_err();
    let stats = producer.stats();
    let (orders, logs) = (&stats.topics[TOPIC], &stats.topics["logs"]);
    assert_eq!((orders.written, orders.pending, logs.written, logs.pending, stats.refused), (3, 0, 0, 0, 3));
    assert_eq!(orders.refused_by_kind, BTreeMap::from([(ErrorKind::InvalidRecord, 1), (ErrorKind::TooLarge, 1)]));
    assert_eq!(stats.refused_by_kind, BTreeMap::from([(ErrorKind::InvalidRecord, 2), (ErrorKind::TooLarge, 1)]));
    assert_eq!([&logs.failed_by_kind, &stats.failed_by_kind], [&BTreeMap::from([(ErrorKind::Broker, 1)]); 2]);
}

#[test]
fn a_try_send_without_room_counts_as_refused_and_a_staged_record_as_pending_until_it_fails() {
    let cluster = cluster(1, 1);
    cluster.on(ApiKey::Metadata).hold();
    let producer = cold_producer(&cluster, &[SMALL_BUFFER]);
    let staged = fill(&producer, &kilobyte()) as u64;
    let stats = producer.stats();
    assert_eq!((stats.pending, stats.refused_by_kind), (staged, BTreeMap::from([(ErrorKind::BufferFull, 1)])));
    finish(producer.close(Duration::ZERO)).unwrap_err();
    let stats = producer.stats();
    assert_eq!((fates(&stats), stats.failed_by_kind[&ErrorKind::Closed]), ([0, 0, staged, 0], staged));
}

#[test]
fn topics_beyond_the_first_thousand_and_illegal_names_are_added_up() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[LINGER]);
    producer.try_enqueue(Record::to("no spaces allowed")).unwrap_err();
    (0..1200).for_each(|it| _ = producer.try_enqueue(Record::to(format!("t{it}")).timestamp(-5)).unwrap_err());
    producer.enqueue_blocking(record("a")).unwrap();
    let stats = producer.stats();
    let others = &stats.topics[Stats::OTHER_TOPICS];
    assert_eq!((stats.topics.len(), stats.refused, stats.pending), (1001, 1201, 1));
    assert_eq!((others.refused_by_kind[&ErrorKind::InvalidRecord], others.pending), (201, 1));
}

#[test]
fn no_record_is_missed_or_counted_twice_while_batches_close() {
    let cluster = cluster(1, 8);
    let (producer, sent) = (producer(&cluster, &[]), AtomicU64::new(0));
    std::thread::scope(|scope| {
        let sending = scope.spawn(|| {
            for number in 0..20_000 {
                producer.enqueue_blocking(record("a").partition(number % 8)).unwrap();
                sent.fetch_add(1, Ordering::SeqCst);
            }
        });
        while !sending.is_finished() {
            let (before, stats, after) = (sent.load(Ordering::SeqCst), producer.stats(), sent.load(Ordering::SeqCst));
            assert!((before..=after + 1).contains(&(stats.pending + stats.written)), "{before} {after} {stats:?}");
        }
    });
}

#[cfg(feature = "serde")]
#[test]
fn statistics_serialize_with_seconds_and_names_of_kinds() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.write(0);
    rig.producer.try_enqueue(record("a").timestamp(-5)).unwrap_err();
    let stats = rig.producer.stats();
    let json = serde_json::to_value(&stats).unwrap();
    let expected = serde_json::json!({
        "written": 1, "pending": 0, "refused_by_kind": {"invalid_record": 1}, "failed_by_kind": {},
    });
    assert_eq!((&json["topics"][TOPIC], json["uptime"].as_f64()), (&expected, Some(stats.uptime.as_secs_f64())));
    assert!(json["brokers"][0]["latency"]["p99"].is_f64(), "{json}");
}

#[test]
fn each_broker_has_its_own_requests_bytes_and_latency() {
    let (mut rig, delay) = (Rig::start(2, 2, &[]), Duration::from_millis(20));
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::NotEnoughReplicas);
    rig.cluster.on(ApiKey::Produce).delay_reply(delay);
    rig.write(1);
    let stats = rig.producer.stats();
    let [idle, busy] = [0, 1].map(|id| stats.brokers.iter().find(|broker| broker.id == id).unwrap());
    assert_eq!((idle.requests, idle.bytes, idle.latency), (0, 0, Default::default()));
    assert_eq!((busy.requests, busy.batches, busy.in_flight, stats.retries), (2, 2, 0, 1));
    assert_eq!(busy.bytes, 2 * rig.cluster.batches(TOPIC, 1)[0].batch_len() as u64);
    assert!(busy.latency.max >= delay && busy.latency.p50 <= busy.latency.p99, "{busy:?}");
    assert!(rig.cluster.bootstrap().contains(&busy.address));
}

#[test]
fn a_broker_shows_as_throttling_owing_a_reply_and_unavailable() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.on(ApiKey::Produce).once().throttle(Duration::from_millis(7));
    rig.write(0);
    assert_eq!(rig.producer.stats().brokers[0].throttled, Duration::from_millis(7));

    rig.cluster.on(ApiKey::Produce).once().hold_reply();
    rig.send(0);
    eventually(|| rig.producer.stats().brokers[0].in_flight == 1);
    rig.cluster.stop(0);
    eventually(|| matches!(&rig.producer.stats().brokers[0], it if !it.available && it.in_flight == 0));
    rig.cluster.restart(0);
    rig.assert_all_written();
    assert!(rig.producer.stats().brokers[0].available);
}

#[test]
fn rates_cover_the_time_between_two_snapshots() {
    let (mut earlier, mut later) = (Stats::default(), Stats::default());
    (earlier.uptime, earlier.written, earlier.not_written) = (Duration::from_secs(1), 10, 1);
    (later.uptime, later.written, later.not_written, later.possibly_written) = (Duration::from_secs(3), 50, 2, 3);
    later.refused = 6;
    let rates = later.rates_since(&earlier);
    assert_eq!((rates.records, rates.failures, rates.refusals), (20.0, 2.0, 3.0));
    assert_eq!(later.rates_since(&later), Default::default());
}
