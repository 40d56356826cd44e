use crate::support::{World, sample};

#[test]
fn each_row_is_an_object_of_strings() {
    let world = World::new();
    world.produce("--format csv --key-field id", sample("orders.csv")).ok().says("6 delivered");
    let third = r#"o-1003={"id":"o-1003","customer":"Chidi","item":"Cup \"Morning\"","quantity":"6","price":"7.25"}"#;
    assert_eq!(world.pairs()[2], third);
}

#[test]
fn fields_keep_all_that_is_in_them() {
    let world = World::new();
    let input = "k,\"a \"\"b\"\"\"\n\"x\"\"y\",\"two\r\nlines\"\nnull, 5\" \\\t\0\n\"\",z\n";
    world.produce("--format csv --key-field k -Z", input).ok();
    let expected = [
        r#"x"y={"k":"x\"y","a \"b\"":"two\r\nlines"}"#,
        r#"null={"k":"null","a \"b\"":" 5\" \\\t\u0000"}"#,
        r#"∅={"k":"","a \"b\"":"z"}"#,
    ];
    assert_eq!(world.pairs(), expected);
}

#[test]
fn files_as_people_save_them_give_the_same_records() {
    let world = World::new();
    let files = [
        ("", "\u{feff}id,name\r\n1,a\r\n"),
        ("", "id,name\r1,a\r"),
        ("", "\"id\",\"name\"\n\"1\",\"a\""),
        ("", "id;name\n1;a\n"),
        ("", "id\tname\n1\ta\n"),
        ("", "sep=;\nid;name\n1;a\n"),
        ("", "id, name\n1, a\n"),
        ("", "id ,name \n1,a\n"),
        ("", ",,\nid,name,\n\n1,a,\n  \n,,\n"),
        ("--csv-delimiter :", "id:name\n1:a\n"),
        ("--csv-header-line 3", "Report,\n,\nid,name\n1,a\n"),
        ("--csv-columns id,name", "1,a\n"),
        ("--start-line 4", "id,name\n0,\"z\nz\"\n1,a\n"),
    ];
    for (flags, input) in files {
        world.produce(&format!("--format csv --key-field ID {flags}"), input).ok();
    }
    assert_eq!(world.pairs(), files.map(|_| r#"1={"id":"1","name":"a"}"#));
}

#[test]
fn one_column_is_read_only_if_it_cannot_be_a_wrong_separator() {
    let world = World::new();
    world.produce("--format csv", "id:name\n1:a\n").exits(3).says("one column; pass --csv-delimiter");
    world.produce("--format csv --csv-delimiter ,", "id;name\n1;a\n").exits(3).says("one column");
    for (flags, input) in [("", "Orders\nid;name\n"), ("--csv-columns id", "1;a\n"), ("--csv-columns a,b", "1;a\n")] {
        world.produce(&format!("--format csv {flags}"), input).exits(3).says("splits at ';'; pass --csv-delimiter");
    }
    world.produce("--format csv", "id\n1\n\"2;3\"\nid\n").ok();
    world.produce("--format csv --csv-delimiter ,", "full name\na;b\n").ok();
    assert_eq!(world.values(), [r#"{"id":"1"}"#, r#"{"id":"2;3"}"#, r#"{"id":"id"}"#, r#"{"full name":"a;b"}"#]);
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_line_and_cause() {
    let world = World::new();
    for (input, cause) in [
        ("id;price, net\n1;2\n", "line 1: the header has both ',' and ';'"),
        ("id,,id\n", "line 1: column 2 has no name"),
        ("id,id\n", "line 1: two columns are named \"id\""),
        ("Report,\nid,name\n", "--csv-header-line"),
        ("id,name\n1\n", "line 2: the header names 2 columns and this row has 1"),
        ("id,name\n1,a,b\n", "line 2: the header names 2 columns and this row has 3"),
        ("id,name\n1,\"a\n2,b\n", "line 2: a quote is never closed"),
        ("id,name\n1,\"a\n2,\"b\"\n", "line 2: text follows a closing quote"),
        ("id,name\n\u{feff}id,name\n", "line 2: the row repeats the header"),
        ("id,name\n,a\n", "line 2: the key field is empty"),
    ] {
        world.produce("--format csv --key-field id", input).exits(3).says(cause);
    }
    assert!(world.values().is_empty());
}

#[test]
fn rejected_rows_get_their_header_and_lines_count_through_quotes() {
    let world = World::new();
    world.produce("--format csv --rejects bad", "a,b\n1,\"x\ny\"\n2\n3,z\n").exits(3).says("rejected: stdin, line 4");
    assert_eq!((world.read("bad"), world.values().len()), ("a,b\n2\n".into(), 2));
}

#[test]
fn the_rejects_of_a_file_with_a_title_can_be_sent_with_the_same_flags() {
    let (world, flags) = (World::new(), "--format csv --csv-header-line 3");
    world.produce(&format!("{flags} --rejects bad"), "Report\n\na,b\n1\n").exits(3);
    world.produce(flags, world.read("bad").replace('1', "1,2")).ok();
    assert_eq!(world.values(), [r#"{"a":"1","b":"2"}"#]);
}

#[test]
fn rows_are_not_taken_for_a_title_or_a_header_without_a_word() {
    let world = World::new();
    world.produce("--format csv --csv-header-line 3", "a,b\n1,2\n").exits(3).says("is 3, but stdin has 2 lines");
    world.produce("--format csv", "Ada,12.50\nBob,3\n").ok().says("no header, pass --csv-columns");
}
