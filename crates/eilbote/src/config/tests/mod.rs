mod meanings;
mod names;
mod secrets;

use std::fmt::Write;
use std::time::Duration;

use super::foreign::{FOREIGN, NOT_IF_REQUIRED, Treatment};
use super::key::Kind;
use super::sasl::Sasl;
use super::*;

fn loaded(properties: &str) -> Result<Config> {
    Config::new().bootstrap_servers("a").load_str(properties).cloned()
}

fn settings(properties: &str) -> Settings {
    loaded(properties).unwrap().settings().unwrap()
}

#[track_caller]
fn assert_refused(properties: &str, mentions: &[&str]) {
    let error = loaded(properties).and_then(|config| config.settings()).unwrap_err();
    let text = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(mentions.iter().all(|words| text.contains(words)) && !text.contains("hunter2"), "{text}");
}

const PLAIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n";

fn user(properties: &str) -> (String, String) {
    let Some(Sasl::Plain(user)) = settings(&format!("{PLAIN}{properties}")).sasl else { panic!("not PLAIN") };
    (user.name, user.password.0)
}

#[test]
fn defaults_are_the_safe_ones() {
    let it = settings("");
    assert_eq!((it.acks, it.idempotent, it.key_hash, it.pin_cluster), (Acks::All, true, KeyHash::Murmur2, true));
    assert_eq!((it.buffer_memory, it.max_request_size, it.batch_size), (32 << 20, 1 << 20, None));
    let times = [it.linger, it.max_block.duration(), it.delivery_timeout.unwrap().duration(), it.drop_timeout];
    assert_eq!(times.map(|time| time.as_millis()), [5, 60_000, 120_000, 30_000]);
}

#[test]
fn every_name_is_unique_and_every_default_is_a_legal_value() {
    for key in Key::all() {
        assert!(
            key.names().all(|name| matches!(Name::find(name), Some(Name::Ours(found, _)) if found.name == key.name))
        );
        assert!(key.default.is_empty() || key.check(key.name, key.default).unwrap() == key.default, "{}", key.name);
    }
}

#[test]
fn unset_values_follow_from_set_ones() {
    assert!(!settings("acks=1").idempotent && !settings("retries=0").idempotent);
    assert_eq!(settings("linger.ms=100000").delivery_timeout, Some(Timeout::WithoutProgress(Duration::from_secs(130))));
    assert_eq!(settings("reconnect.backoff.ms=5000").reconnect_backoff.base, Duration::from_secs(5));
    let entries = loaded("acks=1").unwrap().entries();
    let entry = entries.iter().find(|entry| entry.key == "enable.idempotence").unwrap();
    assert_eq!((entry.default, &*entry.value, entry.is_set), ("true", "false", false));
}

#[test]
fn librdkafka_names_keep_their_units() {
    let it = settings(
        "metadata.broker.list=SSL://b:1, [::1]:2,c\nqueue.buffering.max.ms=0.5\nqueue.buffering.max.kbytes=2048\n\
         message.timeout.ms=0\ntopic.request.required.acks=1\ncompression.codec=gzip\ncompression.level=12\n\
         socket.send.buffer.bytes=0\nsocket.timeout.ms=5000\ntopic.metadata.refresh.interval.ms=-1",
    );
    assert_eq!(it.bootstrap.iter().map(Address::to_string).collect::<Vec<_>>(), ["b:1", "[::1]:2", "c:9092"]);
    assert_eq!((it.linger.as_micros(), it.buffer_memory, it.delivery_timeout), (500, 2 << 20, None));
    assert_eq!((it.acks, it.compression_level, it.send_buffer), (Acks::Leader, Some(9), None));
    assert_eq!((it.request_timeout.as_secs(), it.metadata_max_age), (5, None));
}

#[test]
fn only_librdkafka_names_leave_the_placement_open() {
    let placement = |properties| Some(settings(properties)).map(|it| (it.key_hash, it.keyless)).unwrap();
    assert_eq!(placement("linger.ms=1\nsession.timeout.ms=1"), (KeyHash::Murmur2, Keyless::Adaptive));
    assert_eq!(placement("compression.codec=lz4").0, KeyHash::Undecided);
    assert_eq!(placement("debug=all\npartitioner=consistent_random"), (KeyHash::Crc32, Keyless::Adaptive));
    assert_eq!(placement("partitioner=fnv1a"), (KeyHash::Fnv1a, Keyless::HashedAsEmpty));
    let class = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
    assert_eq!(placement(class), (KeyHash::Ignore, Keyless::RoundRobin));
    let typed = loaded("").unwrap().login(Mechanism::Plain, "a", "b").settings().unwrap();
    assert_eq!(typed.key_hash, KeyHash::Murmur2);
}

#[test]
fn bad_keys_and_values_are_named() {
    assert_refused("\nlinger.sm=1", &["line 2", "did you mean `linger.ms`"]);
    assert_refused("bootstrap_servers=a", &["did you mean `bootstrap.servers`"]);
    assert_refused("linger.ms=soon", &["linger.ms", "milliseconds"]);
    assert_refused("linger.ms=NaN", &["linger.ms"]);
    assert_refused("compression.codec=brotli", &["compression.codec", "zstd"]);
    assert_refused("bootstrap.servers=a:99999", &["bootstrap.servers", "65535"]);
    assert_refused("bootstrap.servers=me:hunter2@a", &["password"]);
    assert_refused("bootstrap.servers=Endpoint=sb://a/;SharedAccessKey=hunter2", &["bootstrap.servers", "host:port"]);
    assert_refused("security.protocol=SASL_SSL sasl.password=hunter2", &["security.protocol", "one of"]);
    assert_refused("hunter2hunter2==", &["line 1", "unknown key"]);
    assert_refused("interceptor.classes=com.example.Spy", &["interceptor.classes"]);
    assert_refused("value.serializer=io.confluent.kafka.serializers.KafkaAvroSerializer", &["value.serializer"]);
    assert_refused("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI", &["Kerberos"]);
    assert!(loaded("").unwrap().batch_size(usize::MAX).validate().unwrap_err().to_string().contains("batch.size"));
}

#[test]
fn contradictions_name_both_keys() {
    for [one, other] in [
        ["enable.idempotence=true", "acks=1"],
        ["enable.idempotence=true", "retries=0"],
        ["enable.idempotence=true", "max.in.flight=6"],
        ["transactional.id=t", "enable.idempotence=false"],
        ["transactional.id=t", "request.required.acks=0"],
        ["enable.strict.mode=true", "acks=0"],
        ["delivery.timeout.ms=5", "linger.ms=10"],
        ["buffer.memory=1", "queue.buffering.max.kbytes=1"],
        ["linger.ms=1", "queue.buffering.max.ms=2"],
        ["partitioner=murmur2", "partitioner.ignore.keys=true"],
    ] {
        assert_refused(&format!("{one}\n{other}"), &[one, other].map(|line| line.split_once('=').unwrap().0));
    }
    assert_refused("sasl.password=hunter2", &["sasl.password", "security.protocol"]);
    assert_refused("ssl.ca.location=ca.pem", &["ssl.ca.location", "security.protocol"]);
    let twice = format!("{PLAIN}sasl.password=hunter2\nsasl.jaas.config=M required username=a password=b;");
    assert_refused(&twice, &["sasl.password", "sasl.jaas.config"]);
}

#[test]
fn an_ignored_key_can_be_read_back_but_is_never_shown() {
    let config = loaded("Isolation.Level = read_uncommitted\nbasic.auth.user.info=me:hunter2").unwrap();
    assert_eq!((config.get("isolation.level"), config.get("group.id")), (Some("read_uncommitted"), None));
    assert!(!format!("{config:?} {:?}", config.entries()).contains("hunter2"));
}

#[test]
fn a_file_that_fails_sets_nothing() {
    let mut config = Config::new();
    config.load_str("acks=1\nnonsense=1").unwrap_err();
    assert_eq!(config.get("acks"), None);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "acks=1\nclient.id=größe 😀\n";
    for text in [
        "\u{feff}acks=1\r\nclient.id=größe 😀",
        "# title\r! note \\\racks=1\r\rclient.id=größe 😀\r",
        "  ACKS : 1 \n\nclient.id\tgr\\u00f6\\\n    ße \\ud83d\\ude00\t\n",
    ] {
        assert_eq!(loaded(text).unwrap().entries(), loaded(clean).unwrap().entries(), "{text:?}");
    }
}

#[test]
fn a_file_reads_the_same_in_every_encoding_that_names_itself() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |bytes: &[u8]| {
        std::fs::write(&file, bytes).unwrap();
        Config::new().load(&file).map(|config| config.entries())
    };
    let clean = load("acks=1\nclient.id=größe\n".as_bytes()).unwrap();
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| "\u{feff}acks=1\r\nclient.id=größe\r\n".encode_utf16().flat_map(bytes).collect();
    let joined = "\u{feff}acks=1\n\u{feff}client.id=größe".into();
    let latin_comment = [b"# gr\xf6\xdfe\n", "acks=1\nclient.id=größe".as_bytes()].concat();
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), joined, latin_comment] {
        assert_eq!(load(&bytes).unwrap(), clean, "{bytes:?}");
    }
    for bytes in [&b"acks=1\nclient.id=gr\xf6\xdfe"[..], b"a\0c\0k\0s\0", b"\xff\xfea"] {
        assert!(load(bytes).unwrap_err().to_string().contains("save it as UTF-8"), "{bytes:?}");
    }
}

#[test]
fn a_java_file_keeps_its_escapes_when_a_partitioner_is_added() {
    assert_eq!(settings("partitioner=consistent_random\nclient.id=a\\\n  b").client_id, "ab");
}

#[test]
fn passwords_are_read_as_their_own_client_reads_them() {
    let jaas = |options| user(&format!("sasl.jaas.config=x.PlainLoginModule required {options}"));
    assert_eq!(
        jaas("username=\"$ConnectionString\" \\\n password='Endpoint=sb://x/;Key=a+b=';").1,
        "Endpoint=sb://x/;Key=a+b="
    );
    assert_eq!(jaas(r#"username = a password="q\\"b\\\\t\\101 ${x}";"#), ("a".into(), r#"q"b\tA ${x}"#.into()));
    assert_eq!(user(&format!("sasl.username=a\nsasl.password={}", r"a\tb#\")).1, r"a\tb#\");
    for broken in
        ["password=\"hunter2", "password hunter2;", "password=“hunter2”;", "password=hunter2; x.Other required;"]
    {
        assert_refused(&format!("{PLAIN}sasl.jaas.config=M required username=a {broken}"), &["sasl.jaas.config"]);
    }
}

#[cfg(all(feature = "oidc", feature = "scram"))]
#[test]
fn what_the_cloud_services_hand_out_is_accepted() {
    for properties in [
        "security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nclient.dns.lookup=use_all_dns_ips\nsession.timeout.ms=45000\n\
         sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='K' password='S';\n\
         schema.registry.url=https://x\nbasic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=K:S\n\
         key.serializer=org.apache.kafka.common.serialization.StringSerializer",
        "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=$ConnectionString\nsasl.password=Endpoint=sb://x\n\
         ssl.ca.location=probe\nsocket.keepalive.enable=true\nmetadata.max.age.ms=180000\nlog.connection.close=false",
        "security.protocol=SSL\nsasl.mechanism=\nsasl.jaas.config=\nssl.keystore.type=\nssl.keystore.location=",
        "security.protocol=SSL\nssl.protocol=TLS\nssl.keystore.type=PKCS12\nssl.keystore.location=client.keystore.p12\n\
         ssl.keystore.password=a\nssl.key.password=a\nssl.truststore.location=client.truststore.jks\nssl.truststore.type=JKS",
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n username=\"a\" password=\"b\";",
        "security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n\
         sasl.login.callback.handler.class=io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n\
         sasl.jaas.config=x.OAuthBearerLoginModule required oauth.client.id=\"a\" oauth.client.secret=\"b\" \
         oauth.username.claim=\"preferred_username\" oauth.connect.timeout.seconds=\"20\" \
         oauth.token.endpoint.uri=\"https://x/token\" oauth.ssl.truststore.location=\"t.p12\" oauth.ssl.truststore.type=\"PKCS12\";",
        "security.protocol=SASL_SSL\nsasl.mechanisms=OAUTHBEARER\nsasl.oauthbearer.method=oidc\nsasl.oauthbearer.client.id=a\n\
         sasl.oauthbearer.client.secret=b\nsasl.oauthbearer.token.endpoint.url=https://x\n\
         sasl.oauthbearer.extensions=logicalCluster=lkc-1,identityPoolId=pool-1",
    ] {
        assert_eq!(settings(properties).tls.unwrap().verify, tls::Verify::ChainAndName);
    }
}

#[test]
fn providers_fill_in_variables_and_files() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("secrets"), "user=alice\n").unwrap();
    let path = folder.path().display().to_string().replace('\\', "/");
    let properties = format!(
        "config.providers=f,d\nconfig.providers.f.class=x.FileConfigProvider\nconfig.providers.d.class=x.DirectoryConfigProvider\n\
         client.id=${{env:CARGO_PKG_NAME}} ${{f:{path}/secrets:user}} ${{d:{path}:secrets}} ${{other:x}}"
    );
    assert_eq!(settings(&properties).client_id, "eilbote alice user=alice ${other:x}");
    assert_refused("client.id=${env:EILBOTE_IS_NOT_SET}", &["EILBOTE_IS_NOT_SET"]);
}

#[test]
fn variables_set_keys_and_strangers_among_them_are_passed_over() {
    let mut config = loaded("").unwrap();
    for variable in ["KAFKA_LINGER_MS", "KAFKA_HOME", "KAFKA_DEBUG", "KAFKA_HEAP_OPTS", "RETRIES"] {
        config.set_variable("KAFKA_", variable, Some("7")).unwrap();
    }
    assert_eq!(config.entries(), loaded("linger.ms=7").unwrap().entries());
    let error = config.set_variable("KAFKA_", "KAFKA_BOOTSTRAP_SERVER", Some("a")).unwrap_err();
    assert!(error.to_string().contains("KAFKA_BOOTSTRAP_SERVER: unknown key"), "{error}");
}

#[test]
fn the_first_matching_rule_rewrites_an_address() {
    let rewrites = settings("broker.address.rewrite=a:1=x:2, A=y, *=[::1]:3").rewrites;
    let rewritten = ["a:1", "a:5", "b:1"].map(|address| rewrites.apply(&address.parse().unwrap()).to_string());
    assert_eq!(rewritten, ["x:2", "y:5", "[::1]:3"]);
}

fn reference() -> Result<String, fmt::Error> {
    let quoted =
        |names: &mut dyn Iterator<Item = &str>| names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    let mut text = String::new();
    for (group, keys) in keys::GROUPS {
        writeln!(text, "\n### {group}\n\n| Key | Default | Meaning |\n|---|---|---|")?;
        for key in *keys {
            let mark =
                |name| if key.librdkafka.contains(&name) { format!("`{name}` †") } else { format!("`{name}`") };
            let others = key.librdkafka.iter().copied().filter(|name| *name != key.name);
            let names: Vec<_> = [key.name].into_iter().chain(others).map(mark).collect();
            let choices = match key.kind {
                Kind::OneOf(choices) => {
                    format!(" One of {}.", quoted(&mut choices.iter().copied().filter(|it| !it.is_empty())))
                }
                _ => String::new(),
            };
            writeln!(text, "| {} | {} | {}{choices} |", names.join("<br>"), key.default, key.doc)?;
        }
    }
    for (title, rows) in
        [("Other clients' keys", FOREIGN), ("Also refused by `-X` and `Config::require`", NOT_IF_REQUIRED)]
    {
        writeln!(text, "\n### {title}\n\n| Keys | Treatment |\n|---|---|")?;
        for row in rows {
            let treatment = match row.treatment {
                Treatment::Ignore => "Ignored".into(),
                Treatment::RefuseUnless([]) => "Refused".into(),
                Treatment::RefuseUnless(allowed) => format!("Refused, except {}", quoted(&mut allowed.iter().copied())),
            };
            let mark = if row.librdkafka_only { " (all †)" } else { "" };
            writeln!(text, "| {}{mark} | {treatment}: {}. |", quoted(&mut row.names.split(' ')), row.reason)?;
        }
    }
    writeln!(text, "\n### Names that only Java has\n\n{}.", quoted(&mut foreign::JAVA_ONLY.split(' ')))?;
    Ok(text)
}

#[test]
fn the_manual_lists_the_table() {
    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p eilbote --lib the_manual -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let expected = [page.split_once(MARK).unwrap().0, MARK, &reference().unwrap()].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, expected).unwrap();
    }
    assert!(page == expected, "docs/configuration.md is out of date; its comment says how to update it");
}
