//! Input without structure: lines, delimiters, whole files and binary spellings.

use crate::support::World;

#[test]
fn empty_lines_are_skipped_and_counted_unless_wanted() {
    let world = World::new();
    world
        .produce("", "a\n\n \t\n\r\n b \n")
        .ok()
        .says("2 delivered, 0 failed, 0 unknown")
        .says("skipped 3 empty lines");
    world.produce("--keep-empty", "\n \n").ok();
    world.produce(r"-D \n", "\n \n").ok();
    world.produce(r"-K \t", "\t\n").ok();
    assert_eq!(world.pairs(), ["∅=a", "∅= b ", "∅=", "∅= ", "∅= ", "="]);
}

#[test]
fn crlf_and_a_byte_order_mark_give_the_same_records_in_every_file() {
    let world = World::new();
    world.write("one", "\u{feff}k:a\r\nk:b");
    world.write("two", "\u{feff}k:d\r\n");
    world.produce("-K: one - two", "k:c\n").ok();
    assert_eq!(world.pairs(), ["k=a", "k=b", "k=c", "k=d"]);
}

#[test]
fn a_delimiter_keeps_every_other_byte() {
    let world = World::new();
    world.produce(r"-D \n", "\u{feff}a\r\n").ok();
    world.produce(r"-D \r\x00", "b\nc\r\0d").ok();
    assert_eq!(world.values(), ["\u{feff}a\r", "b\nc", "d"]);
}

#[test]
fn null_empty_and_the_word_null_stay_apart() {
    let world = World::new();
    world.produce("-K:", ":\nnull:null\n").ok();
    world.produce("-K: -Z", "k:\n\n:v\nnull:null\n").ok();
    assert_eq!(world.pairs(), ["=", "null=null", "k=∅", "∅=v", "null=null"]);
}

#[test]
fn the_byte_order_mark_of_a_joined_file_is_in_no_key() {
    let world = World::new();
    world.produce("-K:", "\u{feff}k:a\n\u{feff}k:b\n").ok();
    world.produce("-K: --start-line 2", "\u{feff}k:a\nk:b\u{feff}k:c\n").exits(3).says("a byte-order mark");
    assert_eq!(world.pairs(), ["k=a", "k=b"]);
}

#[test]
fn lines_that_only_start_like_a_document_are_lines() {
    let (world, firsts) =
        (World::new(), ["[INFO] a,", "{\"cut\":", "[12", "{not json", "<?xml ?><a b=\"c\"><d/></a>", "<?xml ?><a/>"]);
    for first in firsts {
        world.produce("", format!("{first}\n{{}}\n{{}}\n")).ok().says("3 delivered");
    }
}

#[test]
fn keys_end_at_the_first_delimiter_and_win_over_a_fixed_key() {
    let world = World::new();
    world.produce("-K .* -k fixed", "a.*b.*c\nplain\n").ok();
    world.produce("-K: --allow-missing-key", "plain\n").ok();
    assert_eq!(world.pairs(), ["a=b.*c", "fixed=plain", "∅=plain"]);
}

#[test]
fn headers_keep_their_order_and_may_repeat_or_be_null_or_empty() {
    let world = World::new();
    world.produce("-H a=1=2 -H null -H empty= -H a=3", "v\n").ok();
    let header = |name: &str, value: Option<&str>| (name.to_owned(), value.map(Vec::from));
    let expected = [header("a", Some("1=2")), header("null", None), header("empty", Some("")), header("a", Some("3"))];
    assert_eq!(world.records()[0].headers, expected);
}

#[test]
fn binary_data_is_never_read_as_text() {
    let world = World::new();
    world.produce("", b"\0\0\xff\n").ok();
    world.produce("--format base64 -K:", "AAA=:AAD/\n").ok();
    world.produce("--format hex", "0000fF\n").ok();
    world.produce("--format length-prefixed", b"\0\0\0\x03\0\0\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\x01\n").ok();
    let values: Vec<_> = world.records().into_iter().map(|record| record.value).collect();
    let binary = Some(vec![0, 0, 0xff]);
    assert_eq!(values[..4], [(); 4].map(|()| binary.clone()));
    assert_eq!(values[4..], [None, Some(vec![]), Some(vec![b'\n'])]);
    assert_eq!(world.records()[1].key, Some(vec![0, 0]));
}

#[test]
fn whole_files_and_pipes_are_one_record_each() {
    let world = World::new();
    world.write("file", "\u{feff}a\r\nb\n");
    world.write("empty", "");
    world.produce("--whole file empty -", "c\nd\n").ok().says("skipped 1 empty record");
    assert_eq!(world.values(), ["\u{feff}a\r\nb\n", "c\nd\n"]);
}

#[test]
fn count_partition_and_kcats_mode_flags_are_obeyed() {
    let world = World::with(1, 3, &[]);
    world.produce("-P -l -p 2 -c 2", "a\n\nb\nc\n").ok().says("t, partition 2: 2 records at offsets 0 to 1");
    assert_eq!((world.values(), world.cluster.end_offset("t", 2)), (vec!["a".into(), "b".into()], 2));
    world.produce("-p 3", "a\n").exits(2).says("topic t has 3 partitions");
}

#[test]
fn each_codec_is_used_and_read_back() {
    let world = World::new();
    let line = "again and ".repeat(100) + "\n";
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        world.produce(&format!("-z {codec}"), &line).ok();
        assert_eq!(world.cluster.batches("t", 0).last().unwrap().codec().unwrap().name(), codec);
    }
    assert_eq!(world.consume("").ok().text(), line.repeat(5));
}

#[test]
fn a_large_input_arrives_whole_and_in_order() {
    let world = World::new();
    let lines: Vec<_> = (0..60_000).map(|number| format!("line number {number}")).collect();
    world.produce("", lines.join("\r\n")).ok();
    assert!(world.values() == lines);
}
