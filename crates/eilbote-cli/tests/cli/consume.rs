use eilbote_broker::{ApiKey, ResponseError};

use crate::support::{World, wait_until};

fn timeless() -> World {
    World::with(1, 1, &[("retention.ms", "-1")])
}

/// Sends each timestamp as a record whose value is its offset.
fn stamped(world: &World, timestamps: &[i64]) {
    let line = |(offset, timestamp)| format!("{{\"timestamp\":{timestamp},\"value\":\"{offset}\"}}\n");
    world.produce("--format envelope", timestamps.iter().enumerate().map(line).collect::<String>()).ok();
}

/// The records that `flags` print, sorted and joined by spaces.
#[track_caller]
fn printed(world: &World, flags: &str) -> String {
    let outcome = world.consume(flags).ok();
    let mut lines: Vec<_> = outcome.text().lines().collect();
    lines.sort_unstable();
    lines.join(" ")
}

/// Three partitions, with the values a0 to a3, b0 and b1, and c0.
fn uneven() -> World {
    let world = World::with(2, 3, &[]);
    for (partition, values) in ["a0\na1\na2\na3\n", "b0\nb1\n", "c0\n"].iter().enumerate() {
        world.produce(&format!("-p {partition}"), values).ok();
    }
    world
}

/// A record with headers, one of empty parts and one of null parts.
fn varied() -> World {
    let world = timeless();
    let input = r#"{"timestamp":5,"key":"k","value":"v","headers":[["a","1"],["b",null],["c",""]]}
{"timestamp":6,"key":"","value":""}
{"timestamp":7,"value":null}"#;
    world.produce("--format envelope", input).ok();
    world
}

#[test]
fn it_starts_at_an_offset_or_a_time_and_stops_at_a_count() {
    let world = timeless();
    stamped(&world, &[0, 1000, 2000, 3000, 4000]);
    for (flags, expected) in [
        ("", "01234"),
        ("-C -e -o 3", "34"),
        ("-o 5", ""),
        ("-o end", ""),
        ("-o -2", "34"),
        ("-o -99", "01234"),
        ("-o s@1001", "234"),
        ("--since 1970-01-01T00:00:04Z", "4"),
        ("--since 2000-01-01", ""),
        ("-o 1 -c 2", "12"),
    ] {
        assert_eq!(world.consume(flags).ok().text().replace('\n', ""), expected, "{flags}");
    }
    world.cluster.delete_records("t", 0, 4);
    assert_eq!(world.consume("").ok().text(), "4\n");
}

#[test]
fn it_reads_all_partitions_or_one() {
    let world = World::with(2, 3, &[]);
    (0..3).for_each(|partition| _ = world.produce(&format!("-p {partition}"), format!("{partition}\n")).ok());
    let mut lines: Vec<_> = world.consume("").ok().text().lines().map(String::from).collect();
    lines.sort();
    assert_eq!(lines, ["0", "1", "2"]);
    assert_eq!(world.consume("-p 1").ok().text(), "1\n");
    world.consume("-p 3").exits(2).says("topic t has 3 partitions");
}

#[test]
fn it_prints_each_format_that_produce_reads() {
    let world = timeless();
    world.produce("--format envelope", "{\"timestamp\":5,\"key\":\"k\",\"value\":\"v\"}\n{\"value\":null}").ok();
    assert_eq!(world.consume(r"-K\t -D;").ok().text(), "k\tv;\t;");
    assert_eq!(world.consume("--format base64 -K: -c 1").ok().text(), "aw==:dg==\n");
    assert_eq!(world.consume("--format hex -c 1").ok().text(), "76\n");
    assert_eq!(world.consume("--format length-prefixed").ok().stdout, b"\0\0\0\x01v\xff\xff\xff\xff");
    let envelope = r#"{"topic":"t","partition":0,"partitions":1,"offset":0,"timestamp":5,"key":"k","value":"v"}"#;
    assert_eq!(world.consume("-J -c 1").ok().text().trim_end(), envelope);
}

#[test]
fn following_survives_the_leaders_death() {
    let world = World::with(2, 1, &[]);
    world.produce("", "old\n").ok();
    let mut running = world.start("consume -b BROKERS -t t --follow -c 2");
    assert_eq!(running.next_line(), "old");
    world.cluster.stop(0);
    world.produce("", "new\n").ok();
    assert_eq!(running.wait().ok().text(), "new\n");
}

#[test]
fn a_passing_error_repeats_nothing_and_a_lasting_one_ends_it() {
    let world = World::with(2, 2, &[]);
    (0..2).for_each(|partition| _ = world.produce(&format!("-p {partition}"), "v\n").ok());
    world.cluster.on(ApiKey::Fetch).partition(1).times(2).fail(ResponseError::NotLeaderOrFollower);
    assert_eq!(world.consume("").ok().text(), "v\nv\n");
    world.cluster.on(ApiKey::Fetch).fail(ResponseError::TopicAuthorizationFailed);
    world.consume("").exits(1).says("grant the ACL");
    world.cluster.clear_faults();
    assert_eq!(printed(&world, ""), "v v");
}

#[test]
fn it_creates_neither_topic_nor_folder() {
    let world = World::new();
    world.run("consume -b BROKERS -t typo", "").exits(1).says("topic typo does not exist");
    assert_eq!(world.cluster.partition_count("typo"), None);
    world.run("consume --local typo -t t", "").exits(1).says("no such folder");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let world = World::new();
    world.produce("", format!("{}\n", "x".repeat(100_000)).repeat(30)).ok();
    let mut running = world.start("consume -b BROKERS -t t");
    running.next_line();
    running.stdout = None;
    assert_eq!(running.wait().ok().stderr, "");
}

#[test]
fn since_and_until_select_by_timestamp_in_whatever_order_records_came() {
    const DAY: i64 = 86_400_000;
    let world = timeless();
    stamped(&world, &[0, DAY, 2 * DAY, DAY + 1, 5, 3 * DAY]);
    assert_eq!(printed(&world, "--since 1970-01-02 --until 1970-01-03"), "1 3");
    assert_eq!(printed(&world, "--until 1970-01-02"), "0 4");
    assert_eq!(printed(&world, "--since 1970-01-03"), "2 5");
    world.consume("--since 1970-01-03 --until 1970-01-02").exits(2).says("not after");
}

#[test]
fn kcats_times_are_places_in_the_partition() {
    let world = timeless();
    stamped(&world, &[1000, 2000, 5000, 3000, 6000]);
    assert_eq!(printed(&world, "-o s@2000 -o e@4000"), "1");
    assert_eq!(printed(&world, "-o s@4000"), "2 3 4");
    assert_eq!(printed(&world, "-o e@9000"), "0 1 2 3 4");
}

#[test]
fn following_ends_at_kcats_stop_time_and_refuses_until() {
    let world = timeless();
    stamped(&world, &[1000]);
    world.consume("--follow --until 1970-01-02").exits(2).says("-o e@TIME");
    let mut running = world.start("consume -b BROKERS -t t --follow -o e@1970-01-02");
    assert_eq!(running.next_line(), "0");
    world.produce("", "too late\n").ok();
    assert_eq!(running.wait().ok().text(), "");
}

#[test]
fn each_partition_can_have_its_own_start() {
    let world = uneven();
    assert_eq!(printed(&world, "-o 0:3,1:1"), "a3 b1 c0");
    assert_eq!(printed(&world, "-o end -o 0:-2 -o 2:beginning"), "a2 a3 c0");
    assert_eq!(printed(&world, "-o -1,1:s@1970-01-01T00:00:00Z"), "a3 b0 b1 c0");
    assert_eq!(printed(&world, "-p 0,2 -o 0:3"), "a3 c0");
    world.consume("-o 3:0").exits(2).says("no partition 3");
    world.consume("-p 1 -o 0:0").exits(2).says("which -p leaves out");
    world.consume("-o 0:1,0:2").exits(2).says("two starts");
    world.consume("-o 1,2").exits(2).says("-o 0:5,1:7");
    assert_eq!(printed(&world, "-o 0:1,1:2"), "a1 a2 a3 c0");
}

#[test]
fn an_offset_beyond_the_end_is_an_error_unless_another_partition_has_it() {
    let world = uneven();
    assert_eq!(printed(&world, "-o 3"), "a3");
    world.consume("-o 5").exits(1).says("offset 5 is beyond the end, which is 4");
    world.consume("-o 1:3").exits(1).says("partition 1").says("`eilbote topics describe`");
    let described = world.run("topics describe t -b BROKERS --json", "").ok().json();
    assert_eq!(printed(&world, &format!("-p 1 -o 1:{}", described[0]["partitions"][1]["end_offset"])), "");
}

#[test]
fn following_prints_nothing_below_an_offset_that_a_partition_has_yet_to_reach() {
    let world = uneven();
    let mut running = world.start("consume -b BROKERS -t t -o 3 -f -c 2");
    assert_eq!(running.next_line(), "a3");
    world.produce("-p 1", "b2\nb3\n").ok();
    assert_eq!(running.wait().ok().text(), "b3\n");
}

#[test]
fn a_deleted_offset_is_an_error_unless_auto_offset_reset_says_where_to_go() {
    let world = uneven();
    world.cluster.delete_records("t", 0, 3);
    world.consume("-p 0 -o 1").exits(1).says("offset 1 is deleted").says("-X auto.offset.reset=earliest");
    assert_eq!(world.consume("-p 0 -o 1 -X auto.offset.reset=earliest").ok().says("going on at 3").text(), "a3\n");
    world.write("shared", "auto.offset.reset=latest");
    for offset in [1, 50] {
        assert_eq!(world.consume(&format!("-q -p 0 -o {offset} -F shared")).ok().says("going on at 4").text(), "");
    }
}

#[test]
fn records_deleted_during_a_read_are_an_error_unless_auto_offset_reset_says_where_to_go() {
    for (flags, code, expected) in [("", 1, ""), ("-q -X auto.offset.reset=earliest", 0, "a3\n")] {
        let world = uneven();
        let held = world.cluster.on(ApiKey::Fetch).once().hold();
        let running = world.start(&format!("consume -b BROKERS -t t -p 0 {flags}"));
        held.wait_for_hits(1);
        world.cluster.delete_records("t", 0, 3);
        held.release();
        assert_eq!(running.wait().exits(code).says("offset 0 is deleted").text(), expected);
    }
}

#[test]
fn an_open_transaction_is_waited_for_and_then_fails_the_command() {
    let world = World::new();
    world.produce("", "before\n").ok();
    let mut transaction = world.start("produce -b BROKERS -t t -X transactional.id=open");
    transaction.feed("within\n");
    world.await_records(2);
    world.produce("", "after\n").ok();

    let outcome = world.consume("-m 1").exits(1).says("still open after 1s").says("partition 0, offsets 1 to 2");
    assert_eq!(outcome.says("-m SECONDS").says("--uncommitted").text(), "before\n");
    world.write("client.properties", "isolation.level=read_uncommitted\n");
    for flags in ["--uncommitted", "-X isolation.level=read_uncommitted", "-F client.properties"] {
        assert_eq!(world.consume(flags).ok().text(), "before\nwithin\nafter\n", "{flags}");
    }
    world.write("client.properties", "isolation.level=read_committed\n");
    assert_eq!(printed(&world, "--uncommitted -F client.properties"), "after before within");
    world.consume("--uncommitted -X isolation.level=read_committed").exits(2).says("leave out one of them");
    assert_eq!(world.consume("-c 1 -X isolation.level=read_committed").ok().text(), "before\n");

    let mut waiting = world.start("consume -b BROKERS -t t -m 600");
    assert_eq!(waiting.next_line(), "before");
    transaction.stdin = None;
    assert_eq!(waiting.wait().ok().text(), "within\nafter\n");
}

#[test]
fn a_consumers_key_that_is_typed_is_honoured_or_refused() {
    let world = World::new();
    world.produce("", "v\n").ok();
    for setting in ["group.id=g", "enable.auto.commit=true", "fetch.max.bytes=1", "client.rack=a"] {
        world.consume(&format!("-X {setting}")).exits(2).says("leave it out");
        world.write("shared.properties", setting);
        assert_eq!(printed(&world, "-F shared.properties"), "v");
    }
    assert_eq!(printed(&world, "-X enable.auto.commit=false -X auto.offset.reset=earliest"), "v");
    world.consume("-X isolation.level=dirty").exits(2).says("read_committed or read_uncommitted");
    world.consume("-X auto.offset.reset=soon").exits(2).says("earliest, latest or none");
    world.consume("-X auto.offset.reset=latest").exits(2).says("-o end");
    assert_eq!(printed(&world, "-o end -X isolation.level=read_committed -X auto.offset.reset=none"), "");
}

#[test]
fn a_format_string_has_kcats_tokens_and_escapes() {
    let world = varied();
    let expected = "t|0|0|5|k|1|v|1|a=1,b=NULL,c=|%\tA\nt|0|1|6||0||0||%\tA\nt|0|2|7||-1||-1||%\tA\n";
    for flag in ["--format-string", "-f"] {
        assert_eq!(world.consume(&format!(r"{flag} %t|%p|%o|%T|%k|%K|%s|%S|%h|%%\t\x41\n")).ok().text(), expected);
    }
    assert_eq!(world.consume("-f %R%s").ok().stdout, world.consume("--format length-prefixed").ok().stdout);
    assert_eq!(world.consume("-Z -f %k=%s;").ok().text(), "k=v;NULL=NULL;NULL=NULL;");
    assert_eq!(world.consume("-Z -K= -D;").ok().text(), "k=v;NULL=NULL;NULL=NULL;");
}

#[test]
fn a_format_string_that_could_be_misread_is_refused() {
    let world = varied();
    for text in ["%q", "%s%", "envelope"] {
        world.consume(&format!("-f {text}")).exits(2).says("the tokens are %s");
    }
    world.consume(r"-f %s\q").exits(2).says("the escapes are");
    for text in [r"%s\033", r"%s\x1fa"] {
        world.consume(&format!("-f {text}")).exits(2).says(r"write that digit as \xNN too");
    }
    assert_eq!(world.consume(r"-c 1 -f %s\x1f\x61").ok().text(), "v\x1fa");
}

#[test]
fn flags_that_are_refused_print_the_records_once_they_are_mended_as_advised() {
    let world = World::new();
    world.produce("-K:", "k:v\n").ok();
    for (flags, advice, mended, expected) in [
        ("-f %s -K: -D;", "leave out -K and -D", "-f %s", "v"),
        ("-f %s -J", "takes the place of --format and -J", "-f %s", "v"),
        ("%s", "a format with -f", "-f %s", "v"),
        ("t", "name the topic with -t", "", "v\n"),
        ("-J -K:", "-K needs --format lines", "--format lines -K:", "k:v\n"),
        ("--format length-prefixed -K:", "or base64", "--format base64 -K:", "aw==:dg==\n"),
        ("--format kcat-json -K:", "or hex", "--format hex -K:", "6b:76\n"),
        ("--format length-prefixed -D;", "has no -D", "--format length-prefixed", "\0\0\0\x01v"),
        ("--format hex -Z", "-Z needs --format lines", "--format lines -Z", "v\n"),
        ("--format base64 -Z", "or a format string", "-f %s -Z", "v"),
        ("-e -c 0 -o -0", "leave them out", "-e", "v\n"),
        ("-e --follow", "-e stops at the end", "-e", "v\n"),
        ("-o 0 --since 2000-01-01", "give one start", "--since 2000-01-01", "v\n"),
        ("-o stored", "expected beginning", "-o beginning", "v\n"),
        ("--since 2000-01-01T12:00:00", "with its zone", "--since 2000-01-01T12:00:00Z", "v\n"),
        ("--since 1000000000", "or milliseconds", "--since 1000000000000", "v\n"),
        ("-K=>", "put a space behind -K", "-c 1 -K => -D=", "k=>v="),
        ("-qK=>", "put a space behind -K", "-c 1 -qK => -uD=", "k=>v="),
        ("-K=>", "put a space behind -K", "--key-delimiter=> -D -K=", "k>v-K="),
        ("--partitions 1", "this command creates none", "", "v\n"),
    ] {
        assert_eq!(world.consume(flags).exits(2).says(advice).text(), "");
        assert_eq!(world.consume(mended).ok().text(), expected, "{mended}");
    }
}

#[test]
fn dash_f_alone_follows_and_so_does_kcats_consumer_without_dash_e() {
    for flags in ["-f", "-fq", r"-f %s\n --follow", "-C", r"-C -u -f %s\n"] {
        let world = World::new();
        world.produce("", "old\n").ok();
        let mut running = world.start(&format!("consume -b BROKERS -t t {flags} -c 2"));
        assert_eq!(running.next_line(), "old");
        world.produce("", "new\n").ok();
        assert_eq!(running.wait().ok().text(), "new\n", "{flags}");
    }
}

#[test]
fn a_command_line_typed_for_kcat_gets_kcats_json_and_produce_reads_it() {
    let (world, copy) = (varied(), timeless());
    let first = r#"{"topic":"t","partition":0,"offset":0,"tstype":"create","ts":5,"broker":0,"headers":["a","1","b",null,"c",""],"key":"k","payload":"v"}"#;
    assert_eq!(world.consume("-C -e -J -c 1").ok().text().trim_end(), first);
    copy.produce("--format envelope", world.consume("--format kcat-json").ok().stdout).ok();
    assert_eq!(copy.records(), world.records());
}

#[test]
fn kcats_flags_that_would_mean_something_else_are_refused() {
    let world = varied();
    for flags in ["-e -c 0", "-e -o -0", "-e --follow", "-o stored", "-p -1", "-p 0 -p 0", "-O", "-s i", "-G group"] {
        assert_eq!(world.consume(flags).exits(2).text(), "", "{flags}");
    }
    assert_eq!(world.consume("-e").ok().text(), "v\n\n\n");
}

#[test]
fn a_value_that_has_the_delimiter_in_it_is_not_passed_on_as_two_records() {
    let world = World::new();
    world.produce("-D;", "one;two\nlines;three;").ok();
    let outcome = world.consume("").exits(3).says("partition 0, offset 1").says("another with -D");
    assert_eq!(outcome.says("--format envelope").says(r"--format-string '%s\n'").text(), "one\n");
    assert_eq!(world.consume("-D;").ok().text(), "one;two\nlines;three;");
    assert_eq!(world.consume("--format envelope").ok().text().lines().count(), 3);
    for flags in [r"--format-string %s\n", "-C -e"] {
        assert_eq!(world.consume(flags).ok().text(), "one\ntwo\nlines\nthree\n");
    }
    assert_eq!(world.consume("-o 1 -c 1").ok().text(), "two\nlines\n");
    world.consume("-o 2 -D ee").exits(3);
    world.consume("--format hex -D 6").exits(3);
}

#[test]
fn a_key_that_has_its_delimiter_in_it_is_not_passed_on_cut_short() {
    let world = World::new();
    world.produce("-K=", "a=b:c\nurn:x=d\n").ok();
    assert_eq!(world.consume("-K:").exits(3).says("offset 1: the key").says("another with -K").text(), "a:b:c\n");
    assert_eq!(world.consume("-K=").ok().text(), "a=b:c\nurn:x=d\n");
}

#[test]
fn following_takes_up_partitions_that_are_added() {
    let world = World::new();
    world.produce("", "old\n").ok();
    let mut running = world.start("consume -b BROKERS -t t -f -c 2 -J -X metadata.max.age.ms=50");
    assert!(running.next_line().contains(r#""partition":0,"partitions":1,"#));
    world.cluster.grow_topic("t", 3);
    world.produce("-p 2", "new\n").ok();
    assert!(running.wait().ok().text().contains(r#""partition":2,"partitions":3,"offset":0"#));
}

#[test]
fn following_ends_when_the_topic_is_replaced() {
    let world = World::new();
    world.produce("", "old\n").ok();
    let mut running = world.start("consume -b BROKERS -t t -f");
    assert_eq!(running.next_line(), "old");
    world.cluster.delete_topic("t");
    world.cluster.create_topic("t", 1);
    running.wait().exits(1).says("deleted and created anew");
}

#[test]
fn no_record_is_printed_of_a_topic_that_takes_the_place_of_the_one_being_read() {
    for flags in ["", "-c 2", "--follow"] {
        // Each leader is asked in turn, so the second fetch comes when the first record is out.
        let world = World::with(2, 2, &[]);
        let fill = |value| (0..2).for_each(|partition| _ = world.produce(&format!("-p {partition}"), value).ok());
        fill("old\n");
        let held = world.cluster.on(ApiKey::Fetch).partition(1).once().hold();
        let running = world.start(&format!("consume -b BROKERS -t t {flags}"));
        held.wait_for_hits(1);
        world.cluster.delete_topic("t");
        world.cluster.create_topic("t", 2);
        world.cluster.move_leader("t", 1, 1);
        fill("new\n");
        held.release();
        assert_eq!(running.wait().exits(1).says("deleted and created anew").text(), "old\n", "{flags}");
    }
}

#[test]
fn a_partition_without_a_leader_is_waited_for_and_never_left_out() {
    let world = uneven();
    world.cluster.remove_leader("t", 1);
    assert_eq!(world.consume("-m 1").exits(1).says("partition 1 has no leader").text(), "");
    assert_eq!(printed(&world, "-p 2"), "c0");
    world.cluster.clear_requests();
    let running = world.start("consume -b BROKERS -t t -m 600");
    wait_until(|| !world.cluster.requests_of(ApiKey::ListOffsets).is_empty());
    world.cluster.move_leader("t", 1, 0);
    assert_eq!(running.wait().ok().text().lines().count(), 7);
}

#[test]
fn a_batch_over_the_reply_limit_names_the_setting_that_admits_it() {
    let world = World::new();
    world.produce("", "x".repeat(50_000)).ok();
    world.consume("-X receive.message.max.bytes=40000").exits(1).says("raise it with -X receive.message.max.bytes");
    assert_eq!(world.consume("-X receive.message.max.bytes=60000").ok().stdout.len(), 50_001);
}

/// Only Linux enforces a cap on the address space.
#[cfg(target_os = "linux")]
mod under_a_memory_cap {
    use std::process::Command;

    use super::World;

    /// Large enough for the caps below to matter, and small enough for a build without optimisation.
    const SIZE: usize = 30_000_000;

    fn with_record(byte: u8, codec: &str) -> World {
        let world = World::with(1, 1, &[("max.message.bytes", "100000000")]);
        world.write("value", vec![byte; SIZE]);
        world
            .produce(&format!("--whole value -z {codec} -X max.request.size=50000000 -X buffer.memory=200000000"), "")
            .ok();
        world
    }

    /// How many bytes it printed, or its complaint.
    #[track_caller]
    fn consume(world: &World, mebibytes: usize, flags: &str) -> Result<usize, String> {
        let script =
            format!("ulimit -v {}; exec \"$0\" consume -b {} -t t {flags}", mebibytes << 10, world.cluster.bootstrap());
        let output = Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_eilbote")]).output().unwrap();
        match (output.status.code(), String::from_utf8(output.stderr).unwrap()) {
            (Some(0), _) => Ok(output.stdout.len()),
            (Some(1), complaint) if output.stdout.is_empty() => Err(complaint),
            (_, complaint) => panic!("{}: {complaint}", output.status),
        }
    }

    #[test]
    fn a_record_of_an_eighth_of_the_memory_is_printed_in_each_encoding() {
        let world = with_record(0xff, "zstd");
        assert_eq!(consume(&world, 256, "--format hex"), Ok(SIZE * 2 + 1));
        assert_eq!(consume(&world, 256, "--format base64"), Ok(SIZE / 3 * 4 + 1));
        assert!(consume(&world, 256, "-J").unwrap() > SIZE / 3 * 4);
    }

    #[test]
    fn a_record_that_outgrows_the_memory_in_its_format_is_refused() {
        let world = with_record(1, "zstd");
        for flags in ["-J", "--format kcat-json", "-f %s%s%s%s%s%s"] {
            assert!(consume(&world, 200, flags).unwrap_err().contains("--format length-prefixed"), "{flags}");
        }
        assert_eq!(consume(&world, 200, "--format length-prefixed"), Ok(SIZE + 4));
    }

    #[test]
    fn a_batch_that_is_stored_larger_than_the_memory_is_refused() {
        let world = with_record(b'x', "none");
        let outcomes = (64..).step_by(16).map(|mebibytes| consume(&world, mebibytes, ""));
        let complaints: Vec<_> = outcomes.map_while(Result::err).collect();
        assert!(complaints.first().is_some_and(|complaint| complaint.contains("not enough memory for more")));
    }

    #[test]
    fn a_batch_that_unpacks_to_more_than_the_memory_is_refused() {
        let world = with_record(1, "snappy");
        let outcomes = (64..).step_by(8).map(|mebibytes| consume(&world, mebibytes, ""));
        let complaints: Vec<_> = outcomes.map_while(Result::err).collect();
        assert!(complaints.iter().any(|complaint| complaint.contains("unpacks to more than")), "{complaints:?}");
    }
}
