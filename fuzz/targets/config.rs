//! Any text as a properties file, as a JAAS entry, and as the value of any key.
#![no_main]

use std::sync::LazyLock;

use eilbote::Config;

static KEYS: LazyLock<Vec<String>> =
    LazyLock::new(|| Config::new().entries().iter().map(|entry| entry.key.to_string()).collect());

fn check(change: impl FnOnce(&mut Config) -> eilbote::Result<&mut Config>) {
    let mut config = Config::new();
    config.set("bootstrap.servers", "localhost").unwrap();
    let _ = change(&mut config).and_then(|config| config.validate()).map_err(|error| error.to_string());
    let _ = (config.entries(), format!("{config:?}"));
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A provider would read whatever file the input names.
    if !text.contains("providers") {
        check(|config| config.load_str(text));
    }
    check(|config| config.set("security.protocol", "SASL_PLAINTEXT")?.set("sasl.jaas.config", text));
    let mut value = text.chars();
    let key = &KEYS[value.next().unwrap_or_default() as usize % KEYS.len()];
    check(|config| config.set(key, value.as_str()));
});
