use eilbote_broker::ApiKey;

use crate::support::World;

const JAVA: &str = "\u{feff}# From the console\r\nsecurity.protocol=SASL_SSL\r\nsasl.mechanism=PLAIN\r\n\
    sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\\r\n\
      username='me' password='hunter2';\r\n";

#[test]
fn a_file_names_the_cluster_and_flags_win_over_it() {
    let world = World::new();
    let brokers = world.cluster.bootstrap();
    world.write("client.properties", format!("bootstrap.servers={brokers}\nclient.id=file\ncompression.type=gzip\n"));
    world.run("produce -t t -X client.id=flag -z none -F client.properties", "a".repeat(1000)).ok();
    assert_eq!(world.cluster.requests_of(ApiKey::Produce)[0].client_id, "flag");
    assert_eq!(world.cluster.batches("t", 0)[0].codec().unwrap().name(), "none");
}

#[test]
fn the_list_has_defaults_and_values_in_effect_but_no_secret() {
    let world = World::new();
    world.write("java", JAVA);
    let list = world.run("config -F java -X acks=1", "").ok();
    let line = |key: &str| list.text().lines().find(|line| line.starts_with(key)).unwrap().to_owned();
    assert_eq!(line("linger.ms"), "linger.ms = 5");
    assert!(line("enable.idempotence = false").ends_with("(default: true)"));
    let changed = world.run("config -F java --changed --json", "").ok();
    assert!(changed.text().contains("sasl.jaas.config") && !changed.text().contains("\"linger.ms\""));
    assert!(!list.text().contains("hunter2") && !changed.text().contains("hunter2"));
}

#[test]
fn a_wrong_setting_is_named_and_a_stray_secret_is_not() {
    let world = World::new();
    world.write("typo", "acks=all\nlinger.sm=1\n");
    world.produce("-F typo", "").exits(2).says("typo: line 2").says("linger.ms");
    world.produce("-F missing", "").exits(2).says("missing");
    world.run("config -X acks=0 -X enable.idempotence=true", "").exits(2).says("acks").says("enable.idempotence");
    assert!(!world.produce("-X sasl.password:hunter2", "").exits(2).stderr.contains("hunter2"));
}

#[test]
fn keys_are_not_placed_on_a_guess_with_librdkafkas_settings() {
    let world = World::new();
    world.write("kcat.conf", "queue.buffering.max.ms=1\n");
    world.produce("-F kcat.conf -K:", "k:a\n").exits(2).says("partitioner=");
    world.produce("-F kcat.conf -K: -X partitioner=consistent_random", "k:b\n").ok();
    assert_eq!(world.values(), ["b"]);
}

#[test]
fn another_cluster_than_the_expected_one_is_neither_read_nor_given_a_topic() {
    let world = World::new();
    world.run("produce -b BROKERS -t new -X cluster.id=other", "a\n").exits(2).says(world.cluster.id());
    assert_eq!(world.cluster.partition_count("new"), None);
    world.consume("-X cluster.id=other").exits(2).says(world.cluster.id());
    world.consume(&format!("-X cluster.id={}", world.cluster.id())).ok();
}

#[test]
fn consumer_keys_and_topic_keys_give_librdkafkas_settings_away_too() {
    let world = World::new();
    for setting in ["enable.partition.eof=false", "topic.acks=all"] {
        world.produce(&format!("-K: -X {setting}"), "k:a\n").exits(2).says("partitioner=murmur2_random");
        world.produce(&format!("-K: -X {setting} -X partitioner=murmur2_random"), "k:b\n").ok();
    }
    world.produce("-K: -X log.message.format.version=2.8 -X isolation.level=read_committed", "k:c\n").ok();
    assert_eq!(world.values(), ["b", "b", "c"]);
}

#[test]
fn a_key_that_should_change_the_records_is_refused_when_typed_and_ignored_in_a_shared_file() {
    let world = World::new();
    let class = |name| format!("org.apache.kafka.common.serialization.{name}Serializer");
    let settings = ["schema.registry.url=http://localhost:1".into(), format!("value.serializer={}", class("Long"))];
    for setting in &settings {
        world.produce(&format!("-X {setting}"), "1\n").exits(2).says("stay the bytes").says("remove the key");
    }
    world.write("shared", settings.join("\n"));
    world.produce("-F shared", "2\n").ok();
    world.produce(&format!("-X value.serializer={}", class("String")), "3\n").ok();
    world.produce("", "4\n").ok();
    assert_eq!(world.values(), ["2", "3", "4"]);
}

#[test]
fn a_provider_is_declared_in_the_file_that_uses_it() {
    let world = World::new();
    let provider = "config.providers.d.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider";
    world.write("name", "me");
    world.produce(&format!("-X {provider} -X client.id=${{d:.:name}}"), "a\n").exits(2).says("move it there");
    world.write("file", format!("{provider}\nclient.id=${{d:.:name}}"));
    world.produce("-F file", "a\n").ok();
    assert_eq!(world.cluster.requests_of(ApiKey::Produce)[0].client_id, "me");
}

#[test]
fn no_slip_beside_a_password_has_it_printed() {
    let world = World::new();
    for args in [
        "-X sasl.password:hunter2==",
        "-X sasl.paswordhunter=",
        "-X sasl.password hunter2",
        "-X sasl.username=me,sasl.password=hunter2",
        "-X sasl.mechanism=hunter2",
        "-X sasl.username=me sasl.password=hunter2",
        "-F sasl.password=hunter2",
        "-Fsasl.password=hunter2",
        "-z sasl.password=hunter2",
        "-- sasl.password=hunter2",
        "-Xsasl.password hunter2",
        "-X basic.auth.user.info:me:hunter2=x",
    ] {
        let outcome = world.produce(&format!("-vv {args}"), "a\n").exits(2);
        assert!(!format!("{}{}", outcome.text(), outcome.stderr).contains("hunter"), "{}", outcome.stderr);
    }
    assert!(world.values().is_empty());
}

#[test]
fn each_setting_needs_its_own_flag() {
    let world = World::new();
    world.produce("-X client.id=a ssl.key.password=b", "a\n").exits(2).says("put -X in front of each");
    world.produce("-X acks=1 -X client.id=a,ssl.key.password=b", "a\n").exits(2).says("-X number 2").says("of its own");
    world.produce("-X client.id=a -X ssl.key.password=b", "b\n").ok();
    assert_eq!(world.values(), ["b"]);
}

#[test]
fn a_password_with_a_space_and_without_quotes_is_not_repeated() {
    let world = World::new();
    for flag in ["-X ", "-X", "-X=", "-vX ", "-vX", "--set ", "--set="] {
        for command in ["produce -t t", "topics", "spool drain queue", "config"] {
            for rest in ["secret99", "--secret99"] {
                let outcome = world.run(&format!("{command} {flag}sasl.password=top {rest}"), "").exits(2);
                assert_eq!(outcome.says("in quotes").never_says("secret99").text(), "");
            }
        }
    }
    let login = "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=PLAIN -X sasl.username=u";
    world.run(&format!("config {login} -X 'sasl.password=top secret99'"), "").ok();
}

#[test]
fn a_topic_behind_a_secret_is_taken_once_the_secret_is_last() {
    let world = World::new();
    world.run("topics describe -b BROKERS -X ssl.key.password=x t", "").exits(2).says("move each -X to the end");
    let described = world.run("topics describe -b BROKERS t -X 'ssl.key.password=x'", "").ok();
    assert!(described.text().starts_with("Topic t has 1 partition"));
}

#[test]
fn text_that_looks_like_a_setting_is_taken_where_any_text_may_stand() {
    let world = World::new();
    world.produce("-H ssl.mode=strict --header sasl.user=me -qk ssl.key=1", "a\n").ok();
    world.produce("-k -X -Hssl.mode=lax", "b\n").ok();
    for flag in ["-f", "--format-string"] {
        let expected = "ssl.seen=ssl.key=1|ssl.mode=strict,sasl.user=me;ssl.seen=-X|ssl.mode=lax;";
        assert_eq!(world.consume(&format!("{flag} ssl.seen=%k|%h;")).ok().text(), expected);
    }
}
