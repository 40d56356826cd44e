//! Each error code that a broker can give gets its treatment.

use crate::support::*;

fn error(code: i16) -> ResponseError {
    ResponseError::try_from_code(code).unwrap_or(ResponseError::Unknown(code))
}

const RETRIED: [i16; 10] = [2, 7, 14, 15, 16, 19, 20, 51, 75, 89];
const REROUTED: [i16; 10] = [3, 5, 6, 9, 13, 56, 72, 74, 100, 103];
/// The broker has lost track of the producer's id, epoch or sequence numbers.
const RENUMBERED: [i16; 5] = [45, 47, 49, 59, 90];
const FINAL: [i16; 16] = [10, 17, 18, 21, 29, 31, 32, 35, 42, 43, 44, 48, 53, 76, 87, 120];

#[test]
fn passing_errors_are_retried() {
    let mut rig = Rig::start(1, 1, &[]);
    for code in [&RETRIED[..], &REROUTED, &RENUMBERED].concat() {
        let fault = rig.cluster.on(ApiKey::Produce).times(2).fail(error(code));
        rig.deliver(0).unwrap_or_else(|error| panic!("{code}: {error}"));
        assert_eq!(fault.hits(), 2);
    }
    rig.assert_all_written();
}

#[test]
fn errors_about_the_leader_refresh_the_metadata() {
    for code in REROUTED {
        let mut rig = Rig::start(2, 1, &[]);
        rig.cluster.move_leader(TOPIC, 0, 1);
        rig.cluster.on(ApiKey::Produce).node(0).fail(error(code));
        // An old broker, since a hint would make the refresh needless.
        rig.cluster.cap_version(ApiKey::Produce, 9);
        rig.deliver(0).unwrap_or_else(|error| panic!("{code}: {error}"));
    }
}

#[test]
fn errors_that_can_follow_an_append_make_no_duplicate() {
    let mut rig = Rig::start(1, 1, &[]);
    for code in [6, 7, 13, 20, 56, 74] {
        rig.cluster.on(ApiKey::Produce).once().fail_after_applying(error(code));
        assert!(rig.deliver(0).unwrap().offset.is_some());
    }
    rig.assert_all_written();
}

#[test]
fn final_errors_fail_the_record_as_not_written_and_the_producer_goes_on() {
    let mut rig = Rig::start(1, 1, &[]);
    for code in FINAL {
        rig.cluster.on(ApiKey::Produce).once().fail(error(code));
        let failure = rig.deliver(0).unwrap_err();
        assert_eq!((failure.code(), failure.fate()), (Some(code), Fate::NotWritten), "{failure}");
        rig.write(0);
    }
    assert_eq!(rig.failed().len(), FINAL.len());
}

#[test]
fn errors_that_say_nothing_leave_the_record_possibly_written() {
    let mut rig = Rig::start(1, 1, &[]);
    for code in [-1, 9999] {
        rig.cluster.on(ApiKey::Produce).once().fail_after_applying(error(code));
        let failure = rig.deliver(0).unwrap_err();
        assert_eq!((failure.code(), failure.fate()), (Some(code), Fate::PossiblyWritten));
        rig.write(0);
    }
    rig.audit();
}

#[test]
fn no_error_code_at_all_breaks_a_promise() {
    for idempotence in ["true", "false"] {
        let mut rig = Rig::start(1, 1, &[LINGER, ("enable.idempotence", idempotence)]);
        for code in (-2..140).filter(|code| ![0, ResponseError::DuplicateSequenceNumber.code()].contains(code)) {
            rig.cluster.on(ApiKey::Produce).once().fail(error(code));
            rig.send_many(0, 3);
            let _ = finish(rig.producer.flush());
        }
        let last = rig.send(0);
        assert!(!rig.failed().contains(&last));
    }
}

#[test]
fn a_duplicate_is_a_success_without_an_offset() {
    let mut rig = Rig::start(1, 1, &[]);
    rig.cluster.on(ApiKey::Produce).once().fail_after_applying(ResponseError::DuplicateSequenceNumber);
    assert_eq!(rig.deliver(0).map(|ack| (ack.fate, ack.offset)).unwrap(), (Fate::Written, None));
    rig.write(0);
    rig.assert_all_written();
}

#[test]
fn either_code_for_too_large_splits_the_batch() {
    for error in [ResponseError::MessageTooLarge, ResponseError::RecordListTooLarge] {
        let mut rig = Rig::start(1, 1, &[LINGER]);
        rig.cluster.on(ApiKey::Produce).once().fail(error);
        rig.send_many(0, 10);
        rig.assert_all_written();
        assert!(rig.cluster.batches(TOPIC, 0).len() > 1);
    }
}

#[test]
fn errors_say_what_to_change() {
    let mut rig = Rig::start(1, 1, &[("compression.type", "lz4")]);
    for (error, kind, hint) in [
        (ResponseError::TopicAuthorizationFailed, ErrorKind::Authorization, "ACL"),
        (ResponseError::UnsupportedForMessageFormat, ErrorKind::Broker, "compression.type=lz4"),
        (ResponseError::UnsupportedCompressionType, ErrorKind::Broker, "compression.type=lz4"),
    ] {
        rig.cluster.on(ApiKey::Produce).once().fail(error);
        assert_error(&rig.deliver(0).unwrap_err(), kind, &[TOPIC, hint]);
    }
}

#[test]
fn an_error_for_one_partition_spares_the_others_in_its_request() {
    let mut rig = Rig::start(1, 3, &[LINGER]);
    rig.cluster.on(ApiKey::Produce).partition(1).fail(ResponseError::PolicyViolation);
    (0..3).for_each(|partition| _ = rig.send(partition));
    assert_eq!(rig.failed(), [1]);
}

#[test]
fn metadata_errors_that_waiting_cannot_mend_fail_the_send_at_once() {
    let cluster = cluster(1, 1);
    for (code, kind) in [(17, ErrorKind::Broker), (29, ErrorKind::Authorization)] {
        let (producer, fault) = (cold_producer(&cluster, &[]), cluster.on(ApiKey::Metadata).fail(error(code)));
        let failure = deliver(&producer, record("x")).unwrap_err();
        assert_eq!((failure.kind(), failure.code()), (kind, Some(code)));
        assert_eq!(producer.try_send(record("x")).and_then(finish).unwrap_err().code(), Some(code));
        fault.clear();
        eventually(|| deliver(&producer, record("x")).is_ok());
    }
}

#[test]
fn other_metadata_errors_are_waited_out() {
    let cluster = cluster(1, 1);
    for code in [&REROUTED[..], &[-1, 7, 129, 9999]].concat() {
        for fault in [cluster.on(ApiKey::Metadata), cluster.on(ApiKey::Metadata).partition(0)] {
            let fault = fault.topic(TOPIC).times(2).fail(error(code));
            deliver(&cold_producer(&cluster, &[]), record("x")).unwrap_or_else(|error| panic!("{code}: {error}"));
            assert_eq!(fault.hits(), 2);
        }
    }
}

#[test]
fn a_refused_producer_id_fails_records_with_the_cause_and_is_asked_for_again() {
    let cluster = cluster(1, 1);
    let refusing = cluster.on(ApiKey::InitProducerId).fail(ResponseError::ClusterAuthorizationFailed);
    let mut rig = Rig::on(cluster, &[]);
    assert_error(&rig.deliver(0).unwrap_err(), ErrorKind::Authorization, &["enable.idempotence", "not written"]);
    refusing.release();
    rig.cluster.on(ApiKey::InitProducerId).times(2).fail(ResponseError::CoordinatorLoadInProgress);
    eventually(|| rig.deliver(0).is_ok());
    assert!(rig.cluster.batches(TOPIC, 0)[0].producer_id >= 0);
}
