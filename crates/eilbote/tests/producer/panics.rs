//! A panic in the user's code, or the death of the sender, hangs nobody.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use eilbote::serializer::Utf8;
use eilbote::{BoxError, Interceptor, Partitioner, Partitions, Verdict};

use crate::support::*;

/// Panics wherever it is plugged in: at a value that names the place, at every outcome, and when it is woken.
struct Bomb;

impl Interceptor for Bomb {
    fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
        assert_ne!(record.value.as_deref(), Some(&b"interceptor"[..]));
        Ok(Verdict::Send)
    }

    fn on_outcome(&self, _: &str, _: &Result<Ack>) {
        panic!("in on_outcome");
    }
}

impl Partitioner for Bomb {
    fn partition(&self, record: &Record<'_>, _: Partitions<'_>) -> Option<i32> {
        assert_ne!(record.value.as_deref(), Some(&b"partitioner"[..]));
        None
    }
}

impl Wake for Bomb {
    fn wake(self: Arc<Self>) {
        panic!("in a waker");
    }
}

/// Leaves `future` waiting with a waker that panics.
fn mined<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Bomb)))).is_pending());
    future
}

#[test]
fn a_panic_during_a_send_reaches_the_caller_and_harms_no_later_send() {
    let cluster = cluster(1, 1);
    let mut config = config(&cluster, &[]);
    config.interceptor(Bomb).partitioner(Bomb);
    let producer = warm(config);
    let topic = producer.topic(TOPIC, Utf8, |text: &str, out: &mut Vec<u8>| {
        out.extend(text.bytes());
        assert_ne!(text, "serializer");
        Ok(())
    });
    for place in ["serializer", "interceptor", "partitioner"] {
        catch_unwind(AssertUnwindSafe(|| topic.send_blocking(("key", place)))).unwrap_err();
        finish(topic.send_blocking(("key", "fine")).unwrap()).unwrap();
    }
    finish(producer.flush()).unwrap();
    assert_eq!(values(&cluster, 0), ["fine"; 3]);
}

#[test]
fn a_callback_that_panics_harms_no_other_and_has_not_reported_its_failure() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    refuse_records(cluster);
    let (heard, called) = mpsc::channel();
    for number in 0..3 {
        let heard = heard.clone();
        let callback = move |_| {
            assert_ne!(number, 1);
            heard.send(number).unwrap();
        };
        producer.send_with_blocking(record(number), callback).unwrap();
    }
    assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::RecordsFailed, &["1 record"]);
    assert!(called.try_iter().eq([0, 2]));
}

#[test]
fn a_delivery_whose_waker_panics_harms_no_other_record_of_its_batch() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[LINGER]);
    let send = || producer.send_blocking(record("x")).unwrap();
    let (_first, _second, innocent) = (mined(send()), mined(send()), send());
    let (heard, called) = mpsc::channel();
    producer.send_with_blocking(record("x"), move |it| heard.send(it).unwrap()).unwrap();

    let (delivered, flushed) = finish(futures_lite::future::zip(innocent, producer.flush()));
    delivered.and(flushed).and(called.try_recv().unwrap()).unwrap();
}

#[test]
fn the_waker_of_a_waiting_call_that_panics_harms_no_other_call() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on_any().hold();
    cluster.create_topic("other", 1);
    producer.try_send_with(kilobyte(), drop).unwrap();
    let large = Record::to(TOPIC).value(vec![0; 65_000]);
    let mines = (mined(producer.flush()), mined(producer.send(&large)), mined(producer.partition_count("other")));
    held.release();
    finish(producer.flush()).and(finish(producer.partition_count("other"))).unwrap();
    drop(mines);

    let (heard, called) = mpsc::channel();
    finish(producer.send_with(&large, move |it| heard.send(it).unwrap())).unwrap();
    called.recv_timeout(PATIENCE).unwrap().unwrap();
}

/// The file descriptors that this process polls with.
#[cfg(target_os = "linux")]
fn pollers() -> Vec<i32> {
    let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    let polls = all.filter(|entry| entry.path().read_link().is_ok_and(|it| it.as_os_str() == "anon_inode:[eventpoll]"));
    polls.map(|entry| entry.file_name().to_str().unwrap().parse().unwrap()).collect()
}

/// The sender runs none of the user's code unguarded, so this takes away what it polls its sockets with.
#[cfg(target_os = "linux")]
fn kill_the_sender() {
    let cluster = &cluster(1, 1);
    let others = pollers();
    let producer = &producer(cluster, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    let in_flight = producer.send_blocking(record("x")).unwrap();
    held.wait_for_hits(1);
    let (heard, called) = mpsc::channel();
    producer.try_send_with(record("x"), move |it| heard.send(it).unwrap()).unwrap();
    fill(producer, &kilobyte());
    let sends = [kilobyte(), Record::to("unknown")].map(|record| start(producer.send(record)));
    let flush = start(producer.flush());
    for poller in pollers().into_iter().filter(|poller| !others.contains(poller)) {
        // SAFETY: the descriptor stays open, as its owner expects. It only refers to something else.
        #[expect(unsafe_code)]
        let duplicate = unsafe { libc::dup2(libc::STDERR_FILENO, poller) };
        assert_eq!(duplicate, poller);
    }

    assert_error(&finish(in_flight).unwrap_err(), ErrorKind::Crashed, &["possibly written", "create a new one"]);
    assert_error(&called.recv_timeout(PATIENCE).unwrap().unwrap_err(), ErrorKind::Crashed, &["not written"]);
    sends.into_iter().for_each(|send| assert_error(&finish(send).unwrap_err(), ErrorKind::Crashed, &[]));
    finish(flush).unwrap_err();
    assert_error(&producer.try_send(record("x")).unwrap_err(), ErrorKind::Crashed, &[]);
    finish(producer.close(PATIENCE)).unwrap_err();
    producer.take_failures();
    assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::Crashed, &[]);

    held.release();
    deliver(&crate::support::producer(cluster, &[]), record("again")).unwrap();
    assert!(values(cluster, 0).contains(&"again".into()));
}

#[cfg(target_os = "linux")]
#[test]
fn the_death_of_the_sender_fails_every_pending_and_later_call() {
    in_a_process(kill_the_sender, |_, err| assert!(err.contains("could not wait for its sockets"), "{err}"));
}
