use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use eilbote_broker::TestCluster;
use eilbote_broker::testing::StoredRecord;
use tempfile::TempDir;

const EILBOTE: &str = env!("CARGO_BIN_EXE_eilbote");

/// A cluster with a topic `t`, and a folder in which commands run.
pub struct World {
    pub cluster: TestCluster,
    dir: TempDir,
}

impl World {
    pub fn new() -> Self {
        Self::with(1, 1, &[])
    }

    pub fn with(nodes: usize, partitions: i32, topic_config: &[(&str, &str)]) -> Self {
        let cluster = TestCluster::start(nodes);
        cluster.create_topic_with("t", partitions, topic_config);
        Self { cluster, dir: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Starts `eilbote` with arguments that spaces separate. `BROKERS` stands for the cluster.
    pub fn start(&self, args: &str) -> Running {
        self.spawn(Command::new(EILBOTE).args(self.words(args)))
    }

    /// Like [`start`](Self::start), in a shell that has run `setup`.
    #[cfg(unix)]
    pub fn start_after(&self, setup: &str, args: &str) -> Running {
        let script = format!(r#"{setup}; exec "$0" "$@""#);
        self.spawn(Command::new("sh").args(["-c", &script, EILBOTE]).args(self.words(args)))
    }

    /// As in a shell, single quotes keep spaces. Backslashes outside them stay.
    fn words(&self, args: &str) -> Vec<String> {
        let args = args.replace("BROKERS", &self.cluster.bootstrap());
        if args.contains('\'') {
            shlex::split(&args).unwrap()
        } else {
            args.split_whitespace().map(Into::into).collect()
        }
    }

    fn spawn(&self, command: &mut Command) -> Running {
        let mut child = command
            .env("TMPDIR", self.dir.path())
            .current_dir(self.dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = child.stdout.take().map(BufReader::new);
        Running { stdin: child.stdin.take(), stdout, stderr: child.stderr.take().map(read_all), child }
    }

    pub fn run(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        let mut running = self.start(args);
        let (mut stdin, input) = (running.stdin.take().unwrap(), input.as_ref().to_vec());
        // A command that stops early leaves some of its input unread.
        thread::spawn(move || stdin.write_all(&input));
        running.wait()
    }

    pub fn produce(&self, args: &str, input: impl AsRef<[u8]>) -> Outcome {
        self.run(&format!("produce -b BROKERS -t t {args}"), input)
    }

    pub fn consume(&self, args: &str) -> Outcome {
        self.run(&format!("consume -b BROKERS -t t {args}"), "")
    }

    pub fn records(&self) -> Vec<StoredRecord> {
        self.cluster.all_records("t")
    }

    pub fn values(&self) -> Vec<String> {
        self.records().iter().map(StoredRecord::text).collect()
    }

    /// Each record as `key=value`, where null is `∅`.
    pub fn pairs(&self) -> Vec<String> {
        let show =
            |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or("∅".into(), |b| String::from_utf8_lossy(b).to_string());
        self.records().iter().map(|record| format!("{}={}", show(&record.key), show(&record.value))).collect()
    }

    #[track_caller]
    pub fn await_records(&self, count: usize) {
        wait_until(|| self.records().len() >= count);
    }
}

/// A command under way. Dropping it kills it.
pub struct Running {
    pub child: Child,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<BufReader<std::process::ChildStdout>>,
    stderr: Option<JoinHandle<Vec<u8>>>,
}

impl Running {
    pub fn feed(&mut self, input: &str) {
        self.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn next_line(&mut self) -> String {
        self.stdout.as_mut().unwrap().lines().next().unwrap().unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for its end, without closing its input.
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let stdout = self.stdout.take().map(read_all);
        wait_until(|| self.has_ended());
        Outcome {
            code: self.child.wait().unwrap().code(),
            stdout: stdout.map(|reader| reader.join().unwrap()).unwrap_or_default(),
            stderr: String::from_utf8(self.stderr.take().unwrap().join().unwrap()).unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(matches!(self.code, Some(1..=3)), "{:?}: {}", self.code, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "expected {words:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.stderr.contains(words), "did not expect {words:?} in:\n{}", self.stderr);
        self
    }

    /// The flags with which the report says to go on.
    #[track_caller]
    pub fn flags_to_go_on(&self) -> String {
        let (_, advice) = self.stderr.split_once("To go on, pass ").unwrap_or_else(|| panic!("{}", self.stderr));
        let advice = advice.lines().next().unwrap();
        let ends = [" in place of", ", and name", ". That"].iter().filter_map(|end| advice.find(end));
        advice[..ends.min().unwrap_or(advice.len() - 1)].to_owned()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

/// A loopback address on which nothing listens.
pub fn dead_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(90), "waited in vain");
        thread::sleep(Duration::from_millis(5));
    }
}

fn read_all(mut pipe: impl Read + Send + 'static) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).unwrap();
        bytes
    })
}
