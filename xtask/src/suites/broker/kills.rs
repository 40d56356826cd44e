//! Kills `eilbote broker` again and again while franz-go writes numbered records and checks each one's offset.

use std::io::{BufRead, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::process::{Dialogue, output};

const KILLS: usize = 200;

pub fn run(data: &Path, franz: &Path) -> Result<()> {
    let (program, address) = (build_eilbote()?, crate::port::reserve()?.local_addr()?.to_string());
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

fn build_eilbote() -> Result<PathBuf> {
    output(
        Command::new(env!("CARGO")).current_dir(crate::workspace()).args(["build", "--package", "eilbote-cli"]),
        b"",
    )?;
    Ok(std::env::current_exe()?.with_file_name("eilbote"))
}
