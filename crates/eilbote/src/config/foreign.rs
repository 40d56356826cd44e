//! Other clients' keys that eilbote ignores or refuses.

use super::invalid;
use crate::error::Result;

pub(super) struct Foreign {
    /// Separated by spaces. A `*` at the end of a name matches any suffix.
    pub names: &'static str,
    pub librdkafka_only: bool,
    pub treatment: Treatment,
    pub reason: &'static str,
}

pub(super) enum Treatment {
    Ignore,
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

const SCHEMA_REGISTRY: &str = "schema.registry.* basic.auth.* bearer.auth.* auto.register.schemas use.latest.version \
    normalize.schemas key.subject.name.strategy value.subject.name.strategy specific.avro.reader apicurio.registry.*";
pub(super) const OTHER_TOKEN_SOURCE: &str = "eilbote fetches tokens only with the client-credentials grant; remove \
    the key, then set sasl.oauthbearer.token.endpoint.url to a file: URL that holds your token or, in the library, \
    use a token provider";

/// The first row that matches applies.
pub(super) static FOREIGN: &[Foreign] = &[
    common(
        RefuseUnless(&["org.apache.kafka.common.serialization.*"]),
        "a Java class cannot run here; remove the key and send the bytes that it would make",
        "key.serializer value.serializer",
    ),
    common(
        RefuseUnless(&[]),
        "a Java class cannot run here; remove the key to do without it",
        "interceptor.classes security.providers ssl.engine.factory.class sasl.login.class",
    ),
    common(
        RefuseUnless(&["false"]),
        "two-phase commit is not supported; remove the key to do without it",
        "transaction.two.phase.commit.enable",
    ),
    librdkafka(
        RefuseUnless(&["client_credentials"]),
        OTHER_TOKEN_SOURCE,
        "sasl.oauthbearer.grant.type sasl.oauthbearer.assertion.private.key.pem \
         sasl.oauthbearer.assertion.jwt.template.file",
    ),
    common(
        RefuseUnless(&[
            "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
            "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
        ]),
        OTHER_TOKEN_SOURCE,
        "sasl.oauthbearer.jwt.retriever.class sasl.oauthbearer.assertion.*",
    ),
    librdkafka(RefuseUnless(&["none"]), OTHER_TOKEN_SOURCE, "sasl.oauthbearer.metadata.authentication.type"),
    librdkafka(
        RefuseUnless(&[]),
        "OpenSSL's options and librdkafka's plug-ins have no counterpart; remove the key to do without it",
        "ssl.curves.list ssl.sigalgs.list ssl.providers ssl.engine.location plugin.library.paths",
    ),
    librdkafka(
        RefuseUnless(&[]),
        "topics are not blocked by pattern; remove the key, then leave out the records for those topics or, in the \
         library, use an interceptor that filters them",
        "topic.blacklist",
    ),
    librdkafka(RefuseUnless(&["fifo"]), "records are always sent in order; remove the key", "queuing.strategy"),
    librdkafka(
        RefuseUnless(&["false"]),
        "every delivery reports its outcome; remove the key. In the library, use enqueue to hear only of failures",
        "delivery.report.only.error",
    ),
    librdkafka(
        Ignore,
        "for consumers, or for Kerberos",
        "group.protocol.type auto.commit.enable fetch.wait.max.ms fetch.queue.backoff.ms fetch.message.max.bytes \
         fetch.error.backoff.ms enable.auto.offset.store enable.partition.eof queued.min.messages \
         queued.max.messages.kbytes offset.store.* coordinator.query.interval.ms consume.callback.max.messages \
         sasl.kerberos.principal sasl.kerberos.keytab",
    ),
    librdkafka(
        Ignore,
        "logging and tuning for librdkafka's internals",
        "debug log_level log.queue log.thread.name log.connection.close statistics.interval.ms enabled_events \
         api.version.* broker.version.fallback broker.address.ttl builtin.features message.copy.max.bytes \
         queue.buffering.backpressure.threshold socket.max.fails socket.nagle.disable socket.blocking.max.ms \
         reconnect.backoff.jitter.ms topic.metadata.refresh.fast.* topic.metadata.refresh.sparse \
         metadata.request.timeout.ms enable.sparse.connections produce.offset.report enable.random.seed \
         internal.termination.signal ssl.ca.certificate.stores ssl.engine.id sasl.oauthbearer.method \
         enable.sasl.oauthbearer.unsecure.jwt",
    ),
    common(
        Ignore,
        "for consumers, admin clients and brokers",
        "group.* session.timeout.ms heartbeat.interval.ms partition.assignment.strategy auto.offset.reset \
         enable.auto.commit auto.commit.* max.poll.* fetch.* max.partition.fetch.bytes isolation.level check.crcs \
         exclude.internal.topics key.deserializer value.deserializer default.api.timeout.ms share.* \
         internal.throw.on.fetch.stable.offset.unsupported bootstrap.controllers queued.* log.*",
    ),
    common(Ignore, "for the Schema Registry", SCHEMA_REGISTRY),
    common(
        Ignore,
        "for the JVM, its metrics, or Kerberos",
        "metric.reporters metrics.* enable.metrics.push auto.include.jmx.reporter config.providers config.providers.* \
         ssl.provider ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation \
         sasl.kerberos.* client.dns.lookup",
    ),
    common(
        Ignore,
        "tokens are checked by the broker, and renewed on eilbote's own schedule",
        "sasl.login.refresh.* sasl.login.retry.* sasl.oauthbearer.jwks.* sasl.oauthbearer.expected.* \
         sasl.oauthbearer.allow.unverified.* sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.scope.claim.name \
         sasl.oauthbearer.sub.claim.name sasl.oauthbearer.jwt.validator.class",
    ),
    common(
        Ignore,
        "tuning for Java's internals",
        "bootstrap.resolve.timeout.ms buffer.memory.allocation.strategy partitioner.availability.timeout.ms \
         metadata.recovery.rebootstrap.trigger.ms",
    ),
];

/// What [`Config::require`](super::Config::require) refuses besides the keys of [`FOREIGN`].
pub(super) static NOT_IF_REQUIRED: &[Foreign] = &[
    common(
        RefuseUnless(&[]),
        "no Schema Registry is used, so records stay the bytes that they are; remove the key to accept that",
        SCHEMA_REGISTRY,
    ),
    common(
        RefuseUnless(&["org.apache.kafka.common.serialization.String*", "org.apache.kafka.common.serialization.Byte*"]),
        "a Java class cannot run here, so records stay the bytes that they are; remove the key to accept that",
        "key.serializer value.serializer key.deserializer value.deserializer",
    ),
    common(
        RefuseUnless(&[]),
        "providers fill in only the file that declares them; move it there, with the values that refer to it",
        "config.providers config.providers.*",
    ),
];

/// Java's names that librdkafka lacks, including those that eilbote ignores or refuses.
pub(super) const JAVA_ONLY: &str = "bootstrap.controllers bootstrap.resolve.timeout.ms buffer.memory* \
    compression.gzip.level compression.lz4.level compression.zstd.level config.providers* default.api.timeout.ms \
    exclude.internal.topics fetch.max.wait.ms interceptor.classes internal.throw.* key.deserializer key.serializer \
    max.block.ms max.request.size metadata.cluster.check.enable metadata.max.idle.ms metric.reporters metrics.* \
    partitioner.adaptive.* partitioner.availability.* partitioner.class partitioner.ignore.keys \
    partitioner.rack.aware receive.buffer.bytes sasl.client.* sasl.jaas.config sasl.kerberos.ticket.* sasl.login.* \
    sasl.oauthbearer.allow.* sasl.oauthbearer.assertion.template.file sasl.oauthbearer.clock.* \
    sasl.oauthbearer.expected.* sasl.oauthbearer.header.* sasl.oauthbearer.jwks.* sasl.oauthbearer.jwt.* \
    sasl.oauthbearer.scope.claim.name security.providers send.buffer.bytes share.acquire.mode \
    socket.connection.setup.timeout.max.ms ssl.enabled.protocols ssl.engine.factory.class ssl.keymanager.* \
    ssl.keystore.certificate.chain ssl.keystore.key ssl.keystore.type ssl.protocol ssl.provider ssl.secure.* \
    ssl.trustmanager.* ssl.truststore.* transaction.two.phase.* value.deserializer value.serializer";

pub(super) fn is_java_only(name: &str) -> bool {
    JAVA_ONLY.split(' ').any(|pattern| matches(pattern, name))
}

fn matches(pattern: &str, text: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern.eq_ignore_ascii_case(text), |prefix| text.starts_with(prefix))
}

pub(super) fn find(name: &str) -> Option<&'static Foreign> {
    FOREIGN.iter().find(|row| row.pattern_for(name).is_some())
}

pub(super) fn check_required(name: &str, value: &str) -> Result<()> {
    NOT_IF_REQUIRED.iter().try_for_each(|row| row.check(name, value))
}

impl Foreign {
    fn pattern_for(&self, name: &str) -> Option<&'static str> {
        self.names.split(' ').find(|pattern| matches(pattern, name))
    }

    /// The error shows the pattern instead of the name, since the part that a `*` matched may contain a password.
    pub fn check(&self, name: &str, value: &str) -> Result<()> {
        let value = value.trim();
        match (&self.treatment, self.pattern_for(name)) {
            (RefuseUnless(allowed), Some(name))
                if !value.is_empty() && !allowed.iter().any(|it| matches(it, value)) =>
            {
                Err(invalid(format!("{name} cannot be honoured as it is set: {}", self.reason)))
            }
            _ => Ok(()),
        }
    }
}
