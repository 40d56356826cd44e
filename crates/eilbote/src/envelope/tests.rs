use super::*;

/// Reads `line` and writes it in our own form.
fn rewrite(line: &[u8]) -> Result<String, Invalid> {
    let mut out = Vec::new();
    Reader::default().read(line)?.write(&mut out);
    Ok(String::from_utf8(out).unwrap())
}

fn random_bytes(rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let len = rng.usize(..40);
    match rng.u8(..4) {
        0 => None,
        1 => Some((0..len).map(|_| rng.u8(..)).collect()),
        2 => Some((0..len).map(|_| rng.u8(..128)).collect()),
        _ => Some((0..len).map(|_| rng.char(..)).collect::<String>().into_bytes()),
    }
}

#[test]
fn any_record_comes_back_as_it_was_and_is_json_to_others() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut reader = Reader::default();
    for _ in 0..2000 {
        let (key, value) = (random_bytes(&mut rng), random_bytes(&mut rng));
        let headers: Vec<_> =
            (0..rng.u8(..4)).map(|_| (random_bytes(&mut rng).unwrap_or_default(), random_bytes(&mut rng))).collect();
        let headers = headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        let written = Envelope {
            topic: rng.bool().then_some("orders"),
            partition: rng.bool().then(|| rng.i32(0..)),
            partitions: rng.bool().then(|| rng.i32(1..)),
            offset: rng.bool().then(|| rng.i64(0..)),
            timestamp: rng.bool().then(|| rng.i64(0..)),
            key: key.as_deref(),
            value: value.as_deref(),
            headers,
            error: rng.bool().then_some("too \"large\""),
        };
        let mut line = Vec::new();
        written.write(&mut line);

        assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
        let json: serde_json::Value = serde_json::from_slice(&line).unwrap();
        assert_eq!(json["value"].as_str(), value.as_deref().and_then(|value| str::from_utf8(value).ok()));
        let read = reader.read(&line).unwrap();
        assert_eq!((read.topic, read.partition, read.error), (written.topic, written.partition, written.error));
        assert_eq!(
            (read.partitions, read.offset, read.timestamp),
            (written.partitions, written.offset, written.timestamp)
        );
        assert_eq!((read.key, read.value), (written.key, written.value));
        assert!(read.headers.eq(written.headers));

        let cut = rng.usize(..line.len());
        assert!(rewrite(&line[..cut]).is_err());
        line[cut] = rng.u8(..);
        _ = rewrite(&line);
    }
}

#[test]
fn a_record_comes_back_from_its_envelope() {
    let record = Record::to("t").key(b"\xff").header("a", "1").null_header("a").partition(2).timestamp(17);
    let mut line = Vec::new();
    Envelope::of(&record).write(&mut line);
    assert_eq!(Reader::default().read(&line).unwrap().to_record().unwrap(), record);
}

#[test]
fn a_record_needs_a_topic_and_header_names_in_utf8() {
    let refusal = |line: &[u8]| Reader::default().read(line).unwrap().to_record().unwrap_err().to_string();
    assert_eq!(refusal(br#"{"value":"v"}"#), "the envelope names no topic");
    assert_eq!(
        refusal(b"{\"topic\":\"t\",\"value\":null,\"headers\":[\"\xff\",null]}"),
        "a header's name is not UTF-8"
    );
}

#[test]
fn reads_what_the_first_release_wrote() {
    let line = concat!(
        r#"{"topic":"t","partition":0,"offset":7,"timestamp":17,"key":null,"value":{"base64":"AP8="},"#,
        r#""headers":[[{"base64":"/w=="},null],["a","\u001f\n\\ä"]],"error":"too \"large\""}"#
    );
    assert_eq!(rewrite(line.as_bytes()).unwrap(), line);
}

#[test]
fn reads_what_kcat_writes() {
    let line = b"{\"topic\":\"t\",\"partition\":2,\"offset\":0,\"tstype\":\"create\",\"ts\":17,\"broker\":1,\
        \"headers\":[\"a\",\"1\",\"a\",\"2\",\"n\",null,\"e\",\"\"],\"key\":\"k\xff\",\"payload\":\"v\\u0000\\\"\"}";
    let ours = concat!(
        r#"{"topic":"t","partition":2,"offset":0,"timestamp":17,"key":{"base64":"a/8="},"value":"v\u0000\"","#,
        r#""headers":[["a","1"],["a","2"],["n",null],["e",""]]}"#
    );
    assert_eq!(rewrite(line).unwrap(), ours);
}

#[test]
fn reads_what_other_json_writers_write() {
    let line = br#" { "value" : "\ud83d\ude00\u00e4\/\b\f", "headers" : { "a" : "1" }, "ts" : -1, "topic" : null } "#;
    assert_eq!(rewrite(line).unwrap(), r#"{"key":null,"value":"😀ä/\u0008\u000c","headers":[["a","1"]]}"#);
}

#[test]
fn refuses_what_it_would_have_to_ignore_or_guess() {
    for (line, cause) in [
        (r#"{"key":"k"}"#, "\"value\" is missing"),
        (r#"{"vaule":"v"}"#, "\"vaule\" is none of"),
        (r#"{"value":"a","payload":"b"}"#, "repeated"),
        (r#"{"value":{"id":1}}"#, "expected a string"),
        (r#"{"value":{"base64":"*"}}"#, "base64 is invalid"),
        (r#"{"value":"\ud83d"}"#, "invalid escape"),
        (r#"{"value":"v","timestamp":"today"}"#, "whole number"),
        (r#"{"value":"v","timestamp":1.5}"#, "whole number"),
        (r#"{"value":"v","timestamp":9223372036854775808}"#, "whole number"),
        (r#"{"value":"v","partition":-2}"#, "whole number"),
        (r#"{"value":"v","partition":2147483648}"#, "out of range"),
        (r#"{"value":"v","headers":["a"]}"#, "expected `,`"),
        (r#"{"value":"v"}{"value":"w"}"#, "goes on"),
    ] {
        let error = rewrite(line.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}
