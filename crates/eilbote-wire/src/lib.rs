//! Kafka's byte formats, without I/O: [records](record), [batches](batch), [codecs](codec) and [frames](frame).
//!
//! Every parser here treats its input as untrusted: it returns an [`Error`] rather than panic, and allocates no more
//! than a limit that the caller names.

pub mod batch;
pub mod codec;
pub mod frame;
pub mod record;
pub mod topic;
pub mod varint;

/// Request and response types.
pub use kafka_protocol as protocol;

/// Why bytes could not be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input ends inside a value.
    #[error("the data is cut short")]
    Truncated,
    /// A field holds a value that the format does not allow.
    #[error("malformed data: {0}")]
    Malformed(&'static str),
    /// The batch is not of format version 2.
    #[error("record format {0} is not supported, only format 2")]
    Magic(i8),
    /// The batch does not match its checksum.
    #[error("the batch does not match its checksum")]
    Checksum,
    /// A frame, or what a batch decompresses to, is over the limit.
    #[error("the data is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// A codec refused its input, or is not compiled in.
    #[error("{0}: {1}")]
    Codec(codec::Codec, String),
    /// A request or response does not fit its schema.
    #[error("malformed message: {0}")]
    Message(String),
}

/// The result of reading or writing Kafka's formats.
pub type Result<T> = std::result::Result<T, Error>;

/// Where encoders put bytes.
pub trait Out {
    /// Appends `bytes`.
    fn put(&mut self, bytes: &[u8]);
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// Fills the slice from the front, and panics if it is too short.
impl Out for &mut [u8] {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (front, rest) = std::mem::take(self).split_at_mut(bytes.len());
        // Keys and headers are mostly so short that calling `memcpy` takes longer than the copy.
        match bytes.len() {
            1..=2 => copy_ends::<1>(front, bytes),
            3..=4 => copy_ends::<2>(front, bytes),
            5..=8 => copy_ends::<4>(front, bytes),
            9..=16 => copy_ends::<8>(front, bytes),
            _ => front.copy_from_slice(bytes),
        }
        *self = rest;
    }
}

/// Copies `N` to `2 * N` bytes as two pieces that may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    let back = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[back..back + N].copy_from_slice(&from[back..]);
}
