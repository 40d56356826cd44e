//! One broker's process, and the faults it can suffer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::{Process, tail, wait_for};

/// A node's address for each listener name.
pub(super) type Ports = BTreeMap<String, SocketAddr>;

/// A broker, which under KRaft is a controller too.
pub struct Node {
    id: usize,
    ports: Ports,
    command: Command,
    process: Option<Process>,
    log: PathBuf,
    /// Where in the log the latest run begins.
    log_start: usize,
}

impl Node {
    pub(super) fn launch(id: usize, ports: Ports, command: Command, log: PathBuf) -> Result<Self> {
        let mut node = Self { id, ports, command, process: None, log, log_start: 0 };
        node.spawn()?;
        Ok(node)
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.process()?.pid())
    }

    pub fn address(&self, listener: &str) -> String {
        self.ports[listener].to_string()
    }

    /// Ends it without warning.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Lets it hand over its partitions and shut down.
    pub fn stop(&mut self) -> Result<()> {
        self.process()?.signal("TERM")?;
        self.process.take().map_or(Ok(()), |mut process| process.wait().map(drop))
    }

    /// Halts it with its sockets open, as a long garbage collection or a cut cable would.
    pub fn freeze(&self) -> Result<()> {
        self.process()?.signal("STOP")
    }

    pub fn thaw(&self) -> Result<()> {
        self.process()?.signal("CONT")
    }

    /// Starts it again on the same ports and data, and waits until it is up.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.spawn()?;
        self.wait_until_up()
    }

    fn process(&self) -> Result<&Process> {
        self.process.as_ref().with_context(|| format!("node {} is not running", self.id))
    }

    fn spawn(&mut self) -> Result<()> {
        self.log_start = fs::metadata(&self.log).map_or(0, |log| log.len() as usize);
        self.process = Some(logged(&mut self.command, &self.log)?);
        Ok(())
    }

    pub(super) fn wait_until_up(&mut self) -> Result<()> {
        let what = format!("node {} to start (see {})", self.id, self.log.display());
        wait_for(&what, || {
            let exited = self.process.as_mut().map(Process::status).transpose()?.flatten().is_some();
            let log = String::from_utf8_lossy(&fs::read(&self.log)?[self.log_start..]).into_owned();
            if exited {
                // ZooKeeper turns a broker away until the session of its killed predecessor has expired.
                ensure!(log.contains("NodeExists"), "node {} did not start:\n{}", self.id, tail(&log));
                return self.spawn().map(|()| None);
            }
            let announcements = ["Kafka Server started".into(), format!("[KafkaServer id={}] started", self.id)];
            Ok(announcements.iter().any(|line| log.contains(line)).then_some(()))
        })
    }
}

/// Starts a program that appends all its output to `log`.
pub(super) fn logged(command: &mut Command, log: &Path) -> Result<Process> {
    let log = File::options().create(true).append(true).open(log)?;
    Process::spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))
}
