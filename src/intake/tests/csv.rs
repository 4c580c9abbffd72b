use super::*;

const ROW: &str = "007,A1,receipt,erp,2026-01-15,40";
const READ: &str = "007|A1|receipt|erp|2026-01-15|40";

fn read(text: impl AsRef<[u8]>) -> Vec<String> {
    read_as(&INVENTORY, None, "text/csv", text)
}

#[test]
fn one_table_however_it_was_saved() {
    let plain = format!("{HEADER}\n{ROW}\n{ROW}\n");
    let quote_all = |line: &str| format!("\"{}\"\n", line.replace(',', "\",\""));
    for text in [
        plain.clone(),
        plain.trim_end().into(),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        plain.replace(',', "|"),
        plain.replace(',', " , "),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace('\n', "\r\r\n"),
        plain.replace('\n', ",,\n"),
        plain.replace('\n', "\n\n,,,,,\n \n"),
        plain.replace("007", "=\"007\""),
        plain.replace("007", "\"=\"\"007\"\"\""),
        plain.replace(",A1", ", \"A1\""),
        plain.replace("sku_id,asn_id,event_type", " SKU ID ,Asn-Id,eventType"),
        plain.replace("event_type", "\"Event\r\nType\""),
        plain.lines().map(quote_all).collect(),
        plain.lines().map(|line| line.split(',').rev().join(",") + "\n").collect(),
        plain.lines().map(|line| format!(",{line},note\n")).collect(),
        format!("\u{feff}{plain}\u{1a}"),
        format!("sep=;\n{}", plain.replace(',', ";")),
        format!("Goods received; 12\" pipes,,\n\"Printed today\n\n{plain}"),
        format!("\u{feff}{HEADER}\n{ROW}\n\u{feff}{HEADER}\n{ROW}"),
    ] {
        assert_eq!(read(&text), [READ, READ], "{text:?}");
    }
}

#[test]
fn a_byte_order_mark_or_the_declared_charset_decides_the_text() {
    let text = format!("{HEADER}\nKäse€,A1");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let (marked, legacy) = (format!("\u{feff}{text}"), encoding_rs::WINDOWS_1252.encode(&text).0.into_owned());
    for (content_type, bytes) in [
        ("text/csv", utf16(&marked, u16::to_le_bytes)),
        ("text/csv; charset=utf-8", utf16(&marked, u16::to_be_bytes)),
        ("text/csv; charset=utf-16le", utf16(&text, u16::to_le_bytes)),
        ("text/csv; charset=windows-1252", legacy.clone()),
    ] {
        assert_eq!(read_as(&INVENTORY, None, content_type, bytes), ["Käse€|A1"]);
    }
    assert_mention(&read(legacy), &["refused: line 2 holds bytes that are not valid UTF-8; name the file's charset"]);
    assert_mention(&read(utf16(HEADER, u16::to_le_bytes)), &["set the charset to utf-16le"]);
}

#[test]
fn a_header_that_will_not_do_is_refused_with_what_was_found() {
    let missing = "no column for sku_id, quantity; it has [\"Item\", \"asn_id\"";
    assert_mention(&read("Report\nItem;asn_id;event_type;source_node;event_ts;Qty\n1;2"), &[missing]);
    assert_mention(&read(format!("{HEADER},Quantity\n{ROW},1")), &["two columns for \"quantity\""]);
    assert_mention(&read(""), &["there is no header row"]);
    let readings =
        |columns: &str| read_as(&TELEMETRY, None, "text/csv", format!("plant_id,device_id,local_ts,{columns}"));
    assert_mention(&readings("temp,temp"), &["two columns for \"temp\""]);
    assert_mention(&readings("a\0"), &["holds a NUL"]);
    assert_mention(&readings(&"x".repeat(257)), &["longer than 256 bytes"]);
    let wide = (0..250).map(|column| format!("{column:0250}")).join(",");
    assert_mention(&readings(&(wide + &"\n1".repeat(3000))), &["under a header this long"]);
}

#[test]
fn a_bad_row_spoils_only_itself() {
    for (row, flaw) in [
        ("007,A1,receipt,erp,2026-01-15,1,250", "more than the header's 6 cells"),
        ("0\u{0}7,A1,receipt,erp,2026-01-15,40", "NUL"),
        ("\"007,A1,receipt,erp,2026-01-15,40", "never closed"),
        ("007,A1,receipt,erp,2026-01-15,\"40", "never closed"),
        (&format!("\"{}\",A1", "x\n".repeat(40_000)), "the limit is 64 KiB"),
    ] {
        for next in [ROW.into(), ROW.replace("A1", "\"A1\"")] {
            assert_mention(&read(format!("{HEADER}\n{ROW}\n{row}\n{next}\n")), &[READ, flaw, READ]);
        }
    }
}

#[test]
fn rows_know_their_line() {
    let text = format!("Title\r\n\r\n{HEADER}\r\n1\r\n\r\n\"2\r\n\n2\",x\r3\n");
    let body = Body::decode(text.as_bytes(), "text/csv", false).unwrap();
    assert_eq!(body.split(&INVENTORY, None, 1).unwrap().lines, [4, 6, 9]);
    assert_eq!(body.split(&INVENTORY, None, 101).unwrap().lines, [104, 106, 109]);
}

#[test]
fn a_feed_renames_joins_and_fills_in() {
    let meter = feed(
        "columns = { device_id = 'Register', local_ts = ['Y', 'M', 'D', 'H'] }
         constants = { plant_id = 'home' }
         signals = ['Volume']",
    );
    let text = "register;y;m;d;h;Unit;volume\nnight;2026;1;5;7;kWh;0,5\nday;2026;1;;7;kWh;1";
    let read = read_as(&TELEMETRY, Some(&meter), "text/csv", text);
    assert_eq!(read, ["home|night|2026 1 5 7|Volume=0,5", "flaw: \"D\" is empty, so local_ts cannot be put together"]);
    let refused = read_as(&TELEMETRY, Some(&meter), "text/csv", text.replace("volume", "kWh"));
    assert_mention(&refused, &["no column for Volume"]);
}

#[test]
fn what_the_csv_crate_writes_is_read_back() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let delimiter = random.choice(*b",;\t|").unwrap();
        let mut writer = ::csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        let mut cell =
            || format!("<{}>", (0..4).map(|_| random.choice(b"\"\",;\t\r\n a").map(|c| *c as char).unwrap()).join(""));
        let rows: Vec<[String; 6]> = (0..5).map(|_| std::array::from_fn(|_| cell())).collect();
        writer.write_record(HEADER.split(',')).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        assert_eq!(read(writer.into_inner().unwrap()), rows.iter().map(|row| row.join("|")).collect_vec());
    }
}

#[test]
fn any_text_gives_the_same_rows_wherever_it_is_cut() {
    let rows = |text: &str| {
        let text = format!("{HEADER}\n{text}");
        let body = Body::decode(text.as_bytes(), "text/csv", false).unwrap();
        body.split(&INVENTORY, None, 1).unwrap().records.into_iter().map(String::from).collect_vec()
    };
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..500 {
        let text: String = (0..40).map(|_| random.choice(['"', '"', ',', '\n', '\r', 'a', 'é']).unwrap()).collect();
        let (splitter, mut cut) = (Splitter::Csv { delimiter: b',', header: HEADER }, 0);
        for _ in 0..random.usize(..6) {
            cut += splitter.first(&text[cut..]).length;
        }
        assert_eq!([rows(&text[..cut]), rows(&text[cut..])].concat(), rows(&text), "{text:?} at {cut}");
    }
}

#[test]
fn totals_dashes_and_units_are_skipped() {
    for (row, cause) in [
        ("Total,,,,,80", "a total line"),
        (",,,,Grand Total:,80", "a total line"),
        ("007 Total,,,,,80", "a total line"),
        ("007,Summe,,,,80", "a total line"),
        (",,,,2026-01-15 Total,80", "a total line"),
        ("**,,,,,80", "a total line"),
        ("Total: 2 rows", "a total line"),
        ("------,---,---,---,---,---", "a line of dashes"),
        ("==========", "a line of dashes"),
        (",,,,yyyy-mm-dd,pcs", "a row of units"),
        ("[-],[-],[-],[-],[local],[m3]", "a row of units"),
    ] {
        assert_eq!(read(format!("{HEADER}\n{row}\n{ROW}")), [&format!("skipped: {cause}"), READ], "{row}");
    }
    let meter = feed("constants = { plant_id = 'home', device_id = 'm1' }");
    let read = read_as(&TELEMETRY, Some(&meter), "text/csv", "local_ts;t\n;°C\n2026-01-05 07:00;3\nTotal;3");
    assert_eq!(read, ["skipped: a row of units", "home|m1|2026-01-05 07:00|t=3", "skipped: a total line"]);
}

#[test]
fn a_row_that_may_be_a_record_is_never_skipped() {
    for row in [
        "Total,A1,receipt,erp,2026-01-15,40,,",
        "TOTAL 5W30,A1,receipt,erp,,40,,",
        "007,A1,,,,40,,Total Quartz oil",
        "007,,receipt,erp,,40,,Total Quartz oil",
        "Total,A1,,erp,,,cancel,",
        "007,A1,receipt,erp,unknown,many,,",
        ",,,,,80,,",
    ] {
        let read = read(format!("{HEADER},action,text\n{row}"));
        assert!(!read[0].starts_with("skipped"), "{row}: {read:?}");
    }
    assert_eq!(read(format!("{HEADER}\n{ROW}\n,,,,,pcs")), [READ, "pcs"]);
}
