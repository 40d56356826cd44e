//! Compressed files, encodings and folders.

use std::io::Write;

use crate::support::World;

type Pack = fn(&[u8]) -> Vec<u8>;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

const PACKERS: [(&str, Pack); 5] = [
    ("gzip", gzip),
    ("zstd", |bytes| zstd::encode_all(bytes, 1).unwrap()),
    ("xz", |bytes| liblzma::encode_all(bytes, 0).unwrap()),
    ("bzip2", |bytes| {
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    }),
    ("lz4", |bytes| {
        let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
        encoder.write_all(bytes).map(|()| encoder.finish().unwrap()).unwrap()
    }),
];

fn lines(count: u64) -> Vec<String> {
    (0..count).map(|number| format!("{number:031}{:032x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn compressed_files_and_pipes_are_unpacked_to_their_last_stream() {
    // Just two of the chunks in which it is unpacked.
    let lines = lines(8192);
    for (_, pack) in PACKERS {
        let world = World::new();
        world.write("file", [pack((lines.join("\n") + "\n").as_bytes()), vec![0; 8], pack(b""), pack(b"a")].concat());
        world.produce("file -", [pack(b"b\nc"), pack(b"d\n")].concat()).ok();
        assert!(world.values() == [&lines[..], &["a".into(), "b".into(), "cd".into()]].concat());
    }
}

#[test]
fn a_cut_archive_is_an_error_sends_no_partial_line_and_can_be_resumed() {
    let lines = lines(12_000);
    for (name, pack) in PACKERS {
        let (world, packed) = (World::new(), pack(lines.join("\n").as_bytes()));
        world.write("file", &packed[..packed.len() * 2 / 3]);
        let outcome = world.produce("file", "").exits(3).says(&format!("the {name} data is cut off"));
        let sent = world.values();
        assert!(sent == lines[..sent.len()], "{name}");
        world.write("file", &packed);
        let flags = if sent.is_empty() { String::new() } else { outcome.flags_to_go_on() };
        world.produce(&format!("{flags} file"), "").ok();
        assert!(world.values() == lines, "{name}");
    }
}

#[test]
fn a_damaged_archive_is_an_error_without_advice() {
    let (world, mut packed) = (World::new(), gzip(lines(10_000).join("\n").as_bytes()));
    *packed.iter_mut().nth_back(5).unwrap() ^= 1;
    world.write("file", packed);
    world.produce("file", "").exits(3).says("the gzip data is damaged").never_says("To go on");
}

#[test]
fn an_archive_that_needs_too_much_memory_is_refused() {
    let world = World::new();
    // A frame with a window of 2 GiB, and one raw block.
    let packed = b"\x28\xb5\x2f\xfd\x00\xa8\x11\0\0a\n";
    world.produce("", packed).exits(3).says("too much memory").says("unpack it with zstd first");
    let mut decoder = zstd::Decoder::new(&packed[..]).unwrap();
    decoder.window_log_max(31).unwrap();
    world.produce("", std::io::read_to_string(decoder).unwrap()).ok();
    assert_eq!(world.values(), ["a"]);
}

#[test]
fn a_line_from_a_compressed_pipe_leaves_before_the_pipe_ends() {
    let world = World::new();
    let mut running = world.start("produce -b BROKERS -t t");
    let mut encoder = flate2::write::GzEncoder::new(running.stdin.take().unwrap(), flate2::Compression::fast());
    encoder.write_all(b"one\n").and_then(|()| encoder.flush()).unwrap();
    world.await_records(1);
    drop(encoder.finish());
    running.wait().ok();
}

#[test]
fn exact_input_is_unpacked_only_on_request() {
    let (world, packed) = (World::new(), gzip(b"\0\0\0\x01a"));
    for flags in ["--whole", "-D ###", "--whole --unpack", "-D ### --unpack", "--format length-prefixed --unpack"] {
        world.produce(flags, &packed).ok();
    }
    let values: Vec<_> = world.records().into_iter().map(|record| record.value.unwrap()).collect();
    assert_eq!(values, [&packed[..], &packed, b"\0\0\0\x01a", b"\0\0\0\x01a", b"a"]);
}

#[test]
fn advice_to_take_input_exactly_keeps_it_unpacked_and_decoded() {
    let (world, input) = (World::new(), gzip(&utf16("\u{feff}a\rb\r", u16::to_le_bytes)));
    world.produce("", &input).exits(3).says(r"pass -D '\r'").says("also pass --unpack --encoding UTF-16LE");
    world.produce(r"-D '\r' --unpack --encoding UTF-16LE", &input).ok();
    assert_eq!(world.values(), ["a", "b"]);
}

#[test]
fn what_an_archive_holds_is_checked_too() {
    let world = World::new();
    world.produce("", gzip(b"PAR1\x15\0\n")).exits(3).says("Parquet");
    world.produce("", gzip(&gzip(b"a\n"))).exits(3).says("packed twice");
    world.produce("", gzip(&utf16("\u{feff}ä\n", u16::to_le_bytes))).ok();
    assert_eq!(world.values(), ["ä"]);
}

#[test]
fn text_that_starts_like_a_signature_is_text() {
    let (world, lines) = (World::new(), ["BZh9,Belize", "ORCID", "PAR1,x", "P", "GIF89"]);
    lines.iter().for_each(|line| _ = world.produce("", line).ok());
    assert_eq!(world.values(), lines);
}

#[test]
fn utf16_is_read_by_its_mark_whatever_encoding_is_named() {
    let (world, text) = (World::new(), "\u{feff}id\tname\r\n1\tBjörn 🍵\r\n");
    for flags in ["", "--encoding windows-1252"] {
        for input in [utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes), text.into()] {
            world.produce(&format!("--format csv {flags}"), input).ok();
        }
    }
    assert_eq!(world.values(), [r#"{"id":"1","name":"Björn 🍵"}"#; 6]);
}

#[test]
fn bytes_that_are_no_text_in_the_encoding_are_not_replaced() {
    let world = World::new();
    world.produce("--encoding shift_jis", b"\x92\x83\nb\x81\x20\n").exits(3).says("line 2: the text is not Shift_JIS");
    world.produce("", b"\xff\xfea\0\n\0b").exits(3).says("line 2: the text is not UTF-16LE");
    world.produce("--encoding klingon", "").exits(2).says("such as windows-1252");
    assert_eq!(world.values(), ["茶", "a"]);
}

#[test]
fn rejects_in_another_encoding_can_be_sent_with_the_same_flags() {
    let (world, flags) = (World::new(), "--format csv --encoding windows-1252");
    world.produce(&format!("{flags} --rejects bad"), b"n\xe4me,b\n\xf6\n").exits(3);
    world.produce(flags, world.read("bad").replace('ö', "ö,1")).ok();
    assert_eq!(world.values(), [r#"{"näme":"ö","b":"1"}"#]);
}

#[test]
fn a_folder_is_read_by_name_without_hidden_files_marks_and_our_own_output() {
    let world = World::new();
    for (name, text) in [("b", "k:3"), ("a/2", "k:2"), ("a/1", "k:1"), ("_c", "k:0"), ("c", "bad")] {
        world.write(&format!("in/{name}"), text);
    }
    world.write("in/d.gz", gzip(b"k:4\n"));
    for name in
        ["_SUCCESS", ".b.crc", ".git/config", "_temporary/0", "_delta_log/0.json", "_spark_metadata/0", "rejects"]
    {
        world.write(&format!("in/{name}"), if name == "rejects" { "" } else { "k:wrong\n" });
    }
    world.run("produce --local in/data -t t", "wrong\n").ok();
    world.produce("-K: --rejects in/rejects in", "").exits(3).says("5 delivered, 1 failed");
    assert_eq!(world.values(), ["0", "1", "2", "3", "4"]);
    world.produce("in/data", "").exits(3).says("its own data");
}

#[cfg(unix)]
#[test]
fn a_folder_leaves_out_the_file_that_messages_go_to_and_refuses_a_loop() {
    let world = World::new();
    world.write("in/a", "a\n");
    world.write("in/log", "earlier\n");
    std::os::unix::fs::symlink("nowhere", world.path("in/.#a")).unwrap();
    world.start_after("exec 2>>in/log", "produce -b BROKERS -t t in").wait().ok();
    assert_eq!(world.values(), ["a"]);
    std::os::unix::fs::symlink(".", world.path("in/loop")).unwrap();
    world.produce("in", "").exits(3).says("loop");
}

#[cfg(unix)]
#[test]
fn a_folder_sends_no_file_twice() {
    let world = World::new();
    [("in/day/log", "a"), ("in/z", "c"), ("outside", "b")].iter().for_each(|(name, text)| world.write(name, text));
    for (link, target) in [("current", "z"), ("latest", "day"), ("o1", "../outside"), ("o2", "../outside")] {
        std::os::unix::fs::symlink(target, world.path("in").join(link)).unwrap();
    }
    world.produce("in", "").ok();
    world.write("in/z.gz", gzip(b"c"));
    world.produce("in", "").exits(3).says("the same records as in/z; name the inputs one by one");
    std::os::unix::fs::symlink("/dev/null", world.path("in/day/device")).unwrap();
    world.produce("in/day", "").exits(3).says("name the inputs one by one");
    world.produce("in/day/log in/z.gz", "").ok();
    assert_eq!(world.values(), ["a", "b", "c", "a", "c"]);
}

#[test]
fn an_empty_folder_is_no_reason_to_read_standard_input() {
    let world = World::new();
    world.write("in/_SUCCESS", "");
    world.produce("in", "a\n").ok().says("0 delivered");
}

#[cfg(target_os = "linux")]
#[test]
fn an_endless_line_under_a_memory_cap_is_refused() {
    for (size, flags) in [(100_000_000, ""), (100_000_000, "--format csv"), (2_000_000_000, "--format json")] {
        let world = World::new();
        let args = format!("produce -b BROKERS -t t -X max.request.size={size} {flags}");
        let mut running = world.start_after("ulimit -v 1048576", &args);
        running.feed("\"");
        let (mut stdin, chunk) = (running.stdin.take().unwrap(), vec![b'x'; 1 << 20]);
        while stdin.write_all(&chunk).is_ok() {}
        running.wait().exits(3).says("has no end within");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn huge_records_under_a_memory_cap_are_refused_without_an_abort() {
    let (large, larger) = ("x".repeat(90_000_000), "y".repeat(200_000_000));
    for (format, input) in [
        ("csv", format!("id,a\n1,{large}\n2,b\n")),
        ("envelope", format!("{{\"value\":\"{large}\"}}\n{{\"value\":\"{larger}\"}}\n{{\"value\":\"b\"}}\n")),
    ] {
        let world = World::new();
        world.write("input", input);
        let limits = "-X max.request.size=100000000 -X buffer.memory=200000000";
        let args = format!("produce -b BROKERS -t t {limits} --format {format} --rejects bad input");
        world.start_after("ulimit -v 1048576", &args).wait().exits(3).says("rejected: input");
    }
}
