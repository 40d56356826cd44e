//! Java command lines, with Kafka's jars fetched by Maven and our programs in xtask/java compiled on first use.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::kafka::Version;
use crate::process::output;

/// What a JVM should be good at.
#[derive(Clone, Copy)]
pub enum Tuning {
    /// Starting with little CPU, for tests.
    QuickStart,
    /// The JVM's own compilers and collector, so that a benchmark is fair to Kafka.
    FullSpeed,
}

/// Runs `main_class` from the jars of a Kafka release.
pub fn kafka_class(version: Version, tuning: Tuning, log_level: &str, main_class: &str) -> Result<Command> {
    let mut java = jvm(tuning, log_level);
    java.arg("-cp").arg(jars(version)?).arg(main_class);
    Ok(java)
}

/// Runs xtask/java/`name`.java on the newest Java client, which talks to every broker we support.
pub fn program(name: &str) -> Result<Command> {
    let mut java = jvm(Tuning::QuickStart, "off");
    java.arg("-cp").arg(env::join_paths([our_classes()?, jars(Version::NEWEST)?])?).arg(name);
    Ok(java)
}

fn jvm(tuning: Tuning, log_level: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-Xmx1g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.showDateTime=true"]);
    java.arg("-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS");
    java.arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
    if let Tuning::QuickStart = tuning {
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m"]);
    }
    java
}

/// A folder in the user's cache, which `fill` fills once however many processes ask for it.
fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let home = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = home.context("no home folder; set XDG_CACHE_HOME")?.join("eilbote").join(name);
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    if !folder.join("complete").exists() {
        fill(&folder)?;
        File::create(folder.join("complete"))?;
    }
    Ok(folder)
}

/// The class path of a Kafka release.
fn jars(version: Version) -> Result<PathBuf> {
    let folder = cached(&format!("kafka-{version}"), |folder| {
        eprintln!("fetching Apache Kafka {version} into {}", folder.display());
        fs::write(folder.join("pom.xml"), pom(version))?;
        let mut maven = Command::new("mvn");
        maven.current_dir(folder).args(["--quiet", "--batch-mode", "-DoutputDirectory=jars"]);
        // These would compete with slf4j-simple, which needs no configuration file.
        maven.arg("-DexcludeArtifactIds=log4j-slf4j-impl,slf4j-log4j12,slf4j-reload4j");
        output(maven.arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"), b"").map(drop)
    })?;
    Ok(folder.join("jars").join("*"))
}

fn pom(version: Version) -> String {
    let kafka = version.to_string();
    let mut artifacts = vec![
        ("org.apache.kafka", if version.needs_zookeeper() { "kafka_2.12" } else { "kafka_2.13" }, &*kafka),
        ("org.apache.kafka", "kafka-tools", &kafka),
        ("org.slf4j", "slf4j-api", "2.0.20"),
        ("org.slf4j", "slf4j-simple", "2.0.20"),
    ];
    if version.needs_zookeeper() {
        // The ZooKeeper that old releases ask for does not run on Java 17.
        artifacts.push(("org.apache.zookeeper", "zookeeper", "3.5.9"));
    }
    let coordinates = |(group, artifact, version)| {
        format!("<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>")
    };
    let dependencies: String =
        artifacts.into_iter().map(|artifact| format!("<dependency>{}</dependency>", coordinates(artifact))).collect();
    let this = coordinates(("eilbote", "kafka-jars", "1"));
    format!("<project><modelVersion>4.0.0</modelVersion>{this}<dependencies>{dependencies}</dependencies></project>")
}

/// Compiles xtask/java, once for each state of its files.
fn our_classes() -> Result<PathBuf> {
    let entries = fs::read_dir(crate::workspace().join("xtask/java"))?;
    let mut sources = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "java"));
    sources.sort();
    let mut contents = DefaultHasher::new();
    for source in &sources {
        fs::read(source)?.hash(&mut contents);
    }
    cached(&format!("classes-{:016x}", contents.finish()), |folder| compile(&sources, folder))
}

/// Compiles Java against the newest Kafka, with warnings as errors.
pub fn compile(sources: &[PathBuf], into: &Path) -> Result<()> {
    let mut javac = Command::new("javac");
    javac.args(["-J-XX:TieredStopAtLevel=1", "--release", "17", "-encoding", "UTF-8", "-proc:none"]);
    // `path` and `classfile` are about Kafka's jars, not about our code.
    javac.args(["-Xlint:all,-path,-classfile", "-Werror", "-cp"]).arg(jars(Version::NEWEST)?);
    output(javac.arg("-d").arg(into).args(sources), b"").map(drop)
}
