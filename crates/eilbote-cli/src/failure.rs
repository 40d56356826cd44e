//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::process::ExitCode;

use eilbote::{ErrorKind, Fate};

use crate::console;

pub type Result<T> = std::result::Result<T, Failure>;

/// The reasons that scripts can tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// Whoever read our output has seen enough, as `head` does. That is nobody's fault.
    OutputClosed,
    /// The cluster was out of reach, or refused.
    Failed,
    /// The command line or the settings are wrong. clap uses the same code.
    Usage,
    /// An input cannot be read, or has a bad line.
    Input,
    /// Records may or may not have been written.
    Unknown,
    /// Records are safe in a spool, and not in Kafka yet.
    Spooled,
    Signal(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::OutputClosed => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Input => 3,
            Self::Unknown => 4,
            Self::Spooled => 5,
            Self::Signal(number) => 128 + number,
        }
    }

    pub fn because(self, message: impl Display) -> Failure {
        Failure { exit: self, message: message.to_string() }
    }
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub exit: Exit,
    /// Empty if all has been said.
    pub message: String,
}

impl Failure {
    /// Puts `subject` in front of the message.
    pub fn about(self, subject: impl Display) -> Self {
        self.exit.because(format_args!("{subject}: {}", self.message))
    }

    pub fn tell(&self) {
        match self.exit {
            _ if self.message.is_empty() => {}
            Exit::Spooled => console::say(&self.message),
            _ => console::error(&self.message),
        }
    }

    pub fn report(self) -> ExitCode {
        self.tell();
        self.exit.code().into()
    }
}

impl From<eilbote::Error> for Failure {
    fn from(error: eilbote::Error) -> Self {
        let exit = match (error.kind(), error.fate()) {
            (_, Fate::PossiblyWritten) => Exit::Unknown,
            (ErrorKind::Config, _) => Exit::Usage,
            _ => Exit::Failed,
        };
        exit.because(error)
    }
}

impl From<eilbote_broker::Error> for Failure {
    fn from(error: eilbote_broker::Error) -> Self {
        let exit = if matches!(error, eilbote_broker::Error::Option(_)) { Exit::Usage } else { Exit::Failed };
        exit.because(error)
    }
}
