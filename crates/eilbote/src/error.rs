//! The one error type: what went wrong, what became of the record, and what to do next.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, iter};

use eilbote_wire::protocol::ResponseError;

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error from user code: an interceptor, a serializer or a token provider.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// How a record ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fate {
    /// The broker acknowledged it.
    Written,
    /// It left with `acks=0`, so nobody knows more.
    Sent,
    /// An interceptor dropped it on purpose.
    Filtered,
    /// It is not in the log and never will be. Sending it again makes no duplicate.
    NotWritten,
    /// It was sent, but no verdict came back. Sending it again may make a duplicate.
    PossiblyWritten,
}

/// What kind of thing went wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, out of range or at odds with another.
    Config,
    /// The record cannot be sent as it is: its topic's name is illegal, or its timestamp or partition negative.
    InvalidRecord,
    /// The record is over a size limit, ours or the topic's.
    TooLarge,
    /// The topic has no such partition.
    UnknownPartition,
    /// An interceptor rejected the record, or the partitioner panicked over one that a `try_` send had staged.
    Rejected,
    /// A serializer failed.
    Serialize,
    /// `buffer.memory` is used up, or earlier sends to the partition are still waiting.
    BufferFull,
    /// The topic's partitions are not known yet.
    NoMetadata,
    /// A broker could not be reached, or the connection broke.
    Connection,
    /// TLS could not be set up, or only one side speaks it.
    Tls,
    /// The login failed.
    Authentication,
    /// An ACL is missing.
    Authorization,
    /// The broker lacks a request or version that we need.
    Unsupported,
    /// The broker refused; [`Error::code`] says why.
    Broker,
    /// `delivery.timeout.ms` or `retries` ran out.
    Expired,
    /// Strict mode holds the partition after an earlier failure.
    Halted,
    /// Records failed. A flush, close or commit says this; [`Error::direct_cause`] is the error of one of them.
    RecordsFailed,
    /// The transaction is aborted, or has to be.
    Aborted,
    /// A newer producer took over the `transactional.id`.
    Fenced,
    /// The spool is at its size limit, or its disk is full.
    SpoolFull,
    /// The spool's folder is in use, of another format or damaged, or the disk failed.
    Disk,
    /// The record was taken back before it was sent, by a purge or because its sink was dropped.
    Purged,
    /// The producer is closed.
    Closed,
    /// The producer's own thread could not start, died or is stuck, or stayed behind in the parent of a fork.
    Crashed,
    /// A delivery callback made a call that would wait for that callback.
    WouldDeadlock,
    /// The [`Mark`](crate::Mark) is another producer's.
    InvalidMark,
}

impl ErrorKind {
    /// Whether waiting will not help, because somebody has to change a setting on the client or the cluster.
    pub fn is_misconfiguration(self) -> bool {
        matches!(self, Self::Config | Self::Tls | Self::Authentication | Self::Authorization | Self::Unsupported)
    }

    fn advice(self) -> Option<&'static str> {
        Some(match self {
            Self::BufferFull => "send more slowly, or raise buffer.memory or max.block.ms",
            Self::NoMetadata => "check bootstrap.servers and that the topic exists",
            Self::Expired => "check the cluster, or raise delivery.timeout.ms",
            Self::Halted => {
                "send again from the failed record on; a producer that keeps running must call resume first"
            }
            Self::Authorization => "grant the ACL to this client's principal",
            Self::Fenced | Self::Crashed => "this producer is finished, create a new one",
            _ => return None,
        })
    }
}

/// Why a call or a record failed.
///
/// It prints as one line: what went wrong, each cause, the record's [fate](Self::fate), and what to do. It never prints
/// a record's key, value or headers. Since that line holds every cause, [`source`](std::error::Error::source) returns
/// `None`, and reporters such as anyhow repeat nothing. [`direct_cause`](Self::direct_cause) leads to the causes.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    /// Shared, since each record of a failed batch gets its own copy of the rest.
    message: Arc<str>,
    fate: Option<Fate>,
    code: Option<i16>,
    topic: Option<Arc<str>>,
    partition: Option<i32>,
    /// In place of its kind's.
    advice: Option<&'static str>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// The copy of a failed batch, whose type belongs to a higher layer, and the record's index in it.
    payload: Option<(Arc<dyn Any + Send + Sync>, u32)>,
}

impl Error {
    /// An error of `kind`, for tests of your own code. The `with_` methods set the rest.
    ///
    /// ```
    /// use eilbote::{Error, ErrorKind, Fate};
    ///
    /// let error = Error::new(ErrorKind::Expired, "no acknowledgement")
    ///     .with_fate(Fate::PossiblyWritten)
    ///     .with_topic("orders")
    ///     .with_partition(3);
    /// assert!(error.is_retriable());
    /// ```
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (fate, code, topic, partition, advice, cause, payload) = Default::default();
        let message = message.into().into();
        Self(Arc::new(Inner { kind, message, fate, code, topic, partition, advice, cause, payload }))
    }

    /// A broker's answer `code` to a request about `subject`, with the broker's own words if it gave any.
    pub(crate) fn from_broker(subject: impl fmt::Display, code: i16, detail: Option<&str>) -> Self {
        use ResponseError::*;
        let error = ResponseError::try_from_code(code).unwrap_or(Unknown(code));
        let kind = match error {
            MessageTooLarge | RecordListTooLarge => ErrorKind::TooLarge,
            TopicAuthorizationFailed
            | GroupAuthorizationFailed
            | ClusterAuthorizationFailed
            | TransactionalIdAuthorizationFailed => ErrorKind::Authorization,
            UnsupportedSaslMechanism | IllegalSaslState | SaslAuthenticationFailed => ErrorKind::Authentication,
            UnsupportedVersion => ErrorKind::Unsupported,
            ProducerFenced => ErrorKind::Fenced,
            _ => ErrorKind::Broker,
        };
        let detail = detail.filter(|detail| !detail.is_empty()).map(|detail| format!(": {detail}")).unwrap_or_default();
        let message = format!("{subject}: the broker answered {error:?} (error {code}){detail}");
        Self::new(kind, message).with(|inner| inner.code = Some(code))
    }

    /// Whether the two are clones of one error, and do not just read the same.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn with(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn caused_by(self, cause: Option<impl Into<BoxError>>) -> Self {
        self.with(|inner| inner.cause = cause.map(|cause| cause.into().into()))
    }

    /// Sets the [`fate`](Self::fate). `Written` and `Sent` count as `PossiblyWritten`, and `Filtered` as `NotWritten`.
    #[must_use]
    pub fn with_fate(self, fate: Fate) -> Self {
        let fate = match fate {
            Fate::NotWritten | Fate::Filtered => Fate::NotWritten,
            Fate::PossiblyWritten | Fate::Written | Fate::Sent => Fate::PossiblyWritten,
        };
        self.with(|inner| inner.fate = Some(fate))
    }

    /// Sets the [`topic`](Self::topic).
    #[must_use]
    pub fn with_topic(self, topic: impl Into<Arc<str>>) -> Self {
        self.with(|inner| inner.topic = Some(topic.into()))
    }

    /// Sets the [`partition`](Self::partition). `None` and a negative number change nothing.
    #[must_use]
    pub fn with_partition(self, partition: impl Into<Option<i32>>) -> Self {
        self.with(|inner| inner.partition = partition.into().filter(|partition| *partition >= 0).or(inner.partition))
    }

    pub(crate) fn with_payload(self, batch: Arc<dyn Any + Send + Sync>, index: u32) -> Self {
        self.with(|inner| inner.payload = Some((batch, index)))
    }

    pub(crate) fn payload(&self) -> Option<(&dyn Any, u32)> {
        self.0.payload.as_ref().map(|(batch, index)| (&**batch as &dyn Any, *index))
    }

    pub(crate) fn with_advice(self, advice: &'static str) -> Self {
        self.with(|inner| inner.advice = Some(advice))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        self.with(|inner| inner.kind = kind)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// [`Fate::NotWritten`] or [`Fate::PossiblyWritten`]: what became of the record, or of the transaction.
    /// An error about several records is `PossiblyWritten` if any of them is.
    pub fn fate(&self) -> Fate {
        self.0.fate.unwrap_or(Fate::NotWritten)
    }

    /// Kafka's error code, if a broker's answer is this error or its cause.
    pub fn code(&self) -> Option<i16> {
        self.0.code.or_else(|| self.own_cause()?.code())
    }

    /// The topic of the record that failed or was refused. The error of a flush, close or commit has none.
    pub fn topic(&self) -> Option<&str> {
        self.0.topic.as_deref()
    }

    /// The partition of the record that failed or was refused, unless that happened before it had one.
    pub fn partition(&self) -> Option<i32> {
        self.0.partition
    }

    /// Whether sending again can succeed although nobody changes the record, the settings or the cluster's rules.
    ///
    /// The [`fate`](Self::fate) says whether that may make a duplicate. For a flush, close or commit, this is the
    /// answer for the one failure that the error names.
    pub fn is_retriable(&self) -> bool {
        use ErrorKind::*;
        let cause = self.own_cause();
        match (self.kind(), self.0.code) {
            (BufferFull | SpoolFull | Connection | Purged, _) => true,
            (Broker, Some(code)) => is_transient(code) && !self.is_record_fault(),
            // The cause is the partition's last error. If that blames a record, it blames another one.
            (Expired | NoMetadata | Broker, _) => cause.is_none_or(|it| it.is_retriable() || it.is_record_fault()),
            (RecordsFailed, _) => cause.is_some_and(Self::is_retriable),
            (Aborted, _) => cause.is_none_or(Self::is_retriable),
            (InvalidRecord | TooLarge | UnknownPartition | Rejected | Serialize, _) => false,
            (Config | Tls | Authentication | Authorization | Unsupported | Disk, _) => false,
            (Halted | Fenced | Closed | Crashed | WouldDeadlock | InvalidMark, _) => false,
        }
    }

    /// Whether the record was refused for what it is or where it is addressed, and is certainly not written.
    ///
    /// Sending it again cannot help, while other records can still get through. It belongs in a dead-letter topic.
    pub fn is_record_fault(&self) -> bool {
        use ResponseError::{CorruptMessage, InvalidRecord, InvalidTimestamp, InvalidTopicException};
        let blames_record = match self.kind() {
            ErrorKind::InvalidRecord | ErrorKind::TooLarge | ErrorKind::UnknownPartition => true,
            ErrorKind::Rejected | ErrorKind::Serialize => true,
            // Only the broker's answer to this record counts. The code of a cause may be about another.
            ErrorKind::Broker => matches!(
                self.0.code.and_then(ResponseError::try_from_code),
                Some(CorruptMessage | InvalidRecord | InvalidTimestamp | InvalidTopicException)
            ),
            _ => false,
        };
        blames_record && self.fate() == Fate::NotWritten
    }

    /// The error that led to this one. Downcast it to [`Error`], to an I/O error, or to the error of your own
    /// interceptor, serializer or token provider.
    pub fn direct_cause(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }

    fn own_cause(&self) -> Option<&Self> {
        self.direct_cause()?.downcast_ref()
    }

    fn write_causes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if let Some(cause) = self.own_cause() {
            return f.write_str(": ").and_then(|()| cause.write_causes(f));
        }
        // Some foreign errors print their source, and some leave that to the caller.
        let mut said = String::new();
        for text in iter::successors(self.direct_cause(), |cause| cause.source()).map(ToString::to_string) {
            if !said.contains(&text) {
                said = format!("{said}: {text}");
            }
        }
        f.write_str(&said)
    }

    /// Advice that was given for just this case comes before what goes with a kind.
    fn advice(&self) -> Option<&'static str> {
        let chain = || iter::successors(Some(self), |error| error.own_cause());
        // That time ran out says less than what took it.
        let of_kinds = chain().filter(|error| error.kind() != ErrorKind::Expired).chain(chain());
        chain().find_map(|error| error.0.advice).or_else(|| of_kinds.filter_map(|error| error.kind().advice()).next())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_causes(f)?;
        match self.0.fate {
            Some(Fate::PossiblyWritten) => f.write_str(" (possibly written: sending again may make a duplicate)")?,
            Some(_) => f.write_str(" (not written)")?,
            None => {}
        }
        self.advice().map_or(Ok(()), |advice| write!(f, "; {advice}"))
    }
}

/// `unwrap` and `main` print errors with this, so it reads like [`Display`](fmt::Display).
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// Whether the broker may accept later what it has refused with `code`.
fn is_transient(code: i16) -> bool {
    use ResponseError::*;
    ResponseError::try_from_code(code).is_some_and(|error| match error {
        // A new epoch, producer id or transaction ends these, and the producer gets one by itself.
        OutOfOrderSequenceNumber | UnknownProducerId | InvalidProducerEpoch | InvalidProducerIdMapping => true,
        ConcurrentTransactions | TransactionAbortable => true,
        error => error.is_retriable(),
    })
}

#[cfg(feature = "serde")]
pub(crate) fn as_text<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&error.as_ref().map(Error::to_string), serializer)
}
