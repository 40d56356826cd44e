//! An HTTP service that answers once Kafka has the event, and loses nothing when it is told to stop.
//!
//! Try `curl -d 'logged in' http://127.0.0.1:3000/events/user-1`, then Ctrl-C.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use eilbote::{BoxError, ErrorKind, Producer, Record};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (mut config, _cluster) = eilbote_examples::config();
    config.max_block(Duration::from_secs(2));
    let producer = Producer::new(config)?;

    let app = axum::Router::new().route("/events/{key}", post(publish)).with_state(producer.clone());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(stop_signal()?).await?;

    // Records whose clients hung up may still be on their way.
    Ok(producer.close(Duration::from_secs(10)).await?)
}

async fn publish(State(producer): State<Producer>, Path(key): Path<String>, body: Bytes) -> (StatusCode, String) {
    let written = async { producer.send(Record::to("events").key(key).value(&body)).await?.await };
    match written.await {
        Ok(ack) => (StatusCode::CREATED, format!("{ack:?}\n")),
        Err(error) if error.kind() == ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, format!("{error}\n")),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
    })
}
