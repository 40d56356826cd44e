//! The advice of TLS and login errors leads to the record in the log. Tokens are in `tokens`, and the files that only
//! OpenSSL makes are in `cargo xtask interop security`.

use std::io::{Write, copy, sink};

use rcgen::date_time_ymd;

use super::gate::{Gate, Server, State};
use super::pki::{Authority, HOST, params, server};
use super::*;

const TLS: (&str, &str) = ("security.protocol", "SSL");

/// Goes from `settings` through each step: the error gives the step's advice, and the step's keys follow it.
#[track_caller]
fn mend(gate: &Gate, settings: Settings, steps: &[(ErrorKind, &str, Settings)]) {
    let mut settings = settings.to_vec();
    for (kind, advice, changes) in steps {
        assert_error(&first_error(gate.config(&settings)), *kind, &[advice]);
        settings.extend_from_slice(changes);
    }
    assert_mended(gate, gate.config(&settings));
}

#[test]
fn tls_on_only_one_side_is_switched_on_or_off() {
    let ca = Authority::new();
    let (file, gate) = (ca.file(), Gate::with_tls(ca.server(HOST)));
    let trust = [("ssl.truststore.location", &*file), ("security.protocol", "PLAINTEXT")];
    mend(&gate, &trust, &[(ErrorKind::Tls, "this port speaks TLS; set security.protocol to SSL", &[TLS])]);
    let advice = "does not speak TLS; set security.protocol to PLAINTEXT";
    mend(&Gate::with_tls(None), &[trust[0], TLS], &[(ErrorKind::Tls, advice, &trust)]);
}

#[test]
fn the_port_of_another_service_is_replaced() {
    for (greeting, advice) in [
        ("HTTP/1.1 400 Bad Request\r\n\r\n", "speaks HTTP, not Kafka's protocol; check the port number"),
        ("SSH-2.0-OpenSSH_9.2\r\n", "speaks SSH, not Kafka's protocol; check the port number"),
    ] {
        let other = Server::start(|mut socket| {
            socket.write_all(greeting.as_bytes()).and_then(|()| copy(&mut socket, &mut sink())).map(drop)
        });
        let (gate, address) = (Gate::with_tls(None), other.address.to_string());
        let mut wrong_port = config(&gate.cluster, &[("bootstrap.servers", &address)]);
        assert_error(&first_error(wrong_port.clone()), ErrorKind::Unsupported, &[advice]);
        let ca = Authority::new();
        let error = first_error(wrong_port.tls_ca(ca.file()).clone());
        assert_error(&error, ErrorKind::Tls, &["does not speak TLS; check the port"]);
        assert_mended(&gate, gate.config(&[]));
    }
}

#[test]
fn the_brokers_ca_is_trusted_and_then_a_client_certificate_is_given() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let gate = Gate::with_tls(server(ca.issue(params(HOST)), Some(&ca)));
    let [(certificate, key), (foreign, foreign_key)] = [&ca, &stranger].map(|ca| ca.issue(params("client")));
    let foreign = stranger.save("client.pem", foreign.pem() + &foreign_key.serialize_pem());
    let (certificate, key) = (ca.save("client.pem", certificate.pem()), ca.save("client.key", key.serialize_pem()));
    let wanted = "wants a client certificate that it trusts; check ssl.keystore.location or ssl.certificate.location";
    mend(
        &gate,
        &[TLS, ("ssl.truststore.location", &stranger.file())],
        &[
            (ErrorKind::Tls, "put that CA in ssl.truststore.location", &[("ssl.truststore.location", &ca.file())]),
            (ErrorKind::Tls, wanted, &[("ssl.keystore.location", &foreign)]),
            (ErrorKind::Tls, wanted, &[("ssl.keystore.location", ""), ("ssl.certificate.location", &certificate)]),
            (ErrorKind::Config, "needs its key in ssl.key.location", &[("ssl.key.location", &key)]),
        ],
    );
}

#[test]
fn the_broker_is_addressed_by_the_name_in_its_certificate() {
    let ca = Authority::new();
    let gate = Gate::with_tls(ca.server("broker.test"));
    gate.cluster.advertise(0, "broker.test:9093");
    let advice = "connect by a name in its subjectAltName";
    let by_name = [("bootstrap.servers", "broker.test:9093")];
    mend(&gate, &[TLS, ("ssl.truststore.location", &ca.file())], &[(ErrorKind::Tls, advice, &by_name)]);
}

#[test]
fn the_brokers_expired_certificate_is_renewed() {
    let (ca, mut expired) = (Authority::new(), params(HOST));
    expired.not_after = date_time_ymd(2001, 1, 1);
    let gate = Gate::with_tls(server(ca.issue(expired), None));
    let config = gate.config(&[]).tls_ca(ca.file()).clone();
    assert_error(&first_error(config.clone()), ErrorKind::Tls, &["not valid now; renew it"]);
    gate.state().tls = ca.server(HOST);
    assert_mended(&gate, config);
}

#[test]
fn a_version_and_a_cipher_suite_that_the_broker_has_are_enabled() {
    let (ca, suites) = (Authority::new(), "ssl.cipher.suites");
    let gate = Gate::with_tls(ca.tls12_server(rustls::CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384));
    let (other, shared) = ("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384");
    mend(
        &gate,
        &[TLS, ("ssl.truststore.location", &ca.file()), ("ssl.enabled.protocols", "TLSv1.3"), (suites, "RC4-MD5")],
        &[
            // The error lists the suites to choose from.
            (ErrorKind::Config, other, &[(suites, other)]),
            (ErrorKind::Config, "contradicts ssl.enabled.protocols", &[(suites, "TLS_AES_128_GCM_SHA256")]),
            (
                ErrorKind::Tls,
                "check ssl.enabled.protocols and ssl.cipher.suites",
                &[("ssl.enabled.protocols", "TLSv1.2"), (suites, other)],
            ),
            (ErrorKind::Tls, "shares no cipher suite", &[(suites, shared)]),
        ],
    );
}

#[test]
fn a_system_without_cas_gets_them_or_a_trust_store() {
    let folder = Authority::new();
    in_environments(&[&[("SSL_CERT_FILE", &folder.save("system.pem", ""))]], || {
        let ca = Authority::new();
        let advice = "no CA certificates; install them, or set ssl.truststore.location";
        let gate = Gate::with_tls(ca.server(HOST));
        mend(&gate, &[TLS], &[(ErrorKind::Config, advice, &[("ssl.truststore.location", &ca.file())])]);

        std::fs::copy(ca.file(), std::env::var("SSL_CERT_FILE").unwrap()).unwrap();
        mend(&Gate::with_tls(ca.server(HOST)), &[TLS], &[]);
    });
}

#[test]
fn a_missing_login_is_added_and_a_needless_one_removed() {
    let (protocol, mechanism) = (("security.protocol", "SASL_PLAINTEXT"), ("sasl.mechanism", "PLAIN"));
    let (user, password) = (("sasl.username", "alice"), ("sasl.password", "hunter2"));
    let gate = Gate::start(State { mechanism: Some("PLAIN"), ..State::default() });
    let advice = "needs a login; set security.protocol to SASL_SSL or SASL_PLAINTEXT, and sasl.mechanism to PLAIN";
    mend(
        &gate,
        &[],
        &[
            (ErrorKind::Authentication, advice, &[protocol, mechanism]),
            (ErrorKind::Config, "PLAIN needs sasl.username", &[user]),
            (ErrorKind::Config, "PLAIN needs sasl.password", &[password]),
        ],
    );

    let (open, advice) = (Gate::with_tls(None), "takes no login; set security.protocol to SSL or PLAINTEXT");
    let steps = [(ErrorKind::Authentication, advice, &[("security.protocol", "PLAINTEXT")][..])];
    mend(&open, &[protocol, mechanism, user, password], &steps);
    assert!(open.state().logins.is_empty(), "the password was sent");
}

#[test]
fn the_mechanism_and_then_the_password_are_corrected() {
    let gate = Gate::start(State { mechanism: Some("PLAIN"), password: Some("hunter2"), ..State::default() });
    let login = [("security.protocol", "SASL_PLAINTEXT"), ("sasl.username", "alice"), ("sasl.password", "wrong")];
    let (handler, token) = ("sasl.client.callback.handler.class", ("sasl.oauthbearer.config", "principal=alice"));
    mend(
        &gate,
        &[&login[..], &[("sasl.mechanism", "OAUTHBEARER"), token]].concat(),
        &[
            (
                ErrorKind::Authentication,
                "set sasl.mechanism to PLAIN",
                &[("sasl.mechanism", "PLAIN"), (handler, "com.example.Vault")],
            ),
            (ErrorKind::Config, "cannot run here; remove the key", &[(handler, "")]),
            (ErrorKind::Authentication, "check user name and password", &[("sasl.password", "hunter2")]),
        ],
    );
    assert!(gate.state().logins.iter().all(|login| login.starts_with("\0alice")), "the token was sent");
}
