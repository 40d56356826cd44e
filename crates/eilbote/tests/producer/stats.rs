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
    let rates = later.rates_since(&earlier);
    assert_eq!((rates.records, rates.failures), (20.0, 2.0));
    assert_eq!(later.rates_since(&later), Default::default());
}
