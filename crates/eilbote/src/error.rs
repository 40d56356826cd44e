//! The one error type: what went wrong, what became of the record, and what to do next.

use std::fmt;
use std::sync::Arc;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
    /// Records failed. A flush, close or commit says this; [`source`](std::error::Error::source) is one of the causes.
    RecordsFailed,
    /// The transaction is aborted, or has to be.
    Aborted,
    /// A newer producer took over the `transactional.id`.
    Fenced,
    /// The spool is at its size limit, or its disk is full.
    SpoolFull,
    /// The spool's folder is in use, of another format or damaged, or the disk failed.
    Disk,
    /// A purge took the record back before it was sent.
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
            Self::Halted => "deal with the failed record, then call resume",
            Self::Authorization => "grant the ACL to this client's principal",
            Self::Fenced | Self::Crashed => "this producer is finished, create a new one",
            _ => return None,
        })
    }
}

/// Why a call or a record failed.
///
/// It prints as one line: what went wrong, the last real cause, the record's [fate](Self::fate), and what to do.
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    message: String,
    fate: Option<Fate>,
    code: Option<i16>,
    /// In place of its kind's.
    advice: Option<&'static str>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Inner { kind, message: message.into(), fate: None, code: None, advice: None, cause: None }))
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

    fn with(mut self, change: impl FnOnce(&mut Inner)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn caused_by(self, cause: Option<impl Into<BoxError>>) -> Self {
        self.with(|inner| inner.cause = cause.map(|cause| cause.into().into()))
    }

    pub(crate) fn with_fate(self, fate: Fate) -> Self {
        self.with(|inner| inner.fate = Some(fate))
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

    fn own_cause(&self) -> Option<&Self> {
        self.0.cause.as_ref()?.downcast_ref()
    }

    fn write_causes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        match (self.own_cause(), &self.0.cause) {
            (Some(cause), _) => f.write_str(": ").and_then(|()| cause.write_causes(f)),
            (None, Some(cause)) => write!(f, ": {cause}"),
            (None, None) => Ok(()),
        }
    }

    /// Advice that was given for just this case comes before what goes with a kind.
    fn advice(&self) -> Option<&'static str> {
        let chain = || std::iter::successors(Some(self), |error| error.own_cause());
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

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}
