//! What every format gives: raw records, and the parts of the body that are none.

use std::borrow::Cow;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Format, MAX_RECORDS, MarkEvidence, MarkSurvey, Reader, Record, Refusal, codes::SKIPPED_BY_FEED, csv, edi, line_ends,
};
use crate::{model::Shape, policy::Feed};

/// What reading a raw record takes besides its text and its feed. It is stored with the batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Layout {
    /// Absent when the records are JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<CsvLayout>,
    #[serde(default, skip_serializing_if = "MarkEvidence::is_none")]
    pub decimal_marks: MarkEvidence,
    /// The sheet of a workbook that the rows are from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// The records are segments of X12 or EDIFACT documents.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edi: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CsvLayout {
    #[schema(value_type = String)]
    pub delimiter: char,
    pub columns: Vec<String>,
}

/// A part of a body that is no record, such as a total line. It is kept, and nothing is decided about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = SkippedRecord)]
pub struct Skipped {
    /// Its place in the batch, from 0, counted together with the records.
    pub index: u32,
    /// Where it starts in its file. Absent in a JSON array.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub cause: String,
    pub raw: String,
}

#[derive(Default)]
pub struct Batch<'t> {
    pub layout: Layout,
    pub records: Vec<Cow<'t, str>>,
    /// The line on which each record starts. Empty for a JSON array.
    pub lines: Vec<u64>,
    /// In the order of the body.
    pub skipped: Vec<Skipped>,
    pub edi_versions: Vec<edi::Version>,
}

impl<'t> Batch<'t> {
    /// Splits a text that may have been made for the purpose, in which case the records are copied out of it.
    pub(super) fn of_text(
        text: Cow<'t, str>,
        split: impl for<'a> FnOnce(&'a str) -> Result<Batch<'a>, Refusal>,
    ) -> Result<Self, Refusal> {
        match text {
            Cow::Borrowed(text) => split(text),
            Cow::Owned(text) => {
                let Batch { layout, records, lines, skipped, edi_versions } = split(&text)?;
                Ok(Self {
                    layout,
                    records: records.into_iter().map(|raw| raw.into_owned().into()).collect(),
                    lines,
                    skipped,
                    edi_versions,
                })
            }
        }
    }

    pub fn push(&mut self, line: u64, raw: impl Into<Cow<'t, str>>) -> Result<(), Refusal> {
        self.next_index()?;
        self.records.push(raw.into());
        self.lines.push(line);
        Ok(())
    }

    pub fn skip(&mut self, line: u64, raw: impl Into<String>, cause: impl Into<String>) -> Result<(), Refusal> {
        let index = self.next_index()?;
        self.skipped.push(Skipped { index, line: Some(line), cause: cause.into(), raw: raw.into() });
        Ok(())
    }

    fn next_index(&self) -> Result<u32, Refusal> {
        let index = self.records.len() + self.skipped.len();
        if index < MAX_RECORDS { Ok(index as u32) } else { Err(Refusal::too_many_records()) }
    }

    /// Reads every record, and moves those that are no movements or readings to `skipped`. If a number can be read
    /// two ways, the other records are asked first.
    pub fn read<T, B: FromIterator<T>>(
        &mut self,
        shape: &'static Shape,
        feed: Option<&Feed>,
        mut each: impl FnMut(&Record, &str) -> T,
    ) -> B {
        loop {
            let (mut reader, mut skips) = (Reader::new(shape, &self.layout, feed), Vec::new());
            let records = self.records.iter().enumerate().filter_map(|(at, raw)| {
                let record = reader.read(raw);
                let decoration = |layout| csv::decoration(record, raw, layout, at == skips.len()).map(String::from);
                match record.skip.clone().or_else(|| self.layout.csv.as_ref().and_then(decoration)) {
                    Some(cause) => skips.push((at, cause)),
                    None => return Some(each(record, raw)),
                }
                None
            });
            let read = AtMost(records).collect();
            if reader.met_two_readings() && self.layout.decimal_marks.is_none() {
                let mut survey = MarkSurvey::new(self.layout.csv.as_ref(), &reader.number_columns());
                self.records.iter().for_each(|raw| survey.add(raw));
                self.layout.decimal_marks = survey.evidence();
                if !self.layout.decimal_marks.is_none() {
                    continue;
                }
            }
            self.set_aside(skips);
            return read;
        }
    }

    /// Takes each record's place among the records, and the cause for skipping it.
    pub fn set_aside(&mut self, skips: Vec<(usize, String)>) {
        if skips.is_empty() {
            return;
        }
        let (records, lines) = (std::mem::take(&mut self.records), std::mem::take(&mut self.lines));
        let (places, mut skips) =
            (Skipped::places_of_records(&self.skipped, records.len()), skips.into_iter().peekable());
        for (at, raw) in records.into_iter().enumerate() {
            let line = lines.get(at).copied();
            match skips.next_if(|(skipped, _)| *skipped == at) {
                Some((_, cause)) => self.skipped.push(Skipped { index: places[at], line, cause, raw: raw.into() }),
                None => {
                    self.records.push(raw);
                    self.lines.extend(line);
                }
            }
        }
        self.skipped.sort_by_key(|skipped| skipped.index);
    }
}

impl Layout {
    /// These rows of one batch as a body of their own, with its format and the number of its first line.
    pub fn body_of(&self, rows: &[Skipped]) -> Option<(Format, Option<u64>, String)> {
        let first = rows.first()?;
        let (Some(csv), Some(mut line)) = (&self.csv, first.line) else {
            return Some((Format::Json, None, format!("[{}]", rows.iter().map(|row| &row.raw).join(","))));
        };
        let names =
            csv.columns.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\"").replace(['\r', '\n'], " ")));
        let (first_line, mut body) = (line - 1, names.format(&csv.delimiter.to_string()).to_string() + "\n");
        for row in rows {
            let start = row.line.unwrap_or(line).max(line);
            body.extend(std::iter::repeat_n('\n', (start - line) as usize));
            body.push_str(&row.raw);
            line = start + line_ends(&row.raw);
        }
        Some((Format::Csv, Some(first_line), body))
    }
}

impl Skipped {
    pub fn is_by_feed(&self) -> bool {
        self.cause.starts_with(SKIPPED_BY_FEED)
    }

    /// The place in its batch of each record that was not skipped.
    pub fn places_of_records(skipped: &[Self], records: usize) -> Vec<u32> {
        let mut taken = skipped.iter().map(|skipped| skipped.index).peekable();
        (0..).filter(|place| taken.next_if_eq(place).is_none()).take(records).collect()
    }
}

/// Has a collection reserve room for the most that an iterator can give, since few records are skipped.
struct AtMost<I>(I);

impl<I: Iterator> Iterator for AtMost<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let (least, most) = self.0.size_hint();
        (most.unwrap_or(least), most)
    }
}
