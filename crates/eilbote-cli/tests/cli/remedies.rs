//! The advice about settings and limits, most of it the library's, as a user of the command follows it.

use std::time::Duration;

use eilbote_broker::{ApiKey, ResponseError};

use crate::support::{World, wait_until};

/// `-X` in front of each of `settings`.
fn set(settings: &str) -> String {
    settings.split_whitespace().map(|setting| format!(" -X {setting}")).collect()
}

/// Checks that the `refused` settings send nothing and get `advice`, and that the `mended` ones send the record.
#[track_caller]
fn mend(refused: &str, advice: &str, mended: &str) {
    let world = World::new();
    world.produce(&format!("-K: {}", set(refused)), "k:v\n").fails().says(advice);
    world.produce(&format!("-K: {}", set(mended)), "k:v\n").ok();
    assert_eq!(world.pairs(), ["k=v"], "{mended}");
}

#[test]
fn a_key_or_value_that_is_wrong_leads_to_the_right_one() {
    mend("linger.sm=1", "did you mean `linger.ms`", "linger.ms=1");
    mend("linger=1", "did you mean `linger.ms`", "linger.ms=1");
    mend("batch.largest.bytes=9", "the nearest is `batch.num.messages`", "batch.num.messages=9 partitioner=murmur2");
    mend("hosts=a", "keys look like `bootstrap.servers`", "bootstrap.servers=BROKERS");
    mend("compression.type=zip", "gzip", "compression.type=gzip");
    mend("compression.type=gzip compression.gzip.level=0", "1 to 9", "compression.type=gzip compression.gzip.level=9");
    mend("debug=all", "partitioner=consistent_random", "debug=all partitioner=consistent_random");
}

#[test]
fn a_setting_without_its_equals_sign_leads_to_the_list_of_keys() {
    let world = World::new();
    world.produce("-X client.id", "a\n").exits(2).says("-X takes KEY=VALUE; `eilbote config` lists the keys");
    assert!(world.run("config", "").ok().text().contains("\nclient.id = "));
    world.produce("-X client.id=me", "a\n").ok();
    assert_eq!(world.cluster.requests_of(ApiKey::Produce)[0].client_id, "me");
    assert_eq!(world.values(), ["a"]);
}

#[test]
fn settings_that_contradict_each_other_work_with_what_the_error_asks_for() {
    for (kept, refused, advice, mended) in [
        ("enable.idempotence=true", "acks=1", "needs acks=all", "acks=all"),
        ("enable.idempotence=true", "retries=0", "and retries", "retries=1"),
        (
            "enable.idempotence=true",
            "max.in.flight.requests.per.connection=6",
            "five",
            "max.in.flight.requests.per.connection=5",
        ),
        ("transactional.id=a", "acks=1", "need acks=all", "acks=all"),
        ("transactional.id=a", "enable.idempotence=false", "need idempotence", "enable.idempotence=true"),
        ("enable.strict.mode=true", "acks=0", "without acknowledgements", "acks=1"),
        ("linger.ms=100", "delivery.timeout.ms=100", "expire before they are sent", "delivery.timeout.ms=90000"),
        ("partitioner=murmur2", "partitioner.ignore.keys=true", "both say how keys are placed", ""),
        ("buffer.memory=9000000", "queue.buffering.max.kbytes=1", "both give the size", ""),
    ] {
        mend(&format!("{kept} {refused}"), advice, &format!("{kept} {mended}"));
    }
}

#[test]
fn a_key_that_cannot_be_honoured_can_be_removed() {
    for key in [
        "value.serializer",
        "interceptor.classes",
        "partitioner.class",
        "plugin.library.paths",
        "topic.blacklist",
        "queuing.strategy",
        "schema.registry.url",
        "delivery.report.only.error",
        "transaction.two.phase.commit.enable",
    ] {
        mend(&format!("{key}=true"), "remove the key", "");
    }
}

#[test]
fn strict_mode_leaves_no_gap_when_the_load_goes_on_as_the_report_says() {
    let (world, flags) = (World::new(), set("enable.strict.mode=true batch.size=0"));
    world.write("input", "a\nb\nc\nd\n");
    world.cluster.on(ApiKey::Produce).skip(1).once().fail(ResponseError::PolicyViolation);
    let rest = world.produce(&format!("{flags} input"), "").exits(1).flags_to_go_on();
    assert_eq!(world.values(), ["a"]);
    world.produce(&format!("{flags} {rest} input"), "").ok();
    assert_eq!(world.values(), ["a", "b", "c", "d"]);
}

#[test]
fn a_plain_port_takes_the_protocol_that_the_error_names() {
    let login = "security.protocol=SASL_PLAINTEXT sasl.username=u sasl.password=p";
    mend(login, "sasl.mechanism is not set; use PLAIN", "");
    let plain = "security.protocol=PLAINTEXT";
    mend(&format!("{login} sasl.mechanism=PLAIN"), "set security.protocol to SSL or PLAINTEXT", plain);
    let tls = "security.protocol=SSL enable.ssl.certificate.verification=false";
    mend(tls, "set security.protocol to PLAINTEXT", plain);
}

#[test]
fn a_file_that_cannot_be_read_can_once_it_is_saved_as_advised() {
    for (refused, advice, mended, id) in [
        (&b"client.id=j\xf6rg"[..], "save it as UTF-8", "client.id=jörg", "jörg"),
        (br"client.id=c\users", r"write \\ for a backslash", r"client.id=c\\users", r"c\users"),
        (b"client.id=a ssl.key.password=b", "give each a line", "client.id=a\nssl.key.password=b", "a"),
    ] {
        let world = World::new();
        world.write("file", refused);
        world.produce("-F file", "a\n").exits(2).says(advice);
        world.write("file", mended);
        world.produce("-F file", "a\n").ok();
        assert_eq!(world.cluster.requests_of(ApiKey::Produce)[0].client_id, id);
        assert_eq!(world.values(), ["a"]);
    }
}

#[test]
fn a_large_record_goes_once_the_limit_that_is_named_is_raised() {
    let value = "x".repeat(1_500_000);
    for (flags, named, raised) in [
        ("", "max.request.size", "-X max.request.size=2000000"),
        ("-X max.request.size=2000000 -X buffer.memory=1000000", "buffer.memory", "-X buffer.memory=2000000"),
        ("--spool queue -m 60", "max.request.size", "-X max.request.size=2000000"),
    ] {
        let world = World::with(1, 1, &[("max.message.bytes", "2000000")]);
        world.produce(flags, &value).fails().says(named);
        world.produce(&format!("{flags} {raised}"), &value).ok();
        assert!(world.values() == [&*value]);
    }
}

#[test]
fn records_outlast_a_slow_cluster_once_the_limit_that_is_named_is_raised() {
    const TIME: Duration = Duration::from_millis(500);
    let slow: fn(&World) = |world| _ = world.cluster.on(ApiKey::InitProducerId).delay(TIME);
    let throttled = |world: &World| _ = world.cluster.on(ApiKey::Produce).once().throttle(TIME);
    let (expiry, memory) = ("delivery.timeout.ms=200", "buffer.memory=100000 max.block.ms=100");
    let input: String = (0..300).map(|number| format!("{number:1000}\n")).collect();
    for (slow_down, limit, advice, mended) in [
        (slow, expiry, "raise delivery.timeout.ms", "delivery.timeout.ms=90000"),
        (throttled, expiry, "quota, or raise or unset delivery.timeout.ms", ""),
        (slow, memory, "raise buffer.memory", "buffer.memory=9000000 max.block.ms=100"),
        (slow, memory, "max.block.ms", "buffer.memory=100000 max.block.ms=90000"),
        (slow, "queue.buffering.max.messages=9 max.block.ms=100", "0 lifts it", "queue.buffering.max.messages=0"),
    ] {
        // On a busy machine the delay may be over too early, or hit records that are under way.
        wait_until(|| {
            let world = World::new();
            world.write("input", &input);
            let produce = |settings, rest: &str| {
                slow_down(&world);
                let one_by_one = set("batch.size=20000 max.in.flight.requests.per.connection=1");
                world.produce(&format!("{one_by_one} {} {rest} input", set(settings)), "")
            };
            let outcome = produce(limit, "");
            let is_hit = outcome.stderr.contains(advice) && outcome.stderr.contains(" 0 unknown");
            if is_hit {
                let rest = if world.records().is_empty() { String::new() } else { outcome.exits(1).flags_to_go_on() };
                produce(mended, &rest).ok();
                assert!(world.values() == Vec::from_iter(input.lines()), "{mended}");
            }
            is_hit
        });
    }
}

#[test]
fn records_go_once_the_acl_is_granted() {
    for (api, refusal) in [
        (ApiKey::Metadata, ResponseError::TopicAuthorizationFailed),
        (ApiKey::InitProducerId, ResponseError::ClusterAuthorizationFailed),
        (ApiKey::Produce, ResponseError::TopicAuthorizationFailed),
    ] {
        let world = World::new();
        world.cluster.on(api).fail(refusal);
        world.produce("-X enable.idempotence=true", "a\n").exits(1).says("grant the ACL");
        world.cluster.clear_faults();
        world.produce("-X enable.idempotence=true", "a\n").ok();
        assert_eq!(world.values(), ["a"]);
    }
}

#[test]
fn a_producer_that_was_fenced_can_be_replaced() {
    let (world, flags) = (World::new(), "-X transactional.id=one");
    let mut fenced = world.start(&format!("produce -b BROKERS -t t {flags}"));
    fenced.feed("a\n");
    world.await_records(1);
    world.produce(flags, "b\n").ok();
    fenced.stdin = None;
    fenced.wait().exits(1).says("create a new one");
    world.produce(flags, "a\n").ok();
    assert_eq!(world.consume("").ok().text(), "b\na\n");
}

#[test]
fn a_spool_has_room_again_once_its_dead_letters_are_moved_away() {
    let (world, flags) = (World::with(1, 1, &[("max.message.bytes", "1000")]), "--spool queue -m 60");
    world.produce(flags, format!("{}\n", "x".repeat(300_000)).repeat(4)).exits(1).says("`eilbote spool status queue`");
    let flags = format!("{flags} --spool-max-bytes 1MB");
    world.produce(&format!("{flags} -X max.block.ms=100"), "a\n").exits(1).says("move it away");
    let status = world.run("spool status queue --json", "").ok().json();
    std::fs::rename(world.path(status["dead_letter_file"].as_str().unwrap()), world.path("letters")).unwrap();
    world.produce(&flags, "a\n").ok();
    assert_eq!((world.values(), world.read("letters").lines().count()), (vec!["a".into()], 4));
}
