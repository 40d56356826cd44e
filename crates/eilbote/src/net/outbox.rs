//! Frames on their way into a socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};

use super::transport::Frame;

/// `IOV_MAX` on Linux, macOS and the BSDs.
const MAX_SLICES: usize = 1024;

/// Whose frame it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Caller,
    Handshake,
}

#[derive(Default)]
pub(super) struct Outbox {
    frames: VecDeque<(Frame, Origin)>,
    /// How much of the first frame the stream has taken.
    offset: usize,
}

impl Outbox {
    pub fn push(&mut self, frame: Frame, origin: Origin) {
        self.frames.push_back((frame, origin));
    }

    /// Writes and flushes the first frame, then drops it. After `WouldBlock` the next call carries on.
    ///
    /// Frames go one at a time, so that it is always known which of them the broker can have seen whole.
    pub fn write_next(&mut self, stream: &mut impl Write) -> io::Result<Option<Origin>> {
        let Some((frame, _)) = self.frames.front() else { return Ok(None) };
        let mut slices = Vec::with_capacity(4 * frame.payloads.len() + 1);
        slices.extend(frame.slices().map(IoSlice::new));
        let mut rest = &mut slices[..];
        IoSlice::advance_slices(&mut rest, self.offset);
        while !rest.is_empty() {
            let written = stream.write_vectored(&rest[..rest.len().min(MAX_SLICES)])?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            self.offset += written;
            IoSlice::advance_slices(&mut rest, written);
        }
        stream.flush()?;
        self.offset = 0;
        Ok(self.frames.pop_front().map(|(_, origin)| origin))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::net::transport::Payload;

    struct Pieces(Vec<Vec<u8>>);

    impl Payload for Pieces {
        fn piece(&self, index: usize) -> Option<&[u8]> {
            self.0.get(index).map(Vec::as_slice)
        }
    }

    /// Takes `room` bytes, then blocks.
    #[derive(Default)]
    struct Pipe {
        bytes: Vec<u8>,
        room: usize,
    }

    impl Write for Pipe {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.write_vectored(&[IoSlice::new(bytes)])
        }

        fn write_vectored(&mut self, slices: &[IoSlice]) -> io::Result<usize> {
            assert!(slices.len() <= MAX_SLICES);
            let taken: Vec<u8> = slices.iter().flat_map(|slice| slice.iter().copied()).take(self.room).collect();
            self.room -= taken.len();
            self.bytes.extend(&taken);
            if taken.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(taken.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn frame(payload: &Arc<Pieces>) -> Frame {
        Frame {
            bytes: b"head|tail".into(),
            payloads: vec![(4, payload.clone()), (5, payload.clone())],
            unanswered: false,
        }
    }

    #[test]
    fn a_write_may_stop_at_any_byte_and_a_frame_is_dropped_once_it_has_left() {
        let whole = b"headonetwo|onetwotail".repeat(2);
        for cut in 0..=whole.len() {
            let payload = Arc::new(Pieces(vec![b"one".into(), vec![], b"two".into()]));
            let (mut outbox, mut pipe) = (Outbox::default(), Pipe { room: cut, ..Pipe::default() });
            outbox.push(frame(&payload), Origin::Caller);
            outbox.push(frame(&payload), Origin::Caller);
            let left = std::iter::from_fn(|| outbox.write_next(&mut pipe).ok().flatten()).count();
            assert_eq!(left, 2 * cut / whole.len());
            assert_eq!(Arc::strong_count(&payload), 1 + 2 * (2 - left));
            while !outbox.frames.is_empty() {
                pipe.room = 1;
                drop(outbox.write_next(&mut pipe));
            }
            assert_eq!(pipe.bytes, whole);
        }
    }

    #[test]
    fn a_frame_may_have_more_slices_than_one_write_takes() {
        let payload = Arc::new(Pieces((0..=u8::MAX).cycle().take(3000).map(|byte| vec![byte]).collect()));
        let (mut outbox, mut pipe) = (Outbox::default(), Pipe { room: usize::MAX, ..Pipe::default() });
        outbox.push(frame(&payload), Origin::Caller);
        assert_eq!(outbox.write_next(&mut pipe).unwrap(), Some(Origin::Caller));
        assert_eq!(pipe.bytes, frame(&payload).slices().collect::<Vec<_>>().concat());
    }
}
