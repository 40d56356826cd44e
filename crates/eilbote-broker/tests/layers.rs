//! The broker's production code does not use `testing`. It reaches a test cluster only through the traits in hooks.rs.

use std::fs;
use std::path::{Path, PathBuf};

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn production_code_only_declares_and_exports_the_test_cluster() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut mentions = Vec::new();
    for file in files(root.clone()).into_iter().filter(|file| !file.starts_with(root.join("testing"))) {
        let (text, name) = (fs::read_to_string(&file).unwrap(), file.strip_prefix(&root).unwrap().display());
        let code = text.lines().map(str::trim).filter(|line| !line.starts_with("//"));
        let lines = code.filter(|line| line.contains("testing") || line.contains("TestCluster"));
        mentions.extend(lines.map(|line| format!("{name}: {line}")));
    }
    assert_eq!(mentions, ["lib.rs: pub mod testing;", "lib.rs: pub use testing::TestCluster;"]);
}
