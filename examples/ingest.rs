//! An HTTP ingest service with a readiness probe, which sheds load instead of queueing requests.
//!
//! Try `curl -i http://127.0.0.1:3000/ready` and `curl -i -d 'logged in' http://127.0.0.1:3000/events/user-1`.

use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use eilbote::{BoxError, Config, Error, ErrorKind, Fate, Producer, Record};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (config, _cluster) = eilbote_examples::config();
    let producer = producer(config)?;
    // A wrong address or password should stop the service at its start.
    producer.ready().await?;

    let routes = Router::new().route("/ready", get(ready)).route("/events/{key}", post(publish));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on {}", listener.local_addr()?);
    let server = axum::serve(listener, routes.with_state(producer.clone()));
    server.with_graceful_shutdown(async { _ = tokio::signal::ctrl_c().await }).await?;
    Ok(producer.close(Duration::from_secs(10)).await?)
}

/// No request waits longer than five seconds, and all that wait hold 8 MiB at most.
fn producer(mut config: Config) -> eilbote::Result<Producer> {
    config.set("delivery.timeout.ms", "5000")?.set("buffer.memory", "8388608")?;
    Producer::new(config)
}

async fn ready(State(producer): State<Producer>) -> (StatusCode, String) {
    let health = producer.health();
    let status = if health.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, health.last_error.map_or_else(|| format!("{:?}\n", health.state), |error| format!("{error}\n")))
}

async fn publish(State(producer): State<Producer>, Path(key): Path<String>, body: Bytes) -> (StatusCode, String) {
    // `try_send` never waits for room, so a full buffer is answered at once.
    let written = async { producer.try_send(Record::to("events").key(key).value(&body))?.await };
    match written.await {
        Ok(ack) => (StatusCode::CREATED, format!("{ack:?}\n")),
        Err(error) => (status_of(&error), format!("{error}\n")),
    }
}

fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        // The client cannot know whether the event is stored, and sending it again may repeat it.
        _ if error.fate() == Fate::PossiblyWritten => StatusCode::GATEWAY_TIMEOUT,
        ErrorKind::BufferFull => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

#[tokio::test]
async fn it_is_ready_with_its_cluster_and_sheds_what_does_not_fit() {
    use eilbote_broker::{ApiKey, TestCluster};

    let cluster = TestCluster::start(1);
    let producer = producer(Config::new().bootstrap_servers(cluster.bootstrap()).clone()).unwrap();
    let send = async |len| publish(State(producer.clone()), Path("k".into()), vec![0; len].into()).await.0;
    producer.ready().await.unwrap();
    assert_eq!(ready(State(producer.clone())).await.0, StatusCode::OK);
    assert_eq!((send(1).await, send(2 << 20).await), (StatusCode::CREATED, StatusCode::PAYLOAD_TOO_LARGE));

    cluster.on(ApiKey::Produce).hold();
    while producer.try_enqueue(Record::to("events").key("k").value(&[0; 1000])).is_ok() {}
    assert_eq!(send(100_000).await, StatusCode::TOO_MANY_REQUESTS);
    _ = producer.close(Duration::ZERO).await;
    assert_eq!(ready(State(producer.clone())).await.0, StatusCode::SERVICE_UNAVAILABLE);
}
