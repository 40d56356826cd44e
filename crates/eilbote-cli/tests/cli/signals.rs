use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use eilbote_broker::ApiKey;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Running, World, wait_until};

pub fn send(running: &Running, signal: Signal) {
    kill_process(Pid::from_child(&running.child), signal).unwrap();
}

#[test]
fn the_first_signal_drains_and_holds_back_half_a_line() {
    // If the tests run under nohup, this keeps the command from inheriting that.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::new(AtomicBool::new(false))).unwrap();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let world = World::new();
        let held = world.cluster.on(ApiKey::Produce).hold();
        let mut running = world.start("produce -b BROKERS -t t");
        running.feed("one\ntwo\nthr");
        held.wait_for_hits(1);
        send(&running, signal);
        held.release();
        let outcome = running.wait().exits(code).says("2 delivered, 0 failed, 0 unknown");
        outcome.says("not sent: 3 bytes").says("up to line 2 of stdin");
        assert_eq!(world.values(), ["one", "two"]);
    }
}

#[test]
fn a_load_under_nohup_outlives_its_terminal() {
    let world = World::new();
    let mut running = world.start_after("trap '' HUP", "produce -b BROKERS -t t");
    running.feed("one\n");
    world.await_records(1);
    send(&running, Signal::HUP);
    running.feed("two\n");
    running.stdin = None;
    running.wait().ok().says("2 delivered");
}

#[test]
fn a_rate_holds_records_back_and_a_signal_ends_the_wait() {
    let world = World::new();
    world.write("input", "one\ntwo\nthree\n");
    let running = world.start("produce -b BROKERS -t t --rate 0.001 input");
    world.await_records(1);
    send(&running, Signal::TERM);
    let flags = running.wait().exits(143).says("1 delivered").flags_to_go_on();
    world.produce(&format!("--rate 100 input {flags}"), "").ok();
    assert_eq!(world.values(), ["one", "two", "three"]);
}

#[test]
fn the_second_signal_quits_and_reports_what_is_in_doubt() {
    let world = World::new();
    let held = world.cluster.on(ApiKey::Produce).hold();
    let mut running = world.start("produce -b BROKERS -t t --drain-timeout 1000");
    running.feed("one\n");
    held.wait_for_hits(1);
    wait_until(|| {
        send(&running, Signal::INT);
        running.has_ended()
    });
    running.wait().exits(130).says("0 delivered, 0 failed, 1 unknown");
}

#[test]
fn draining_has_a_deadline_even_after_the_input_has_ended() {
    let world = World::new();
    let held = world.cluster.on(ApiKey::Produce).hold();
    world.write("input", "one\n");
    let running = world.start("produce -b BROKERS -t t --drain-timeout 0.1 input");
    held.wait_for_hits(1);
    send(&running, Signal::TERM);
    running.wait().exits(143).says("0 delivered, 0 failed, 1 unknown");
}

#[test]
fn the_broker_stops_cleanly_and_keeps_its_records() {
    let world = World::new();
    let mut broker = world.start("broker --dir data --listen 127.0.0.1:0 --partitions 2");
    let address = broker.next_line();
    world.run(&format!("produce -b {address} -t new"), "a\n").ok().says("with 2 partitions");
    world.run("consume --local data -t new", "").exits(1).says("data");
    send(&broker, Signal::TERM);
    broker.wait().ok();
    assert_eq!(world.run("consume --local data -t new", "").ok().text(), "a\n");
}

#[cfg(target_os = "linux")]
#[test]
fn named_pipes_are_waited_for_until_a_signal_comes() {
    let world = World::new();
    for name in ["first", "second"] {
        rustix::fs::mkfifoat(rustix::fs::CWD, world.path(name), rustix::fs::Mode::RWXU).unwrap();
    }
    world.write("file", "one\n");
    let running = world.start("produce -b BROKERS -t t --drain-timeout 1000 file first second");
    world.await_records(1);
    world.write("first", "two\n");
    world.await_records(2);
    send(&running, Signal::TERM);
    running.wait().exits(143).says("2 delivered, 0 failed, 0 unknown");
}
