//! No part of a secret is printed, wherever a slip has put it.

use super::*;

/// All that a program could print about these settings.
fn printed(properties: &str) -> String {
    match loaded(properties) {
        Ok(config) => format!("{config:?} {:?} {:?}", config.entries(), config.validate()),
        Err(error) => format!("{error} {error:?}"),
    }
}

#[test]
fn secrets_never_show() {
    let mut config = loaded(&format!("{PLAIN}sasl.jaas.config=M required username=a password=hunter2;")).unwrap();
    let settings = config.settings().unwrap();
    for key in Key::all().filter(|key| ["password", "secret", ".key"].iter().any(|end| key.name.ends_with(end))) {
        config.set(key.name, "hunter2").unwrap();
    }
    config.set("ssl.certificate.pem", "-----BEGIN PRIVATE KEY----- hunter2").unwrap();
    config.set("sasl.username", "Endpoint=sb://a/;SharedAccessKey=hunter2").unwrap();
    config.bootstrap_servers("me:hunter2@a");
    let token = crate::Token::new("hunter2", Duration::ZERO);
    assert!(!format!("{config:?} {:?} {settings:?} {token:?}", config.entries()).contains("hunter2"));
}

#[test]
fn pairs_that_hold_no_secret_are_shown() {
    for (key, value) in [
        ("broker.address.rewrite", "kafka-ssl.example.com=localhost:1, kafka.sasl.example.com=localhost:2"),
        ("sasl.oauthbearer.extensions", "logicalCluster=lkc-1, identityPoolId=pool-1"),
    ] {
        let entries = Config::new().set(key, value).unwrap().entries();
        assert_eq!(entries.iter().find(|entry| entry.key == key).unwrap().value, value);
    }
}

#[test]
fn a_slip_in_a_file_does_not_have_the_password_printed() {
    for slip in [
        "sasl.password=\nhunter.two.three",
        "sasl.password=abc\nhunter.two=",
        "sasl.passwordhunter2",
        "sasl.password-hunter2",
        "sasl.pasword=hunter2",
        "sasl.mechanism=hunter2",
        "acks=all sasl.password hunter2",
        "bootstrap.servers=me:hunter2",
        "broker.address.rewrite=hunter2",
        "broker.address.rewrite=a=b, sasl.pasword=hunter2",
        "broker.address.rewrite=a=b,c\\\nSSL.key.password=hunter2",
        "sasl.oauthbearer.extensions=logicalCluster=a,token=hunter2",
        "sasl.oauthbearer.extensions=logicalCluster=a password=hunter2",
        "client.id=me\\\nssl.key.password=hunter2",
        "sasl.username=me sasl.pasword=hunter2",
        "sasl.username=me password=hunter2",
        "sasl.username=me sasl.password: hunter2",
        "sasl.oauthbearer.assertion.private.key.passphrasehunter2=x",
        "partitioner.class=x password=hunter2",
        "sasl.login.callback.handler.class=x password=hunter2",
        "sasl.oauthbearer.token.endpoint.url=https://a/token?client_secret=hunter2",
        "sasl.jaas.config=M required username=\"a\" password=\"x\"hunter=2\";",
        "sasl.jaas.config=M required username=\"a\" password=\"x\" hunter=\"2\";",
        "sasl.jaas.config=M required username=\"a password=\"hunter2\";",
        "sasl.jaas.config=M required username=a\npassword=hunter2;",
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.config=principal=a hunter=2",
        "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.config=principal=a\nsasl.oauthbearer.extensions=key=a,hunter2",
    ] {
        let text = printed(&format!("{PLAIN}{slip}"));
        assert!(!text.contains("hunter"), "{slip}: {text}");
    }
}

#[test]
fn a_password_glued_to_any_key_or_value_is_not_printed() {
    for key in Key::all() {
        for glue in [" ", ",", ";", "\\\n", "\t"] {
            let text = printed(&format!("{}={}{glue}ssl.key.password=hunter2", key.name, key.default));
            assert!(!text.contains("hunter"), "{} before {glue:?}", key.name);
        }
    }
    for name in Key::all().filter(|key| matches!(key.kind, Kind::Secret)).flat_map(Key::names) {
        for glue in ["", ":", " ", ".", "-"] {
            let error = Config::new().set(format!("{name}{glue}hunter"), "").unwrap_err().to_string();
            assert!(!error.contains("hunter"), "{error}");
        }
    }
}

#[test]
fn a_key_that_a_program_sets_is_named_if_it_is_unknown() {
    let error = Config::new().set("zookeeper.connect", "a").unwrap_err().to_string();
    assert!(error.contains("`zookeeper.connect`"), "{error}");
}

#[test]
fn a_password_with_a_quote_goes_into_quotes_of_the_other_kind() {
    let jaas = |options| format!("sasl.jaas.config=M required username=a {options};");
    assert_refused(&format!("{PLAIN}{}", jaas(r#"password="x"hunter2=y""#)), &["option 3", "in quotes of a kind"]);
    assert_eq!(user(&jaas(r#"password='x"hunter2=y'"#)).1, r#"x"hunter2=y"#);
    assert_refused(&format!("{PLAIN}{}", jaas("password=b oauth.refresh.token=hunter2")), &["oauth.refresh.token"]);
}

#[test]
fn two_settings_need_two_lines() {
    assert_refused(&format!("{PLAIN}sasl.username=me sasl.password=hunter2"), &["line 3", "of its own"]);
    assert_eq!(user("sasl.username=me\nsasl.password=hunter2"), ("me".into(), "hunter2".into()));
}
