//! Timestamps and headers from members and columns.

use jiff::{SignedDuration, Timestamp};

use crate::support::World;

const MIDNIGHT: i64 = 1_767_052_800_000;
const WEEK: (&str, &str) = ("retention.ms", "604800000");

fn timestamps(world: &World) -> Vec<i64> {
    world.records().iter().map(|record| record.timestamp).collect()
}

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

#[test]
fn members_and_columns_become_the_timestamp_and_headers() {
    let world = World::new();
    let flags = "--key-field id --timestamp-field at --header-field id --header-field none=n -H last=1";
    world.produce(&format!("--format csv --csv-null= {flags}"), "id,AT,n\n\"a\"\"\",2025-12-30T01:00+01:00,\n").ok();
    world.produce(&format!("--format jsonl {flags}"), r#"{"n":null,"id":"a\"","at":1767052800}"#).ok();
    let flags = "--key-field /x/id --timestamp-field /x/at --header-field /x/id --header-field none=n -H last=1";
    world.produce(&format!("--format json {flags}"), r#"[{"x": {"id":"a\"", "at":"2025-12-30"}, "n":null}]"#).ok();
    assert_eq!(timestamps(&world), [MIDNIGHT; 3]);
    for record in world.records() {
        let id = Some(b"a\"".to_vec());
        assert_eq!(
            record.headers,
            [("id".into(), id.clone()), ("none".into(), None), ("last".into(), Some(b"1".into()))]
        );
        assert_eq!(record.key, id);
    }
}

#[test]
fn a_field_that_is_missing_or_no_time_makes_a_bad_line() {
    let world = World::new();
    for (line, cause) in [
        (r#"{"h":1}"#, "the timestamp field \"at\" is missing"),
        (r#"{"h":1,"at":null}"#, "the timestamp field \"at\" is null"),
        (r#"{"h":1,"at":"noon"}"#, "is \"noon\", which is neither ISO 8601"),
        (r#"{"at":1767052800}"#, "the header field \"h\" is missing"),
    ] {
        world.produce("--format jsonl --timestamp-field at --header-field h", line).exits(3).says(cause);
    }
    assert!(world.records().is_empty());
}

#[test]
fn an_ambiguous_time_is_refused_with_the_flag_that_settles_it() {
    let world = World::new();
    for (time, advice, flags) in [
        ("2025-12-30 00:00:00", "--time-zone UTC", "--time-zone UTC"),
        ("30/12/2025", "'%d/%m/%Y' or", "--timestamp-format '%d/%m/%Y'"),
        ("12/30/25 1:00", "'%m/%d/%y %H:%M'", "--timestamp-format '%m/%d/%y %H:%M' --time-zone +01:00"),
        ("202512300000", "%Y%m%d%H%M", "--timestamp-format %Y%m%d%H%M --time-zone UTC"),
        ("01767052800", "--timestamp-format s", "--timestamp-format s"),
        (
            "30 Dec 2025 01:00 CET",
            "'%d %b %Y %R CET'",
            "--timestamp-format '%d %b %Y %R CET' --time-zone Europe/Berlin",
        ),
        ("30 Dec 2025 00:00:00", "'%d %b %Y %H:%M:%S'", "--timestamp-format '%d %b %Y %H:%M:%S' --time-zone UTC"),
    ] {
        let input = format!("id,at\n1,{time}\n");
        world.produce("--format csv --timestamp-field at", &input).exits(3).says(advice);
        world.produce(&format!("--format csv --timestamp-field at {flags}"), &input).ok();
    }
    assert_eq!(timestamps(&world), [MIDNIGHT; 7]);
}

#[test]
fn a_time_that_the_clocks_repeat_needs_its_offset() {
    let (world, flags) = (World::new(), "--format csv --timestamp-field at --time-zone Europe/Berlin");
    world.produce(flags, "at\n2025-10-26 02:30\n").exits(3).says("write it with its offset");
    world.produce(flags, "at\n2025-10-26 02:30+01\n").ok();
    assert_eq!(timestamps(&world), [1_761_442_200_000]);
}

#[test]
fn records_that_the_topic_would_delete_at_once_need_the_users_word() {
    let world = World::with(1, 1, &[WEEK]);
    let line = |days| format!("{{\"at\":\"{}\"}}\n", days_ago(days));
    let (flags, input) = ("--format jsonl --timestamp-field at", line(6) + &line(30));
    world.produce(flags, &input).exits(3).says("line 2").says("keeps records for 7 days").says("--allow-expired");
    world.produce(&format!("{flags} --spool queue"), line(30)).exits(3).says("--allow-expired");
    let in_seconds = format!(r#"{{"timestamp":{},"value":"v"}}"#, days_ago(0).as_second());
    world.produce("--format envelope", in_seconds).exits(3).says("is it in seconds?");
    assert_eq!(world.records().len(), 1);
    world.produce(&format!("{flags} --allow-expired"), line(30)).ok().says("1 delivered");
}

#[test]
fn old_records_are_sent_where_their_age_deletes_nothing() {
    let longer = ("retention.ms", "8640000000");
    for settings in
        [[WEEK, ("cleanup.policy", "compact")], [WEEK, ("message.timestamp.type", "LogAppendTime")], [longer; 2]]
    {
        let world = World::with(1, 1, &settings);
        world.produce("--format jsonl --timestamp-field at -k k", format!(r#"{{"at":"{}"}}"#, days_ago(30))).ok();
        assert_eq!(world.records().len(), 1);
    }
}

#[test]
fn a_header_with_a_colon_is_not_sent_as_a_name() {
    let world = World::new();
    world.produce("-H source:web", "v").exits(2).says("-H 'source=web'");
    world.produce("-H 'source: a=b'", "v").exits(2).says("-H 'source=a=b'");
    world.produce("-H 'source=web' -H ce:id=a:b", "v").ok();
    assert_eq!(
        world.records()[0].headers,
        [("source".into(), Some(b"web".into())), ("ce:id".into(), Some(b"a:b".into()))]
    );
}
