//! Other clients' keys that eilbote passes over or refuses.

use super::invalid;
use crate::error::Result;

pub(super) struct Foreign {
    /// With spaces between. A `*` at the end stands for anything.
    pub names: &'static str,
    pub librdkafka_only: bool,
    pub treatment: Treatment,
    pub reason: &'static str,
}

pub(super) enum Treatment {
    PassOver,
    /// Refused, unless the value is empty or one of these.
    RefuseUnless(&'static [&'static str]),
}

use Treatment::*;

const fn common(treatment: Treatment, reason: &'static str, names: &'static str) -> Foreign {
    Foreign { names, librdkafka_only: false, treatment, reason }
}

const fn librdkafka(treatment: Treatment, reason: &'static str, names: &'static str) -> Foreign {
    Foreign { names, librdkafka_only: true, treatment, reason }
}

/// The first row that matches counts.
pub(super) static FOREIGN: &[Foreign] = &[
    common(
        RefuseUnless(&["org.apache.kafka.common.serialization.*"]),
        "a Java class cannot run here; Kafka's stock serializers are passed over",
        "key.serializer value.serializer",
    ),
    common(
        RefuseUnless(&[]),
        "a Java class cannot run here",
        "interceptor.classes security.providers ssl.engine.factory.class sasl.login.class",
    ),
    common(RefuseUnless(&["false"]), "two-phase commit is not supported", "transaction.two.phase.commit.enable"),
    common(RefuseUnless(&["false"]), "placement by rack is not supported", "partitioner.rack.aware"),
    common(RefuseUnless(&["TLS", "TLSv1.2", "TLSv1.3"]), "only TLS 1.2 and 1.3 are supported", "ssl.protocol"),
    common(
        RefuseUnless(&[
            "client_credentials",
            "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
        ]),
        "only the client-credentials grant is built in; use a token provider for others",
        "sasl.oauthbearer.grant.type sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.assertion.*",
    ),
    librdkafka(
        RefuseUnless(&["none"]),
        "tokens from instance metadata are not built in; use a token provider",
        "sasl.oauthbearer.metadata.authentication.type",
    ),
    librdkafka(
        RefuseUnless(&[]),
        "OpenSSL's options and librdkafka's plug-ins have no counterpart",
        "ssl.curves.list ssl.sigalgs.list ssl.providers ssl.engine.location ssl.engine.id plugin.library.paths",
    ),
    librdkafka(RefuseUnless(&[]), "put the certificates in a file and set https.ca.location", "https.ca.pem"),
    librdkafka(RefuseUnless(&[]), "use an interceptor to keep records from a topic", "topic.blacklist"),
    librdkafka(RefuseUnless(&["fifo"]), "records always leave in order", "queuing.strategy"),
    librdkafka(
        RefuseUnless(&["false"]),
        "every delivery reports its outcome; enqueue sends without one",
        "delivery.report.only.error",
    ),
    common(
        PassOver,
        "for consumers and admin clients",
        "group.* session.timeout.ms heartbeat.interval.ms partition.assignment.strategy auto.offset.reset \
         enable.auto.commit auto.commit.* max.poll.* fetch.* max.partition.fetch.bytes isolation.level check.crcs \
         exclude.internal.topics key.deserializer value.deserializer default.api.timeout.ms share.* client.rack \
         enable.auto.offset.store enable.partition.eof queued.* offset.store.* coordinator.query.interval.ms \
         consume.callback.max.messages",
    ),
    common(
        PassOver,
        "for the Schema Registry",
        "schema.registry.* basic.auth.* bearer.auth.* auto.register.schemas use.latest.version normalize.schemas \
         key.subject.name.strategy value.subject.name.strategy specific.avro.reader apicurio.registry.*",
    ),
    common(
        PassOver,
        "for the JVM, its metrics, or Kerberos",
        "metric.reporters metrics.* enable.metrics.push auto.include.jmx.reporter config.providers config.providers.* \
         ssl.provider ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation \
         sasl.kerberos.* client.dns.lookup",
    ),
    common(
        PassOver,
        "tokens are checked by the broker, and renewed on eilbote's own schedule",
        "sasl.login.refresh.* sasl.login.retry.* sasl.login.connect.timeout.ms sasl.login.read.timeout.ms \
         sasl.oauthbearer.jwks.* sasl.oauthbearer.expected.* sasl.oauthbearer.clock.skew.seconds \
         sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.jwt.validator.class",
    ),
    common(
        PassOver,
        "tuning for Java's internals",
        "bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy partitioner.availability.timeout.ms \
         metadata.recovery.rebootstrap.trigger.ms",
    ),
    librdkafka(
        PassOver,
        "logging and tuning for librdkafka's internals",
        "debug log_level log.* statistics.interval.ms api.version.* broker.version.fallback broker.address.ttl \
         builtin.features message.copy.max.bytes queue.buffering.max.messages queue.buffering.backpressure.threshold \
         socket.max.fails socket.nagle.disable socket.blocking.max.ms reconnect.backoff.jitter.ms \
         topic.metadata.refresh.fast.* topic.metadata.refresh.sparse topic.metadata.propagation.max.ms \
         sticky.partitioning.linger.ms produce.offset.report enable.random.seed internal.termination.signal \
         ssl.ca.certificate.stores sasl.oauthbearer.method enable.sasl.oauthbearer.unsecure.jwt",
    ),
];

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern.eq_ignore_ascii_case(text), |prefix| text.starts_with(prefix))
}

pub(super) fn find(name: &str) -> Option<&'static Foreign> {
    FOREIGN.iter().find(|row| row.names.split(' ').any(|pattern| matches(pattern, name)))
}

impl Foreign {
    pub fn check(&self, name: &str, value: &str) -> Result<()> {
        let value = value.trim();
        match self.treatment {
            RefuseUnless(allowed) if !value.is_empty() && !allowed.iter().any(|pattern| matches(pattern, value)) => {
                Err(invalid(format!("{name} cannot be honoured as it is set: {}", self.reason)))
            }
            _ => Ok(()),
        }
    }
}
