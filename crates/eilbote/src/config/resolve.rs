//! From what was set to what is in effect: defaults, values that follow from others, and contradictions.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use eilbote_wire::codec::Codec;

use super::address::{self, Rewrites};
use super::key::Key;
use super::keys::*;
use super::secrets::shown;
use super::settings::*;
use super::{Config, invalid, needs_feature};
use crate::error::{Error, Result};

/// Brokers remember this many batches of an idempotent producer.
const IDEMPOTENT_WINDOW: usize = 5;
/// librdkafka's default for `socket.timeout.ms`.
const LIBRDKAFKA_REPLY_MS: f64 = 60_000.0;
/// And for `topic.metadata.refresh.interval.ms`.
const LIBRDKAFKA_REFRESH_MS: f64 = 300_000.0;

/// Reading single values.
impl Config {
    /// What was set for `key`, unless that is nothing.
    pub(super) fn given(&self, key: &Key) -> Option<&str> {
        self.values.get(key.name).map(|value| &*value.text).filter(|text| !text.is_empty())
    }

    /// The value in effect; empty for none.
    pub(super) fn effective(&self, key: &Key) -> Cow<'_, str> {
        match self.values.get(key.name) {
            Some(value) => Cow::Borrowed(&value.text),
            None => self.implied(key).map_or(Cow::Borrowed(key.default), Cow::Owned),
        }
    }

    /// Whether keys that both clients have mean what they mean in librdkafka.
    fn is_librdkafkas(&self) -> bool {
        self.from_librdkafka || (self.given(PARTITIONER).is_some() && !self.has_java_name)
    }

    /// The value of an unset key that follows from other keys.
    fn implied(&self, key: &Key) -> Option<String> {
        let is = |other: &Key| key.name == other.name;
        let number = |key| self.parsed::<f64>(key);
        let in_librdkafka = |key| self.given(key).filter(|_| self.is_librdkafkas()).and_then(|_| number(key));
        let at_least = |floor: f64| Some(floor.max(key.default.parse().ok()?).min(i32::MAX.into()).to_string());
        let growing = [
            (RETRY_BACKOFF, RETRY_BACKOFF_MAX),
            (RECONNECT_BACKOFF, RECONNECT_BACKOFF_MAX),
            (CONNECT_TIMEOUT, CONNECT_TIMEOUT_MAX),
        ];
        if is(IDEMPOTENCE) {
            self.against_idempotence().map(|_| "false".into())
        } else if is(DELIVERY_TIMEOUT) {
            at_least(number(LINGER)? + number(self.reply_timeout_key())?)
        } else if is(SOCKET_TIMEOUT) {
            // librdkafka would wait out the record's whole time. Half of it leaves room for one retry, and no more.
            let delivery = self.given(DELIVERY_TIMEOUT).and_then(|_| number(DELIVERY_TIMEOUT)).filter(|it| *it > 0.0);
            let reply = delivery.map_or(LIBRDKAFKA_REPLY_MS, |millis| LIBRDKAFKA_REPLY_MS.min(millis / 2.0));
            in_librdkafka(REQUEST_TIMEOUT).map(|millis| millis.max(reply).to_string())
        } else if is(METADATA_INTERVAL) {
            // There the age is only that of a cache, and never puts off a refresh.
            in_librdkafka(METADATA_AGE)
                .filter(|age| *age > LIBRDKAFKA_REFRESH_MS)
                .map(|_| LIBRDKAFKA_REFRESH_MS.to_string())
        } else if is(RECONNECT_BACKOFF_MAX) && !self.is_librdkafkas() {
            self.given(RECONNECT_BACKOFF).map(Into::into)
        } else if is(BUFFER_MEMORY) {
            Some(self.parsed::<u64>(BUFFER_KIB)?.saturating_mul(1024).to_string())
        } else if is(PARTITIONER) {
            (self.is_librdkafkas() && self.given(PARTITIONER_CLASS).is_none()).then(String::new)
        } else {
            at_least(number(growing.iter().find(|(_, max)| is(max))?.0)?)
        }
    }

    /// The key that says how long we wait for a reply.
    fn reply_timeout_key(&self) -> &'static Key {
        let has_own = self.is_librdkafkas() && !self.effective(SOCKET_TIMEOUT).is_empty();
        if has_own { SOCKET_TIMEOUT } else { REQUEST_TIMEOUT }
    }

    pub(super) fn parsed<T: FromStr>(&self, key: &Key) -> Option<T> {
        self.effective(key).parse().ok()
    }

    /// The value of a key that has a default.
    pub(super) fn value<T: FromStr + Default>(&self, key: &Key) -> T {
        self.parsed(key).unwrap_or_default()
    }

    pub(super) fn duration(&self, key: &Key) -> Duration {
        Duration::from_micros((self.value::<f64>(key).min(i32::MAX.into()) * 1000.0).round() as u64)
    }

    /// A duration for which zero or less means "never".
    fn limit(&self, key: &Key) -> Option<Duration> {
        Some(self.duration(key)).filter(|limit| !limit.is_zero())
    }

    fn timeout(&self, key: &Key) -> Timeout {
        self.given(key).map_or(Timeout::WithoutProgress(self.duration(key)), |_| Timeout::Fixed(self.duration(key)))
    }

    fn backoff(&self, base: &Key, max: &Key) -> Backoff {
        let max = self.duration(max);
        Backoff { base: self.duration(base).min(max), max }
    }

    /// The name that `key` was set under.
    pub(super) fn name(&self, key: &Key) -> &'static str {
        self.values.get(key.name).map_or(key.name, |value| value.name)
    }

    pub(super) fn contradiction(&self, one: &Key, other: &Key, reason: &str) -> Error {
        let setting = |key| match shown(key, &self.effective(key)) {
            text if text.len() > 80 => self.name(key).to_owned(),
            text => format!("{}={text}", self.name(key)),
        };
        invalid(format!("{} contradicts {}: {reason}", setting(one), setting(other)))
    }
}

/// Putting them together.
impl Config {
    pub(crate) fn settings(&self) -> Result<Settings> {
        self.deferred_error.clone().map_or(Ok(()), Err)?;
        // The typed setters cannot fail, so what they stored is checked here.
        self.values.values().try_for_each(|value| value.key.check(value.name, &value.text).map(drop))?;
        self.check_delivery()?;
        self.check_sizes()?;
        let bootstrap = self.given(BOOTSTRAP).ok_or_else(|| invalid("bootstrap.servers is not set"))?;
        let (key_hash, keyless) = self.placement()?;
        let codec = self.codec()?;
        let request_timeout = self.duration(self.reply_timeout_key());
        Ok(Settings {
            bootstrap: address::parse_list(bootstrap)?,
            client_id: self.value(CLIENT_ID),
            acks: self.acks_in_effect(),
            idempotent: self.value(IDEMPOTENCE),
            transactional: (self.given(TRANSACTIONAL_ID))
                .map(|id| Transactional { id: id.into(), timeout: self.duration(TRANSACTION_TIMEOUT) }),
            after_failure: if self.value(STRICT) { AfterFailure::Halt } else { AfterFailure::Continue },
            retries: self.value(RETRIES),
            max_in_flight: self.parsed(IN_FLIGHT),
            batch_size: self.parsed(BATCH_SIZE).map(|size: usize| size.max(1)),
            batch_records: self.parsed(BATCH_RECORDS).unwrap_or(i32::MAX),
            linger: self.duration(LINGER),
            buffer_memory: self.value(BUFFER_MEMORY),
            buffer_records: self.parsed(BUFFER_RECORDS).filter(|records| *records > 0),
            staging_memory: self.value::<usize>(BUFFER_MEMORY) / 4,
            max_request_size: self.value(REQUEST_SIZE),
            max_block: self.timeout(MAX_BLOCK),
            ack_timeout: self.duration(REQUEST_TIMEOUT),
            request_timeout,
            longest_request_timeout: match self.given(self.reply_timeout_key()) {
                Some(_) => request_timeout,
                None => 4 * request_timeout,
            },
            delivery_timeout: self.limit(DELIVERY_TIMEOUT).map(|_| self.timeout(DELIVERY_TIMEOUT)),
            drop_timeout: self.duration(DROP_TIMEOUT),
            retry_backoff: self.backoff(RETRY_BACKOFF, RETRY_BACKOFF_MAX),
            reconnect_backoff: self.backoff(RECONNECT_BACKOFF, RECONNECT_BACKOFF_MAX),
            connect_timeout: self.backoff(CONNECT_TIMEOUT, CONNECT_TIMEOUT_MAX),
            connection_max_idle: self.limit(MAX_IDLE),
            send_buffer: self.parsed(SEND_BUFFER).filter(|size| *size > 0),
            receive_buffer: self.parsed(RECEIVE_BUFFER).filter(|size| *size > 0),
            codec,
            compression_level: self.compression_level(codec)?,
            key_hash,
            keyless,
            rack: self.preferred_rack()?,
            metadata_max_age: match self.parsed::<f64>(METADATA_INTERVAL) {
                Some(_) => self.limit(METADATA_INTERVAL),
                None => Some(self.duration(METADATA_AGE)),
            },
            metadata_max_idle: self.duration(METADATA_IDLE),
            missing_topic_wait: self.given(TOPIC_WAIT).map(|_| self.duration(TOPIC_WAIT)),
            auto_create_topics: self.value(AUTO_CREATE),
            rebootstrap: self.effective(RECOVERY) == "rebootstrap",
            pin_cluster: self.value(PIN_CLUSTER),
            cluster_id: self.given(CLUSTER_ID).map(Into::into),
            max_response_size: self.value(RESPONSE_SIZE),
            keepalive: self.value(KEEPALIVE),
            ip_version: match &*self.effective(IP_VERSION) {
                "v4" => Some(IpVersion::V4),
                "v6" => Some(IpVersion::V6),
                _ => None,
            },
            rewrites: Rewrites::parse(&self.effective(REWRITE))?,
            tls: self.tls_settings()?,
            sasl: self.sasl_settings()?,
        })
    }

    fn acks_in_effect(&self) -> Acks {
        match &*self.effective(ACKS) {
            "0" => Acks::None,
            "1" => Acks::Leader,
            _ => Acks::All,
        }
    }

    /// The key whose value rules idempotence out.
    fn against_idempotence(&self) -> Option<&'static Key> {
        if self.acks_in_effect() != Acks::All {
            Some(ACKS)
        } else {
            (self.value::<u32>(RETRIES) == 0).then_some(RETRIES)
        }
    }

    fn check_delivery(&self) -> Result<()> {
        let refuse = |one, other, reason| Err(self.contradiction(one, other, reason));
        let transactional = self.given(TRANSACTIONAL_ID).is_some();
        let idempotence = self.given(IDEMPOTENCE);
        match self.against_idempotence() {
            Some(key) if idempotence == Some("true") => {
                refuse(IDEMPOTENCE, key, "idempotence needs acks=all and retries")
            }
            Some(key) if transactional => refuse(TRANSACTIONAL_ID, key, "transactions need acks=all and retries"),
            _ if transactional && idempotence == Some("false") => {
                refuse(TRANSACTIONAL_ID, IDEMPOTENCE, "transactions need idempotence")
            }
            _ if !transactional && self.values.contains_key(TRANSACTIONAL_ID.name) => {
                Err(invalid("transactional.id is set but empty"))
            }
            _ if idempotence == Some("true") && self.value::<usize>(IN_FLIGHT) > IDEMPOTENT_WINDOW => {
                refuse(IDEMPOTENCE, IN_FLIGHT, "brokers remember only five batches")
            }
            _ if self.value(STRICT) && self.acks_in_effect() == Acks::None => {
                refuse(STRICT, ACKS, "without acknowledgements no failure is noticed")
            }
            _ if self.limit(DELIVERY_TIMEOUT).is_some_and(|timeout| timeout <= self.duration(LINGER)) => {
                refuse(DELIVERY_TIMEOUT, LINGER, "records would expire before they are sent")
            }
            _ if self.given(CLUSTER_ID).is_some() && !self.value::<bool>(PIN_CLUSTER) => {
                refuse(CLUSTER_ID, PIN_CLUSTER, "the id would never be checked")
            }
            _ => Ok(()),
        }
    }

    fn check_sizes(&self) -> Result<()> {
        if self.parsed(BUFFER_KIB).is_some_and(|kib: usize| kib * 1024 != self.value::<usize>(BUFFER_MEMORY)) {
            return Err(self.contradiction(BUFFER_MEMORY, BUFFER_KIB, "both give the size of the same buffer"));
        }
        match [CLIENT_ID, TRANSACTIONAL_ID].into_iter().find(|key| self.effective(key).len() > i16::MAX as usize) {
            Some(key) => Err(invalid(format!("{} is longer than Kafka's limit of {} bytes", key.name, i16::MAX))),
            None => Ok(()),
        }
    }

    fn codec(&self) -> Result<Codec> {
        let name = self.effective(COMPRESSION);
        match Codec::ALL.into_iter().find(|codec| codec.name() == name).unwrap_or_default() {
            Codec::Zstd if !cfg!(feature = "zstd") => Err(needs_feature("compression.type=zstd", "zstd")),
            codec => Ok(codec),
        }
    }

    /// The level on Java's scale, which the codecs take.
    fn compression_level(&self, codec: Codec) -> Result<Option<i32>> {
        let librdkafka = self.parsed::<i32>(LEVEL);
        Ok(match codec {
            Codec::None | Codec::Snappy => None,
            Codec::Gzip if self.given(GZIP_LEVEL) == Some("0") => {
                return Err(invalid("compression.gzip.level takes 1 to 9, or -1"));
            }
            Codec::Gzip => {
                self.parsed(GZIP_LEVEL).or(librdkafka.map(|level| if level == 0 { 1 } else { level.min(9) }))
            }
            Codec::Lz4 => self.parsed(LZ4_LEVEL).or(librdkafka.and_then(|level| match level {
                ..3 => None,
                // On Java's scale 9 is the fast compressor.
                9 => Some(10),
                level => Some(level),
            })),
            Codec::Zstd => self.parsed(ZSTD_LEVEL).or(librdkafka.map(|level| if level < 1 { 3 } else { level })),
        })
    }
}
