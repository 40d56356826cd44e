//! Typed ways to set the common keys.

use std::path::Path;
use std::time::Duration;

use eilbote_wire::codec::Codec;

use super::key::Key;
use super::keys::*;
use super::{Acks, Config, TokenProvider, Value};
use crate::Token;
use crate::error::BoxError;

/// A SASL mechanism that takes a user name and a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// `PLAIN`: the password itself is sent, so use it with TLS.
    Plain,
    /// `SCRAM-SHA-256`.
    ScramSha256,
    /// `SCRAM-SHA-512`.
    ScramSha512,
}

/// Typed setters. A value out of range is reported when the configuration is used.
impl Config {
    fn put(&mut self, key: &'static Key, value: impl ToString) -> &mut Self {
        self.values.insert(key.name, Value { key, name: key.name, text: value.to_string() });
        self
    }

    fn put_millis(&mut self, key: &'static Key, duration: Duration) -> &mut Self {
        self.put(key, duration.as_micros() as f64 / 1000.0)
    }

    /// `bootstrap.servers`: brokers to ask first, as `host:port` with commas between.
    pub fn bootstrap_servers(&mut self, servers: impl ToString) -> &mut Self {
        self.put(BOOTSTRAP, servers)
    }

    /// `client.id`: the name that brokers log, and apply quotas to.
    pub fn client_id(&mut self, id: &str) -> &mut Self {
        self.put(CLIENT_ID, id)
    }

    /// `acks`: who must have a record before it counts as written.
    pub fn acks(&mut self, acks: Acks) -> &mut Self {
        self.put(ACKS, acks as i16)
    }

    /// `compression.type`.
    pub fn compression(&mut self, codec: Codec) -> &mut Self {
        self.put(COMPRESSION, codec)
    }

    /// `linger.ms`: how long a batch waits for more records.
    pub fn linger(&mut self, linger: Duration) -> &mut Self {
        self.put_millis(LINGER, linger)
    }

    /// `batch.size`: the most bytes in a batch.
    pub fn batch_size(&mut self, bytes: usize) -> &mut Self {
        self.put(BATCH_SIZE, bytes)
    }

    /// `buffer.memory`: the most bytes held for unacknowledged records.
    pub fn buffer_memory(&mut self, bytes: usize) -> &mut Self {
        self.values.remove(BUFFER_KIB.name);
        self.put(BUFFER_MEMORY, bytes)
    }

    /// `max.request.size`: the most bytes in a request, and so in a record.
    pub fn max_request_size(&mut self, bytes: usize) -> &mut Self {
        self.put(REQUEST_SIZE, bytes)
    }

    /// `max.block.ms`: a hard limit on how long a send may wait for metadata and memory together.
    pub fn max_block(&mut self, limit: Duration) -> &mut Self {
        self.put_millis(MAX_BLOCK, limit)
    }

    /// `request.timeout.ms`: how long a broker may take over one request, also in librdkafka's settings.
    pub fn request_timeout(&mut self, limit: Duration) -> &mut Self {
        self.put_millis(SOCKET_TIMEOUT, limit).put_millis(REQUEST_TIMEOUT, limit)
    }

    /// `delivery.timeout.ms`: a hard limit, after which a record fails for good. Zero means never.
    pub fn delivery_timeout(&mut self, limit: Duration) -> &mut Self {
        self.put_millis(DELIVERY_TIMEOUT, limit)
    }

    /// `drop.timeout.ms`: how long dropping the producer may block to deliver.
    pub fn drop_timeout(&mut self, limit: Duration) -> &mut Self {
        self.put_millis(DROP_TIMEOUT, limit)
    }

    /// `enable.strict.mode`: nothing lands on a partition behind a failed record until the caller resumes it.
    pub fn strict_mode(&mut self) -> &mut Self {
        self.put(STRICT, true)
    }

    /// `transactional.id`: names a transactional producer across restarts.
    pub fn transactional_id(&mut self, id: &str) -> &mut Self {
        self.put(TRANSACTIONAL_ID, id)
    }

    /// Switches TLS on. Brokers are checked against the system's CAs.
    pub fn tls(&mut self) -> &mut Self {
        self.put(PROTOCOL, if self.effective(PROTOCOL).starts_with("SASL") { "SASL_SSL" } else { "SSL" })
    }

    /// Switches TLS on, and trusts the CAs in this file or folder in place of the system's.
    pub fn tls_ca(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.tls().put(TRUSTSTORE, path.as_ref().display())
    }

    /// Switches mutual TLS on, with the client's certificate chain and key in these PEM files.
    pub fn tls_identity(&mut self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> &mut Self {
        self.tls().put(CERTIFICATE, certificate.as_ref().display()).put(PRIVATE_KEY, key.as_ref().display())
    }

    fn sasl(&mut self, mechanism: &str) -> &mut Self {
        let protocol = if self.effective(PROTOCOL).ends_with("SSL") { "SASL_SSL" } else { "SASL_PLAINTEXT" };
        self.put(PROTOCOL, protocol).put(MECHANISM, mechanism)
    }

    /// Logs in with a password. This does not switch [TLS](Self::tls) on.
    pub fn login(&mut self, mechanism: Mechanism, user: &str, password: &str) -> &mut Self {
        self.values.remove(JAAS.name);
        let name = match mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        self.sasl(name).put(USERNAME, user).put(PASSWORD, password)
    }

    /// Logs in by OAUTHBEARER with the tokens that `provider` returns. This does not switch [TLS](Self::tls) on.
    ///
    /// All connections share a token, and a new one is asked for when two thirds of its lifetime have passed.
    /// The future runs on a thread of eilbote's, outside any runtime. One that needs tokio is handed over with
    /// `handle.spawn(..).await?`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # async fn ask_vault() -> std::io::Result<String> { Ok(String::new()) }
    /// let mut config = eilbote::Config::new();
    /// config.tls().token_provider(|| async { Ok(eilbote::Token::new(ask_vault().await?, Duration::from_secs(3600))) });
    /// ```
    pub fn token_provider<F>(&mut self, provider: impl Fn() -> F + Send + Sync + 'static) -> &mut Self
    where
        F: Future<Output = Result<Token, BoxError>> + 'static,
    {
        self.token_provider = Some(TokenProvider::new(provider));
        self.sasl("OAUTHBEARER")
    }
}
