//! Input that is refused before anything is sent, with advice that leads to the right records.

use crate::support::World;

/// Checks that `flags` send nothing of `input` and draw `advice`, and that `mended` then send `expected`.
#[track_caller]
fn follow(flags: &str, input: impl AsRef<[u8]>, advice: &str, mended: &str, expected: &[&str]) {
    let world = World::new();
    world.write("input", input);
    world.produce(&format!("{flags} input"), "").fails().says(advice);
    assert_eq!(world.values(), [""; 0]);
    world.produce(&format!("{mended} input"), "").ok();
    assert_eq!(world.values(), expected);
}

/// For advice that is flags to add.
#[track_caller]
fn add(flags: &str, input: impl AsRef<[u8]>, advice: &str, expected: &[&str]) {
    follow(flags, input, advice, &format!("{flags} {advice}"), expected);
}

/// For advice to change the input, or to send `parts` of it in runs of their own.
#[track_caller]
fn edit(flags: &str, input: impl AsRef<[u8]>, advice: &str, parts: &[&str], expected: &[&str]) {
    let world = World::new();
    world.produce(flags, input).fails().says(advice);
    assert_eq!(world.values(), [""; 0]);
    parts.iter().for_each(|part| _ = world.produce(flags, part).ok());
    assert_eq!(world.values(), expected);
}

const CSV: &str = "--format csv";

#[test]
fn a_first_row_like_the_others_is_not_taken_for_the_header() {
    let input = "o-1,2026-12-30\no-2,2026-12-31\n";
    let rows = [r#"{"id":"o-1","day":"2026-12-30"}"#, r#"{"id":"o-2","day":"2026-12-31"}"#];
    let named = "--format csv --csv-columns id,day";
    follow(CSV, input, "pass --csv-columns with the names", named, &rows);
    follow(CSV, "o-1,2026-12-30\n", "pass --csv-columns", named, &rows[..1]);
    follow("--format csv --key-field id", input, "name the columns with --csv-columns", named, &rows);
    follow(CSV, input.replace(',', ";"), "and --csv-delimiter ';'", &format!("{named} --csv-delimiter ';'"), &rows);
    follow(CSV, "x,x\n", "--csv-columns", named, &[r#"{"id":"x","day":"x"}"#]);
    add(CSV, input, "--csv-header-line 1", &[r#"{"o-1":"o-2","2026-12-30":"2026-12-31"}"#]);
}

#[test]
fn a_title_or_a_row_of_units_is_not_sent() {
    let rows = [r#"{"item":"tea","weight":"1"}"#, r#"{"item":"cup","weight":"2"}"#];
    add(CSV, "Stock,May\nitem,weight\ntea,1\ncup,2\n", "--csv-header-line 2", &rows);
    add(CSV, "item,weight\n,kg\ntea,1\ncup,2\n", "--start-line 3", &rows);
    let odd = r#"{"item":"pot","weight":"heavy"}"#;
    add(CSV, "item,weight\npot,heavy\ntea,1\ncup,2\n", "--csv-header-line 1", &[odd, rows[0], rows[1]]);
    for title in ["Stock in May", "Stock", ",,May"] {
        let input = format!("{title}\nitem,weight\ntea,1\ncup,2\n");
        follow(CSV, input, "pass --csv-header-line with its number", "--format csv --csv-header-line 2", &rows);
    }
}

#[test]
fn a_row_of_totals_is_sent_only_on_request() {
    let rows = [r#"{"item":"Totally","shop":"","n":"1"}"#, r#"{"item":"Total","shop":"Paris","n":"2"}"#];
    for total in ["Total,,3", ",\"SUM:\",3", "Grand Total,-,1.234.567", "Total,3", "(2 rows)"] {
        let (world, input) = (World::new(), format!("item,shop,n\nTotally,,1\nTotal,Paris,2\n{total}\n"));
        world.produce(CSV, &input).exits(3).says("line 4: the row looks like a total").says("--csv-totals skip");
        world.produce("--format csv --csv-totals skip", &input).ok().says("skipped 1 empty or total line");
        assert_eq!(world.values(), rows.repeat(2));
    }
    add(CSV, "sex,n\nTotal,3\n", "--csv-totals send", &[r#"{"sex":"Total","n":"3"}"#]);
}

#[test]
fn no_envelope_is_picked_out_of_an_array() {
    let world = World::new();
    let input = "[\n{\"value\":\"a\"},\n{\"value\":\"b\"}\n]\n";
    world.produce("--format envelope --rejects bad", input).exits(3).says("must stand one to a line");
    assert_eq!(world.values(), [""; 0]);
}

#[test]
fn a_header_is_not_sent_as_a_row_when_the_columns_are_named() {
    let (flags, input) = ("--format csv --csv-columns a,b", "Item,Weight\ntea,1\ncup,2\n");
    let rows = [r#"{"a":"Item","b":"Weight"}"#, r#"{"a":"tea","b":"1"}"#, r#"{"a":"cup","b":"2"}"#];
    add(flags, input, "--csv-header-line 1", &rows[1..]);
    add(flags, input, "--csv-header-line 0", &rows);
}

#[test]
fn a_separator_that_is_in_doubt_is_asked_for() {
    let row = [r#"{"id":"1","a,b":"2"}"#];
    follow(CSV, "id;a,b\n1;2\n", "with --csv-delimiter", "--format csv --csv-delimiter ;", &row);
    follow(CSV, "id:a\n1:2\n", "pass --csv-delimiter", "--format csv --csv-delimiter :", &[r#"{"id":"1","a":"2"}"#]);
    add("--format csv --csv-columns id,a", "1\t2\n", r"--csv-delimiter '\t'", &[r#"{"id":"1","a":"2"}"#]);
    add("--format csv --key-field id", "id,a\n,2\n", "-Z", &[r#"{"id":"","a":"2"}"#]);
}

#[test]
fn a_databases_nulls_stay_null() {
    let input = "id,a,b\n1,,x\n2,,\"\"\n";
    add(CSV, input, "--csv-null=", &[r#"{"id":"1","a":null,"b":"x"}"#, r#"{"id":"2","a":null,"b":""}"#]);
    add(CSV, input, "--csv-quoting double", &[r#"{"id":"1","a":"","b":"x"}"#, r#"{"id":"2","a":"","b":""}"#]);
    add(CSV, "id,a\n1,\\N\n", "--csv-quoting double", &[r#"{"id":"1","a":"\\N"}"#]);
    add(CSV, "id,a,b\n1,\\N,\"\\N\"\n", r"--csv-null '\N'", &[r#"{"id":"1","a":null,"b":"\\N"}"#]);
}

#[test]
fn a_databases_text_format_is_unescaped() {
    let input = "id\ta\n1\t\"x\n2\t\\N\n3\ta\\tb\\\\N\\n\n4\ta\\\nb\\\tc\n\\.\n";
    let rows = [r#""1","a":"\"x""#, r#""2","a":null"#, r#""3","a":"a\tb\\N\n""#, r#""4","a":"a\nb\tc""#];
    let rows = rows.map(|row| format!(r#"{{"id":{row}}}"#));
    let rows = rows.each_ref().map(String::as_str);
    add(CSV, input.replace("1\t\"x\n", ""), "--csv-quoting backslash", &rows[1..]);
    add(CSV, input, "--csv-quoting backslash", &rows);
    add(CSV, "id\ta\n1\tC:\\temp\n", "--csv-quoting double", &[r#"{"id":"1","a":"C:\\temp"}"#]);
}

#[test]
fn a_lone_quote_between_tabs_joins_no_rows() {
    let input = "id\ta\n1\t\"x\n2\ty\n3\tz\"\n";
    let rows = [r#"{"id":"1","a":"\"x"}"#, r#"{"id":"2","a":"y"}"#, r#"{"id":"3","a":"z\""}"#];
    add(CSV, input, "--csv-quoting none", &rows);
    add(CSV, input, "--csv-quoting double", &[r#"{"id":"1","a":"x\n2\ty\n3\tz"}"#]);
    add(CSV, "id\ta\n1\t\"x\n", "--csv-quoting none", &rows[..1]);
    add(CSV, "id\ta\n1\t\"x\" y\n", "--csv-quoting none", &[r#"{"id":"1","a":"\"x\" y"}"#]);
}

#[test]
fn another_encoding_is_asked_for() {
    add(CSV, b"name,cost\nBj\xf6rn,5\x80\n", "--encoding windows-1252", &[r#"{"name":"Björn","cost":"5€"}"#]);
    add("--format jsonl", b"\"\xe4\"\n", "--encoding windows-1252", &["\"ä\""]);
    add("", b"a\0b\0\n\0c\0\n\0", "--encoding utf-16le", &["ab", "c"]);
    add("", b"\0a\0b\0\n\0c\0\n", "--encoding utf-16be", &["ab", "c"]);
    add("", b"a\0b\0c\0", r"-D '\n'", &["a\0b\0c\0"]);
    add("", "a\rb\r", r"-D '\r'", &["a", "b"]);
}

#[test]
fn one_json_document_is_not_cut_into_lines() {
    let document = "{\n  \"a\": [\n    1\n  ]\n}\n";
    for flags in ["", "--format jsonl", "--format jsonl --rejects bad"] {
        follow(flags, document, "--format json", "--format json", &[r#"{"a":[1]}"#]);
        follow(flags, "[{\"a\":1},\n{\"a\":2}]", "--format json", "--format json", &[r#"{"a":1}"#, r#"{"a":2}"#]);
        follow(flags, "[\n1,\n2\n]", "--format json", "--format json", &["1", "2"]);
    }
    add("", document, "--whole", &[document]);
    add("--format jsonl", document, "--whole", &[document]);
    add("", "{\n}", r"-D '\n'", &["{", "}"]);
    for xml in ["<?xml version=\"1.0\"?>\n<a/>", "<?xml version=\"1.0\"?><a><b/>\n</a>"] {
        add("", xml, "--whole", &[xml]);
        add("", xml, r"-D '\n'", &Vec::from_iter(xml.lines()));
    }
}

#[test]
fn a_json_array_is_not_one_json_line() {
    follow("--format jsonl", "[{\"a\":1},2]\n\n", "--format json", "--format json", &[r#"{"a":1}"#, "2"]);
    add("--format jsonl", "[1,2]", "--whole", &["[1,2]"]);
    let long = format!("[{}1]", " ".repeat(17 << 20));
    follow("--format jsonl", long, "--format json", "--format json", &["1"]);
}

#[test]
fn a_known_container_is_refused_by_name() {
    let tar = [&[b'a'; 9][..], &[0; 248], b"ustar\0"].concat();
    for (bytes, name) in [
        (&b"PAR1\x15\x04\n"[..], "a Parquet file"),
        (b"Obj\x01\x04\n", "an Avro container"),
        (b"ORC\x11\0\n", "an ORC file"),
        (b"ARROW1\0\0\n", "an Arrow file"),
        (b"PK\x03\x04\n", "a zip archive or a workbook"),
        (b"SQLite format 3\0\n", "an SQLite database"),
        (b"\x78\x9c\x4b\n", "zlib"),
        (b"\x5d\0\0\x80\n", "lzma"),
        (b"\x02\x21\x4c\x18\n", "lz4's legacy format"),
        (b"%PDF-1.7\n", "a PDF document"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        (&tar, "a tar archive"),
    ] {
        let world = World::new();
        for flags in ["", "--format csv", "--format json", "--encoding latin1"] {
            world.produce(flags, bytes).exits(3).says(name).says("--whole");
        }
        world.produce("--whole", bytes).ok();
        assert_eq!(world.records().into_iter().map(|record| record.value.unwrap()).collect::<Vec<_>>(), [bytes]);
    }
}

#[test]
fn settings_and_keys_are_not_sent_as_records() {
    let world = World::new();
    world.write("good", "a\n");
    world.write("client.properties", "# Ours\nacks = all\nsasl.password=hunter2\n");
    world.produce("good client.properties", "").exits(3).says("put -F in front").never_says("hunter2");
    world.produce("-K =", world.read("client.properties")).exits(3).never_says("hunter2");
    assert_eq!(world.values(), [""; 0]);
    world.write("client.properties", format!("bootstrap.servers={}\n", world.cluster.bootstrap()));
    world.run("produce -t t good -F client.properties", "").ok();
    world.produce("", "INFO ProducerConfig values\n  bootstrap.servers = [a]\n").ok();
    assert_eq!(world.values().len(), 3);

    let key = "-----BEGIN PRIVATE KEY-----\nAAAA\n";
    add("", key, "--whole", &[key]);
    add("", "ssl.provider = null\n", r"-D '\n'", &["ssl.provider = null"]);
}

#[test]
fn lines_that_lack_something_go_with_the_flag_that_is_named() {
    add("-K:", "plain\n", "--allow-missing-key", &["plain"]);
    add("", "\u{feff}a\u{feff}b\n", r"-D '\n'", &["\u{feff}a\u{feff}b"]);
    add("-P", "a\nb\n", "--whole", &["a\nb\n"]);
    follow("-P", "a\nb\n", "-l for a record per line", "-P -l", &["a", "b"]);
    follow("--key-field a", "{\"a\":1}", "needs --format jsonl", "--key-field a --format jsonl", &["{\"a\":1}"]);
    let halves = ["x".repeat(600_000), "y".repeat(600_000)];
    follow("--whole", halves.join("\n"), "without --whole", "", &[&halves[0], &halves[1]]);
}

#[test]
fn columns_without_a_name_of_their_own_can_be_renamed() {
    let (row, named) = ([r#"{"id":"1","b":"x","c":"2"}"#], "--format csv --csv-columns id,b,c");
    let renamed = format!("{named} --csv-header-line 1");
    for header in ["id,b,id", "id,,c"] {
        let input = format!("{header}\n1,x,2\n");
        follow(CSV, &input, "pass --csv-columns, and --csv-header-line", &renamed, &row);
        add(named, &input, "--csv-header-line 1", &row);
    }
    follow(CSV, "1,,2\n", "if there is no header", named, &[r#"{"id":"1","b":"","c":"2"}"#]);
    let written_by_r = "\"b\",\"c\"\n\"1\",\"x\",2\n";
    follow(CSV, written_by_r, "pass --start-line 2 and --csv-columns", &format!("{named} --start-line 2"), &row);
}

#[test]
fn a_header_in_another_order_than_the_named_columns_is_asked_about() {
    let (flags, input) = ("--format csv --csv-columns a,b", "b,a\n1,2\n");
    follow(flags, input, "leave that flag out", CSV, &[r#"{"b":"1","a":"2"}"#]);
    add(flags, input, "--csv-header-line 0", &[r#"{"a":"b","b":"a"}"#, r#"{"a":"1","b":"2"}"#]);
}

#[test]
fn a_title_is_found_out_by_the_key_or_the_separator() {
    let row = [r#"{"id":"1","n":"2"}"#];
    for (flags, title) in [("--format csv --key-field id", "Stock;May"), (CSV, "Stock")] {
        let mended = format!("{flags} --csv-header-line 2");
        follow(flags, format!("{title}\nid;n\n1;2\n"), "pass --csv-header-line with its number", &mended, &row);
    }
    add(CSV, "sep=:\nid:n\n1:2\n", "--csv-delimiter ':'", &row);
}

#[test]
fn quotes_are_read_as_their_program_wrote_them() {
    let rows = [r#"{"id":"1","a":"27\" \\,\n"}"#, r#"{"id":"2","a":"C:\\x"}"#];
    add(CSV, "id,a\n1,\"27\\\" \\\\,\n\"\n2,C:\\x\n", "--csv-quoting escaped", &rows);
    add("--format csv --csv-quoting escaped", "n,a,b\n1,,\"\"\n", "--csv-null=", &[r#"{"n":"1","a":null,"b":""}"#]);
    edit(CSV, "a,b\n1,\"x\"y\"\n", "is written twice", &["a,b\n1,\"x\"\"y\"\n"], &[r#"{"a":"1","b":"x\"y"}"#]);
    let (input, last) = ("id\ta\n1\t\"x\"\n2\ty \"z\"\n", r#"{"id":"2","a":"y \"z\""}"#);
    add(CSV, input, "--csv-quoting none", &[r#"{"id":"1","a":"\"x\""}"#, last]);
    add(CSV, input, "--csv-quoting double", &[r#"{"id":"1","a":"x"}"#, last]);
}

#[test]
fn a_cr_within_a_line_cuts_no_row() {
    let row = [r#"{"id":"1","a":"x\ry"}"#];
    add(CSV, "id\ta\n1\tx\ry\n", "--csv-quoting backslash", &row);
    edit(CSV, "id,a\n1,x\ry\n", "put its field in quotes", &["id,a\n1,\"x\ry\"\n"], &row);
}

#[test]
fn a_table_is_judged_by_its_first_thousand_rows() {
    let filler = "x".repeat(300);
    let rows: String = (1..1000).map(|id| format!("{id},,{filler}\n")).collect();
    let (world, input) = (World::new(), format!("id,a,b\n{rows}1000,\"\",x\n"));
    world.write("input", input);
    world.produce("--format csv input", "").exits(3).says("999 rows further down").says("--csv-null=");
    assert_eq!(world.values(), [""; 0]);
}

#[test]
fn units_in_one_of_several_files_are_to_be_removed() {
    let (world, rows) = (World::new(), "tea,1\ncup,2\n");
    world.write("a", "item,weight\npot,3\n");
    world.write("b", format!("item,weight\n,kg\n{rows}"));
    let outcome = world.produce("--format csv a b", "").exits(3).says("or remove it").never_says("--start-line");
    world.write("b", format!("item,weight\n{rows}"));
    world.produce(&format!("--format csv a b {}", outcome.flags_to_go_on()), "").ok();
    assert_eq!(world.values().len(), 3);
    assert_eq!(world.values()[1], r#"{"item":"tea","weight":"1"}"#);
}

#[test]
fn what_is_no_text_goes_in_the_form_that_is_named() {
    let noise: Vec<u8> = (0..=255).collect();
    edit("", &noise, "unpack it first", &["a\n"], &["a"]);
    edit(CSV, b"PAR1\x15\0", "export its rows as CSV", &["a,b\n1,2\n"], &[r#"{"a":"1","b":"2"}"#]);
    edit("", b"\xff\xfe\0\0a\0\0\0", "save it as UTF-8", &["a"], &["a"]);
    edit("", "\u{feff}a\u{feff}b\n", "name each file", &["\u{feff}a", "\u{feff}b\n"], &["a", "b"]);
    edit("--format length-prefixed", b"\x80\0\0\0", "must be big-endian", &["\0\0\0\x01a"], &["a"]);
    edit("--format envelope", "[{\"value\":\"a\"}]", "one to a line", &["{\"value\":\"a\"}"], &["a"]);
    let world = World::new();
    ["--whole", r"-D '\n'"].iter().for_each(|flags| _ = world.produce(flags, &noise).ok());
    let values: Vec<_> = world.records().into_iter().map(|record| record.value.unwrap()).collect();
    assert_eq!(values, [&noise[..], &noise[..10], &noise[11..]]);
}

#[test]
fn a_piece_without_an_end_draws_a_hint_at_its_cause() {
    let blank = format!("{}\n", " ".repeat(1 << 20)).repeat(17);
    follow("-D ;", format!("a\n{blank}"), "is -D right?", "", &["a"]);
    follow("--whole", format!("a\n{blank}"), "without --whole", "", &["a"]);
    let (open, closed) = (format!("a,b\n1,\"x\n{blank}"), format!("a,b\n1,\"x\"\n{blank}"));
    edit(CSV, open, "is a quote left open?", &[&closed], &[r#"{"a":"1","b":"x"}"#]);
    let array = format!("[1,{blank}2]");
    edit("--format json", format!("{{\"a\":{array}}}"), "only an array at the top level", &[&array], &["1", "2"]);
    let little_endian = format!("\x02\0\0\0{blank}");
    edit("--format length-prefixed", little_endian, "a big-endian 32-bit number?", &["\0\0\0\x02ab"], &["ab"]);
}

#[test]
fn a_path_with_dots_is_spelled_as_a_pointer() {
    let line = r#"{"user":{"id":1}}"#;
    follow("--format jsonl --key-field .user.id", line, "/user/id", "--format jsonl --key-field /user/id", &[line]);
}
