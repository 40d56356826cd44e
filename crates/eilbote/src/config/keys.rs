//! The table of keys. It drives parsing, [`Config::entries`](super::Config::entries) and docs/configuration.md.

use super::key::Key;
use super::key::Kind::*;

/// A row reads `CONSTANT "name" ["librdkafka's own names"] kind = "default": "meaning";`.
macro_rules! table {
    ($($group:literal {
        $($id:ident $name:literal $([$($librdkafka:literal),+])? ($kind:expr) $(= $default:literal)?: $doc:literal;)+
    })+) => {
        $($(pub(super) static $id: &Key = &Key {
            name: $name,
            librdkafka: &[$($($librdkafka),+)?],
            kind: $kind,
            default: concat!($($default)?),
            doc: $doc,
        };)+)+
        pub(super) static GROUPS: &[(&str, &[&Key])] = &[$(($group, &[$($id),+])),+];
    };
}

const I32: i64 = i32::MAX as i64;
const BYTES: i64 = isize::MAX as i64;
const STORE_TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];

table! {
    "Cluster" {
        BOOTSTRAP "bootstrap.servers" ["metadata.broker.list"] (Addresses):
            "Brokers to ask first, as host:port with commas between. Required. The port defaults to 9092.";
        CLIENT_ID "client.id" (Text) = "eilbote": "The name that brokers log, and apply quotas to.";
        CLUSTER_ID "cluster.id" (Text): "The cluster to expect. Unset, it is the first one that answers.";
        PIN_CLUSTER "metadata.cluster.check.enable" (Bool) = "true": "Refuse brokers of any other cluster.";
        REWRITE "broker.address.rewrite" (Rewrites):
            "Rules from=to, with commas between, that dial another address than the advertised one.";
        AUTO_CREATE "allow.auto.create.topics" (Bool) = "true": "Ask brokers to create a topic that is missing.";
        METADATA_AGE "metadata.max.age.ms" (Millis(0)) = "300000": "Refresh metadata that is this old.";
        METADATA_INTERVAL "topic.metadata.refresh.interval.ms" ["topic.metadata.refresh.interval.ms"] (Millis(-1)):
            "Takes the place of metadata.max.age.ms. With 0 or -1, only errors cause a refresh.";
        METADATA_IDLE "metadata.max.idle.ms" (Millis(0)) = "300000":
            "Forget a topic that is unused, and a broker that is gone, for this long.";
        TOPIC_WAIT "topic.metadata.propagation.max.ms" ["topic.metadata.propagation.max.ms"] (Millis(0)):
            "Fail a record whose topic does not exist after this long, if no other timeout ends it sooner.";
        RECOVERY "metadata.recovery.strategy" (OneOf(&["rebootstrap", "none"])) = "rebootstrap":
            "Whether to go back to bootstrap.servers when no known broker answers.";
    }
    "Delivery" {
        ACKS "acks" ["request.required.acks"] (OneOf(&["all", "-1", "1", "0"])) = "all":
            "Who must have a record before it counts as written: all replicas in sync, the leader, or nobody.";
        IDEMPOTENCE "enable.idempotence" (Bool) = "true":
            "Retries make no duplicates. Unless set, it is off when acks is 0 or 1, or retries is 0.";
        RETRIES "retries" ["message.send.max.retries"] (Int(0, I32)) = "2147483647": "How often a batch is sent again.";
        DELIVERY_TIMEOUT "delivery.timeout.ms" ["message.timeout.ms"] (Millis(0)) = "120000":
            "Fail a record after this long; 0 for never. Unless set, it counts only while the partition is refused or \
             has no leader, or its broker acknowledges nothing, and is at least linger plus request timeout.";
        REQUEST_TIMEOUT "request.timeout.ms" (Millis(1)) = "30000":
            "How long a broker may take over one request. Unless set, a large one that timed out gets up to four times \
             that. In librdkafka's settings it only limits the broker's wait for its followers.";
        SOCKET_TIMEOUT "socket.timeout.ms" ["socket.timeout.ms"] (Millis(1)):
            "How long to wait for a reply, in place of request.timeout.ms. In librdkafka's settings that give only \
             that key, it is at least 60000 or half of a delivery.timeout.ms that is set, whichever is less.";
        RETRY_BACKOFF "retry.backoff.ms" (Millis(0)) = "100": "The first wait before a retry. It doubles each time.";
        RETRY_BACKOFF_MAX "retry.backoff.max.ms" (Millis(0)) = "1000": "The longest wait before a retry.";
        STRICT "enable.strict.mode" ["enable.gapless.guarantee"] (Bool) = "false":
            "Nothing lands on a partition behind a failed record until the caller resumes it.";
        DROP_TIMEOUT "drop.timeout.ms" (Millis(0)) = "30000": "How long dropping the producer may block to deliver.";
        TRANSACTIONAL_ID "transactional.id" (Text): "Names a transactional producer across restarts.";
        TRANSACTION_TIMEOUT "transaction.timeout.ms" (Millis(1)) = "60000":
            "The broker aborts a transaction that stays open this long.";
    }
    "Batches and memory" {
        LINGER "linger.ms" ["queue.buffering.max.ms"] (Millis(0)) = "5": "How long a batch waits for more records.";
        BATCH_SIZE "batch.size" (Int(0, I32)):
            "The most bytes in a batch. Unset, a batch grows for as long as it could not be sent anyway.";
        BATCH_RECORDS "batch.num.messages" ["batch.num.messages"] (Int(1, I32)): "The most records in a batch.";
        REQUEST_SIZE "max.request.size" ["message.max.bytes"] (Int(1, I32)) = "1048576":
            "The most bytes in a request, and so in a record.";
        BUFFER_MEMORY "buffer.memory" (Int(1, BYTES)) = "33554432": "The most bytes held for unacknowledged records.";
        BUFFER_KIB "queue.buffering.max.kbytes" ["queue.buffering.max.kbytes"] (Int(1, BYTES / 1024)):
            "The same as buffer.memory, in KiB.";
        BUFFER_RECORDS "queue.buffering.max.messages" ["queue.buffering.max.messages"] (Int(0, I32)):
            "The most unacknowledged records. Unset or 0, only their bytes count.";
        MAX_BLOCK "max.block.ms" (Millis(0)) = "60000":
            "How long a send may wait for metadata and memory. Unless set, it starts again whenever the queue moves.";
        IN_FLIGHT "max.in.flight.requests.per.connection" ["max.in.flight"] (Int(1, I32)):
            "The most unanswered requests on a connection. Unset, it follows the load.";
        COMPRESSION "compression.type" ["compression.codec"] (OneOf(&["none", "gzip", "snappy", "lz4", "zstd"]))
            = "none": "How batches are compressed.";
        GZIP_LEVEL "compression.gzip.level" (Int(-1, 9)): "The level for gzip: 1 to 9, or -1 for zlib's default.";
        LZ4_LEVEL "compression.lz4.level" (Int(1, 17)): "The level for lz4. As in Java, 9 is the fast compressor and any other the thorough one.";
        ZSTD_LEVEL "compression.zstd.level" (Int(-131072, 22)): "The level for zstd.";
        LEVEL "compression.level" ["compression.level"] (Int(-1, 12)):
            "librdkafka's level for a codec whose own key is unset; -1 for its default. With lz4, 3 and above are the \
             thorough compressor.";
    }
    "Partitioning" {
        PARTITIONER "partitioner" ["partitioner"] (OneOf(&[
            "murmur2_random", "murmur2", "consistent_random", "consistent", "fnv1a_random", "fnv1a", "random",
        ])) = "murmur2_random":
            "How keys are placed: murmur2_random is Java's way, consistent_random is librdkafka's.";
        KEYLESS "partitioner.keyless" (OneOf(&["sticky", "round_robin"])) = "sticky":
            "Records without a key go to one partition for a while, or each to the next.";
        STICKY_TIME "sticky.partitioning.linger.ms" ["sticky.partitioning.linger.ms"] (Millis(0)):
            "Records without a key go to one partition for this long; with 0, each to the next.";
        ADAPTIVE "partitioner.adaptive.partitioning.enable" (Bool) = "true":
            "Sticky records prefer partitions with a short backlog.";
        IGNORE_KEYS "partitioner.ignore.keys" (Bool) = "false": "Place records as if they had no key. It has no effect beside partitioner.class.";
        RACK_AWARE "partitioner.rack.aware" (Bool) = "false":
            "Records without a key go to partitions whose leader is in client.rack, as long as one is available.";
        RACK "client.rack" (Text): "The rack or zone that this program runs in, as the brokers' broker.rack names it.";
        PARTITIONER_CLASS "partitioner.class" (Text):
            "Java's RoundRobinPartitioner, UniformStickyPartitioner or DefaultPartitioner.";
    }
    "Connections" {
        CONNECT_TIMEOUT "socket.connection.setup.timeout.ms" (Millis(1)) = "10000":
            "The time allowed for resolving, connecting and logging in. It doubles after each failure.";
        CONNECT_TIMEOUT_MAX "socket.connection.setup.timeout.max.ms" (Millis(1)) = "30000": "The most it doubles to.";
        RECONNECT_BACKOFF "reconnect.backoff.ms" (Millis(0)) = "50":
            "The first wait before connecting again. It doubles each time.";
        RECONNECT_BACKOFF_MAX "reconnect.backoff.max.ms" (Millis(0)) = "1000": "The longest such wait. As in Java, reconnect.backoff.ms alone sets it too, except in librdkafka's settings.";
        MAX_IDLE "connections.max.idle.ms" (Millis(-1)) = "540000":
            "Close a connection unused for this long; 0 or -1 for never.";
        SEND_BUFFER "send.buffer.bytes" ["socket.send.buffer.bytes"] (Int(-1, I32)) = "-1":
            "The socket's send buffer; 0 or -1 leaves it to the system.";
        RECEIVE_BUFFER "receive.buffer.bytes" ["socket.receive.buffer.bytes"] (Int(-1, I32)) = "-1":
            "The socket's receive buffer; 0 or -1 leaves it to the system.";
        KEEPALIVE "socket.keepalive.enable" ["socket.keepalive.enable"] (Bool) = "true": "Send TCP keep-alives.";
        IP_VERSION "broker.address.family" ["broker.address.family"] (OneOf(&["any", "v4", "v6"])) = "any":
            "Which of a name's IP addresses are tried.";
        RESPONSE_SIZE "receive.message.max.bytes" ["receive.message.max.bytes"] (Int(1000, I32)) = "100000000":
            "A longer response closes the connection.";
        PROTOCOL "security.protocol" (OneOf(&["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])) = "PLAINTEXT":
            "Whether to use TLS (SSL), a login (SASL) or both.";
    }
    "TLS" {
        TRUSTSTORE "ssl.truststore.location" ["ssl.ca.location"] (Text):
            "CAs to trust in place of the system's: a PEM, JKS or PKCS#12 file, or a folder of PEM files.";
        TRUSTSTORE_PEM "ssl.truststore.certificates" ["ssl.ca.pem"] (Text): "The same as inline PEM.";
        TRUSTSTORE_PASSWORD "ssl.truststore.password" (Secret): "The trust store's password.";
        TRUSTSTORE_TYPE "ssl.truststore.type" (OneOf(STORE_TYPES)): "Not needed: a store's first bytes give its type.";
        KEYSTORE "ssl.keystore.location" (Text): "The client's key and certificates: a PEM, JKS or PKCS#12 file.";
        KEYSTORE_PASSWORD "ssl.keystore.password" (Secret): "The key store's password.";
        KEYSTORE_TYPE "ssl.keystore.type" (OneOf(STORE_TYPES)): "Not needed: a store's first bytes give its type.";
        CERTIFICATE "ssl.certificate.location" ["ssl.certificate.location"] (Text):
            "The client's certificate chain as a PEM file, in place of a key store.";
        CERTIFICATE_PEM "ssl.keystore.certificate.chain" ["ssl.certificate.pem"] (Text): "The same as inline PEM.";
        PRIVATE_KEY "ssl.key.location" ["ssl.key.location"] (Text): "The client's key as a PEM file.";
        PRIVATE_KEY_PEM "ssl.keystore.key" ["ssl.key.pem"] (Secret): "The same as inline PEM.";
        KEY_PASSWORD "ssl.key.password" (Secret): "The password of an encrypted key, or of the key in a JKS store.";
        CRL "ssl.crl.location" ["ssl.crl.location"] (Text): "A PEM file of revocation lists for brokers' certificates.";
        CHECK_HOST "ssl.endpoint.identification.algorithm" (OneOf(&["https", "none", ""])) = "https":
            "With none, or nothing, a trusted certificate counts for any host name.";
        CHECK_CHAIN "enable.ssl.certificate.verification" ["enable.ssl.certificate.verification"] (Bool) = "true":
            "With false any certificate is accepted, so anybody on the path can pose as the broker.";
        TLS_VERSIONS "ssl.enabled.protocols" (Text) = "TLSv1.2,TLSv1.3": "The versions to offer. None is older.";
        TLS_NEWEST "ssl.protocol" (OneOf(&["TLS", "TLSv1.2", "TLSv1.3"])): "With TLSv1.2, no newer version is offered.";
        CIPHERS "ssl.cipher.suites" (Text): "The cipher suites to offer, by their IANA names. Unset, all of rustls's.";
    }
    "SASL" {
        MECHANISM "sasl.mechanism" ["sasl.mechanisms"]
            (OneOf(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"])):
            "How to log in. GSSAPI (Kerberos) is refused.";
        JAAS "sasl.jaas.config" (Secret): "Java's login module with its options, such as username and password.";
        USERNAME "sasl.username" ["sasl.username"] (Text): "The user, for PLAIN and SCRAM.";
        PASSWORD "sasl.password" ["sasl.password"] (Secret): "The password, for PLAIN and SCRAM.";
        TOKEN_URL "sasl.oauthbearer.token.endpoint.url" (Text):
            "Where OIDC client credentials get a token, or a file: URL that holds one.";
        OAUTH_CLIENT "sasl.oauthbearer.client.credentials.client.id" ["sasl.oauthbearer.client.id"] (Text):
            "The OIDC client's id.";
        OAUTH_SECRET "sasl.oauthbearer.client.credentials.client.secret" ["sasl.oauthbearer.client.secret"] (Secret):
            "The OIDC client's secret.";
        OAUTH_SCOPE "sasl.oauthbearer.scope" (Text): "The scope to ask for.";
        OAUTH_URLENCODE "sasl.oauthbearer.header.urlencode" (Bool) = "false":
            "URL-encode the client's id and secret, as RFC 6749 asks and some servers need.";
        OAUTH_CA "https.ca.location" ["https.ca.location"] (Text):
            "CAs to trust for the token endpoint in place of the system's.";
        OAUTH_CA_PEM "https.ca.pem" ["https.ca.pem"] (Text): "The same as inline PEM.";
        OAUTH_CONNECT_TIMEOUT "sasl.login.connect.timeout.ms" (Millis(1)) = "10000":
            "The time allowed for connecting to the token endpoint.";
        OAUTH_READ_TIMEOUT "sasl.login.read.timeout.ms" (Millis(1)) = "30000": "The time allowed for its answer.";
        OAUTH_EXTENSIONS "sasl.oauthbearer.extensions" ["sasl.oauthbearer.extensions"] (Text):
            "Pairs name=value, with commas between, that go to the broker with the token.";
        OAUTH_UNSECURED "sasl.oauthbearer.config" ["sasl.oauthbearer.config"] (Secret):
            "principal=NAME logs in with an unsigned token, which only a development broker accepts.";
        LOGIN_HANDLER "sasl.login.callback.handler.class" (Text):
            "Kafka's, Strimzi's or Amazon MSK's handler for OAUTHBEARER.";
        CLIENT_HANDLER "sasl.client.callback.handler.class" (Text): "Amazon MSK's handler.";
    }
}
