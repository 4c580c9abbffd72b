//! Workbooks: xlsx, xls and ods. A sheet is written out as CSV, row for line, and is then read like any other.

mod excel;
mod ods;
mod sheet;

use std::{
    io::{Cursor, Read},
    panic::{AssertUnwindSafe, catch_unwind},
};

use itertools::Itertools;
pub use sheet::Sheet;
use zip::ZipArchive;

use super::{Format, MAX_BATCH_BYTES, Probe, Refusal, same_column};
use crate::model::quoted;

/// What a workbook may cost. It is packed, and a few bytes of it can stand for a million cells.
#[derive(Clone, Copy)]
pub struct Limits {
    pub unpacked_bytes: u64,
    /// Of one sheet, as CSV.
    pub text_bytes: usize,
}

impl Limits {
    pub const BATCH: Self = Self { unpacked_bytes: 256 << 20, text_bytes: MAX_BATCH_BYTES };
    /// For `submit`, which cuts a sheet into batches.
    pub const FILE: Self = Self { unpacked_bytes: 4 << 30, text_bytes: 512 << 20 };
}

const MAX_SHEETS: usize = 1000;

/// Tells the formats by their bytes, since a file's name and type often say xls for any of them.
pub(super) fn sniff(head: &[u8]) -> Option<Format> {
    match head {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Format::Xls),
        [b'P', b'K', 3, 4, ..] if head.get(30..38) == Some(b"mimetype") => Some(Format::Ods),
        [b'P', b'K', 3, 4, ..] => Some(Format::Xlsx),
        _ => None,
    }
}

/// A workbook's sheets, read one at a time.
trait Sheets {
    /// Goes to the next sheet, and gives its name and whether it is visible.
    fn advance(&mut self) -> Result<Option<(String, bool)>, Refusal>;

    /// Stops early once the sheet is full.
    fn read(&mut self, into: &mut Sheet) -> Result<(), Refusal>;
}

/// Calls `each` with the named sheet, or else with every visible one that has cells. Returns the names of all.
pub fn each_sheet(
    bytes: &[u8],
    limits: Limits,
    named: Option<&str>,
    mut each: impl FnMut(Sheet) -> Result<(), Refusal>,
) -> Result<Vec<String>, Refusal> {
    let mut visit = |sheets: &mut dyn Sheets| {
        let (mut names, mut room) = (Vec::new(), 4 * limits.text_bytes);
        while let Some((name, is_visible)) = sheets.advance()? {
            if named.map_or(is_visible, |named| same_column(named, &name)) {
                let mut sheet = Sheet::new(name.clone(), limits.text_bytes);
                sheets.read(&mut sheet)?;
                room = room
                    .checked_sub(sheet.weight())
                    .ok_or_else(|| too_much_text("its sheets", 4 * limits.text_bytes))?;
                if named.is_some() || sheet.weight() > 0 {
                    each(sheet.in_order())?;
                }
            }
            names.push(name);
            if names.len() > MAX_SHEETS {
                return Err(Refusal::TooLarge("the workbook has more than 1,000 sheets".into()));
            }
        }
        Ok(names)
    };
    let read = || match sniff(bytes) {
        None => Err(not_a_workbook(bytes)),
        Some(Format::Xls) => visit(&mut excel::Old::open(bytes, limits)?),
        Some(_) => {
            let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
            let has_merges = measure(&mut archive, limits)?;
            if archive.index_for_name("content.xml").is_some() {
                visit(&mut ods::Ods::open(&mut archive)?)
            } else {
                visit(&mut excel::New::open(bytes, has_merges)?)
            }
        }
    };
    // calamine indexes into what a damaged file says of itself.
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its parts contradict each other")))
}

/// The named sheet, or else the only one that has the columns, as CSV. `fit` is given the start of each sheet; with a
/// refusal, it says how many of the needed columns there were.
pub fn choose(
    bytes: &[u8],
    limits: Limits,
    named: Option<&str>,
    mut fit: impl FnMut(&str) -> Result<Probe, (usize, Refusal)>,
) -> Result<(String, Probe), Refusal> {
    let (mut chosen, mut fitting, mut closest) = (None, Vec::new(), None::<(usize, Refusal)>);
    let names = each_sheet(bytes, limits, named, |sheet| {
        match fit(&sheet.head()) {
            Ok(probe) => {
                fitting.push(sheet.name.clone());
                chosen.get_or_insert((sheet, probe));
            }
            Err((found, refusal)) if closest.as_ref().is_none_or(|(most, _)| found > *most) => {
                closest = Some((found, Refusal::Malformed(format!("sheet {}: {refusal}", quoted(&sheet.name)))));
            }
            Err(_) => {}
        }
        Ok(())
    })?;
    let listed = |names: &[String]| names.iter().take(40).map(|name| quoted(name)).join(", ");
    match (chosen, closest, named) {
        _ if fitting.len() > 1 => Err(Refusal::Malformed(format!(
            "the sheets {} all have the columns; name one as the feed's sheet",
            listed(&fitting)
        ))),
        (Some((sheet, probe)), ..) => Ok((sheet.csv(&probe)?, Probe { sheet: Some(sheet.name), ..probe })),
        (None, Some((_, refusal)), _) => Err(refusal),
        (None, None, Some(named)) => {
            Err(Refusal::Malformed(format!("the workbook has no sheet {}; it has {}", quoted(named), listed(&names))))
        }
        (None, None, None) => Err(Refusal::Malformed("the workbook has no visible sheet with anything in it".into())),
    }
}

/// Unpacks each part once to hold it to the limit, since the sizes that an archive states can be false. Returns
/// whether any has merged cells, which in xlsx take a second reading to find.
fn measure(archive: &mut ZipArchive<Cursor<&[u8]>>, limits: Limits) -> Result<bool, Refusal> {
    let too_large = |part: &str, limit: u64| {
        Refusal::TooLarge(format!(
            "{part} unpacks to more than {} MiB; save the rows that are needed on their own",
            limit >> 20
        ))
    };
    if archive.decompressed_size().is_some_and(|size| size > limits.unpacked_bytes.into()) {
        return Err(too_large("the workbook", limits.unpacked_bytes));
    }
    let (mut total, mut has_merges, mut window) = (0, false, vec![0; 1 << 16]);
    let merges = memchr::memmem::Finder::new("mergeCell");
    for number in 0..archive.len() {
        if archive.by_index_raw(number).map_err(damaged)?.encrypted() {
            return Err(encrypted());
        }
        let mut part = archive.by_index(number).map_err(damaged)?;
        // These two are held in memory whole, at many times their size.
        let (title, limit) = match part.name().map_err(damaged)?.to_lowercase() {
            name if name.ends_with("xl/styles.xml") => ("the workbook's list of styles", 16 << 20),
            name if name.ends_with("sharedstrings.xml") => ("the workbook's text", limits.unpacked_bytes / 4),
            _ => ("the workbook", limits.unpacked_bytes),
        };
        let mut size = 0;
        // The tag comes at least three times, so one of them is not cut by the end of a window.
        while let length @ 1.. = part.read(&mut window).map_err(damaged)? {
            has_merges = has_merges || merges.find(&window[..length]).is_some();
            (size, total) = (size + length as u64, total + length as u64);
            if size > limit {
                return Err(too_large(title, limit));
            } else if total > limits.unpacked_bytes {
                return Err(too_large("the workbook", limits.unpacked_bytes));
            }
        }
    }
    Ok(has_merges)
}

fn not_a_workbook(bytes: &[u8]) -> Refusal {
    Refusal::Malformed(match bytes.trim_ascii_start().first() {
        Some(b'<') => "this is a web page or XML under a workbook's name; open it and save it as xlsx or CSV".into(),
        _ => "this is no xlsx, xls or ods workbook".into(),
    })
}

fn damaged(cause: impl ToString) -> Refusal {
    Refusal::Malformed(format!("the workbook is damaged or cut short: {}", quoted(&cause.to_string())))
}

fn encrypted() -> Refusal {
    Refusal::Malformed("the workbook is encrypted; save it without a password".into())
}

fn too_much_text(holder: &str, limit: usize) -> Refusal {
    let advice = if limit < Limits::FILE.text_bytes { "split it, or use `dateline submit`" } else { "split it" };
    Refusal::TooLarge(format!("the workbook has more than {} MiB of text in {holder}; {advice}", limit >> 20))
}
