use super::*;

#[test]
fn defaults_are_the_safe_ones() {
    let settings = Config::new().load_str("bootstrap.servers=a").unwrap().settings().unwrap();
    assert_eq!((settings.acks, settings.idempotent, settings.key_hash), (Acks::All, true, KeyHash::Murmur2));
    assert_eq!(settings.delivery_timeout, Some(std::time::Duration::from_secs(120)));
}
