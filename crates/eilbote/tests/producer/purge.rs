//! Taking records back, and flushing one topic.

use std::sync::mpsc;

use crate::support::*;

fn texts(cluster: &TestCluster, topic: &str) -> Vec<String> {
    cluster.all_records(topic).iter().map(|record| record.text()).collect()
}

#[test]
fn a_purge_takes_back_what_has_not_left_and_spares_what_has() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let held = cluster.on(ApiKey::Produce).hold_reply();
    let on_its_way = producer.try_send(record("left")).unwrap();
    held.wait_for_hits(1);
    let queued = producer.try_send(record("queued")).unwrap();
    let staged = producer.try_send(Record::to("missing").value("staged")).unwrap();
    producer.try_enqueue(record("unwatched")).unwrap();
    finish(producer.purge()).unwrap();
    for error in [queued, staged].map(|mut delivery| delivery.try_wait().unwrap().unwrap_err()) {
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Purged, Fate::NotWritten));
        assert!(!error.to_string().contains("has not answered"), "{error}");
    }
    let later = producer.try_send(record("later")).unwrap();
    held.release();

    assert_eq!([on_its_way, later].map(|delivery| finish(delivery).unwrap().offset), [Some(0), Some(1)]);
    assert_eq!(finish(producer.flush()).unwrap_err().kind(), ErrorKind::RecordsFailed);
    assert_eq!((producer.take_failures().not_written, producer.stats().memory_used), (1, 0));
    assert_eq!(texts(cluster, TOPIC), ["left", "later"]);
}

#[test]
fn a_purge_halts_a_strict_partition_and_spares_its_batch_in_flight() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[STRICT]);
    let held = cluster.on(ApiKey::Produce).hold_reply();
    let on_its_way = producer.try_send(record("left")).unwrap();
    held.wait_for_hits(1);
    let queued = producer.try_send(record("queued")).unwrap();
    finish(producer.purge()).unwrap();
    assert_eq!(finish(queued).unwrap_err().kind(), ErrorKind::Purged);
    assert_eq!(producer.try_send(record("gap")).unwrap_err().kind(), ErrorKind::Halted);
    held.release();
    producer.resume(TOPIC);
    finish(on_its_way).and_then(|_| deliver(producer, record("queued"))).unwrap();
    assert_eq!(texts(cluster, TOPIC), ["left", "queued"]);
}

#[test]
fn a_record_that_may_be_written_is_not_purged() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let lost = cluster.on(ApiKey::Produce).drop_reply();
    let in_doubt = producer.try_send(record("once")).unwrap();
    lost.wait_for_hits(2);
    finish(producer.purge()).unwrap();
    lost.clear();
    finish(in_doubt).unwrap();
    assert_eq!(texts(cluster, TOPIC), ["once"]);
}

#[test]
fn a_flush_of_one_topic_waits_for_its_records_and_callbacks_and_for_no_others() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    cluster.create_topic("cold", 3);
    cluster.on(ApiKey::Produce).topic(TOPIC).fail(ResponseError::NotEnoughReplicas);
    producer.try_enqueue(record("stuck")).unwrap();
    producer.try_enqueue(Record::to("missing")).unwrap();
    let (called, calls) = mpsc::channel();
    for round in 1..=20 {
        for partition in 0..3 {
            let called = called.clone();
            let callback = move |ack: Result<Ack>| called.send(ack.is_ok()).unwrap();
            producer.try_send_with(Record::to("cold").partition(partition), callback).unwrap();
        }
        finish(producer.flush_topic("cold")).unwrap();
        assert_eq!((cluster.all_records("cold").len(), Vec::from_iter(calls.try_iter())), (3 * round, vec![true; 3]));
    }
    finish(producer.flush_topic("unused")).unwrap();
    let mut stuck = start(producer.flush_topic(TOPIC));
    assert!(is_pending(&mut stuck));
    cluster.clear_faults();
    finish(stuck).unwrap();
    assert_eq!(texts(cluster, TOPIC), ["stuck"]);
}

#[test]
fn a_flush_of_one_topic_reports_a_staged_record_that_fails() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[SOON_EXPIRED]);
    producer.try_enqueue(Record::to("missing")).unwrap();
    assert_eq!(finish(producer.flush_topic("missing")).unwrap_err().kind(), ErrorKind::RecordsFailed);
}
