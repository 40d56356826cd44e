//! `load TOPIC [KEY=VALUE]...` sends the `KEY<tab>VALUE` lines of standard input, and prints the seconds from the first
//! send to the end of the flush. It goes on after a failure, as java/Load.java does, and fails at the end.

use std::error::Error;
use std::time::Instant;
use std::{env, io};

use eilbote::{Config, Producer, Record};

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let topic = args.next().ok_or("usage: load TOPIC [KEY=VALUE]...")?;
    let mut config = Config::new();
    for setting in args {
        let (key, value) = setting.split_once('=').ok_or("a setting has no `=`")?;
        config.set(key, value)?;
    }
    let producer = Producer::new(config)?;

    let start = Instant::now();
    let mut accepted = Ok(());
    for line in io::stdin().lines() {
        let line = line?;
        let (key, value) = line.split_once('\t').ok_or("a line has no tab")?;
        accepted = accepted.and(producer.send_blocking(Record::to(&topic).key(key).value(value)).map(drop));
    }
    let flushed = producer.flush_blocking();
    println!("{}", start.elapsed().as_secs_f64());
    Ok(accepted.and(flushed)?)
}
