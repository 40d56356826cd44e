//! Every call keeps its deadline, whatever the producer's threads do.

use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Wake, Waker};

use eilbote::{Delivery, Group, Offset, Partitioner, Partitions};

use crate::support::*;

const SOON: Duration = Duration::from_millis(100);
const SHORT_BLOCK: (&str, &str) = ("max.block.ms", "300");

struct BlockingWaker {
    entered: mpsc::Sender<()>,
    released: Mutex<mpsc::Receiver<()>>,
}

impl Wake for BlockingWaker {
    fn wake(self: Arc<Self>) {
        let _ = self.entered.send(());
        let _ = self.released.lock().unwrap().recv();
    }
}

/// Keeps the sender's thread inside the waker of the delivery from `send`, until the result is dropped.
fn stick_the_sender(cluster: &TestCluster, send: impl FnOnce() -> Result<Delivery>) -> mpsc::Sender<()> {
    let ((entered, stuck), (release, released)) = (mpsc::channel(), mpsc::channel());
    let waker = Waker::from(Arc::new(BlockingWaker { entered, released: released.into() }));
    let held = cluster.on(ApiKey::Produce).hold();
    let mut delivery = send().unwrap();
    assert!(Pin::new(&mut delivery).poll(&mut Context::from_waker(&waker)).is_pending());
    held.release();
    stuck.recv_timeout(PATIENCE).unwrap();
    release
}

/// The producer is leaked, since a failing test would hang in its drop.
fn stuck_producer(cluster: &TestCluster, settings: Settings) -> (&'static Producer, mpsc::Sender<()>) {
    let producer = &*Box::leak(Box::new(producer(cluster, settings)));
    (producer, stick_the_sender(cluster, || producer.try_send(record("first"))))
}

#[test]
fn sends_keep_max_block_while_the_sender_is_stuck() {
    let cluster = cluster(1, 1);
    let (producer, stuck) = stuck_producer(&cluster, &[SMALL_BUFFER, SHORT_BLOCK]);
    let accepted = fill(producer, &kilobyte());
    for (record, kind) in [(kilobyte(), ErrorKind::BufferFull), (Record::to("other"), ErrorKind::NoMetadata)] {
        assert_error(&finish(producer.enqueue(&record)).unwrap_err(), kind, &["not written"]);
        assert_error(&in_time(|| producer.enqueue_blocking(record)).unwrap_err(), kind, &["not written"]);
    }
    in_time(|| producer.partition_count_blocking("other")).unwrap_err();

    drop(stuck);
    finish(producer.close(PATIENCE)).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 0), accepted as i64 + 1);
}

#[test]
fn a_close_keeps_its_deadline_and_reports_the_loss_while_the_sender_is_stuck() {
    for blocking in [false, true] {
        let cluster = cluster(1, 1);
        let (producer, _stuck) = stuck_producer(&cluster, &[]);
        producer.try_enqueue(record("pending")).unwrap();
        if blocking { in_time(|| producer.close_blocking(SOON)) } else { finish(producer.close(SOON)) }.unwrap_err();
    }
}

#[test]
fn a_drop_keeps_its_deadline_while_the_sender_is_stuck() {
    let cluster = cluster(1, 1);
    let producer = producer(&cluster, &[("drop.timeout.ms", "100")]);
    let _stuck = stick_the_sender(&cluster, || producer.try_send(record("first")));
    producer.try_enqueue(record("pending")).unwrap();
    in_time(|| drop(producer));
}

#[test]
fn commit_and_begin_keep_their_deadlines_while_the_sender_is_stuck() {
    for blocking in [false, true] {
        let cluster = Arc::new(cluster(1, 1));
        let mut producer = transactional(&cluster, &[("max.block.ms", "1000"), ("delivery.timeout.ms", "1000")]);
        let shared = cluster.clone();
        in_time(move || {
            let transaction = finish(producer.begin()).unwrap();
            let _stuck = stick_the_sender(&shared, || transaction.try_send(record("first")));
            if blocking { transaction.commit_blocking() } else { finish(transaction.commit()) }.unwrap_err();
            assert!(if blocking { producer.begin_blocking() } else { finish(producer.begin()) }.is_err());
        });
    }
}

struct BlockingPartitioner(Mutex<mpsc::Receiver<()>>);

impl Partitioner for BlockingPartitioner {
    fn partition(&self, _: &Record<'_>, _: Partitions<'_>) -> Option<i32> {
        let _ = self.0.lock().unwrap().recv();
        None
    }
}

#[test]
fn a_partitioner_that_blocks_over_a_staged_record_is_named_by_all_that_wait_for_it() {
    let (cluster, (stuck, released)) = (cluster(1, 1), mpsc::channel());
    let mut config = config(&cluster, &[SHORT_BLOCK, ("delivery.timeout.ms", "300")]);
    let producer = Producer::new(config.partitioner(BlockingPartitioner(released.into())).clone()).unwrap();
    let delivery = producer.try_send(record("staged")).unwrap();
    let behind = finish(producer.enqueue(record("behind").partition(0))).unwrap_err();
    assert_error(&behind, ErrorKind::BufferFull, &["partitioner"]);
    assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::Crashed, &["partitioner"]);
    assert_error(&finish(producer.close(SOON)).unwrap_err(), ErrorKind::Crashed, &["partitioner", "1 record"]);
    drop(stuck);
    assert_eq!(finish(delivery).unwrap_err().fate(), Fate::NotWritten);
}

#[test]
fn a_flush_gives_up_on_a_callback_that_does_not_return() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[SHORT_BLOCK, ("delivery.timeout.ms", "1000")]);
    let (stuck, released) = mpsc::channel::<()>();
    finish(producer.send_with(record("x"), move |_| _ = released.recv())).unwrap();
    assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::Crashed, &["callback"]);
    drop(stuck);
    finish(producer.flush()).unwrap();
}

#[test]
fn an_abort_blames_the_coordinator_that_is_still_busy_with_an_earlier_request() {
    in_both_generations(|cluster, _| {
        let mut producer = transactional(cluster, &[("max.block.ms", "1000")]);
        let transaction = begin_written(&mut producer, "x");
        let _held = cluster.on(ApiKey::TxnOffsetCommit).hold();
        finish(transaction.send_offsets(&Group::new("readers"), &[Offset::new(TOPIC, 0, 1)])).unwrap_err();
        assert_error(&finish(transaction.abort()).unwrap_err(), ErrorKind::Connection, &["coordinator"]);
    });
}

#[cfg(unix)]
#[test]
fn a_record_that_expires_while_the_process_is_suspended_blames_no_broker() {
    let scenario = || {
        let mut rig = Rig::start(1, 1, &[("linger.ms", "1500"), ("delivery.timeout.ms", "2000")]);
        finish(rig.producer.enqueue(record("warm"))).and(finish(rig.producer.flush())).unwrap();
        let lingering = rig.send(0);
        let suspend = format!("kill -STOP {0}; sleep 4; kill -CONT {0}", std::process::id());
        assert!(std::process::Command::new("sh").args(["-c", &suspend]).status().unwrap().success());

        let error = rig.result(lingering).unwrap_err();
        assert_error(&error, ErrorKind::Expired, &["suspended", "not written"]);
        for blame in [&*rig.cluster.bootstrap(), "more slowly", "check the cluster"] {
            assert_silent_on(&error, blame);
        }
    };
    in_a_process(scenario, |_, _| {});
}
