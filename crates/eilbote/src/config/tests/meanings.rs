//! A key means what it means in its own client.

use super::*;

const LIBRDKAFKA: &str = "enable.partition.eof=false\n";

#[test]
fn the_request_timeout_is_the_brokers_alone_in_librdkafkas_settings() {
    let seconds =
        |it: Settings| [it.ack_timeout, it.request_timeout, it.longest_request_timeout].map(|it| it.as_secs());
    assert_eq!(seconds(settings("request.timeout.ms=1000")), [1, 1, 1]);
    assert_eq!(seconds(settings(LIBRDKAFKA)), [30, 30, 120]);
    assert_eq!(seconds(settings("request.timeout.ms=1000\npartitioner=consistent_random")), [1, 60, 240]);
    assert_eq!(seconds(settings("topic.request.timeout.ms=90000")), [90, 90, 360]);
    assert_eq!(seconds(settings("request.timeout.ms=9000\nsocket.timeout.ms=2000")), [9, 2, 2]);
    assert_eq!(seconds(settings("socket.timeout.ms=2000")), [30, 2, 2]);
    let mut config = loaded("request.timeout.ms=1000").unwrap();
    assert_eq!(seconds(config.written_for_librdkafka().settings().unwrap()), [1, 60, 240]);
    assert_eq!(seconds(config.request_timeout(Duration::from_secs(3)).settings().unwrap()), [3, 3, 3]);
}

#[test]
fn a_partitioner_leaves_javas_settings_javas() {
    let java = "request.timeout.ms=2000\nreconnect.backoff.ms=20\nmetadata.max.age.ms=900000\n";
    let meaning = |it: Settings| (it.request_timeout, it.reconnect_backoff.max, it.metadata_max_age);
    let with = |lines: &str| meaning(settings(&format!("{java}{lines}")));
    for name in ["max.block.ms=1", "Value.Serializer=org.apache.kafka.common.serialization.StringSerializer"] {
        assert_eq!(with(&format!("{name}\npartitioner=murmur2_random")), with(""));
        assert_eq!(with(&format!("partitioner=consistent_random\n{name}")), with(""));
        assert_eq!(with(&format!("{LIBRDKAFKA}{name}")), with("partitioner=murmur2_random"));
    }
    assert_ne!(with("partitioner=murmur2_random"), with(""));
}

#[test]
fn librdkafkas_wait_for_a_reply_leaves_room_for_one_retry() {
    let seconds = |lines: String| settings(&format!("{LIBRDKAFKA}{lines}")).request_timeout.as_secs();
    let within = |millis| seconds(format!("request.timeout.ms=2000\nmessage.timeout.ms={millis}"));
    assert_eq!([0, 300_000, 10_000, 3000].map(within), [60, 60, 5, 2]);
    assert_eq!(seconds("request.timeout.ms=2000\nmessage.timeout.ms=10000\nsocket.timeout.ms=9000".into()), 9);
}

#[test]
fn each_client_has_its_own_scale_of_compression_levels() {
    let level = |codec, line: String| settings(&format!("compression.type={codec}\n{line}")).compression_level;
    let librdkafka = |codec| [-1, 0, 2, 3, 9, 12].map(|it| level(codec, format!("compression.level={it}")));
    assert_eq!(librdkafka("lz4"), [None, None, None, Some(3), Some(10), Some(12)]);
    assert_eq!(librdkafka("gzip"), [-1, 1, 2, 3, 9, 9].map(Some));
    #[cfg(feature = "zstd")]
    assert_eq!(librdkafka("zstd"), [3, 3, 2, 3, 9, 12].map(Some));
    assert_eq!(level("gzip", "compression.gzip.level=-1".into()), Some(-1));
    assert_eq!(level("lz4", "compression.lz4.level=9".into()), Some(9));
    assert_refused("compression.type=gzip\ncompression.gzip.level=0", &["1 to 9"]);
}

#[test]
fn a_partitioner_class_overrules_ignoring_keys() {
    let class = "partitioner.class=org.apache.kafka.clients.producer.internals.DefaultPartitioner";
    assert_eq!(settings(&format!("{class}\npartitioner.ignore.keys=true")).key_hash, KeyHash::Murmur2);
    assert_eq!(settings("partitioner.ignore.keys=true").key_hash, KeyHash::Ignore);
}

#[test]
fn a_sticky_time_must_agree_with_the_way_of_keyless_records() {
    assert_eq!(
        settings("sticky.partitioning.linger.ms=0\npartitioner.keyless=round_robin").keyless,
        Keyless::RoundRobin
    );
    assert_eq!(settings("sticky.partitioning.linger.ms=0\npartitioner=murmur2").keyless, Keyless::HashedAsEmpty);
    assert_refused("sticky.partitioning.linger.ms=0\npartitioner.keyless=sticky", &["contradicts"]);
}

#[test]
fn a_reconnect_backoff_without_a_maximum_grows_only_for_librdkafka() {
    let longest = |properties: &str| settings(properties).reconnect_backoff.max.as_millis();
    assert_eq!([longest(""), longest("reconnect.backoff.ms=20")], [1000, 20]);
    assert_eq!(longest(&format!("{LIBRDKAFKA}reconnect.backoff.ms=20")), 1000);
}

#[test]
fn the_age_of_librdkafkas_cache_puts_off_no_refresh() {
    let seconds = |client| settings(&format!("{client}metadata.max.age.ms=900000")).metadata_max_age.unwrap().as_secs();
    assert_eq!([seconds(""), seconds(LIBRDKAFKA)], [900, 300]);
}

#[test]
fn a_topics_setting_does_not_lose_to_a_later_general_one() {
    assert_refused("topic.compression.codec=lz4\ncompression.codec=gzip", &["contradicts topic.compression.codec"]);
}

#[cfg(feature = "tls")]
#[test]
fn the_tls_protocol_caps_the_versions() {
    let only = |line| settings(&format!("security.protocol=SSL\n{line}")).tls.unwrap().only_version;
    assert_eq!(only("ssl.protocol=TLSv1.2"), Some(tls::TlsVersion::V1_2));
    assert_eq!([only("ssl.protocol=TLSv1.3"), only("ssl.enabled.protocols=")], [None, None]);
    assert_refused("security.protocol=SSL\nssl.protocol=TLSv1.2\nssl.enabled.protocols=TLSv1.3", &["no version"]);
}

#[test]
fn every_refusal_of_another_clients_key_names_it_and_ends_with_a_blank_value() {
    for row in FOREIGN.iter().filter(|row| matches!(row.treatment, Treatment::RefuseUnless(_))) {
        for name in row.names.split(' ') {
            assert_refused(&format!("{name}=hunter2"), &[name, row.reason]);
            settings(&format!("{name}="));
        }
    }
}
