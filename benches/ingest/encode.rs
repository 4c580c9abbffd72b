//! A batch in the form that each contender takes.

use std::io::Write;

use dateline::{intake::Format, simulation::xlsx};
use flate2::{Compression, write::GzEncoder};
use serde::Serialize;
use serde_json::Value;

pub fn body(format: Format, records: &[impl Serialize], columns: &[&str]) -> Vec<u8> {
    match format {
        Format::Json => serde_json::to_vec(records).unwrap(),
        Format::Ndjson => records.iter().map(|it| serde_json::to_string(it).unwrap() + "\n").collect::<String>().into(),
        Format::Csv => {
            let mut file = csv::Writer::from_writer(Vec::new());
            file.write_record(columns).unwrap();
            for record in records {
                file.write_record(cells(record, columns).map(Option::unwrap_or_default)).unwrap();
            }
            file.into_inner().unwrap()
        }
        Format::Xlsx => xlsx::from_csv(&String::from_utf8(body(Format::Csv, records, columns)).unwrap()),
        other => panic!("the benchmark cannot write {other:?}"),
    }
}

pub fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

/// Postgres's binary COPY format, for text columns.
pub fn binary_copy(records: &[impl Serialize], columns: &[&str]) -> Vec<u8> {
    let mut body = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
    for record in records {
        body.extend((columns.len() as i16).to_be_bytes());
        for cell in cells(record, columns) {
            body.extend(cell.as_ref().map_or(-1, |text| text.len() as i32).to_be_bytes());
            body.extend(cell.unwrap_or_default().bytes());
        }
    }
    body.extend((-1_i16).to_be_bytes());
    body
}

fn cells(record: &impl Serialize, columns: &[&str]) -> impl Iterator<Item = Option<String>> {
    let mut fields = serde_json::to_value(record).unwrap();
    columns.iter().map(move |column| match fields[column].take() {
        Value::Null => None,
        Value::String(text) => Some(text),
        number => Some(number.to_string()),
    })
}
