//! The callback form: in order, exactly once, and never in the network's way.

use std::sync::mpsc;

use crate::support::*;

#[test]
fn callbacks_run_in_order_per_partition_through_retries_and_splits() {
    let Rig { producer, cluster, .. } = &Rig::start(2, 2, &[LINGER]);
    cluster.configure_topic(TOPIC, &[("max.message.bytes", "2000")]);
    cluster.on(ApiKey::Produce).skip(3).times(4).fail(ResponseError::NotEnoughReplicas);
    let (heard, results) = mpsc::channel();
    for number in 0..4000 {
        let (heard, record) = (heard.clone(), record(number).partition(number % 2).timestamp(number.into()));
        // Two closure types, since those of one type are stored together.
        match number % 3 {
            0 => producer.send_with_blocking(record, move |it| heard.send((number, it)).unwrap()),
            _ => producer.send_with_blocking(record, move |it| heard.send((number, it)).unwrap()),
        }
        .unwrap();
    }
    producer.flush_blocking().unwrap();

    let mut next = [0, 0];
    for (number, result) in results.try_iter() {
        let (ack, offset) = (result.unwrap(), &mut next[number as usize % 2]);
        assert_eq!((ack.partition, ack.offset, ack.timestamp), (number % 2, Some(*offset), number.into()));
        assert_eq!(i64::from(number / 2), *offset);
        *offset += 1;
    }
    assert_eq!(next, [2000, 2000]);
}

#[test]
fn the_callback_of_a_refused_record_never_runs() {
    let rig = Rig::start(1, 1, &[]);
    let (heard, results) = mpsc::channel();
    rig.producer.send_with_blocking(record("x").timestamp(-1), move |it| heard.send(it).unwrap()).unwrap_err();
    assert!(results.recv().is_err());
}

/// Occupies the callback thread until the returned sender is dropped.
fn block_callbacks(producer: &Producer) -> mpsc::Sender<()> {
    let (unblock, blocked) = mpsc::channel();
    let (entered, has_entered) = mpsc::channel();
    producer.send_with_blocking(record("blocker"), move |_| _ = (entered.send(()), blocked.recv())).unwrap();
    has_entered.recv_timeout(PATIENCE).unwrap();
    unblock
}

#[test]
fn a_callback_that_blocks_holds_up_flush_but_not_the_network() {
    let rig = Rig::start(1, 1, &[]);
    let unblock = block_callbacks(&rig.producer);
    deliver(&rig.producer, record("x")).unwrap();
    let flush = start(rig.producer.flush());
    drop(unblock);
    finish(flush).unwrap();
}

#[test]
fn callbacks_that_wait_their_turn_count_against_the_buffer() {
    let Rig { producer, .. } = &Rig::start(1, 1, &[SMALL_BUFFER]);
    let unblock = block_callbacks(producer);
    let (mut accepted, luggage) = (1, [0_u8; 1000]);
    while producer.try_send_with(record("x"), move |_| _ = std::hint::black_box(luggage)).is_ok() {
        accepted += 1;
        assert!(accepted < 100, "callbacks pile up");
        eventually(|| producer.stats().written == accepted);
    }
    drop(unblock);
    producer.flush_blocking().unwrap();
    eventually(|| producer.stats().memory_used == 0);
}

#[test]
fn flush_and_close_inside_a_callback_fail_instead_of_hanging() {
    let rig = Rig::start(1, 1, &[]);
    let ((heard, results), inside) = (mpsc::channel(), rig.producer.clone());
    let callback = move |_| {
        let calls =
            [inside.flush_blocking(), inside.flush_since_blocking(inside.mark()), inside.close_blocking(PATIENCE)];
        heard.send(calls).unwrap();
    };
    rig.producer.send_with_blocking(record("x"), callback).unwrap();
    for result in results.recv_timeout(PATIENCE).unwrap() {
        assert_error(&result.unwrap_err(), ErrorKind::WouldDeadlock, &["callback"]);
    }
    deliver(&rig.producer, record("still open")).unwrap();
}

#[test]
fn callbacks_can_send_and_wait_while_memory_is_short() {
    let Rig { producer, cluster, .. } = &Rig::start(1, 2, &[SMALL_BUFFER]);
    for _ in 0..300 {
        let (inside, luggage) = (producer.clone(), [b'x'; 2000]);
        let echo = move |_| _ = deliver(&inside, Record::to(TOPIC).value(&luggage).partition(1)).unwrap();
        finish(producer.send_with(record("x").partition(0), echo)).unwrap();
    }
    finish(producer.flush()).unwrap();
    assert_eq!(cluster.end_offset(TOPIC, 1), 300);
}

#[test]
fn close_gives_up_on_a_callback_that_never_returns() {
    let rig = Rig::start(1, 1, &[]);
    let _unblock = block_callbacks(&rig.producer);
    finish(rig.producer.close(Duration::ZERO)).unwrap();
}
