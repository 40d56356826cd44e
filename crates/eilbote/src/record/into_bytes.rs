//! What a record takes as a key, a value or a header's value.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

/// What can be a key or a value.
///
/// | Argument | The record |
/// |---|---|
/// | A reference to anything that is `AsRef<[u8]>`, such as `&str`, `&Bytes` or `&Arc<[u8]>` | Borrows it |
/// | `Vec<u8>`, `String`, `Box<[u8]>`, `Cow<[u8]>` | Takes it over |
/// | [`Bytes`] | Takes over its buffer if nothing else shares it, and copies it otherwise |
/// | `Arc<[u8]>`, `Arc<str>` | Copies it |
///
/// So pass shared bytes by reference, as in `&payload`, or `&*name` for an `Arc<str>`. Pass them by value only if the
/// record has to outlive them.
#[diagnostic::on_unimplemented(note = "borrow whatever holds the bytes, as in `&payload` or `&id.to_be_bytes()`")]
pub trait IntoBytes<'a> {
    /// The bytes, borrowed where they can be.
    fn into_bytes(self) -> Cow<'a, [u8]>;
}

impl<'a, T: AsRef<[u8]> + ?Sized> IntoBytes<'a> for &'a T {
    #[inline(always)]
    fn into_bytes(self) -> Cow<'a, [u8]> {
        Cow::Borrowed(self.as_ref())
    }
}

impl<'a> IntoBytes<'a> for Cow<'a, [u8]> {
    #[inline(always)]
    fn into_bytes(self) -> Self {
        self
    }
}

macro_rules! owned {
    ($($source:ty: |$bytes:ident| $vec:expr;)*) => {$(
        impl<'a> IntoBytes<'a> for $source {
            #[inline(always)]
            fn into_bytes(self) -> Cow<'a, [u8]> {
                let $bytes = self;
                Cow::Owned($vec)
            }
        }
    )*};
}

owned! {
    Vec<u8>: |bytes| bytes;
    String: |text| text.into();
    Box<[u8]>: |bytes| bytes.into();
    Bytes: |bytes| bytes.into();
    Arc<[u8]>: |bytes| bytes.to_vec();
    Arc<str>: |text| text.as_bytes().to_vec();
}

/// Any [`IntoBytes`], or an `Option` of one, where `None` is null.
///
/// ```
/// # use eilbote::Record;
/// let (customer, address): (Option<String>, Option<&[u8]>) = (Some("c-4".into()), None);
/// let tombstone = Record::to("addresses").key(customer.as_ref()).value(address);
/// assert_eq!(tombstone, Record::to("addresses").key("c-4"));
/// ```
#[diagnostic::on_unimplemented(note = "borrow whatever holds the bytes, as in `&payload` or `option.as_ref()`")]
pub trait IntoNullableBytes<'a> {
    /// The bytes, borrowed where they can be, or `None` for null.
    fn into_nullable_bytes(self) -> Option<Cow<'a, [u8]>>;
}

impl<'a, T: IntoBytes<'a>> IntoNullableBytes<'a> for T {
    #[inline(always)]
    fn into_nullable_bytes(self) -> Option<Cow<'a, [u8]>> {
        Some(self.into_bytes())
    }
}

impl<'a, T: IntoBytes<'a>> IntoNullableBytes<'a> for Option<T> {
    #[inline(always)]
    fn into_nullable_bytes(self) -> Option<Cow<'a, [u8]>> {
        self.map(T::into_bytes)
    }
}
