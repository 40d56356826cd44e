//! Any bytes as a line of JSON, and as a record's fields: neither loses anything when written and read again.
//! The first half of a valid JSON value is never a syntax error other than a truncation.
#![no_main]

use eilbote::envelope::json::Parser;
use eilbote::envelope::{Envelope, RawHeader, Reader};

fn survives<'a>(envelope: Envelope<'a, impl ExactSizeIterator<Item = RawHeader<'a>> + Clone>) {
    let (mut line, mut reader) = (Vec::new(), Reader::default());
    envelope.write(&mut line);
    assert!(str::from_utf8(&line).is_ok() && !line.contains(&b'\n'));
    let again = reader.read(&line).unwrap();
    assert_eq!((again.topic, again.partition, again.error), (envelope.topic, envelope.partition, envelope.error));
    assert_eq!(
        (again.partitions, again.offset, again.timestamp),
        (envelope.partitions, envelope.offset, envelope.timestamp)
    );
    assert_eq!((again.key, again.value), (envelope.key, envelope.value));
    assert_eq!(again.headers.collect::<Vec<_>>(), envelope.headers.collect::<Vec<_>>());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(envelope) = Reader::default().read(input) {
        survives(envelope);
    }
    let mut parser = Parser::new(input);
    if parser.skip_value().is_ok() {
        let start = &input[..parser.position() / 2];
        assert!(Parser::new(start).skip_value().err().is_none_or(|error| error.is_truncated()));
    }
    let (front, back) = input.split_at(input.len() / 2);
    survives(Envelope::new(Some(front), Some(back), [(back, None), (front, Some(back))].into_iter()));
});
