use eilbote::Mechanism;

use super::gate::{Gate, State};
use super::*;

fn plain(state: State) -> Gate {
    Gate::start(State { mechanism: Some("PLAIN"), ..state })
}

fn alice(gate: &Gate, settings: Settings) -> Config {
    gate.config(settings).login(Mechanism::Plain, "alice", "hunter2").clone()
}

#[test]
fn a_wrong_password_is_named_without_showing_it_and_does_not_end_the_producer() {
    let gate =
        plain(State { refusals: (0..10_000).map(|number| (number, "Invalid password")).collect(), ..State::default() });
    let producer = Producer::new(alice(&gate, &[])).unwrap();
    let error = deliver(&producer, record(0)).unwrap_err();
    assert_error(&error, ErrorKind::Authentication, &["alice", "Invalid password"]);
    assert!(!format!("{error:?} {producer:?}").contains("hunter2"));
    gate.state().refusals.clear();
    eventually(|| deliver(&producer, record(0)).is_ok());
    assert_eq!(gate.state().logins[0], "\0alice\0hunter2");
}

#[test]
fn a_password_that_the_broker_repeats_is_hidden() {
    let gate =
        plain(State { refusals: (0..10_000).map(|number| (number, "hunter2 is wrong")).collect(), ..State::default() });
    assert_error(&first_error(alice(&gate, &[])), ErrorKind::Authentication, &["[hidden] is wrong"]);
}

#[test]
fn a_limit_on_new_connections_is_waited_out() {
    let gate = plain(State {
        refusals: (0..3).map(|number| (number, "[id]: Too many connects")).collect(),
        ..State::default()
    });
    assert_delivers(alice(&gate, &[]));
}

/// Keeps several requests in flight until `enough`, and checks that each record arrived once and in order.
fn load(gate: &Gate, enough: impl Fn(&State) -> bool) -> Producer {
    let producer = Producer::new(alice(gate, &[ONE_RECORD_PER_BATCH])).unwrap();
    let mut sent = 0;
    eventually(|| {
        (sent..sent + 10).for_each(|number| producer.enqueue_blocking(record(number)).unwrap());
        sent += 10;
        finish(producer.flush()).unwrap();
        enough(&gate.state())
    });
    assert_eq!(values(&gate.cluster, 0), numbers(0..sent));
    producer
}

#[test]
fn renewals_disturb_no_request_and_always_have_work_between_them() {
    for lifetime_ms in [1, 20] {
        let gate = plain(State { lifetime_ms, ..State::default() });
        assert_eq!(load(&gate, |state| state.renewals > 20).stats().retries, 0);
        // Only a connection's first login can be over before it has work.
        let state = gate.state();
        assert!(
            state.idle_renewals <= state.logins.len().saturating_sub(state.renewals) + 1,
            "{} idle",
            state.idle_renewals
        );
    }
}

#[test]
fn a_refused_renewal_leads_to_a_new_connection() {
    let gate = plain(State { lifetime_ms: 20, ..State::default() });
    let producer = load(&gate, |state| state.renewals > 0);
    // All connections are open by now, so the next login is a renewal.
    let (refused, connections) = {
        let mut state = gate.state();
        let next = state.logins.len();
        state.refusals.push((next, "Cannot change principals during re-authentication"));
        (next, state.connections)
    };
    eventually(|| deliver(&producer, record("x")).is_ok() && gate.state().logins.len() > refused);
    let connection = gate.state().login_connections[refused];
    assert!(connection < connections, "the refused login was no renewal");

    eventually(|| {
        deliver(&producer, record("x")).unwrap();
        let state = gate.state();
        state.ended.contains(&connection) && state.login_connections.iter().any(|it| *it >= connections)
    });
    assert!(!gate.state().login_connections[refused + 1..].contains(&connection));
    assert_eq!(producer.stats().written, gate.cluster.end_offset(TOPIC, 0) as u64);
    assert_eq!(producer.stats().not_written + producer.stats().possibly_written, 0);
}
