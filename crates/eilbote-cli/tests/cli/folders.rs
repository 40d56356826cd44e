//! The folders of `--local` and `--spool`: somebody else's, and on a file system that cannot sync a folder.

use std::fs;
use std::time::Duration;

use eilbote_broker::{Broker, Options};

use crate::support::{World, wait_until};

fn names(world: &World, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(world.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_folder_that_is_not_ours_is_left_alone_and_a_new_one_works() {
    let samples = [
        ("meta.properties", "node.id=1\n", "name a new folder outside it"),
        ("notes.txt", "mine", "name a new or empty folder"),
        (".bashrc", "mine", "name a new or empty folder"),
    ];
    for (file, content, advice) in samples {
        for command in ["produce -t t --local", "produce -b BROKERS -t t --spool"] {
            let world = World::new();
            fs::create_dir(world.path("theirs")).unwrap();
            world.write(&format!("theirs/{file}"), content);
            world.run(&format!("{command} theirs"), "a\n").exits(1).says(advice);
            assert_eq!((names(&world, "theirs"), world.values()), (vec![file.into()], vec![]));
            world.run(&format!("{command} new"), "a\n").ok();
        }
    }
}

#[test]
fn a_folder_of_copied_partitions_can_be_read() {
    let world = World::new();
    world.run("produce -t t --local data", "a\n").ok();
    fs::create_dir_all(world.path("copy/t-0")).unwrap();
    let segment = "t-0/00000000000000000000.log";
    fs::copy(world.path("data").join(segment), world.path("copy").join(segment)).unwrap();
    assert_eq!(world.run("consume -t t --local copy", "").ok().text(), "a\n");
}

#[test]
fn old_records_in_a_folder_survive_being_followed() {
    let world = World::new();
    let old = r#"{"timestamp":5,"value":"old"}"#;
    world.run("produce -t t --local data --format envelope", old).ok();
    let mut following = world.start("consume -t t --local data -f");
    assert_eq!(following.next_line(), "old");
    drop(following);

    // The command's broker would first look for expired records after five minutes, and this one does so at once.
    let options = Options { retention_check_interval: Duration::ZERO, ..Options::new(world.path("data")) };
    let broker = Broker::start(options).unwrap();
    let run = |command: &str, input| world.run(&format!("{command} -b {}", broker.address()), input).ok();
    run("topics create expiring -c retention.ms=1000", "");
    // When the second record has gone, a whole round is over.
    for end in 1..=2 {
        run("produce -t expiring --format envelope --allow-expired", old);
        wait_until(|| run("topics describe expiring --json", "").json()[0]["partitions"][0]["first_offset"] == end);
    }
    assert_eq!(run("consume -t t", "").text(), "old\n");
}

#[test]
fn no_spool_is_made_inside_kafkas_data_folder() {
    let world = World::new();
    world.write("meta.properties", "broker.id=1\n");
    world.produce("--spool spool", "a\n").exits(1).says("Apache Kafka's data folder");
    assert_eq!(names(&world, "."), ["meta.properties"]);
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn broker_and_spool_work_where_a_folder_cannot_be_synced() {
    use std::process::Command;

    // Files are synced with fdatasync, so this strikes only folders.
    const REFUSE: &str = r#"
        #include <errno.h>
        #include <unistd.h>
        int fsync(int file) { write(2, "no fsync\n", 9); errno = EINVAL; return -1; }
    "#;
    let world = World::new();
    world.write("refuse.c", REFUSE);
    world.write("input", "a\n");
    let run = |command: &mut Command, args: &str| {
        let output = command.args(args.split(' ')).current_dir(world.path(".")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    run(&mut Command::new("cc"), "-shared -fPIC -o refuse.so refuse.c");
    for target in ["--local data".into(), format!("-b {} --spool spool", world.cluster.bootstrap())] {
        let mut eilbote = Command::new(env!("CARGO_BIN_EXE_eilbote"));
        let said = run(eilbote.env("LD_PRELOAD", world.path("refuse.so")), &format!("produce -t t {target} input"));
        assert!(said.contains("no fsync"));
    }
    assert_eq!(world.run("consume -t t --local data", "").ok().text(), "a\n");
    assert_eq!(world.values(), ["a"]);
}
