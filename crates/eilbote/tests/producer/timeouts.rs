use std::pin::pin;

use eilbote::block_on_timeout;

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(10);

#[test]
fn a_delivery_can_be_waited_for_again_after_a_timeout() {
    let cluster = cluster(1, 1);
    let (producer, held) = (producer(&cluster, &[]), cluster.on(ApiKey::Produce).hold());
    let mut delivery = producer.send_blocking(record("a")).unwrap();
    assert!(delivery.wait_timeout(Duration::ZERO).is_none() && delivery.wait_timeout(BRIEF).is_none());
    held.wait_for_hits(1);
    held.release();
    assert_eq!(in_time(move || delivery.wait_timeout(Duration::MAX)).unwrap().unwrap().offset, Some(0));
}

#[test]
fn a_flush_that_timed_out_can_be_resumed_and_a_dropped_one_loses_no_failure() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[]);
    let retried = cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
    producer.enqueue_blocking(record("a")).unwrap();
    assert!(block_on_timeout(producer.flush(), BRIEF).is_none());
    let mut flush = pin!(producer.flush());
    assert!(block_on_timeout(&mut flush, BRIEF).is_none());
    refuse_records(&cluster);
    retried.clear();
    assert_error(&block_on_timeout(flush, PATIENCE).unwrap().unwrap_err(), ErrorKind::RecordsFailed, &["1 record"]);
}

#[test]
fn a_send_that_timed_out_has_sent_nothing_and_holds_up_no_other() {
    let cluster = cluster(1, 1);
    let (producer, held) = (cold_producer(&cluster, &[]), cluster.on(ApiKey::Metadata).hold());
    assert!(block_on_timeout(producer.send(record("late")), BRIEF).is_none());
    held.wait_for_hits(1);
    held.release();
    deliver(&producer, record("next")).unwrap();
    assert_eq!(values(&cluster, 0), ["next"]);
}

#[test]
fn the_calls_own_deadline_still_holds() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[("max.block.ms", "50")]);
    let result = in_time(move || block_on_timeout(producer.send(Record::to("missing")), Duration::MAX));
    assert_error(&result.unwrap().unwrap_err(), ErrorKind::NoMetadata, &["missing"]);
}

#[test]
fn a_commit_that_timed_out_goes_on() {
    let cluster = cluster(1, 1);
    let mut producer = eilbote::TransactionalProducer::new(config(&cluster, &[("transactional.id", "id")])).unwrap();
    let transaction = producer.begin_blocking().unwrap();
    transaction.enqueue_blocking(record("a")).unwrap();
    let held = cluster.on(ApiKey::EndTxn).hold();
    assert!(block_on_timeout(transaction.commit(), BRIEF).is_none());
    held.wait_for_hits(1);
    held.release();
    producer.close_blocking(PATIENCE).unwrap();
    assert_eq!(cluster.committed_records(TOPIC, 0).len(), 1);
}
