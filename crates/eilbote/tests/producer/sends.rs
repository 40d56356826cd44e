//! The forms of sending, and who may use them from where.

use std::sync::mpsc;
use std::thread;

use eilbote::serializer::Utf8;
use eilbote::{Delivery, Group, Topic, TransactionalProducer};

use crate::support::*;

#[test]
fn all_nine_sends_share_one_order() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[LINGER]);
    let (heard, acks) = mpsc::channel();
    let callback = || {
        let heard = heard.clone();
        move |result: Result<Ack>| heard.send(result.unwrap().offset.unwrap()).unwrap()
    };
    let lent = [1, 3, 5, 7].map(record);
    let deliveries = [finish(producer.send(record(0))), producer.send_blocking(&lent[0]), producer.try_send(record(2))];
    finish(producer.enqueue(&lent[1])).unwrap();
    producer.enqueue_blocking(record(4)).unwrap();
    producer.try_enqueue(&lent[2]).unwrap();
    finish(producer.send_with(record(6), callback())).unwrap();
    producer.send_with_blocking(&lent[3], callback()).unwrap();
    producer.try_send_with(record(8), callback()).unwrap();
    producer.flush_blocking().unwrap();

    assert_eq!(values(cluster, 0), numbers(0..9));
    assert_eq!(deliveries.map(|it| it.unwrap().wait().unwrap().offset), [0, 1, 2].map(Some));
    assert!(acks.try_iter().eq(6..9));
    assert_eq!(producer.stats().written, 9);
}

#[test]
fn the_defaults_deliver_idempotently_to_a_topic_that_is_created_on_the_way() {
    let cluster = TestCluster::start(3);
    let mut config = Config::new();
    config.set("bootstrap.servers", cluster.bootstrap()).unwrap();
    let ack = deliver(&Producer::new(config).unwrap(), record("x")).unwrap();

    assert_eq!((ack.partition, ack.offset, ack.fate), (0, Some(0), Fate::Written));
    assert!(cluster.batches(TOPIC, 0)[0].producer_id >= 0);
}

#[test]
fn a_send_does_not_wait_for_the_broker() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 1, &[]);
    let held = cluster.on(ApiKey::Produce).hold();
    let mut delivery = producer.send_blocking(record("x")).unwrap();
    held.wait_for_hits(1);
    assert!(delivery.try_wait().is_none());
    held.release();
    assert_eq!(delivery.wait().unwrap().offset, Some(0));
}

#[test]
fn acks_of_one_and_zero_switch_idempotence_off() {
    for (acks, fate, offset) in [("1", Fate::Written, Some(0)), ("0", Fate::Sent, None)] {
        let mut rig = Rig::start(1, 1, &[("acks", acks)]);
        let ack = rig.deliver(0).unwrap();
        assert_eq!((ack.fate, ack.offset), (fate, offset));
        rig.send_many(0, 999);
        eventually(|| rig.cluster.end_offset(TOPIC, 0) == 1000);
        rig.assert_all_written();
        assert!(rig.cluster.batches(TOPIC, 0).iter().all(|batch| batch.producer_id == -1));
    }
}

/// Each record is keyed by its sender, and those count from 0.
fn assert_each_sender_in_order(cluster: &TestCluster, senders: u8, each: usize) {
    let stored = cluster.all_records(TOPIC);
    for sender in 0..senders {
        let own = stored.iter().filter(|record| record.key.as_deref() == Some(&[sender]));
        assert!(own.map(|record| record.text()).eq(numbers(0..each)), "sender {sender}");
    }
}

#[test]
fn threads_that_share_a_producer_and_scarce_memory_each_keep_their_order() {
    let Rig { producer, cluster, .. } = &Rig::start(3, 3, &[SMALL_BUFFER]);
    thread::scope(|scope| {
        for sender in 0..8 {
            scope.spawn(move || (0..3000).for_each(|it| producer.enqueue_blocking(record(it).key(&[sender])).unwrap()));
        }
    });
    producer.flush_blocking().unwrap();
    assert_each_sender_in_order(cluster, 8, 3000);
}

#[test]
fn tokio_tasks_each_keep_their_order_and_the_producer_outlives_the_runtime() {
    let cluster = cluster(3, 3);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let producer = runtime.block_on(async { cold_producer(&cluster, &[SMALL_BUFFER]) });
    let send = |sender| {
        let producer = producer.clone();
        runtime.spawn(async move {
            let mut deliveries = Vec::new();
            for number in 0..100 {
                deliveries.push(producer.send(record(number).key(&[sender])).await.unwrap());
            }
            for delivery in deliveries {
                delivery.await.unwrap();
            }
        })
    };
    (0..100).map(send).collect::<Vec<_>>().into_iter().for_each(|task| finish(task).unwrap());
    drop(runtime);

    assert_each_sender_in_order(&cluster, 100, 100);
    deliver(&producer, record("later")).unwrap();
}

#[test]
fn handles_and_futures_can_cross_threads() {
    fn shareable<T: Clone + Send + Sync + 'static>() {}
    fn spawnable<T: Future + Send + Unpin + 'static>() {}
    fn send(_: impl Future + Send) {}
    shareable::<(Producer, Config, Error, Record<'static>, Topic<str, [u8]>)>();
    spawnable::<Delivery>();

    let cluster = cluster(1, 1);
    let (producer, record) = (cold_producer(&cluster, &[]), record("x"));
    let topic = producer.topic::<str, str>(TOPIC, Utf8, Utf8);
    send(producer.send(&record));
    send(producer.enqueue(record.clone()));
    send(producer.send_with(&record, drop));
    send(topic.send(("key", "value")));
    send(producer.partition_count(TOPIC));
    send(producer.flush());
    send(producer.flush_since(producer.mark()));
    send(producer.close(PATIENCE));

    let mut producer = TransactionalProducer::new(config(&cluster, &[("transactional.id", "t")])).unwrap();
    send(async move {
        let transaction = producer.begin().await?;
        transaction.send(&record).await?;
        transaction.send_offsets(&Group::new("g"), &[]).await?;
        transaction.commit().await?;
        producer.begin().await?.abort().await?;
        producer.close(PATIENCE).await
    });
}
