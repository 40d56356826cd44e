use std::sync::atomic::{AtomicBool, Ordering};

use eilbote::client::Connection;
use rcgen::{CertificateRevocationListParams, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd};

use super::gate::Gate;
use super::pki::{Authority, HOST, params, self_signed, server};
use super::*;

fn trusting(gate: &Gate, ca: &Authority, settings: Settings) -> Config {
    gate.config(settings).tls_ca(ca.file()).clone()
}

#[test]
fn large_records_pass_through_tls_and_small_socket_buffers_intact() {
    let ca = Authority::new();
    let gate = Gate::with_tls(ca.server(HOST));
    let producer = Producer::new(trusting(&gate, &ca, &[("send.buffer.bytes", "20000")])).unwrap();
    let sent: Vec<_> = (0..8).map(|number| format!("{number},").repeat(300_000)).collect();
    sent.iter().for_each(|value| producer.enqueue_blocking(record(value)).unwrap());
    finish(producer.flush()).unwrap();
    assert!(values(&gate.cluster, 0) == sent);
}

#[test]
fn a_certificate_for_another_host_is_refused_unless_names_go_unchecked() {
    let ca = Authority::new();
    let gate = Gate::with_tls(ca.server("elsewhere.test"));
    assert_error(&first_error(trusting(&gate, &ca, &[])), ErrorKind::Tls, &["another host", "elsewhere.test"]);
    assert_delivers(trusting(&gate, &ca, &[("ssl.endpoint.identification.algorithm", "")]));
}

#[test]
fn an_unknown_ca_is_refused_even_if_names_go_unchecked() {
    let (gate, other) = (Gate::with_tls(Authority::new().server("elsewhere.test")), Authority::new());
    let no_names = trusting(&gate, &other, &[("ssl.endpoint.identification.algorithm", "none")]);
    assert_error(&first_error(no_names), ErrorKind::Tls, &["unknown CA", "ssl.truststore.location"]);
    assert_delivers(trusting(&gate, &other, &[("enable.ssl.certificate.verification", "false")]));
}

#[test]
fn a_rewritten_address_is_checked_by_its_original_name() {
    let ca = Authority::new();
    let gate = Gate::with_tls(ca.server("broker.test"));
    let open = |address: &str| Connection::open(&trusting(&gate, &ca, &[]), &address.parse().unwrap(), PATIENCE);
    open("broker.test:1").unwrap();
    assert_error(
        &open("other.test:1").unwrap_err(),
        ErrorKind::Tls,
        &["other.test:1 (dialled as 127.0.0.1:", "another host"],
    );
}

#[test]
fn a_self_signed_certificate_counts_only_if_it_is_trusted_current_and_for_this_host() {
    let folder = Authority::new();
    let attempt = |host, last_year, trusted: bool| {
        let (mut params, key) = (self_signed(host), KeyPair::generate().unwrap());
        params.not_after = date_time_ymd(last_year, 1, 1);
        let certificate = params.self_signed(&key).unwrap();
        let trust = if trusted { folder.save("own.pem", certificate.pem()) } else { folder.file() };
        let gate = Gate::with_tls(server((certificate, key), None));
        Connection::bootstrap(gate.config(&[]).tls_ca(trust), PATIENCE).map(drop)
    };
    attempt(HOST, 4000, true).unwrap();
    assert_error(&attempt(HOST, 4000, false).unwrap_err(), ErrorKind::Tls, &["unknown CA"]);
    assert_error(&attempt(HOST, 2001, true).unwrap_err(), ErrorKind::Tls, &["not valid now"]);
    assert_error(&attempt("elsewhere.test", 4000, true).unwrap_err(), ErrorKind::Tls, &["another host"]);
}

#[test]
fn a_revoked_certificate_is_refused() {
    let (ca, mut params) = (Authority::new(), params(HOST));
    params.serial_number = Some(7.into());
    let gate = Gate::with_tls(server(ca.issue(params), None));
    let revoking = |serial: u64| {
        let revocation_time = date_time_ymd(2020, 1, 1);
        let list = CertificateRevocationListParams {
            this_update: revocation_time,
            next_update: date_time_ymd(4000, 1, 1),
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![RevokedCertParams {
                serial_number: serial.into(),
                revocation_time,
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        let path = ca.save("crl.pem", list.signed_by(&ca.issuer).unwrap().pem().unwrap());
        trusting(&gate, &ca, &[("ssl.crl.location", &path)])
    };
    assert_delivers(revoking(8));
    assert_error(&first_error(revoking(7)), ErrorKind::Tls, &["revoked"]);
}

#[test]
fn a_port_that_only_hangs_up_is_no_verdict_on_the_settings() {
    let (ca, rude) = (Authority::new(), gate::Server::start(|_| Ok(())));
    let error =
        Connection::bootstrap(Config::new().bootstrap_servers(rude.address).tls_ca(ca.file()), PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Connection, &["TLS handshake was cut off"]);
}

#[test]
fn a_tls_port_that_drops_one_handshake_is_no_verdict_on_the_settings() {
    let (ca, has_dropped) = (Authority::new(), AtomicBool::new(false));
    let tls = ca.server(HOST);
    let restarting = gate::Server::start(move |socket| {
        if has_dropped.swap(true, Ordering::SeqCst) {
            let mut stream = gate::secured(socket.try_clone()?, tls.clone());
            // Reading plaintext makes it send its alert, which a reset must not overtake.
            stream.read_exact(&mut [0]).unwrap_err();
            std::io::copy(&mut &socket, &mut std::io::sink())?;
        }
        Ok(())
    });
    let config = Config::new().bootstrap_servers(restarting.address).tls_ca(ca.file()).clone();
    let error = Connection::bootstrap(&config, PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Connection, &["TLS handshake was cut off"]);
}

#[test]
fn renewed_files_are_read_for_the_next_connection_and_broken_ones_are_not() {
    let ca = Authority::new();
    let gate = Gate::with_tls(server(ca.issue(params(HOST)), Some(&ca)));
    assert_error(&first_error(trusting(&gate, &ca, &[])), ErrorKind::Tls, &["wants a client certificate"]);

    let save = |last_year| {
        let mut params = params("client");
        params.not_after = date_time_ymd(last_year, 1, 1);
        let (certificate, key) = ca.issue(params);
        ca.save("client.pem", certificate.pem() + &key.serialize_pem())
    };
    let config = trusting(&gate, &ca, &[("ssl.keystore.location", &save(2001))]);
    let producer = Producer::new(config.clone()).unwrap();
    assert_error(&deliver(&producer, record(0)).unwrap_err(), ErrorKind::Tls, &["CertificateExpired"]);
    save(4000);
    eventually(|| deliver(&producer, record(1)).is_ok());

    let mut connection = Connection::bootstrap(&config, PATIENCE).unwrap();
    ca.save("client.pem", "-----BEGIN CERT");
    gate.cluster.stop_unnoticed(0);
    connection.find_topic(TOPIC).unwrap_err();
    gate.cluster.restart(0);
    connection.find_topic(TOPIC).unwrap();
}

#[test]
fn unusable_files_are_named_when_the_producer_is_created() {
    let ca = Authority::new();
    let (certificate, key) = ca.issue(params("client"));
    let stranger = KeyPair::generate().unwrap().serialize_pem();
    let huge_jks = [&[0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2][..], &[0xff; 60]].concat();
    let cases: [(&str, Vec<u8>, &str); 7] = [
        ("ssl.truststore.location", "hello".into(), "not PEM, JKS or PKCS#12"),
        ("ssl.truststore.location", certificate.der().to_vec(), "not PEM, JKS or a PKCS#12"),
        ("ssl.truststore.location", key.serialize_pem().into(), "no certificate"),
        ("ssl.truststore.location", huge_jks, "damaged"),
        ("ssl.keystore.location", certificate.pem().into(), "no private key"),
        ("ssl.keystore.location", key.serialize_pem().into(), "no certificate"),
        ("ssl.keystore.location", (certificate.pem() + &stranger).into(), "does not belong"),
    ];
    let mut base = Config::new();
    base.bootstrap_servers("127.0.0.1:1").tls_ca(ca.file());
    for (setting, contents, words) in cases {
        let path = ca.save("store", contents);
        let error = Producer::new(base.clone().set(setting, &path).unwrap().clone()).unwrap_err();
        assert_error(&error, ErrorKind::Config, &[setting, &path, words]);
    }
    assert_error(
        &Producer::new(base.tls_ca("absent.pem").clone()).unwrap_err(),
        ErrorKind::Config,
        &["cannot read absent.pem"],
    );
}

#[test]
fn pem_is_read_however_it_was_saved() {
    let ca = Authority::new();
    let (gate, pem) = (Gate::with_tls(ca.server(HOST)), ca.issuer.pem());
    for line_end in ["\n", "\r\n", " ", "\\n", ""] {
        assert_delivers(gate.config(&[("ssl.truststore.certificates", &pem.replace('\n', line_end))]).tls().clone());
    }
    let file = ca.save("ca.crt", format!("\u{feff}Bag Attributes\r\n  name: ca\r\n{}", pem.replace('\n', "\r\n")));
    assert_delivers(gate.config(&[]).tls_ca(&file).clone());
    assert_delivers(gate.config(&[]).tls_ca(std::path::Path::new(&file).parent().unwrap()).clone());
}
