//! What a broker refuses to go beyond.

/// The largest Produce request, as Kafka's `socket.request.max.bytes`. A larger one closes the connection.
pub const REQUEST_BYTES: usize = 100 << 20;
/// The largest request of any other kind. A larger one closes the connection.
pub const OTHER_REQUEST_BYTES: usize = 8 << 20;
/// The most that a request's numbers and lengths take up, with 16 bytes for each string or batch of any length. More
/// closes the connection.
pub const REQUEST_FIELD_BYTES: usize = 4 << 20;
/// The most that a request about a group's offsets takes once its names are spelled out for each partition. More closes
/// the connection.
pub const OFFSET_NAME_BYTES: usize = 16 << 20;
/// The most entries in one of a request's lists. More closes the connection.
pub const LIST_ENTRIES: usize = 256 << 10;
/// The most topics that one request creates. With more, each gets `POLICY_VIOLATION`.
pub const CREATED_TOPICS: usize = 10_000;
/// The memory for all requests above 64 KiB, and as much again for their decoded form. Further ones wait.
pub const REQUEST_MEMORY_BYTES: usize = 256 << 20;
/// The memory for all waiting fetches of more than a few hundred partitions. Further ones are answered at once.
pub const WAITING_MEMORY_BYTES: usize = 256 << 20;
/// The memory for all replies above 4 KiB, in which fetched records take none. Further ones wait.
pub const REPLY_MEMORY_BYTES: usize = 128 << 20;
/// The memory for topics' settings, committed offsets and transactions. More gets `POLICY_VIOLATION`.
pub const STATE_BYTES: usize = 128 << 20;
/// The memory for the members of all groups. More gets `GROUP_MAX_SIZE_REACHED`.
pub const GROUP_BYTES: usize = 64 << 20;
/// The most producers that are remembered, counted in each partition. Those that have been quiet longest are forgotten.
pub const PRODUCERS: usize = 500_000;
/// The most record errors in one Produce response. Beyond that, each refused batch gets one.
pub const BLAMED_RECORDS: usize = 200_000;
/// The most that one batch may decompress to. More gets `MESSAGE_TOO_LARGE`.
pub const DECOMPRESSED_BYTES: usize = 128 << 20;
/// The most records that one Fetch returns, in bytes, as Kafka's `fetch.max.bytes`.
pub const FETCH_BYTES: usize = 55 << 20;
/// The most connections to one node, and no more than half of the process's file descriptors. Further ones are closed
/// at once.
pub const CONNECTIONS: usize = 1024;
/// The most partitions of all topics together. More gets `POLICY_VIOLATION`.
pub const PARTITIONS: usize = 100_000;
/// The longest transaction timeout, as Kafka's `transaction.max.timeout.ms`.
pub const TRANSACTION_TIMEOUT_MS: i32 = 15 * 60 * 1000;
/// The longest text that goes with a committed offset, as Kafka's `offset.metadata.max.bytes`.
pub const OFFSET_METADATA_BYTES: usize = 4096;
