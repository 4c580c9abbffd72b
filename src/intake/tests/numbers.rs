use super::*;

const TWO_WAYS: &str = "can be read two ways; set the feed's decimal_mark";

fn quantity(record: &Record) -> String {
    let [.., quantity] = record.fields::<6>();
    quantity.quantity(&record.numbers).map_or_else(|failure| failure.detail, |quantity| quantity.to_string())
}

fn quantities(content_type: &str, text: &str, feed: Option<&Feed>) -> Vec<String> {
    let body = Body::decode(text.as_bytes(), content_type, false).unwrap();
    body.split(&INVENTORY, feed, 1).unwrap().read(&INVENTORY, feed, |record, _| quantity(record))
}

#[test]
fn a_number_with_one_reading_needs_no_set_up() {
    for (text, spelled) in [
        ("40", "40"),
        (" +40 ", "40"),
        ("40.5", "40.5"),
        ("40,5", "40.5"),
        ("0,250", "0.250"),
        (",5", "0.5"),
        ("1234,567", "1234.567"),
        ("1,234.5", "1234.5"),
        ("1.234,5", "1234.5"),
        ("1.234.567", "1234567"),
        ("1\u{a0}234,567", "1234.567"),
        ("1'234.50", "1234.50"),
        ("12,34,567", "1234567"),
        ("−3", "-3"),
        ("3-", "-3"),
        ("(3.5)", "-3.5"),
        ("1,5E+3", "1.5E+3"),
    ] {
        assert_eq!(Numbers::default().read(text), Ok(Some(spelled.into())), "{text}");
    }
    for text in [
        "",
        "-",
        ".",
        "e5",
        "1e",
        "--1",
        "-1-",
        "1,2,3",
        "1 2",
        "1,234 567,8",
        "0x10",
        "5 kg",
        "5%",
        "٣",
        "10.100.200.250",
    ] {
        assert_eq!(Numbers::default().read(text), Ok(None), "{text}");
    }
}

#[test]
fn the_rest_of_a_csv_file_settles_a_number_or_it_is_refused() {
    // The quantity in question, then another row's quantity and its unread price.
    for (delimiter, doubtful, other, price, expected) in [
        (";", "2,250", "1", "1", TWO_WAYS),
        (";", "2.250", "1", "1", TWO_WAYS),
        (",", "2,250", "1", "1", TWO_WAYS),
        (",", "2.250", "1", "1", "2.25"),
        (";", "2,250", "0,5", "1", "2.25"),
        (";", "2.250", "0,5", "1.5", "2250"),
        (";", "(2.250)", "1.234.567", "1", "-2250"),
        (",", "2,250", "0.5", "1", "2250"),
        (",", "2.250", "0,5", "1", "2250"),
        (";", "2,250", "1", "9,99", "2.25"),
        (",", "2,250", "1", "9.99", "2250"),
        ("\t", "2.250", "1", "9.99", "2.25"),
        (";", "2.250", "1", "12.30", TWO_WAYS),
        (",", "2.250", "1", "1,2", TWO_WAYS),
        (",", "2.250", "1", "1.234.567", "2.25"),
        ("\t", "2.250", "1", "1.", TWO_WAYS),
    ] {
        let text = format!("{HEADER},price\n,,,,,\"@\",\n,,,,,\"#\",\"$\"").replace(',', delimiter);
        let text = text.replace('@', doubtful).replace('#', other).replace('$', price);
        assert!(quantities("text/csv", &text, None)[0].ends_with(expected), "{text}");
    }
}

#[test]
fn json_text_is_settled_the_same_way_and_json_numbers_never_need_it() {
    let read = |values: &[&str], feed: Option<&Feed>| {
        let lines = values.iter().map(|value| format!("{{\"quantity\": {value}}}")).join("\n");
        quantities("application/x-ndjson", &lines, feed)
    };
    assert_mention(&read(&["\"2,250\"", "1.5"], None), &[TWO_WAYS, "1.5"]);
    assert_eq!(read(&["\"2,250\\t\"", "\"1,5\"", "2.250"], None), ["2.25", "1.5", "2.25"]);
    assert_mention(&read(&["\"2.250\"", "\"1,5\"", "\"1.5\""], None), &[TWO_WAYS, "1.5", "1.5"]);
    let declared = read(&["\"2.250\"", "\"2,250\"", "\"1.5\""], Some(&feed("decimal_mark = ','")));
    assert_mention(&declared, &["2250", "2.25", "does not fit the feed's decimal_mark"]);
    assert_mention(
        &read(&["1e999999999", "\"NaN\"", "[1]"], None),
        &["more than 28 digits", "not a number", "must be"],
    );
}

#[test]
fn a_number_written_in_any_style_is_read_back_or_refused_never_misread() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..5000 {
        let (declared, mark, other) =
            random.choice([(DecimalMark::Point, ".", ","), (DecimalMark::Comma, ",", ".")]).unwrap();
        let whole = (random.u32(..1_000_000_000) >> random.u32(..30)).to_string();
        let fraction: String = (0..random.usize(..5)).map(|_| random.digit(10)).collect();
        let groups = whole.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect_vec();
        let grouped = groups.join(random.choice(["", " ", "'", other]).unwrap());
        let text = format!("{grouped}{mark}{fraction}");
        let text = text.trim_end_matches(mark);
        let expected = Ok(Some(format!("{whole}.{fraction}").trim_end_matches('.').into()));
        assert_eq!(Numbers { declared: Some(declared), ..Numbers::default() }.read(text), expected, "{text}");
        let unaided = Numbers::default().read(text);
        assert_eq!(unaided, if number::has_two_readings(text) { Err(TWO_WAYS) } else { expected }, "{text}");
    }
}
