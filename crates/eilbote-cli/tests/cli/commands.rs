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
fn perf_fails_if_records_do() {
    let world = World::new();
    world.cluster.on(ApiKey::Produce).fail(ResponseError::TopicAuthorizationFailed);
    let outcome = world.run("perf -b BROKERS -t t -n 10 --json", "").exits(1).says("TopicAuthorizationFailed");
    assert_eq!(outcome.json()["delivered"], 0);
}

#[test]
fn each_command_has_examples_and_completions() {
    let world = World::new();
    let script = world.run("completions bash", "").ok();
    for command in ["produce", "consume", "check", "perf", "spool", "config", "broker"] {
        assert!(world.run(&format!("{command} --help"), "").ok().text().contains("Examples:"), "{command}");
        assert!(script.text().contains(command));
    }
}
