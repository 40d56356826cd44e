use super::*;

const SAMPLE: &str =
    r#" {"a":[1,-0.5e+3,0,10E2,true,false,null,[],{}], "b\n\u00e4\ud83d\ude00" : {"c":"a long ä text"}}"#;

fn check(text: &[u8]) -> Result<(), SyntaxError> {
    let mut parser = Parser::new(text);
    parser.skip_value().and_then(|()| parser.finish())
}

#[test]
fn accepts_what_serde_json_accepts() {
    let (mut rng, mut valid) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut text = Vec::from_iter(SAMPLE.chars());
        for _ in 0..rng.u8(1..4) {
            let (at, new) = (rng.usize(..text.len()), rng.choice(b"{}[]\",:\\/ \n\x0c01-+.eEudtn").unwrap());
            text.splice(at..at + rng.usize(..2), rng.bool().then_some(char::from(*new)));
        }
        let text = String::from_iter(text);
        match serde_json::from_str::<serde_json::Value>(&text) {
            Err(error) if error.to_string().starts_with("number out of range") => {}
            theirs => assert_eq!(check(text.as_bytes()).is_ok(), theirs.inspect(|_| valid += 1).is_ok(), "{text}"),
        }
    }
    assert!((2000..18_000).contains(&valid), "{valid} were valid");
}

#[test]
fn every_start_of_a_value_is_truncated() {
    for len in 0..SAMPLE.len() {
        assert!(check(&SAMPLE.as_bytes()[..len]).unwrap_err().is_truncated(), "{len}");
    }
}

#[test]
fn a_wrong_last_byte_is_named_and_is_no_truncation() {
    let deep = "[".repeat(257);
    for (text, cause) in [
        ("[\"a\n", "a string has a control character that is not escaped"),
        (r#"["\x"#, "a string has an invalid escape"),
        (r#"["\u0g"#, "a string has an invalid escape"),
        (r#"["\ud83d""#, "a string has an invalid escape"),
        (r#"["\ude00"#, "a string has an invalid escape"),
        ("[1}", "expected `,` or `]`"),
        ("[01", "expected `,` or `]`"),
        ("[1. ", "expected a digit"),
        ("[1,]", "expected a value"),
        ("{1", "expected a string"),
        ("{\"a\"1", "expected `:`"),
        ("1 2", "the text goes on after the value"),
        (&deep, "it is nested too deeply"),
    ] {
        let error = check(text.as_bytes()).unwrap_err();
        assert_eq!((error.to_string(), error.is_truncated()), (format!("{cause} at byte {}", text.len()), false));
    }
}

#[test]
fn a_string_is_copied_only_if_it_has_an_escape() {
    let (mut parser, mut scratch) = (Parser::new(br#" "a long name" "i\u0064" "#), Vec::new());
    assert_eq!(parser.string(&mut scratch).unwrap(), b"a long name");
    assert_eq!(scratch.capacity(), 0);
    assert_eq!(parser.string(&mut scratch).unwrap(), b"id");
    parser.finish().unwrap();
}
