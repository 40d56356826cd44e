use std::{fmt, io};

use eilbote::{BoxError, Interceptor, Verdict};

use crate::support::*;

fn place(error: &Error) -> (Option<&str>, Option<i32>) {
    (error.topic(), error.partition())
}

/// Whether it is retriable, and whether it is the record's fault.
fn verdict(error: &Error) -> (bool, bool) {
    (error.is_retriable(), error.is_record_fault())
}

#[test]
fn a_failed_record_names_its_topic_and_partition_and_a_flush_leads_to_it() {
    let cluster = cluster(1, 3);
    let producer = producer(&cluster, &[]);
    refuse_records(&cluster);
    assert_eq!(place(&deliver(&producer, record("a").partition(2)).unwrap_err()), (Some(TOPIC), Some(2)));

    producer.enqueue_blocking(record("b").partition(1)).unwrap();
    let error = finish(producer.flush()).unwrap_err();
    assert_eq!(
        (error.kind(), place(&error), verdict(&error)),
        (ErrorKind::RecordsFailed, (None, None), (false, false))
    );
    let cause = error.direct_cause().unwrap().downcast_ref::<Error>().unwrap();
    assert_eq!((cause.kind(), place(cause)), (ErrorKind::Broker, (Some(TOPIC), Some(1))));
}

#[test]
fn a_refused_send_names_its_topic_and_the_partition_if_it_had_one() {
    let cluster = cluster(1, 2);
    let producer = producer(&cluster, &[LINGER, SMALL_BUFFER]);
    let refusal = |record| deliver(&producer, record).unwrap_err();
    for (error, partition) in [
        (refusal(record("a").timestamp(-5)), None),
        (refusal(record("x".repeat(70_000)).partition(1)), Some(1)),
        (refusal(record("a").partition(7)), Some(7)),
    ] {
        assert_eq!((place(&error), verdict(&error)), ((Some(TOPIC), partition), (false, true)), "{error:?}");
    }

    cluster.on(ApiKey::Produce).hold();
    fill(&producer, &kilobyte().partition(1));
    let full = producer.try_enqueue(kilobyte().partition(1)).unwrap_err();
    assert_eq!((place(&full), verdict(&full)), ((Some(TOPIC), Some(1)), (true, false)));

    finish(producer.close(Duration::ZERO)).unwrap_err();
    let closed = refusal(record("a"));
    assert_eq!((place(&closed), verdict(&closed)), ((Some(TOPIC), None), (false, false)));
}

#[test]
fn a_record_that_expires_without_metadata_names_its_topic() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[SOON_EXPIRED]);
    for partition in [None, Some(4)] {
        let mut record = Record::to("missing");
        record.partition = partition;
        let error = finish(producer.try_send(record).unwrap()).unwrap_err();
        assert_eq!((place(&error), verdict(&error)), ((Some("missing"), partition), (true, false)), "{error:?}");
    }
}

#[test]
fn the_brokers_answer_decides_whether_to_retry_and_whether_the_record_is_at_fault() {
    use ResponseError::*;
    let mut rig = Rig::start(1, 1, &[("retries", "1")]);
    for (answer, expected) in [
        (NotEnoughReplicas, (true, false)),
        (RequestTimedOut, (true, false)),
        (InvalidRecord, (false, true)),
        (InvalidTimestamp, (false, true)),
        (CorruptMessage, (false, true)),
        (MessageTooLarge, (false, true)),
        (InvalidTopicException, (false, true)),
        (PolicyViolation, (false, false)),
        (TopicAuthorizationFailed, (false, false)),
    ] {
        let fault = rig.cluster.on(ApiKey::Produce).fail(answer);
        let error = rig.deliver(0).unwrap_err();
        assert_eq!(verdict(&error), expected, "{error:?}");
        fault.clear();
    }
}

#[test]
fn a_record_that_is_halted_behind_a_bad_one_is_not_at_fault() {
    let mut rig = Rig::start(1, 1, &[STRICT]);
    rig.cluster.on(ApiKey::Produce).once().fail(ResponseError::InvalidRecord);
    assert!(rig.deliver(0).unwrap_err().is_record_fault());
    let halted = deliver(&rig.producer, record("good")).unwrap_err();
    assert_eq!((halted.kind(), verdict(&halted)), (ErrorKind::Halted, (false, false)));
}

#[test]
fn anyhow_prints_each_cause_once() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[("retries", "1")]);
    cluster.on(ApiKey::Produce).fail(ResponseError::NotEnoughReplicas);
    producer.enqueue_blocking(record("a")).unwrap();
    let error = finish(producer.flush()).unwrap_err();
    assert!(error.is_retriable());
    let report = anyhow::Error::from(error.clone()).context("checkpoint");
    for text in [error.to_string(), format!("{report:#}"), format!("{report:?}")] {
        for words in ["1 record failed", "gave up", "NotEnoughReplicas", "(not written)", "check the cluster"] {
            assert_eq!(text.matches(words).count(), 1, "{words:?} in: {text}");
        }
    }
}

/// An error that prints its source, or leaves that to the caller.
#[derive(Debug)]
struct Layered(&'static str, io::Error);

impl fmt::Display for Layered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Layered {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.1)
    }
}

struct Reject(&'static str);

impl Interceptor for Reject {
    fn on_send(&self, _: &mut Record<'_>) -> Result<Verdict, BoxError> {
        Err(Box::new(Layered(self.0, io::Error::other("disk on fire"))))
    }
}

#[test]
fn a_foreign_error_is_printed_down_to_its_last_cause_and_can_be_downcast() {
    let cluster = cluster(1, 1);
    for message in ["no schema", "no schema: disk on fire"] {
        let mut config = config(&cluster, &[]);
        config.interceptor(Reject(message));
        let error = Producer::new(config).unwrap().try_enqueue(record("a")).unwrap_err();
        assert!(error.direct_cause().unwrap().is::<Layered>() && error.is_record_fault());
        let expected = "an interceptor rejected the record: no schema: disk on fire (not written)";
        assert_eq!([error.to_string(), format!("{:#}", anyhow::Error::from(error))], [expected; 2]);
    }
}

#[test]
fn users_can_construct_an_ack_and_an_error() {
    let mut rig = Rig::start(1, 2, &[]);
    let number = rig.send_as(|record| record.partition(1).timestamp(5));
    assert_eq!(rig.result(number).unwrap(), Ack::new(1, 0, 5));

    let error = Error::new(ErrorKind::TooLarge, "too large").with_topic("logs").with_partition(3);
    assert_eq!((place(&error), verdict(&error)), ((Some("logs"), Some(3)), (false, true)));
    let in_doubt = error.with_fate(Fate::Written);
    assert_eq!((in_doubt.fate(), in_doubt.is_record_fault()), (Fate::PossiblyWritten, false));
    for record in [record("a").key("k").null_header("h"), record("b").timestamp(9)] {
        assert_eq!(in_doubt.clone().with_record(&record).record(), Some(record));
    }
}
