//! Waiting for sockets, with a timeout that is not rounded.
//!
//! On Linux, mio rounds a timeout up to whole milliseconds, which would make `linger.ms=5` last up to six.

use std::io;
use std::time::Duration;

use mio::{Events, Poll};

pub(super) fn wait(poll: &mut Poll, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if let Some(short) = timeout.filter(|timeout| (Duration::from_nanos(1)..Duration::from_secs(1)).contains(timeout)) {
        use std::os::fd::AsFd;

        use rustix::event::{PollFd, PollFlags, Timespec};

        let timeout = Timespec { tv_sec: 0, tv_nsec: short.subsec_nanos() as _ };
        let epoll = poll.registry().as_fd();
        if rustix::event::poll(&mut [PollFd::new(&epoll, PollFlags::IN)], Some(&timeout))? == 0 {
            events.clear();
            return Ok(());
        }
        return poll.poll(events, Some(Duration::ZERO));
    }
    poll.poll(events, timeout)
}
