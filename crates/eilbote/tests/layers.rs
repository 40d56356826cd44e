//! Each of the library's layers uses only those that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of each path in `code` that starts with `root`, such as `a` and `B` in `crate::{a::x, B}`.
fn names_behind<'a>(root: &str, code: &'a str) -> Vec<&'a str> {
    let paths = code.split(root).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

/// Without comments, and without what only tests compile.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let mut lines = text.lines().map(str::trim).take_while(|line| *line != "mod tests {");
    let mut code = String::new();
    while let Some(line) = lines.next() {
        match line {
            _ if line.starts_with("#[cfg(all(test") => _ = lines.next(),
            _ if line.starts_with("//") => {}
            _ => code += line,
        }
    }
    code
}

#[test]
fn no_layer_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = code(&root.join("lib.rs"));
    let layers = names_behind("mod ", &lib);
    // A name that the crate exports belongs to the layer that it comes from.
    let exports = lib.split("pub use ").skip(1).map(|export| Vec::from_iter(words(export.split(';').next().unwrap())));
    let exports = Vec::from_iter(exports);
    let rank = |name: &str| {
        let origin = || exports.iter().find(|export| export.contains(&name)).map(|export| export[0]);
        let position = |name: &str| layers.iter().position(|layer| *layer == name);
        position(name).or_else(|| position(origin()?))
    };
    let (mut uses, mut faults) = (0, Vec::new());
    for (own, layer) in layers.iter().enumerate() {
        for file in sources(&root.join(layer)).into_iter().filter(|file| !file.to_string_lossy().contains("/tests/")) {
            let (code, path) = (code(&file), file.strip_prefix(&root).unwrap());
            let to_root = "super::".repeat(path.iter().count() - usize::from(path.ends_with("mod.rs")));
            for name in [names_behind("crate::", &code), names_behind(&to_root, &code)].concat() {
                uses += usize::from(rank(name).is_some());
                faults.extend((rank(name) > Some(own)).then(|| format!("{} uses {name}", path.display())));
            }
        }
    }
    assert!(layers.len() > 10 && uses > 300, "only {uses} uses were found in {layers:?}");
    assert!(faults.is_empty(), "{faults:#?}");
}
