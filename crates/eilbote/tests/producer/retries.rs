//! No record is lost, repeated or reordered when batches have to be sent again, or run out of time.

use eilbote_broker::testing::{Fault, On};

use crate::support::*;

/// The producer id, epoch, first sequence number and record count of each batch that was sent to a partition.
fn attempts(cluster: &TestCluster, partition: i32) -> Vec<(i64, i16, i32, i32)> {
    let subjects = cluster.requests_of(ApiKey::Produce).into_iter().flat_map(|request| request.subjects);
    let batches = subjects.filter(|subject| subject.partition == Some(partition)).filter_map(|subject| subject.batch);
    batches.map(|it| (it.producer_id, it.producer_epoch, it.base_sequence, it.count)).collect()
}

/// Sends ten batches to partition 0. The fault that `arm` makes meets the first five of them all in flight.
fn pipeline_into(rig: &mut Rig, arm: impl FnOnce(On<'_>) -> Fault) -> Fault {
    let held = rig.cluster.on(ApiKey::Produce).once().hold();
    let fault = arm(rig.cluster.on(ApiKey::Produce));
    rig.send_many(0, 10);
    held.wait_for_hits(1);
    eventually(|| rig.producer.stats().brokers.iter().any(|broker| broker.in_flight == 5));
    held.release();
    fault
}

#[test]
fn a_lost_reply_or_request_in_a_full_pipeline_makes_no_duplicate_and_no_gap() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    for position in 0..5 {
        for lose in [|on: On<'_>| on.drop_reply(), |on: On<'_>| on.drop_request()] {
            rig.write(0);
            let fault = pipeline_into(&mut rig, |on| lose(on.skip(position).once()));
            rig.assert_all_written();
            assert_eq!(fault.hits(), 1);
        }
    }
}

#[test]
fn out_of_order_errors_behind_a_refused_batch_cost_no_epoch() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    rig.write(0);
    pipeline_into(&mut rig, |on| on.once().fail(ResponseError::NotEnoughReplicas));
    rig.assert_all_written();
    assert!(attempts(&rig.cluster, 0).iter().all(|(_, epoch, ..)| *epoch == 0));
}

#[test]
fn the_batches_behind_one_that_fails_for_good_are_written() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    rig.write(0);
    pipeline_into(&mut rig, |on| on.once().fail(ResponseError::PolicyViolation));
    assert_eq!(rig.failed(), [1]);
}

#[test]
fn a_retry_keeps_its_place_with_or_without_idempotence() {
    for (acks, idempotence) in [("all", "true"), ("all", "false"), ("1", "false")] {
        let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH, ("acks", acks), ("enable.idempotence", idempotence)]);
        // The first strikes the partition's very first batch, which a broker would let the second overtake.
        for skip in [0, 5, 6, 20] {
            rig.cluster.on(ApiKey::Produce).skip(skip).once().fail(ResponseError::NotLeaderOrFollower);
        }
        rig.send_many(0, 50);
        rig.assert_all_written();
    }
}

#[test]
fn without_idempotence_a_lost_reply_repeats_a_record_but_first_copies_keep_their_order() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH, ("acks", "1")]);
    rig.cluster.on(ApiKey::Produce).skip(1).once().drop_reply();
    rig.send_many(0, 3);
    finish(rig.producer.flush()).unwrap();
    assert_eq!(values(&rig.cluster, 0), ["0", "1", "1", "2"]);
}

#[test]
fn running_out_of_retries_gives_the_last_cause() {
    let mut rig = Rig::start(1, 1, &[("retries", "2")]);
    let refusing = rig.cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
    assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::Expired, &["2 retries", "NotEnoughReplicas", "not written"]);
    assert_eq!(refusing.hits(), 3);
}

#[test]
fn the_sequence_numbers_of_a_record_in_doubt_are_never_reused() {
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED]);
    rig.write(0);
    let doubting = rig.cluster.on(ApiKey::Produce).fail_after_applying(ResponseError::NotEnoughReplicasAfterAppend);
    let in_doubt = rig.send_into(&doubting, 0);
    let error = rig.result(in_doubt).unwrap_err();
    assert_error(&error, ErrorKind::Expired, &["possibly written", "delivery.timeout.ms"]);
    doubting.clear();
    rig.write(0);
    rig.audit();
}

#[test]
fn a_record_expires_in_flight_and_does_not_land_behind_its_successors() {
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED, ("request.timeout.ms", "400")]);
    rig.write(0);
    let held = rig.cluster.on(ApiKey::Produce).once().hold();
    let late = rig.send_into(&held, 0);
    assert_error(&rig.result(late).unwrap_err(), ErrorKind::Expired, &["possibly written", &rig.cluster.bootstrap()]);
    rig.write(0);
    held.release();
    rig.audit();
}

#[test]
fn records_that_expire_unsent_are_not_written_and_cost_no_epoch() {
    let cluster = cluster(1, 1);
    cluster.remove_leader(TOPIC, 0);
    let mut rig = Rig::on(cluster, &[SOON_EXPIRED]);
    assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::Expired, &["LeaderNotAvailable", "not written"]);
    rig.cluster.move_leader(TOPIC, 0, 0);
    rig.send(0);
    rig.write(0);
    assert_eq!(attempts(&rig.cluster, 0)[0].1, 0);
    rig.audit();
}

#[test]
fn a_new_epoch_for_one_partition_does_not_repeat_anothers_batch() {
    let mut rig = Rig::start(2, 2, &[]);
    (0..2).for_each(|partition| rig.write(partition));
    let unanswered = rig.cluster.on(ApiKey::Produce).node(0).drop_reply();
    rig.send_into(&unanswered, 0);
    rig.cluster.on(ApiKey::Produce).node(1).once().fail(ResponseError::OutOfOrderSequenceNumber);
    rig.write(1);
    unanswered.wait_for_hits(unanswered.hits() + 2);
    unanswered.clear();

    rig.assert_all_written();
    assert_eq!(attempts(&rig.cluster, 1).pop().unwrap().1, 1);
}

#[test]
fn a_batch_in_doubt_is_neither_split_nor_renumbered() {
    use ResponseError::*;
    for verdict in [MessageTooLarge, InvalidRecord, OutOfOrderSequenceNumber, UnknownProducerId, InvalidProducerEpoch] {
        let mut rig = Rig::start(1, 1, &[LINGER]);
        rig.cluster.on(ApiKey::Produce).once().drop_reply();
        rig.cluster.on(ApiKey::Produce).once().fail(verdict);
        rig.send_many(0, 10);
        let failed = rig.audit();
        assert!(failed.len() == 10 && failed.iter().all(|(_, it)| it.fate() == Fate::PossiblyWritten), "{verdict:?}");
        let attempts = attempts(&rig.cluster, 0);
        assert_eq!(attempts, [attempts[0]; 2]);

        rig.send(0);
        assert_eq!(rig.failed().len(), 10);
    }
}

#[test]
fn a_broker_that_remembers_only_the_last_batch_gets_no_duplicates() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    rig.write(0);
    let retry = rig.cluster.on(ApiKey::Produce).skip(5).once().hold();
    pipeline_into(&mut rig, |on| on.times(5).fail_after_applying(ResponseError::RequestTimedOut));
    retry.wait_for_hits(1);
    rig.cluster.forget_older_batches();
    retry.release();

    let failed = rig.audit();
    assert!(!failed.is_empty());
    assert!(failed.iter().all(|(number, error)| *number <= 5 && error.fate() == Fate::PossiblyWritten), "{failed:?}");
}

#[test]
fn a_producer_that_the_broker_has_forgotten_goes_on() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    rig.write(0);
    rig.cluster.forget_producers();
    rig.send_many(0, 10);
    rig.assert_all_written();

    // Some services refuse the old id for good.
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::InvalidProducerIdMapping);
    rig.write(0);
    let attempts = attempts(&rig.cluster, 0);
    assert_ne!(attempts[0].0, attempts[attempts.len() - 1].0);
}

#[test]
fn a_batch_that_expires_half_written_keeps_its_bytes() {
    // With max.block.ms set, the second record is not held back until the broker's rate is known.
    let mut rig = Rig::start(1, 1, &[SOON_EXPIRED, ("send.buffer.bytes", "4096"), ("max.block.ms", "60000")]);
    rig.cluster.create_topic("other", 1);
    rig.producer.partition_count_blocking("other").unwrap();
    rig.write(0);
    let large = |topic, byte| Record::to(topic).value(vec![byte; 1_000_000]);
    rig.cluster.stall_after(0, 1000);
    eventually(|| deliver(&rig.producer, large(TOPIC, b'a')).unwrap_err().fate() == Fate::PossiblyWritten);
    let _other = rig.producer.send_blocking(large("other", b'b')).unwrap();
    rig.cluster.resume(0);

    // Had the other record been given the same buffers, this one would arrive changed or fail its checksum.
    eventually(|| values(&rig.cluster, 0).contains(&"a".repeat(1_000_000)));
}

#[test]
fn nothing_is_lost_while_leaders_move_and_brokers_restart() {
    let mut rig = Rig::start(3, 6, &[("batch.size", "500"), ("compression.type", "snappy")]);
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        (0..300).for_each(|_| _ = rig.send(random.i32(0..6)));
        let node = random.i32(0..3);
        match random.u8(0..5) {
            0 => rig.cluster.move_leader(TOPIC, random.i32(0..6), node),
            1 => rig.cluster.disconnect(node),
            2 => rig.cluster.restart(node),
            3 => _ = rig.cluster.on(ApiKey::Produce).node(node).once().drop_reply(),
            _ => _ = rig.deliver(random.i32(0..6)),
        }
    }
    rig.assert_all_written();
}
