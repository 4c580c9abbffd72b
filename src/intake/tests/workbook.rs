use std::io::{Cursor, Read};

use super::*;
use crate::{intake::workbook::Limits, simulation::xlsx};

const FIXTURES: [&str; 4] = ["receipts.xlsx", "receipts-1904.xlsx", "receipts.xls", "receipts.ods"];
const CONSTANTS: &str = "constants = { event_type = 'receipt', source_node = 'erp' }";

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/workbooks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn read(bytes: &[u8], settings: &str) -> Vec<String> {
    let feed = feed(&format!("{CONSTANTS}\n{settings}"));
    let read = read_as(&INVENTORY, Some(&feed), Format::Xlsx.media_type(), bytes);
    read.iter().map(|record| record.replace("|receipt|erp", "")).collect()
}

fn row(cells: &[&str]) -> String {
    let cell = |cell: &&str| match cell.starts_with("<c") {
        true => cell.to_string(),
        false => format!("<c t=\"inlineStr\"><is><t>{cell}</t></is></c>"),
    };
    format!("<row>{}</row>", cells.iter().map(cell).join(""))
}

fn sheet(cells: &[&str]) -> String {
    row(&["sku_id", "asn_id", "event_ts", "quantity"]) + &row(cells)
}

fn book(sheets: &[(&str, &str)]) -> Vec<u8> {
    xlsx::zip(&xlsx::parts(sheets, &[]))
}

fn unzip(bytes: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let part = |number| {
        let (mut part, mut content) = (archive.by_index(number).ok()?, Vec::new());
        part.read_to_end(&mut content).unwrap();
        Some((part.name().unwrap().into_owned(), content))
    };
    (0..).map_while(part).collect()
}

#[test]
fn one_list_in_every_kind_of_workbook() {
    for name in FIXTURES {
        let expected = [
            "skipped: a row of units",
            "4006381333931|80001|2024-07-01 01:00:00|1.125|500",
            "Käse; 5\" & <b>|80001|2024-07-02 00:00:00|0.3",
            "skipped: a total line",
            "007|DN-2|2024-12-31 23:59:59|-3",
        ];
        assert_eq!(read(&fixture(name), ""), expected, "{name}");
        let joined = read(&fixture(name), "columns = { event_ts = ['Posted', 'Time'] }");
        let stamps = [1, 2, 4].map(|at| joined[at].split('|').nth(2).unwrap());
        assert_eq!(stamps, ["2024-07-02 13:05:07", "2024-07-03 00:00:00", "2025-01-01 23:59:59"], "{name}");

        let bytes = fixture(name);
        let body = Body::decode(&bytes, "application/octet-stream", false).unwrap();
        let batch = body.split(&INVENTORY, Some(&feed(CONSTANTS)), 1).unwrap();
        assert_eq!((&batch.lines[..], batch.layout.sheet.as_deref()), (&[4, 5, 6, 7, 8][..], Some("Receipts")));
        assert_eq!(body.format.extension(), name.rsplit('.').next().unwrap());
    }
}

#[test]
fn a_number_cell_has_no_decimal_mark_and_a_text_cell_has() {
    let quantity = |cell: &str, settings: &str| {
        let (bytes, feed) =
            (book(&[("A", &sheet(&["S", "A", "2024-07-01", cell]))]), feed(&format!("{CONSTANTS}\n{settings}")));
        let body = Body::decode(&bytes, Format::Xlsx.media_type(), false).unwrap();
        let mut batch = body.split(&INVENTORY, Some(&feed), 1).unwrap();
        batch.read::<_, String>(&INVENTORY, Some(&feed), |record, _| {
            record.fields::<6>()[5].quantity(&record.numbers).map_or_else(|failure| failure.detail, |it| it.to_string())
        })
    };
    assert_eq!(quantity("<c><v>2.125</v></c>", "decimal_mark = ','"), "2.125");
    assert_eq!(quantity("<c><v>2.1249999999999996</v></c>", ""), "2.125");
    assert_eq!(quantity("<c><v>1E-7</v></c>", ""), "0.0000001");
    assert_eq!(quantity("2.125", "decimal_mark = ','"), "2125");
    assert_mention(&[quantity("2.125", "")], &["can be read two ways"]);
    assert_mention(&[quantity("<c t=\"e\"><v>#DIV/0!</v></c>", "")], &["\"#DIV/0!\" is not a number"]);
}

#[test]
fn an_id_keeps_the_zeros_of_its_format_and_shows_if_it_lost_digits() {
    let mut parts = xlsx::parts(
        &[("A", &sheet(&["<c s=\"1\"><v>417</v></c>", "<c><v>123456789012345678</v></c>", "x", "1"]))],
        &[],
    );
    parts.last_mut().unwrap().1 = "<styleSheet><numFmts><numFmt numFmtId=\"164\" formatCode=\"00000\"/></numFmts>\
        <cellXfs><xf numFmtId=\"0\"/><xf numFmtId=\"164\"/></cellXfs></styleSheet>"
        .into();
    assert_eq!(read(&xlsx::zip(&parts), ""), ["00417|1.23456789012346E+17|x|1"]);
    assert!(Field { name: "asn_id", value: &Value::Cell("1.23456789012346E+17".into()) }.id().is_err());
}

#[test]
fn the_sheet_is_the_named_one_or_the_only_one_with_the_columns() {
    let (may, june, notes) =
        (sheet(&["S", "May", "x", "1"]), sheet(&["S", "June", "x", "1"]), row(&["sku_id", "note"]));
    let both = book(&[("Notes", &notes), ("May", &may), ("June", &june)]);
    assert_mention(&read(&both, ""), &["the sheets \"May\", \"June\" all have the columns"]);
    assert_eq!(read(&both, "sheet = 'june'"), ["S|June|x|1"]);
    assert_mention(&read(&both, "sheet = 'July'"), &["no sheet \"July\"; it has \"Notes\", \"May\", \"June\""]);
    assert_mention(&read(&both, "sheet = 'Notes'"), &["sheet \"Notes\": the header has no column for asn_id"]);
    assert_mention(&read(&book(&[("Empty", "")]), ""), &["no visible sheet with anything in it"]);
    assert_eq!(read(&fixture("receipts.ods"), "sheet = 'Old'").len(), 5);
}

#[test]
fn what_cannot_be_read_is_refused_by_its_cause() {
    let whole = fixture("receipts.xlsx");
    let mut locked = unzip(&fixture("receipts.ods"));
    locked
        .iter_mut()
        .find(|(name, _)| name.ends_with("manifest.xml"))
        .unwrap()
        .1
        .extend(b"<manifest:encryption-data/>");
    for (bytes, cause) in [
        (fixture("encrypted.xlsx"), "is encrypted"),
        (xlsx::zip(&locked), "is encrypted"),
        (whole[..whole.len() / 2].to_vec(), "damaged or cut short"),
        (xlsx::zip(&[("list.csv".into(), HEADER)]), "this zip archive is no xlsx or ods workbook"),
        (b"<html><table>".to_vec(), "a web page or XML"),
    ] {
        assert_mention(&read(&bytes, ""), &[cause]);
    }
    let tabs = format!("{}\n7", HEADER.replace(',', "\t"));
    assert_eq!(read_as(&INVENTORY, None, "application/vnd.ms-excel", tabs), ["7"]);
}

#[test]
fn a_small_file_cannot_cost_much() {
    let refusal = |bytes: &[u8]| {
        let limits = Limits { unpacked_bytes: 1 << 20, text_bytes: 1 << 20 };
        let outcome = crate::intake::workbook::each_sheet(bytes, limits, None, |sheet| sheet.as_it_stands().map(drop));
        outcome.unwrap_err().to_string()
    };
    let mut padded = book(&[("A", &" ".repeat(2 << 20))]);
    assert_mention(&[refusal(&padded)], &["unpacks to more than 1 MiB"]);
    // The same, with an archive that states a small size.
    let size = (unzip(&padded)[0].1.len() as u32).to_le_bytes();
    while let Some(at) = memchr::memmem::find(&padded, &size) {
        padded[at..at + 4].copy_from_slice(&[9, 0, 0, 0]);
    }
    assert!(["unpacks to more", "damaged"].iter().any(|cause| refusal(&padded).contains(cause)));

    let repeated = "<table><table-row number-rows-repeated='1000000'><table-cell number-columns-repeated='16000'>\
        <p>x</p></table-cell></table-row></table>";
    assert_mention(&[refusal(&xlsx::zip(&[("content.xml".into(), repeated)]))], &["more than 1 MiB of text"]);
    let far: String = (1..200).map(|row| format!("<row r='{row}'><c r='XFD{row}'><v>1</v></c></row>")).collect();
    assert_mention(&[refusal(&book(&[("A", &far)]))], &["more than 1 MiB of text"]);
}

/// `FUZZ_SECONDS=600 cargo test --lib mutations` keeps going for that long, from a new seed.
#[test]
fn mutations_are_read_or_refused() {
    const TOKENS: [&str; 12] = ["\"", "<", "/>", "-1", "4294967295", "1e308", "NaN", "&#0;", "é", "0", "99999", ";"];
    let until =
        std::env::var("FUZZ_SECONDS").ok().map(|seconds| std::time::Duration::from_secs(seconds.parse().unwrap()));
    let (started, seed) = (std::time::Instant::now(), if until.is_some() { fastrand::u64(..) } else { 1 });
    let mut random = fastrand::Rng::with_seed(seed);
    let files = FIXTURES
        .map(fixture)
        .map(|bytes| if bytes.starts_with(b"PK") { unzip(&bytes) } else { vec![(String::new(), bytes)] });
    let (mut rounds, mut were_read) = (0, 0);
    while until.map_or(rounds < 300, |until| started.elapsed() < until) {
        let mut parts = files[rounds % files.len()].clone();
        parts.retain(|(name, _)| !name.contains("theme"));
        let weighted =
            parts.iter().enumerate().flat_map(|(at, (_, content))| vec![at; 1 + content.len() / 500]).collect_vec();
        let (name, content) = &mut parts[random.choice(weighted).unwrap()];
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..content.len());
            match random.choice(TOKENS).filter(|_| !name.is_empty() && random.bool()) {
                Some(token) => drop(content.splice(at..content.len().min(at + random.usize(..3)), token.bytes())),
                None => content[at] = random.u8(..),
            }
        }
        let bytes = if name.is_empty() { content.clone() } else { xlsx::zip(&parts) };
        let outcome = read(&bytes, "");
        // calamine panics on some damaged xls records, which is caught and becomes this refusal.
        let has_panicked = bytes.starts_with(b"PK") && outcome.concat().contains("contradict each other");
        assert!(!has_panicked, "round {rounds} of seed {seed} panicked");
        were_read += usize::from(outcome.len() == 5);
        rounds += 1;
    }
    println!("{rounds} mutations of seed {seed}, of which {were_read} were still read");
    assert!(were_read > rounds / 10 && were_read < rounds);
}
