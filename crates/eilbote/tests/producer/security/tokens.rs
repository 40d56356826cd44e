use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use eilbote::Token;
use eilbote::client::Connection;

use super::gate::{Gate, Server, State, secured};
use super::pki::Authority;
use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const BEARER: Settings = &[("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "OAUTHBEARER")];
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

fn bearer(state: State) -> Gate {
    Gate::start(State { mechanism: Some("OAUTHBEARER"), ..state })
}

/// Hands out `t0`, `t1` and so on, and counts them.
fn counting(gate: &Gate, lifetime: Duration) -> (Config, Arc<AtomicUsize>) {
    let (mut config, calls) = (gate.config(&[]), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    config.token_provider(move || {
        let number = counter.fetch_add(1, SeqCst);
        async move {
            futures_lite::future::yield_now().await;
            Ok(Token::new(format!("t{number}"), lifetime))
        }
    });
    (config, calls)
}

#[test]
fn connections_share_one_token() {
    let gate = bearer(State::default());
    let (config, calls) = counting(&gate, HOUR);
    assert_delivers(config);
    let logins = &gate.state().logins;
    assert!(logins.len() > 1 && logins.iter().all(|login| login == "n,,\x01auth=Bearer t0\x01\x01"), "{logins:?}");
    assert_eq!(calls.load(SeqCst), 1);
}

#[test]
fn renewals_take_a_new_token_once_the_old_one_ages() {
    let gate = bearer(State { lifetime_ms: 100, ..State::default() });
    let producer = Producer::new(counting(&gate, Duration::ZERO).0).unwrap();
    eventually(|| {
        deliver(&producer, record(0)).unwrap();
        gate.state().logins.iter().any(|login| login.contains("Bearer t1"))
    });
    assert_eq!(producer.stats().retries, 0);
}

#[test]
fn a_refused_token_is_not_used_again() {
    let gate = bearer(State { refusals: vec![(0, "expired")], ..State::default() });
    let producer = Producer::new(counting(&gate, HOUR).0).unwrap();
    eventually(|| deliver(&producer, record(0)).is_ok());
    assert!(gate.state().logins[1].contains("Bearer t1"));
}

#[test]
fn a_provider_that_fails_panics_or_returns_rubbish_is_named() {
    let gate = bearer(State::default());
    let named = |provider: fn() -> Result<Token, eilbote::BoxError>, words| {
        let config = gate.config(&[]).token_provider(move || async move { provider() }).clone();
        assert_error(&first_error(config), ErrorKind::Authentication, &[words]);
    };
    named(|| Err("the vault is sealed".into()), "the vault is sealed");
    named(|| panic!("on purpose"), "panicked");
    named(|| Ok(Token::new("a\x01admin=true", HOUR)), "printable");
    assert!(gate.state().logins.is_empty());
}

#[test]
fn a_provider_that_hangs_blocks_nothing_else() {
    let (gate, (_release, released)) = (bearer(State::default()), mpsc::channel::<()>());
    let (mut config, released) = (gate.config(&[("max.block.ms", "100")]), Arc::new(Mutex::new(released)));
    config.token_provider(move || std::future::ready(Err(released.lock().unwrap().recv().unwrap_err().into())));
    let producer = Producer::new(config).unwrap();
    assert_eq!(deliver(&producer, record(0)).unwrap_err().kind(), ErrorKind::NoMetadata);
    finish(producer.close(HOUR)).unwrap();
}

/// A token endpoint on HTTPS that gives one answer, and the requests it got.
fn endpoint(ca: &Authority, status: u16, body: &'static str) -> (Server, mpsc::Receiver<String>) {
    let (tls, (seen, requests)) = (ca.server("127.0.0.1"), mpsc::channel());
    let server = Server::start(move |socket| {
        let (mut stream, mut request) = (BufReader::new(secured(socket, tls.clone())), String::new());
        while stream.read_line(&mut request)? > "\r\n".len() {}
        let len = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream.by_ref().take(len.unwrap_or(0)).read_to_string(&mut request)?;
        drop(seen.send(request));
        write!(stream.get_mut(), "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    });
    (server, requests)
}

/// As Confluent Cloud hands it out.
fn oidc(gate: &Gate, endpoint: &Server, ca: &Authority) -> Config {
    let properties = format!(
        "security.protocol=SASL_PLAINTEXT
         sasl.mechanism=OAUTHBEARER
         sasl.oauthbearer.token.endpoint.url=https://{}/token
         sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler
         sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\
           clientId='id' clientSecret='hunter2' scope='a b&c' extension_logicalCluster='lkc-1';",
        endpoint.address
    );
    gate.config(&[("https.ca.location", &ca.file())]).load_str(&properties).unwrap().clone()
}

#[test]
fn client_credentials_get_a_token_from_the_endpoint() {
    let (gate, ca) = (bearer(State::default()), Authority::new());
    let (endpoint, requests) = endpoint(&ca, 200, r#"{"access_token":"abc.def","expires_in":"3600"}"#);
    assert_delivers(oidc(&gate, &endpoint, &ca));
    let [request] = &requests.try_iter().collect::<Vec<_>>()[..] else { panic!("not exactly one request") };
    assert!(request.starts_with("POST /token ") && request.contains("Basic aWQ6aHVudGVyMg==\r\n"), "{request}");
    assert!(request.ends_with("\r\n\r\ngrant_type=client_credentials&scope=a+b%26c"), "{request}");
    assert_eq!(gate.state().logins[0], "n,,\x01auth=Bearer abc.def\x01logicalCluster=lkc-1\x01\x01");
}

#[test]
fn an_endpoint_that_refuses_is_told_from_one_that_is_down() {
    let (gate, ca) = (bearer(State::default()), Authority::new());
    for (status, body, trusted, kind, words) in [
        (
            401,
            r#"{"error":"invalid_client","echo":"hunter2"}"#,
            &ca,
            ErrorKind::Authentication,
            "invalid_client; check the URL",
        ),
        (400, r#"{"error":"hunter2 is wrong"}"#, &ca, ErrorKind::Authentication, "[hidden] is wrong"),
        (200, "<html>", &ca, ErrorKind::Authentication, "without an access_token; check the URL"),
        (503, "", &ca, ErrorKind::Connection, "503"),
        (200, "", &Authority::new(), ErrorKind::Tls, "https.ca.location"),
    ] {
        let (endpoint, _) = endpoint(&ca, status, body);
        let error = Connection::bootstrap(&oidc(&gate, &endpoint, trusted), PATIENCE).unwrap_err();
        assert_error(&error, kind, &["token endpoint", words]);
        assert!(!error.to_string().contains("hunter2"));
    }
    // As advised: the right URL, and its CA in `https.ca.location`.
    let (endpoint, _) = endpoint(&ca, 200, r#"{"access_token":"abc"}"#);
    assert_mended(&gate, oidc(&gate, &endpoint, &ca));
}

#[test]
fn the_endpoints_ca_may_be_inline() {
    let (gate, ca) = (bearer(State::default()), Authority::new());
    let (endpoint, _) = endpoint(&ca, 200, r#"{"access_token":"abc"}"#);
    let (mut config, pem) = (oidc(&gate, &endpoint, &ca), std::fs::read_to_string(ca.file()).unwrap());
    config.set("https.ca.location", "").unwrap().set("https.ca.pem", pem).unwrap();
    assert_delivers(config);
}

#[test]
fn a_silent_endpoint_is_given_up_after_the_read_timeout() {
    let (gate, ca) = (bearer(State::default()), Authority::new());
    let endpoint = Server::start(|mut socket| std::io::copy(&mut socket, &mut std::io::sink()).map(drop));
    let (mut config, url) = (oidc(&gate, &endpoint, &ca), format!("http://{}/token?key=hunter2", endpoint.address));
    config.set(TOKEN_URL, url).unwrap().set("sasl.login.read.timeout.ms", "50").unwrap();
    let error = Connection::bootstrap(&config, PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Connection, &["token endpoint", "timeout"]);
    assert_silent_on(&error, "hunter2");
}

#[test]
fn a_file_or_a_provider_replaces_a_source_of_tokens_that_is_not_built_in() {
    for (key, value) in [
        ("sasl.oauthbearer.grant.type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
        ("sasl.oauthbearer.jwt.retriever.class", "com.example.Retriever"),
        ("sasl.oauthbearer.metadata.authentication.type", "azure_imds"),
        ("sasl.login.callback.handler.class", "com.example.Handler"),
        // Not even a key for tokens.
        ("client.id", "me"),
    ] {
        let (gate, folder) = (bearer(State::default()), Authority::new());
        let error = gate.config(BEARER).set(key, value).and_then(|config| config.validate()).unwrap_err();
        assert_error(&error, ErrorKind::Config, &[TOKEN_URL, "file: URL", "a token provider"]);

        let url = format!("file://{}", folder.save("token", "abc\r\n"));
        assert_mended(&gate, gate.config(&[BEARER, &[(TOKEN_URL, &url)]].concat()));
        assert_eq!(gate.state().logins[0], "n,,\x01auth=Bearer abc\x01\x01");

        let gate = bearer(State { password: Some("Bearer t0"), ..State::default() });
        assert_mended(&gate, counting(&gate, HOUR).0);
    }
}

#[test]
fn a_refused_token_is_replaced() {
    let (gate, folder) = (bearer(State { password: Some("current"), ..State::default() }), Authority::new());
    let config = gate.config(&[BEARER, &[(TOKEN_URL, &format!("file:{}", folder.save("token", "stale")))]].concat());
    assert_error(
        &first_error(config.clone()),
        ErrorKind::Authentication,
        &["check its issuer, audience, scope and expiry"],
    );
    folder.save("token", "current");
    assert_mended(&gate, config);
}

#[cfg(feature = "msk-iam")]
mod msk {
    use base64::prelude::*;

    use super::*;

    /// Static credentials, and no instance metadata, so that the AWS SDK makes no request.
    const AWS: Settings =
        &[("AWS_ACCESS_KEY_ID", "STATIC"), ("AWS_SECRET_ACCESS_KEY", "x"), ("AWS_EC2_METADATA_DISABLED", "true")];

    fn iam(gate: &Gate, settings: Settings) -> Config {
        let properties = "security.protocol=SASL_PLAINTEXT
            sasl.mechanism=AWS_MSK_IAM
            sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;
            sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler";
        gate.config(settings).load_str(properties).unwrap().clone()
    }

    fn assert_signs_for(region: &str, settings: Settings) {
        let gate = bearer(State::default());
        assert_mended(&gate, iam(&gate, settings));
        let login = gate.state().logins[0].clone();
        let url = BASE64_URL_SAFE_NO_PAD.decode(login.trim_end_matches('\x01').rsplit(' ').next().unwrap()).unwrap();
        let (url, scope) = (String::from_utf8(url).unwrap(), format!("%2F{region}%2Fkafka-cluster%2F"));
        assert!(url.contains("X-Amz-Credential=STATIC%2F") && url.contains(&scope), "{url}");
    }

    #[test]
    fn the_token_is_signed_with_the_environments_credentials_for_the_brokers_region() {
        let servers = ("bootstrap.servers", "b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com:9098");
        in_environments(&[AWS], || assert_signs_for("eu-west-1", &[servers]));
    }

    #[test]
    fn a_region_that_the_brokers_names_lack_comes_from_the_variable_that_the_error_names() {
        let with_region = [AWS, &[("AWS_REGION", "ap-south-1")]].concat();
        in_environments(&[AWS, &with_region], || match std::env::var("AWS_REGION") {
            Ok(region) => assert_signs_for(&region, &[]),
            Err(_) => {
                let gate = bearer(State::default());
                assert_error(&first_error(iam(&gate, &[])), ErrorKind::Authentication, &["set AWS_REGION"]);
            }
        });
    }
}
