//! Any bytes as record batches. Records that can be read are written again, and must read the same.
#![no_main]

use eilbote_wire::batch::{Batch, Builder, HEADER_LEN};
use eilbote_wire::record::{Header, RecordView, Records};

const LIMIT: usize = 1 << 20;

type Content<'a> = (Option<&'a [u8]>, Option<&'a [u8]>, Vec<Header<'a>>);

fn content<'a>(record: &RecordView<'a>) -> Content<'a> {
    (record.fields.key, record.fields.value, record.fields.headers.clone().collect())
}

fn rewrite(records: Records<'_>) {
    let records: Vec<_> = records.map_while(Result::ok).collect();
    let mut builder = Builder::default();
    records.iter().for_each(|record| builder.push(record.position.timestamp_delta, &record.fields));
    let batch = Batch::take(&mut &*builder.finish()).unwrap();
    batch.verify().unwrap();
    let again: Vec<_> = Records(&batch.bytes[HEADER_LEN..]).map(Result::unwrap).collect();
    assert!(again.iter().map(content).eq(records.iter().map(content)));
    let timestamps = again.iter().map(|record| batch.header.timestamp_of(&record.position));
    assert!(timestamps.eq(records.iter().map(|record| record.position.timestamp_delta)));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    rewrite(Records(input));
    let (mut rest, mut scratch) = (input, Vec::new());
    while let Ok(batch) = Batch::take(&mut rest) {
        let _ = (batch.verify(), batch.header.last_offset());
        if let Ok(records) = batch.records(&mut scratch, LIMIT) {
            rewrite(records);
        }
    }
});
