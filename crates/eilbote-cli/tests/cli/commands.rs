//! The local broker, `check`, `perf`, and the help.

use std::collections::HashSet;

use eilbote_broker::{ApiKey, ResponseError};

use crate::support::{World, dead_address, sample};

#[test]
fn a_local_folder_keeps_records_between_commands() {
    let world = World::new();
    world.write("greetings.txt", sample("greetings.txt"));
    let command = "produce --local data -t hello greetings.txt";
    world.run(command, "").ok().says("Created topic hello").says("3 records at offsets 0 to 2").says("hello-0");
    world.run(command, "").ok().says("3 records at offsets 3 to 5");
    assert_eq!(world.run("consume --local data -t hello", "").ok().stdout, sample("greetings.txt").repeat(2));
}

#[test]
fn looking_into_another_folder_leaves_nothing_in_it() {
    let world = World::new();
    world.run("consume --local . -t t", "").exits(1).says("no broker has kept records");
    assert_eq!(world.path(".").read_dir().unwrap().count(), 0);
}

#[test]
fn check_visits_every_advertised_broker_and_names_the_step_that_fails() {
    let (world, dead) = (World::with(2, 2, &[]), dead_address());
    let command = format!("check -b {} -t t", world.cluster.address(0));
    assert!(world.run(&command, "").ok().text().contains(&world.cluster.address(1).to_string()));
    world.run(&format!("{command} -t typo"), "").exits(1).says("topic typo does not exist");
    assert_eq!(world.cluster.partition_count("typo"), None);

    world.cluster.advertise(1, &dead);
    let report = world.run(&format!("{command} --json"), "").exits(1).says("advertised.listeners").json();
    let failed = report["steps"].as_array().unwrap().iter().find(|step| step["ok"] == false).unwrap();
    assert_eq!([&failed["step"], &failed["address"]], ["TCP", &dead]);
}

#[test]
fn perf_sends_what_it_is_asked_to_and_times_it() {
    let world = World::with(1, 4, &[]);
    let result = world.run("perf -b BROKERS -t t -n 1000 -s 10 --keys 7 --threads 3 --json", "").ok().json();
    assert_eq!([&result["delivered"], &result["latency_samples"], &result["bytes"]], [1000, 1000, 15_000]);
    assert!(result["latency_ms"]["p50"].as_f64().unwrap() <= result["latency_ms"]["max"].as_f64().unwrap());
    let records = world.records();
    assert_eq!(records.iter().filter(|record| record.text().len() == 10).count(), 1000);
    assert_eq!(records.iter().map(|record| &record.key).collect::<HashSet<_>>().len(), 7);
}

#[test]
fn perf_takes_payloads_from_a_file_and_never_exceeds_its_rate() {
    let world = World::new();
    world.write("payloads", "a\r\n\nb\n");
    let result = world.run("perf -b BROKERS -t t -n 5 --payload-file payloads --rate 40 --json", "").ok().json();
    assert!(result["seconds"].as_f64().unwrap() >= 0.1);
    assert_eq!(world.values(), ["a", "b", "a", "b", "a"]);
}

#[test]
fn perf_names_the_rates_that_it_takes() {
    let world = World::new();
    let perf = |rate| world.run(&format!("perf -b BROKERS -t t -n 1 --rate {rate}"), "");
    for rate in ["0", "-2", "inf", "nan", "1e-300"] {
        perf(rate).exits(2).says("from 0.001 up, or -1 for no limit");
    }
    perf("0.001").ok();
    perf("-1").ok();
    assert_eq!(world.records().len(), 2);
}

#[test]
fn perf_fails_if_records_do() {
    let world = World::new();
    world.cluster.on(ApiKey::Produce).fail(ResponseError::TopicAuthorizationFailed);
    let outcome = world.run("perf -b BROKERS -t t -n 10 --json", "").exits(1).says("TopicAuthorizationFailed");
    assert_eq!(outcome.json()["delivered"], 0);
}

#[test]
fn perf_reports_a_topic_that_it_creates_even_when_quiet() {
    let world = World::new();
    world.run("perf -b BROKERS -t typo -n 1 -q", "").ok().says("Created topic typo with 1 partition");
}

#[test]
fn a_partition_count_that_an_existing_topic_does_not_have_is_refused() {
    let world = World::new();
    let perf = |flags| world.run(&format!("perf --local data -n 1 {flags}"), "");
    perf("-t t --partitions 2").ok().says("2 partitions");
    perf("-t t --partitions 2").ok();
    perf("-t t --partitions 3").exits(2).says("exists with 2 partitions").says("leave out --partitions, or name a new");
    perf("-t t").ok();
    perf("-t u --partitions 3").ok().says("Created topic u with 3 partitions");
}

#[test]
fn a_partition_count_is_refused_where_it_would_be_ignored() {
    let world = World::new();
    world.run("perf -b BROKERS -t new -n 1 --partitions 3", "").exits(2).says("topics create TOPIC --partitions N");
    world.run("topics create new --partitions 3 -b BROKERS", "").ok();
    world.run("perf -b BROKERS -t new -n 1", "").ok();
    assert_eq!(world.cluster.partition_count("new"), Some(3));

    world.run("topics create t --local data", "").ok();
    for command in ["consume -t t", "check"] {
        world.run(&format!("{command} --local data --partitions 3"), "").exits(2).says("this command creates none");
    }
}

#[test]
fn the_advice_of_check_leads_to_a_check_that_passes() {
    let (world, dead) = (World::with(2, 2, &[]), dead_address());
    let check = |flags: &str| world.run(&format!("check {flags}"), "");
    check("").exits(2).says("-b HOSTS");
    check(&format!("-b {dead}")).exits(1).says("check that the broker runs, the port");
    check("-b BROKERS -t new").exits(1).says("create it");
    world.run("topics create new -b BROKERS", "").ok();
    check("-b BROKERS -t new").ok();

    check("-b BROKERS -X cluster.id=other").exits(1).says("check bootstrap.servers and cluster.id");
    check(&format!("-b BROKERS -X cluster.id={}", world.cluster.id())).ok();

    world.cluster.advertise(1, &dead);
    check("-b BROKERS").exits(1).says("correct advertised.listeners, or set broker.address.rewrite");
    check(&format!("-b BROKERS -X broker.address.rewrite={dead}={}", world.cluster.address(1))).ok();
    world.cluster.advertise(1, &world.cluster.address(1).to_string());
    check("-b BROKERS").ok();
}

#[test]
fn a_command_line_of_kcat_is_told_its_command() {
    let world = World::new();
    for (line, command, mode, expected) in [
        ("-P -b BROKERS -t t", "produce -P", "-P", ""),
        ("-b BROKERS -t t -C -e -X ssl.key.password=x", "consume -C", "-C", "a\n"),
        ("-q -L -b BROKERS -t t", "topics describe", "-L", "Topic t has 1 partition"),
    ] {
        world.run(line, "a\n").exits(2).says(&format!("`eilbote {command}`"));
        assert!(world.run(&format!("{command} {}", line.replace(mode, "")), "a\n").ok().text().starts_with(expected));
    }
    assert_eq!(world.values(), ["a"]);
}

#[test]
fn each_command_has_examples_and_completions() {
    let world = World::new();
    let script = world.run("completions bash", "").ok();
    for command in ["produce", "consume", "topics", "check", "perf", "spool", "config", "broker"] {
        assert!(world.run(&format!("{command} --help"), "").ok().text().contains("Examples:"), "{command}");
        assert!(script.text().contains(command));
    }
}
