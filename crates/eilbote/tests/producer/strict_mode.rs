//! In strict mode nothing lands behind a failed or refused record until the caller resumes.

use eilbote::BoxError;
use eilbote::serializer::Utf8;

use crate::support::*;

#[track_caller]
fn assert_halted(producer: &Producer, partition: i32, cause: &str) {
    let error = producer.send_blocking(record("x").partition(partition)).unwrap_err();
    assert_error(&error, ErrorKind::Halted, &[cause, "not written", "resume"]);
}

#[test]
fn without_it_a_failed_record_leaves_a_hole() {
    let mut rig = Rig::start(1, 1, &[ONE_RECORD_PER_BATCH]);
    rig.cluster.on(ApiKey::Produce).skip(1).once().fail(ResponseError::PolicyViolation);
    rig.send_many(0, 3);
    assert_eq!(rig.failed(), [1]);
}

#[test]
fn a_failed_record_halts_its_partition_and_no_other() {
    let mut rig = Rig::start(1, 2, &[STRICT, ONE_RECORD_PER_BATCH]);
    rig.write(0);
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::PolicyViolation);
    let held = rig.cluster.on(ApiKey::Produce).hold();
    rig.send_many(0, 4);
    held.release();
    assert_eq!(rig.failed(), [1, 2, 3, 4]);
    assert_error(&rig.result(2).unwrap_err(), ErrorKind::Halted, &["PolicyViolation", "not written"]);
    rig.write(1);

    rig.producer.resume_partition(TOPIC, 1);
    assert_halted(&rig.producer, 0, "PolicyViolation");
    rig.producer.resume_partition(TOPIC, 0);
    rig.write(0);
    rig.audit();
}

#[test]
fn an_expired_record_halts_its_partition() {
    let cluster = cluster(1, 1);
    cluster.remove_leader(TOPIC, 0);
    let mut rig = Rig::on(cluster, &[STRICT, SOON_EXPIRED]);
    rig.deliver(0).unwrap_err();
    rig.cluster.move_leader(TOPIC, 0, 0);
    assert_halted(&rig.producer, 0, "no acknowledgement");
}

#[test]
fn of_a_batch_with_a_blamed_record_only_those_before_it_land() {
    let mut rig = Rig::start(1, 1, &[STRICT, LINGER]);
    rig.cluster.configure_topic(TOPIC, &[("cleanup.policy", "compact")]);
    (0..6).for_each(|number| _ = rig.send_as(|record| if number == 3 { record } else { record.key("key") }));
    assert_eq!(rig.failed(), [3, 4, 5]);
}

#[test]
fn a_refused_record_halts_its_partition_behind_those_already_accepted() {
    let mut rig = Rig::start(1, 2, &[STRICT, LINGER, ("max.request.size", "1000")]);
    rig.send_many(0, 3);
    assert_error(&rig.producer.try_send(kilobyte().partition(0)).unwrap_err(), ErrorKind::TooLarge, &[]);
    assert_halted(&rig.producer, 0, "max.request.size");
    rig.send(1);
    rig.producer.resume(TOPIC);
    rig.send(0);
    rig.assert_all_written();
}

#[test]
fn a_record_refused_before_it_has_a_partition_halts_its_topic() {
    let mut rig = Rig::start(1, 2, &[STRICT]);
    rig.cluster.create_topic("other", 1);
    let broken = |_: &str, _: &mut Vec<u8>| Err(BoxError::from("out of ink"));
    rig.producer.topic(TOPIC, Utf8, broken).send_blocking(("key", "value")).unwrap_err();
    (0..2).for_each(|partition| assert_halted(&rig.producer, partition, "out of ink"));
    deliver(&rig.producer, Record::to("other")).unwrap();
    rig.producer.resume(TOPIC);
    rig.write(0);
}

#[test]
fn a_send_that_waited_in_vain_halts_but_a_try_send_may_be_repeated() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[STRICT, SMALL_BUFFER, ("max.block.ms", "50")]);
    cluster.stall(0);
    fill(producer, &kilobyte());
    let large = Record::to(TOPIC).value(vec![0; 60_000]);
    assert_error(&producer.send_blocking(large).unwrap_err(), ErrorKind::BufferFull, &[]);
    assert_halted(producer, 0, "buffer.memory");
}

#[test]
fn a_send_that_waits_for_memory_does_not_slip_past_a_halt() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[STRICT, SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    producer.try_enqueue(record("accepted")).unwrap();
    let waiting = start(producer.send(Record::to(TOPIC).value(vec![0; 65_000])));
    producer.try_send(record("refused").timestamp(-1)).unwrap_err();
    held.release();
    assert_error(&finish(waiting).unwrap_err(), ErrorKind::Halted, &[]);
}
