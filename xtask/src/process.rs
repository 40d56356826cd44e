//! Child processes and folders that never outlive this process, however it ends.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

/// How long anything may take. Only a hang comes near it, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Polls until `probe` yields a value, for at most [`PATIENCE`].
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "waited {PATIENCE:?} for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A shell that cleans up if this process dies without running its destructors.
///
/// It waits for the end of a pipe that only we hold, which works for `SIGKILL` too and needs no signal handler.
struct Watchdog(Child);

impl Watchdog {
    fn new(cleanup: &str, argument: impl AsRef<OsStr>) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _; {cleanup} \"$1\""), "watchdog"]).arg(argument);
        // Ctrl-C goes to our whole process group, and the watchdog has to survive it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

fn end(child: &mut Child) {
    // Both fail only if it is gone already.
    let _ = child.kill();
    let _ = child.wait();
}

/// A temporary folder.
pub struct Scratch {
    folder: TempDir,
    _watchdog: Watchdog,
}

impl Scratch {
    pub fn under(parent: &Path) -> Result<Self> {
        let folder = TempDir::with_prefix_in("eilbote-", parent)
            .with_context(|| format!("cannot make a folder under {}", parent.display()))?;
        // The pause lets the other watchdogs end whoever still writes there.
        Ok(Self { _watchdog: Watchdog::new("sleep 1; rm -rf", folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A running program, killed on drop.
pub struct Process {
    name: String,
    child: Child,
    watchdog: Option<Watchdog>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let child = command.spawn().with_context(|| format!("cannot run {name}; is it installed?"))?;
        let mut process = Self { name, child, watchdog: None };
        process.watchdog = Some(Watchdog::new("kill -s KILL", process.pid().to_string())?);
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal by its name, such as `STOP`.
    pub fn signal(&self, name: &str) -> Result<()> {
        output(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.pid())), b"").map(drop)
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // The id is free for another process now.
            self.watchdog = None;
        }
        Ok(status)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_for(&format!("{} to end", self.name), || self.status())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

/// Runs a program on `input` and returns what it printed. If it fails, the error holds its complaints.
pub fn output(command: &mut Command, input: &[u8]) -> Result<String> {
    // Files, unlike pipes, need no threads to keep them moving.
    let (mut stdin, mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut process = Process::spawn(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    let status = process.wait()?;
    let printed = read_back(&mut stdout)?;
    ensure!(status.success(), "{command:?} failed ({status}):\n{}\n{}", tail(&printed), tail(&read_back(&mut stderr)?));
    Ok(printed)
}

fn read_back(file: &mut std::fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The last lines of a long text.
pub fn tail(text: &str) -> &str {
    text.rmatch_indices('\n').nth(40).map_or(text, |(at, _)| &text[at + 1..])
}

/// A running program that we talk to through its standard input and output.
pub struct Dialogue {
    pub process: Process,
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
        let input = process.child.stdin.take().expect("it is piped");
        let output = BufReader::new(process.child.stdout.take().expect("it is piped"));
        Ok(Self { process, input, output })
    }

    /// Sends a line and reads one.
    pub fn ask(&mut self, question: &str) -> Result<String> {
        writeln!(self.input, "{question}")?;
        let answer = (&mut self.output).lines().next();
        Ok(answer.with_context(|| format!("{} ended without answering `{question}`", self.process.name))??)
    }
}
