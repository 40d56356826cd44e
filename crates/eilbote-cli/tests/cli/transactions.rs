use eilbote_broker::{ApiKey, ResponseError};

use crate::support::World;

const COMMAND: &str = "produce -b BROKERS -t t -K: -X transactional.id=load";

#[test]
fn the_whole_input_shows_at_once_and_not_before() {
    let world = World::new();
    let mut running = world.start(COMMAND);
    running.feed("k:a\n");
    world.await_records(1);
    assert_eq!(world.consume("-m 1").exits(1).text(), "");
    assert_eq!(world.consume("--uncommitted").ok().text(), "a\n");
    running.feed("k:b\n");
    running.stdin = None;
    running.wait().ok().says("2 delivered");
    assert_eq!(world.consume("").ok().text(), "a\nb\n");
}

#[test]
fn a_bad_line_aborts_all_of_it_and_consume_leaves_that_out() {
    let world = World::new();
    world.run(COMMAND, "k:before\n").ok();
    let mut running = world.start(COMMAND);
    running.feed("k:aborted\n");
    world.await_records(2);
    running.feed("bad\n");
    let outcome = running.wait().exits(3).says("stdin, line 2").says("aborted").says("0 delivered, 2 failed");
    assert!(!outcome.stderr.contains("--start-line"));
    world.run(COMMAND, "k:after\n").ok();
    assert_eq!(world.consume("").ok().text(), "before\nafter\n");
    assert_eq!(world.consume("--uncommitted").ok().text(), "before\naborted\nafter\n");
}

#[test]
fn a_record_that_the_broker_refuses_aborts_all_of_it() {
    let world = World::with(1, 1, &[("max.message.bytes", "1000")]);
    world.run(COMMAND, format!("k:a\nk:{}\n", "x".repeat(2000))).exits(1).says("0 delivered, 2 failed, 0 unknown");
    assert!(world.cluster.committed_records("t", 0).is_empty());
}

#[test]
fn a_commit_without_an_answer_is_unknown() {
    let world = World::new();
    world.cluster.on(ApiKey::EndTxn).fail_after_applying(ResponseError::CoordinatorNotAvailable);
    let settings = "-X max.block.ms=3000 -X drop.timeout.ms=0";
    world.run(&format!("{COMMAND} {settings}"), "k:a\n").exits(4).says("0 delivered, 0 failed, 1 unknown");
}

#[cfg(unix)]
#[test]
fn a_signal_aborts() {
    let world = World::new();
    let mut running = world.start(COMMAND);
    running.feed("k:a\n");
    world.await_records(1);
    crate::signals::send(&running, rustix::process::Signal::INT);
    running.wait().exits(130).says("aborted");
    world.produce("", "later\n").ok();
    assert_eq!(world.consume("").ok().text(), "later\n");
}

#[test]
fn rejects_contradict_all_or_nothing() {
    World::new().run(&format!("{COMMAND} --rejects bad"), "").exits(2).says("--rejects");
}
