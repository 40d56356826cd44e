//! The errors that clients get.

use std::fmt;

use eilbote_wire::protocol::protocol::StrBytes;

use crate::ResponseError;

/// Why a request, or one part of it, is refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub error: ResponseError,
    pub message: Option<String>,
    /// The records to blame, by their index in the batch.
    pub records: Vec<(i32, &'static str)>,
}

pub(crate) type Verdict<T> = Result<T, Refusal>;

/// Refuses with an explanation.
pub(crate) fn refuse<T>(error: ResponseError, message: impl Into<String>) -> Verdict<T> {
    let mut message = message.into();
    // It may quote the request, and has to fit a protocol string.
    if let Some((cut, _)) = message.char_indices().nth(1000) {
        message.truncate(cut);
    }
    Err(Refusal { message: Some(message), ..error.into() })
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None, records: Vec::new() }
    }
}

impl From<eilbote_log::Error> for Refusal {
    fn from(error: eilbote_log::Error) -> Self {
        if let eilbote_log::Error::OutOfRange { .. } = error {
            return ResponseError::OffsetOutOfRange.into();
        }
        tracing::error!(%error, "the broker's storage failed");
        Self { message: Some(error.to_string()), ..ResponseError::KafkaStorageError.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

/// A verdict as a response states it.
pub(crate) trait Stated {
    fn code(&self) -> i16;
    fn message(&self) -> Option<StrBytes>;
}

impl<T> Stated for Verdict<T> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, |refusal| refusal.error.code())
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err()?.message.clone().map(StrBytes::from)
    }
}
