//! Kills `eilbote broker` again and again while franz-go writes numbered records and checks each one's offset.

use std::io::{BufRead, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::process::{Dialogue, output};

const KILLS: usize = 200;

pub fn run(data: &Path, franz: &Path) -> Result<()> {
    let (program, address) = (build_eilbote()?, quiet_address()?);
    let start = || {
        let mut broker =
            Dialogue::spawn(Command::new(&program).args(["broker", "--listen", &address, "--dir"]).arg(data))?;
        ensure!(broker.output.read_line(&mut String::new())? > 0, "the broker did not start");
        Ok(broker)
    };
    let mut broker = start()?;
    let mut flood = Dialogue::spawn(Command::new(franz).args(["flood", &address]))?;
    for _ in 0..KILLS {
        flood.ask("more")?;
        std::thread::sleep(Duration::from_micros(fastrand::u64(..3000)));
        // Dropping a process kills it.
        drop(broker);
        broker = start()?;
    }

    let (Dialogue { mut process, input, mut output }, mut stored) = (flood, String::new());
    drop(input);
    output.read_to_string(&mut stored)?;
    ensure!(process.wait()?.success(), "franz-go found the records wrong");
    println!("          {} records", stored.trim());
    Ok(())
}

/// A free port below those that the system hands out, so that nobody takes it while the broker is down.
fn quiet_address() -> Result<String> {
    let free = (0..1000).find_map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, fastrand::u16(10_000..32_000))).ok());
    Ok(free.context("no free port on loopback")?.local_addr()?.to_string())
}

fn build_eilbote() -> Result<PathBuf> {
    output(
        Command::new(env!("CARGO")).current_dir(crate::workspace()).args(["build", "--package", "eilbote-cli"]),
        b"",
    )?;
    Ok(std::env::current_exe()?.with_file_name("eilbote"))
}
