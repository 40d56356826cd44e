//! Code that is generic over `Produce`, and the `Sink` for records.

use std::sync::Arc;

use eilbote::serializer::Utf8;
use eilbote::{Entry, Produce, RecordSink, Topic};
use futures_util::{SinkExt, StreamExt, stream};

use crate::support::*;

/// Only compiles if `future` could be spawned on any runtime.
fn finish_sendable<T>(future: impl Future<Output = T> + Send) -> T {
    finish(future)
}

/// Sends the numbers 0 to 8 to partition 0, each in another way.
fn send_in_every_way<P: Produce>(to: P) {
    let texts = numbers(0..9);
    let borrowed = |number: usize| Record::to(TOPIC).partition(0).value(&texts[number]);
    let offsets = finish_sendable(async {
        let first = to.send(borrowed(0)).await?;
        let (second, third) = (to.send_blocking(borrowed(1))?, to.try_send(borrowed(2))?);
        let lent = borrowed(3);
        to.enqueue(&lent).await?;
        to.enqueue_blocking(borrowed(4))?;
        to.try_enqueue(borrowed(5))?;
        let topic: Topic<str, str, _> = to.topic(TOPIC, Utf8, Utf8);
        let typed = topic.send(Entry::new().partition(0).value("6")).await?;
        let mut sink = to.sink();
        sink.send(borrowed(7)).await?;
        stream::iter([Ok(record(8).partition(0))]).forward(sink).await?;
        Result::<_>::Ok([first.await?, P::wait(second)?, third.await?, typed.await?].map(|ack| ack.offset))
    });
    assert_eq!(offsets.unwrap(), [0, 1, 2, 6].map(Some));
}

#[test]
fn generic_code_takes_a_producer_by_value_by_reference_and_in_an_arc() {
    let ways: [fn(Producer); 3] =
        [send_in_every_way, |it| send_in_every_way(&it), |it| send_in_every_way(Arc::new(it))];
    for send in ways {
        let cluster = cluster(1, 1);
        send(producer(&cluster, &[]));
        assert_eq!(values(&cluster, 0), numbers(0..9));
    }
}

#[test]
fn generic_code_takes_a_transaction_and_closing_the_sink_does_not_commit() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    let transaction = finish(producer.begin()).unwrap();
    send_in_every_way(&transaction);
    assert_eq!((values(&cluster, 0), committed(&cluster)), (numbers(0..9), vec![]));
    finish(transaction.commit()).unwrap();
    assert_eq!(committed(&cluster), numbers(0..9));
}

#[cfg(feature = "spool")]
#[test]
fn generic_code_takes_a_spool() {
    let (cluster, dir) = (cluster(1, 1), tempfile::tempdir().unwrap());
    let spool = eilbote::Spool::open(&dir, config(&cluster, &[])).unwrap();
    send_in_every_way(&spool);
    finish(spool.flush()).unwrap();
    assert_eq!(values(&cluster, 0), numbers(0..9));
}

#[test]
fn a_task_that_borrows_its_transaction_and_records_can_be_spawned() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    let task = async move {
        let (transaction, text) = (producer.begin().await?, String::from("tea"));
        Produce::enqueue(&transaction, Record::to(TOPIC).value(&text)).await?;
        let topic = transaction.topic(TOPIC, Utf8, Utf8);
        topic.send(("key", &text)).await?.await?;
        transaction.sink().send(Record::to(TOPIC).value(&text)).await?;
        transaction.commit().await
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    finish(runtime.spawn(task)).unwrap().unwrap();
    assert_eq!(committed(&cluster), ["tea"; 3]);
}

#[test]
fn closing_a_sink_flushes_and_leaves_the_producer_open() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[LINGER]);
    let sink = RecordSink::new(producer.clone());
    in_time(|| finish(stream::iter(0..500).map(|number| Ok(record(number))).forward(sink))).unwrap();
    assert_eq!(values(&cluster, 0), numbers(0..500));

    producer.try_enqueue(record(500)).unwrap();
    finish(producer.flush()).unwrap();
    assert_eq!(values(&cluster, 0), numbers(0..501));
}

#[test]
fn a_sink_waits_for_room_and_keeps_the_order() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let held = cluster.on(ApiKey::Produce).hold();
    let records = stream::iter(0..300).map(|number| Ok(record(number).key(&[0; 1000])));
    let forwarding = start(records.forward(producer.sink()));
    assert!((1..=65).contains(&producer.stats().pending), "{:?}", producer.stats());
    held.release();
    finish(forwarding).unwrap();
    assert_eq!(values(cluster, 0), numbers(0..300));
}

#[test]
fn a_flush_reports_a_failure_once_and_the_producer_keeps_it() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let (mut sink, refusing) = (producer.sink(), refuse_records(cluster));
    finish(sink.feed(record("lost"))).unwrap();
    assert_error(&finish(sink.flush()).unwrap_err(), ErrorKind::RecordsFailed, &["PolicyViolation"]);
    refusing.clear();
    finish(sink.send(record("written"))).unwrap();
    assert_eq!(values(cluster, 0), ["written"]);
    assert_eq!(producer.take_failures().not_written, 1);
}

#[test]
fn a_failure_outlasts_an_abandoned_flush_and_another_task_collecting_it() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let (mut sink, refusing) = (producer.sink(), refuse_records(cluster));
    let held = cluster.on(ApiKey::Produce).hold();
    drop(start(sink.send(record("lost"))));
    held.release();
    eventually(|| !producer.take_failures().is_empty());
    refusing.clear();
    finish(sink.feed(record("written"))).unwrap();
    assert_error(&finish(sink.close()).unwrap_err(), ErrorKind::RecordsFailed, &["1 record"]);
    assert_eq!(values(cluster, 0), ["written"]);
}

#[test]
fn a_flush_reports_a_failure_in_a_transaction() {
    let cluster = cluster(1, 2);
    let mut producer = transactional(&cluster, &[]);
    let transaction = finish(producer.begin()).unwrap();
    refuse_records(&cluster);
    let error = finish(transaction.sink().send(record("lost"))).unwrap_err();
    assert_error(&error, ErrorKind::RecordsFailed, &["PolicyViolation"]);
    finish(transaction.commit()).unwrap_err();
}

#[test]
fn a_refused_record_fails_the_next_poll_and_the_sink_goes_on() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let mut sink = producer.sink();
    finish(sink.feed(record("refused").timestamp(-1))).unwrap();
    assert_error(&finish(sink.flush()).unwrap_err(), ErrorKind::InvalidRecord, &["timestamp"]);
    finish(sink.send(record("written"))).unwrap();
    assert_eq!(values(cluster, 0), ["written"]);
}

#[test]
fn a_sink_that_is_not_polled_holds_up_no_other_send() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[]);
    let mut sink = producer.sink();
    finish(sink.feed(record("fed"))).unwrap();
    deliver(&producer, record("direct")).unwrap();
    finish(sink.close()).unwrap();
    assert_eq!(values(&cluster, 0), ["direct", "fed"]);
}

#[test]
fn a_dropped_sink_sends_its_last_record_or_fails_the_commit() {
    let cluster = cluster(1, 2);
    let mut producer = TransactionalProducer::new(config(&cluster, &[("transactional.id", "t")])).unwrap();
    for (last, commits) in [(record("credit"), true), (Record::to("missing"), false)] {
        let transaction = producer.begin_blocking().unwrap();
        let mut sink = transaction.sink();
        finish(sink.feed(record("debit").partition(0))).and_then(|()| finish(sink.feed(last.partition(0)))).unwrap();
        drop(sink);
        assert_eq!(transaction.commit_blocking().is_ok(), commits);
    }
    assert_eq!(committed(&cluster), ["debit", "credit"]);
}

#[test]
fn the_last_record_of_a_dropped_sink_fails_the_flush_if_it_was_not_sent() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[]);
    for unsendable in [Record::to("missing"), record("refused").timestamp(-1)] {
        finish(producer.sink().feed(unsendable)).unwrap();
        assert_error(&finish(producer.flush()).unwrap_err(), ErrorKind::RecordsFailed, &["sink was dropped"]);
        assert_eq!(producer.take_failures().not_written, 1);
    }
}

#[test]
fn in_strict_mode_nothing_follows_the_record_of_a_dropped_sink() {
    let cluster = cluster(1, 1);
    let producer = cold_producer(&cluster, &[STRICT]);
    finish(producer.sink().feed(record("lost"))).unwrap();
    assert_eq!(deliver(&producer, record("gap")).unwrap_err().kind(), ErrorKind::Halted);
    assert_eq!(producer.take_failures().not_written, 1);
}
