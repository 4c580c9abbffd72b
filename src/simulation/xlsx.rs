//! Writes simulated records as the workbook that an ERP would export.

use std::{
    fmt::Write as _,
    io::{Cursor, Write as _},
};

use chrono::{NaiveDate, NaiveDateTime};
use indexmap::IndexSet;
use itertools::Itertools;
use quick_xml::escape::escape;
use zip::{ZipWriter, write::SimpleFileOptions};

const MAIN: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

/// One sheet. Numbers and stamps without an offset become typed cells. No cell of `csv` may need quotes.
pub fn from_csv(csv: &str) -> Vec<u8> {
    let (mut rows, mut strings) = (String::new(), IndexSet::new());
    let day_zero = NaiveDateTime::from(NaiveDate::from_ymd_opt(1899, 12, 30).expect("it is a date"));
    let serial = |clock: NaiveDateTime| (clock - day_zero).num_milliseconds() as f64 / 86_400_000.0;
    for (line, row) in csv.lines().zip(1..) {
        rows += &format!("<row r=\"{row}\">");
        for (cell, column) in line.split(',').zip('A'..='Z').filter(|(cell, _)| !cell.is_empty()) {
            let number = cell.parse::<f64>().ok().filter(|number| number.to_string() == cell && cell.len() < 15);
            let (kind, value) = match (number, cell.replace(' ', "T").parse(), cell.parse::<NaiveDate>()) {
                (Some(number), ..) => ("", number),
                (_, Ok(clock), _) => (" s=\"2\"", serial(clock)),
                (.., Ok(day)) => (" s=\"1\"", serial(day.into())),
                _ => (" t=\"s\"", strings.insert_full(cell).0 as f64),
            };
            write!(rows, "<c r=\"{column}{row}\"{kind}><v>{value}</v></c>").expect("a string takes any text");
        }
        rows += "</row>";
    }
    zip(&parts(&[("Sheet1", &rows)], &strings.into_iter().collect_vec()))
}

/// The files in a workbook of these sheets, each with its rows as XML. Style 1 is a date, and 2 a date and time.
pub fn parts(sheets: &[(&str, &str)], strings: &[&str]) -> Vec<(String, String)> {
    let relations = |links: String| {
        format!(
            "<Relationships xmlns=\"http://schemas.openxmlformats.org/package/2006/relationships\">{links}</Relationships>"
        )
    };
    let link = |id: &str, kind: &str, target: &str| {
        format!("<Relationship Id=\"{id}\" Type=\"{RELATIONS}/{kind}\" Target=\"{target}\"/>")
    };
    let (mut names, mut links) =
        (String::new(), link("t", "sharedStrings", "sharedStrings.xml") + &link("u", "styles", "styles.xml"));
    let mut parts = Vec::new();
    for ((name, rows), number) in sheets.iter().zip(1..) {
        let target = format!("worksheets/sheet{number}.xml");
        names += &format!("<sheet name=\"{}\" sheetId=\"{number}\" r:id=\"s{number}\"/>", escape(*name));
        links += &link(&format!("s{number}"), "worksheet", &target);
        parts.push((
            format!("xl/{target}"),
            format!("<worksheet xmlns=\"{MAIN}\"><sheetData>{rows}</sheetData></worksheet>"),
        ));
    }
    let strings: String = strings.iter().map(|text| format!("<si><t>{}</t></si>", escape(*text))).collect();
    let styles = [0, 14, 22].map(|format| format!("<xf numFmtId=\"{format}\"/>")).concat();
    let shared = [
        ("_rels/.rels", relations(link("b", "officeDocument", "xl/workbook.xml"))),
        ("xl/_rels/workbook.xml.rels", relations(links)),
        (
            "xl/workbook.xml",
            format!("<workbook xmlns=\"{MAIN}\" xmlns:r=\"{RELATIONS}\"><sheets>{names}</sheets></workbook>"),
        ),
        ("xl/sharedStrings.xml", format!("<sst xmlns=\"{MAIN}\">{strings}</sst>")),
        ("xl/styles.xml", format!("<styleSheet xmlns=\"{MAIN}\"><cellXfs>{styles}</cellXfs></styleSheet>")),
    ];
    parts.extend(shared.map(|(name, xml)| (name.into(), xml)));
    parts
}

pub fn zip(parts: &[(String, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(2))).expect("names differ");
        archive.write_all(content.as_ref()).expect("memory takes any bytes");
    }
    archive.finish().expect("memory takes any bytes").into_inner()
}
