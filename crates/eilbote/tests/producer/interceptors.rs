//! The chain that sees every record and every outcome.

use std::sync::mpsc;

use eilbote::{BoxError, Interceptor, Verdict};

use crate::support::*;

/// Does to a record what its value says, and signs it.
struct Obedient(&'static str);

impl Interceptor for Obedient {
    fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
        match record.value.as_deref() {
            Some(b"filter") => return Ok(Verdict::Filter),
            Some(b"reject") => return Err("not on my watch".into()),
            Some(b"divert") => (record.topic, record.value) = ("other".into(), Some(b"diverted".into())),
            _ => {}
        }
        record.headers.push("seen-by", self.0);
        Ok(Verdict::Send)
    }
}

type Seen = Result<Fate, ErrorKind>;

struct Witness(mpsc::Sender<Seen>);

impl Interceptor for Witness {
    fn on_outcome(&self, _: &str, outcome: &Result<Ack>) {
        self.0.send(outcome.as_ref().map(|ack| ack.fate).map_err(Error::kind)).unwrap();
    }
}

fn intercepted(cluster: &TestCluster, settings: Settings) -> (Producer, mpsc::Receiver<Seen>) {
    let (mut config, (witness, outcomes)) = (config(cluster, settings), mpsc::channel());
    config.interceptor(Obedient("first")).interceptor(Obedient("second")).interceptor(Witness(witness));
    (warm(config), outcomes)
}

#[test]
fn interceptors_change_a_record_in_turn_and_once_though_the_send_waits() {
    let cluster = cluster(1, 1);
    cluster.create_topic("other", 1);
    let (producer, _outcomes) = intercepted(&cluster, &[]);
    deliver(&producer, record("divert").header("seen-by", "caller")).unwrap();

    let stored = cluster.records("other", 0).remove(0);
    assert_eq!(stored.text(), "diverted");
    assert_eq!(stored.headers, ["caller", "first", "second"].map(|it| ("seen-by".into(), Some(it.into()))));
}

#[test]
fn a_filtered_record_is_counted_and_is_no_error() {
    let cluster = cluster(1, 1);
    let (producer, outcomes) = intercepted(&cluster, &[]);
    let (heard, results) = mpsc::channel();
    let ack = deliver(&producer, record("filter")).unwrap();
    producer.try_enqueue(record("filter")).unwrap();
    producer.send_with_blocking(record("filter"), move |it| heard.send(it).unwrap()).unwrap();
    producer.flush_blocking().unwrap();

    assert_eq!((ack.fate, ack.offset), (Fate::Filtered, None));
    assert_eq!(results.recv().unwrap().unwrap(), ack);
    assert_eq!((producer.stats().filtered, cluster.end_offset(TOPIC, 0)), (3, 0));
    assert!(outcomes.try_iter().eq([Ok(Fate::Filtered); 3]));
}

#[test]
fn a_rejected_record_is_refused_with_the_interceptors_reason() {
    let cluster = cluster(1, 1);
    let (producer, outcomes) = intercepted(&cluster, &[]);
    let error = producer.send_blocking(record("reject")).unwrap_err();

    assert_error(&error, ErrorKind::Rejected, &["not on my watch", "not written"]);
    assert_eq!(error.direct_cause().unwrap().to_string(), "not on my watch");
    assert!(outcomes.try_iter().eq([Err(ErrorKind::Rejected)]));
}

#[test]
fn an_interceptor_sees_failures_without_taking_them_off_the_books() {
    let cluster = cluster(1, 1);
    let (producer, outcomes) = intercepted(&cluster, &[]);
    deliver(&producer, record("x")).unwrap();
    refuse_records(&cluster);
    producer.enqueue_blocking(record("x")).unwrap();

    assert_error(&producer.flush_blocking().unwrap_err(), ErrorKind::RecordsFailed, &[]);
    assert!(outcomes.try_iter().eq([Ok(Fate::Written), Err(ErrorKind::Broker)]));
}

#[test]
fn a_try_send_that_finds_no_room_has_an_outcome_too() {
    let cluster = cluster(1, 1);
    let (producer, outcomes) = intercepted(&cluster, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    let accepted = fill(&producer, &kilobyte());
    assert!(outcomes.try_iter().eq([Err(ErrorKind::BufferFull)]));
    held.release();
    producer.flush_blocking().unwrap();
    assert!(outcomes.try_iter().eq(vec![Ok(Fate::Written); accepted]));
}
