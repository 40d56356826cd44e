//! Uses a broker through librdkafka: with kcat, and for what kcat cannot do, from Python.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::kcat;
use crate::process::{output, wait_for};

pub fn run(bootstrap: &str) -> Result<()> {
    let user = User { bootstrap };
    user.manage_a_topic()?;
    user.produce_and_consume()?;
    user.get_refused()?;
    user.resume_in_a_group()?;
    user.transact()
}

/// Gives an order to administer.py, which has to answer with the `expected` error's name.
pub fn administer(bootstrap: &str, order: &str, expected: &str) -> Result<()> {
    let mut python = Command::new("python3");
    python.arg(crate::workspace().join("xtask/python/administer.py")).arg(bootstrap).args(order.split(' '));
    let answer = output(&mut python, b"")?;
    ensure!(answer.trim() == expected, "{order} gave {answer}");
    Ok(())
}

struct User<'a> {
    bootstrap: &'a str,
}

impl User<'_> {
    fn kcat(&self, arguments: &str, input: &str) -> Result<String> {
        let arguments: Vec<_> = ["-b", self.bootstrap].into_iter().chain(arguments.split(' ')).collect();
        kcat::run(&arguments, input.as_bytes())
    }

    fn expect_records(&self, arguments: &str, expected: &str) -> Result<()> {
        let found = self.kcat(&format!("-e -X fetch.wait.max.ms=20 {arguments}"), "")?;
        ensure!(found == expected, "kcat {arguments} printed {found:.200}");
        Ok(())
    }

    fn wait_until_listed(&self, text: &str, listed: bool) -> Result<()> {
        wait_for(text, || Ok((self.kcat("-L", "")?.contains(text) == listed).then_some(())))
    }

    fn create(&self, topic: &str, rest: &str) -> Result<()> {
        administer(self.bootstrap, &format!("create {topic} {rest}"), "NO_ERROR")?;
        self.wait_until_listed(topic, true)
    }

    fn manage_a_topic(&self) -> Result<()> {
        self.create("kcat-admin", "2")?;
        administer(self.bootstrap, "create kcat-admin 2", "TOPIC_ALREADY_EXISTS")?;
        administer(self.bootstrap, "grow kcat-admin 5", "NO_ERROR")?;
        self.wait_until_listed("\"kcat-admin\" with 5 partitions", true)?;
        administer(self.bootstrap, "delete kcat-admin", "NO_ERROR")?;
        self.wait_until_listed("kcat-admin", false)
    }

    fn produce_and_consume(&self) -> Result<()> {
        self.create("kcat-codecs", "1")?;
        let mut sent = String::new();
        for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
            let lines: String = (0..2000).map(|number| format!("{codec} {number}\n")).collect();
            self.kcat(&format!("-P -t kcat-codecs -z {codec} -X enable.idempotence=true"), &lines)?;
            sent += &lines;
        }
        self.expect_records("-C -t kcat-codecs", &sent)?;
        self.expect_records("-C -t kcat-codecs -o -1", "zstd 1999\n")
    }

    fn get_refused(&self) -> Result<()> {
        self.create("kcat-strict", "1 cleanup.policy=compact max.message.bytes=1000")?;
        for (line, expected) in [("no key".into(), "validate record"), (format!("key:{:1000}", ""), "too large")] {
            let outcome = self.kcat("-P -t kcat-strict -K :", &line).map_err(|error| error.to_string());
            ensure!(outcome.as_ref().is_err_and(|error| error.contains(expected)), "{outcome:?}");
        }
        Ok(())
    }

    fn resume_in_a_group(&self) -> Result<()> {
        self.create("kcat-shared", "1")?;
        ["old\n", "new\n"].into_iter().try_for_each(|line| {
            self.kcat("-P -t kcat-shared", line)?;
            self.expect_records("-X auto.offset.reset=earliest -G kcat-group kcat-shared", line)
        })
    }

    fn transact(&self) -> Result<()> {
        self.create("kcat-transactions", "1")?;
        self.kcat("-P -t kcat-transactions -X transactional.id=kcat", "one\ntwo\n")?;
        // Kafka answers a commit before it has written the markers.
        let committed =
            || self.expect_records("-C -t kcat-transactions -X isolation.level=read_committed", "one\ntwo\n");
        wait_for("the committed records", || Ok(committed().ok()))
    }
}
