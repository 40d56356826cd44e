use eilbote_broker::{ApiKey, ResponseError};

use crate::support::{World, dead_address, wait_until};

fn waiting(world: &World) -> Option<u64> {
    let status = world.run("spool status queue --json", "").stdout;
    serde_json::from_slice::<serde_json::Value>(&status).ok()?["records"].as_u64()
}

#[test]
fn with_a_cluster_it_delivers_and_leaves_nothing() {
    let world = World::new();
    world.produce("--spool queue -m 60", "a\nb\n").ok().says("2 delivered, 0 failed, 0 unknown, 0 in the spool");
    assert_eq!((world.values(), waiting(&world)), (vec!["a".into(), "b".into()], Some(0)));
}

#[test]
fn without_a_cluster_records_wait_for_a_drain_and_the_exit_code_says_so() {
    let (world, address) = (World::new(), dead_address());
    let offline = format!("-b {address} -m 0.1 --spool queue");
    world.run(&format!("produce {offline} -t t"), "a\n").exits(5).says("1 in the spool").says("spool drain");
    world.run(&format!("produce {offline} -t t -K:"), "k:b\nbad\n").exits(3).says("up to line 1 of stdin was spooled");
    world.run(&format!("spool drain {offline}"), "").exits(5);
    assert!(world.run("spool status queue", "").ok().text().contains("2 records"));

    assert_eq!(world.run("spool drain queue -b BROKERS -m 60 --json", "").ok().json()["delivered"], 2);
    assert_eq!(world.values(), ["a", "b"]);
}

#[test]
fn status_works_beside_a_producer_and_its_death_loses_nothing() {
    let world = World::new();
    let mut running = world.start(&format!("produce -b {} -t t --spool queue", dead_address()));
    running.feed("a\nb\n");
    wait_until(|| waiting(&world) == Some(2));
    world.run("spool drain queue -b BROKERS", "").exits(1).says("queue");
    drop(running);
    world.produce("--spool queue -m 60", "c\n").ok().says("3 delivered");
    assert_eq!(world.values(), ["a", "b", "c"]);
}

#[test]
fn dead_letters_can_be_sent_again_as_envelopes() {
    let world = World::with(1, 1, &[("max.message.bytes", "1000")]);
    let large = "x".repeat(2000);
    world.produce("--spool queue -m 60", format!("a\n{large}\nb\n")).exits(1).says("2 delivered, 1 failed");
    let status = world.run("spool status queue --json", "").ok().json();
    world.cluster.configure_topic("t", &[("max.message.bytes", "10000")]);
    world.produce(&format!("--format envelope {}", status["dead_letter_file"].as_str().unwrap()), "").ok();
    assert_eq!(world.values(), ["a", "b", &large]);
}

#[test]
fn a_missing_acl_or_another_cluster_keeps_records_in_the_spool() {
    let (world, other) = (World::new(), World::new());
    world.produce("--spool queue -m 60", "a\n").ok();
    world.cluster.on(ApiKey::Produce).fail(ResponseError::TopicAuthorizationFailed);
    world.produce("--spool queue -m 60", "b\n").exits(5).says("TopicAuthorizationFailed");
    let elsewhere = format!("spool drain queue -m 60 -b {}", other.cluster.bootstrap());
    world.run(&elsewhere, "").exits(5).says(world.cluster.id());
    world.run(&format!("{elsewhere} --switch-cluster"), "").ok();
    assert_eq!(other.values(), ["b"]);
}

#[test]
fn a_full_spool_stops_the_load_where_it_can_be_resumed() {
    let world = World::new();
    let input: String = (0..2000).map(|number| format!("{number:1000}\n")).collect();
    world.write("input", &input);
    let flags = "-t t --spool queue --spool-max-bytes 1MB -m 0.1 -X max.block.ms=100 --json input";
    let outcome = world.run(&format!("produce -b {} {flags}", dead_address()), "").exits(1).says("--spool-max-bytes");
    let line = &outcome.json()["resume"]["start_line"];
    world.produce(&format!("--spool queue --spool-max-bytes 9MB -m 60 --start-line {line} input"), "").ok();
    assert!(world.consume("").ok().text() == input);
}

#[test]
fn a_mistyped_folder_is_not_made_a_spool_and_flags_need_one() {
    let world = World::new();
    world.run("spool drain typo -b BROKERS", "").exits(1).says("typo");
    world.run("spool status typo", "").exits(1).says("typo");
    world.produce("--switch-cluster", "").exits(2).says("--spool");
    world.produce("--spool queue -X transactional.id=a", "").exits(2).says("transactional.id");
}

#[test]
fn status_shows_damage_before_it_is_set_aside() {
    let world = World::new();
    for value in ["first", "second"] {
        world.run(&format!("produce -b {} -m 0.1 -t t --spool queue", dead_address()), value).exits(5);
    }
    let holds_first = |bytes: &[u8]| memchr::memmem::find(bytes, b"first");
    let folders = world.path("queue").read_dir().unwrap().flat_map(|entry| entry.unwrap().path().read_dir());
    for path in folders.flatten().map(|entry| entry.unwrap().path()) {
        let mut bytes = std::fs::read(&path).unwrap();
        if let Some(at) = holds_first(&bytes) {
            bytes[at] ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
    }
    assert!(world.run("spool status queue", "").ok().text().contains("\ndamage "));
    assert!(world.run("spool status queue --json", "").ok().json()["damage"][0].is_string());
}
