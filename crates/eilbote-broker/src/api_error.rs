//! The errors that clients get.

use std::fmt;

use eilbote_wire::protocol::protocol::StrBytes;

use crate::ResponseError;

/// Why a request, or one part of it, is refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ApiError {
    pub error: ResponseError,
    pub message: Option<String>,
    /// The invalid records, by their index in the batch.
    pub records: Vec<(i32, &'static str)>,
}

pub(crate) type ApiResult<T> = Result<T, ApiError>;

/// Refuses with an explanation.
pub(crate) fn refuse<T>(error: ResponseError, message: impl Into<String>) -> ApiResult<T> {
    let mut message = message.into();
    // It may quote the request, and has to fit a protocol string.
    if let Some((cut, _)) = message.char_indices().nth(1000) {
        message.truncate(cut);
    }
    Err(ApiError { message: Some(message), ..error.into() })
}

impl From<ResponseError> for ApiError {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None, records: Vec::new() }
    }
}

impl From<eilbote_log::Error> for ApiError {
    fn from(error: eilbote_log::Error) -> Self {
        if let eilbote_log::Error::OutOfRange { .. } = error {
            return ResponseError::OffsetOutOfRange.into();
        }
        tracing::error!(%error, "the broker's storage failed");
        Self { message: Some(error.to_string()), ..ResponseError::KafkaStorageError.into() }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)?;
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

/// A result as the error code and message of a response.
pub(crate) trait ErrorFields {
    fn code(&self) -> i16;
    fn message(&self) -> Option<StrBytes>;
}

impl<T> ErrorFields for ApiResult<T> {
    fn code(&self) -> i16 {
        self.as_ref().err().map_or(0, |api_error| api_error.error.code())
    }

    fn message(&self) -> Option<StrBytes> {
        self.as_ref().err()?.message.clone().map(StrBytes::from)
    }
}
