use std::io::{Read, Write};

use eilbote::client::{Report, Step, check, check_blocking};

use super::gate::{Gate, Server, State};
use super::pki::Authority;
use super::*;

fn report(config: &Config, topics: &[&str]) -> Report {
    finish(check(config, topics, PATIENCE)).unwrap()
}

#[track_caller]
fn assert_fails_once(report: &Report, step: Step, words: &str) {
    let failures: Vec<_> = report.steps.iter().filter(|finding| finding.outcome.is_err()).collect();
    assert!(matches!(&failures[..], [it] if it.step == step && it.to_string().contains(words)), "{report}");
    assert!(report.result().is_err());
}

#[test]
fn a_healthy_cluster_passes_every_step() {
    let ca = Authority::new();
    let gate = Gate::start(State { tls: ca.server("127.0.0.1"), mechanism: Some("PLAIN"), ..State::default() });
    let mut config = gate.config(&[("broker.address.rewrite", &format!("*=localhost:{}", gate.server.address.port()))]);
    let report = report(config.tls_ca(ca.file()).login(eilbote::Mechanism::Plain, "a", "b"), &[TOPIC]);
    report.result().unwrap();
    let steps: Vec<_> = report.steps.iter().map(|finding| finding.step).collect();
    assert_eq!(steps, [Step::Dns, Step::Tcp, Step::Tls, Step::Kafka, Step::Sasl, Step::Metadata, Step::Topic]);
}

#[test]
fn an_advertised_broker_that_cannot_be_reached_is_named() {
    let cluster = cluster(3, 3);
    let first = cluster.bootstrap().split(',').next().unwrap().to_owned();
    cluster.stop_unnoticed(2);
    let report = report(&config(&cluster, &[("bootstrap.servers", &first)]), &[]);
    assert_fails_once(&report, Step::Tcp, "advertised.listeners");
    assert_eq!(report.steps.iter().filter(|finding| finding.step == Step::Metadata).count(), 2);
}

#[test]
fn a_missing_topic_is_named_and_not_created() {
    let cluster = TestCluster::start(1);
    cluster.auto_create_topics(Some(1));
    assert_fails_once(&report(&config(&cluster, &[]), &["absent"]), Step::Topic, "absent does not exist");
    assert_eq!(cluster.partition_count("absent"), None);
}

#[test]
fn another_cluster_is_named() {
    let cluster = cluster(1, 1);
    assert_fails_once(&report(&config(&cluster, &[("cluster.id", "other")]), &[]), Step::Metadata, "not other");
}

#[test]
fn a_missing_login_or_tls_is_put_at_its_step() {
    let gate = Gate::start(State { mechanism: Some("PLAIN"), ..State::default() });
    assert_fails_once(&report(&gate.config(&[]), &[]), Step::Sasl, "needs a login");
    gate.state().tls = Authority::new().server("127.0.0.1");
    assert_fails_once(&report(&gate.config(&[]), &[]), Step::Tls, "this port speaks TLS");
}

#[test]
fn another_protocol_on_the_port_is_named() {
    let answers: [(&[u8], &str); 4] = [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "speaks HTTP"),
        (b"SSH-2.0-x\r\n", "speaks SSH"),
        (b"\x7f\xff\xff\xff", "over the limit"),
        (b"\0\0\0\x02ab", "does not follow Kafka's protocol"),
    ];
    for (answer, words) in answers {
        let server = Server::start(move |mut socket| {
            socket.read_exact(&mut [0])?;
            socket.write_all(answer)?;
            socket.read_to_end(&mut Vec::new()).map(drop)
        });
        assert_fails_once(&report(Config::new().bootstrap_servers(server.address), &[]), Step::Kafka, words);
    }
}

#[test]
fn a_silent_port_runs_into_the_timeout() {
    let server = Server::start(|mut socket| socket.read_to_end(&mut Vec::new()).map(drop));
    let report = check_blocking(Config::new().bootstrap_servers(server.address), &[], Duration::from_millis(100));
    assert_error(&report.unwrap().result().unwrap_err(), ErrorKind::Connection, &["within 100ms"]);
}
