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
        ("", "id,name\r\r\n1,a\r\r\n\r\r\n"),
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
        ("--csv-columns id,name", "id,name\n1,a\n"),
        ("", ",id,name\n,1,a\n"),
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
fn rows_are_not_taken_for_a_title() {
    let world = World::new();
    world.produce("--format csv --csv-header-line 3", "a,b\n1,2\n").exits(3).says("is 3, but stdin has 2 lines");
}

#[test]
fn years_may_be_names_and_an_index_may_have_none() {
    let world = World::new();
    world.produce("--format csv", "country,2023,2024\nDE,83.1,83.5\n").ok();
    world.produce("--format csv", ",a\n0,x\n").ok();
    assert_eq!(world.values(), [r#"{"country":"DE","2023":"83.1","2024":"83.5"}"#, r#"{"":"0","a":"x"}"#]);
}

#[test]
fn a_later_file_may_have_another_order_and_no_other_names() {
    let world = World::new();
    for (name, text) in [("a", "id,name\n1,a\n"), ("b", "name;id\nb;2\n"), ("c", "id,title\n3,c\n")] {
        world.write(name, text);
    }
    world.produce("--format csv --key-field id a b c", "").exits(3).says("c, line 1").says("a run of its own");
    world.produce("--format csv --key-field id c", "").ok();
    let expected = [r#"1={"id":"1","name":"a"}"#, r#"2={"name":"b","id":"2"}"#, r#"3={"id":"3","title":"c"}"#];
    assert_eq!(world.pairs(), expected);
}

#[test]
fn joined_files_give_the_records_of_separate_ones() {
    let world = World::new();
    let input = "\u{feff}id,name\r\n1,a\r\n\u{feff}\"id\",name\r\n2,b\r\nname,id\nc,3\n";
    world.produce("--format csv --key-field id", input).ok();
    world.produce("--format csv --key-field id --start-line 6", input).ok();
    world.produce("--format csv --key-field id", "\u{feff}id\n4\n\u{feff}id\n5\n").ok();
    let keys: Vec<_> = world.records().into_iter().flat_map(|record| record.key.unwrap()).collect();
    assert_eq!(keys, b"123345");
}

#[test]
fn another_header_further_down_stops_the_load() {
    for (input, before) in [
        ("id,name\n1,a\n2,b\nid,title\n3,c\n", 2),
        ("id,count\n1,7\n2,8\nsku,stock\n3,9\n", 2),
        ("name,city,land\nAda,Ulm,de\nname,city,state\nBob,Reno,nv\n", 1),
    ] {
        let world = World::new();
        world.write("input", input);
        let outcome =
            world.produce("--format csv --rejects bad input", "").exits(3).says("the header of another table");
        assert_eq!(world.records().len(), before);
        let flags = outcome.says("--csv-header-line 1").flags_to_go_on();
        world.produce(&format!("--format csv --csv-header-line 1 {flags} input"), "").ok();
        assert_eq!(world.records().len(), before + 2);
    }
}

#[test]
fn joined_tables_arrive_under_their_own_names_in_runs_of_their_own() {
    let (world, second) = (World::new(), "sku,stock\n4,9\n");
    world.produce("--format csv", format!("id,n\n1,7\n2,8\n3,9\n{second}")).exits(3).says("a run of its own");
    world.produce("--format csv", second).ok();
    assert_eq!(world.values()[2..], [r#"{"id":"3","n":"9"}"#, r#"{"sku":"4","stock":"9"}"#]);
}

#[test]
fn numbers_that_equal_the_names_are_a_row() {
    let world = World::new();
    world.produce("--format csv --csv-header-line 1", "0,1\n1,0\n0,1\n").ok();
    assert_eq!(world.values(), [r#"{"0":"1","1":"0"}"#, r#"{"0":"0","1":"1"}"#]);
}

#[test]
fn the_first_row_of_a_slow_pipe_leaves_without_a_thousand_behind_it() {
    let world = World::new();
    let mut running = world.start("produce -b BROKERS -t t --format csv");
    running.feed("id,n\na,1\n");
    world.await_records(1);
}

#[test]
fn bad_values_among_numbers_are_no_header() {
    let world = World::new();
    world.produce("--format csv", "id,a,b\nx,N/A,-\ny,1,2\nz,3,4\nv,5,6\nw,7,8\nu,error,error\no-9,few,many\n").ok();
    assert_eq!(world.records().len(), 7);
}

#[test]
fn rejects_from_files_with_different_orders_come_back_exactly() {
    let (world, flags) = (World::new(), "--format csv --csv-header-line 2 --key-field id");
    world.write("a", "January\nid,name\n,a\n");
    world.write("b", "February\nname;id\nb;\n");
    world.write("c", "March\nid,name\n,c\n");
    world.produce(&format!("{flags} --rejects bad a b c"), "").exits(3);
    world.produce(&format!("{flags} -Z bad"), "").ok();
    assert_eq!(world.values(), [r#"{"id":"","name":"a"}"#, r#"{"name":"b","id":""}"#, r#"{"id":"","name":"c"}"#]);
}
