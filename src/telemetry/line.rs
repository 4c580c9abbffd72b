//! A reading as it is stored: one line of JSON for each version, of which the last one counts.

use std::{borrow::Cow, collections::BTreeMap};

use serde_json::value::RawValue;

use super::{Device, Extras, Fold, Reading, Standing, row::instant_of, signals::respelled};
use crate::{
    model::{Id, Name, RecordRef},
    time::{Day, Instant, SECOND},
};

/// Stored with each row of lines. Raise it if a line that is stored could no longer be read the same way.
pub const LINE_FORMAT: i16 = 1;

/// A fold's change and length in seconds, and whether the pass is assumed.
type Pass = (i64, i64, bool);
type Line<'l> = (
    Name,
    Name,
    i64,
    u64,
    u32,
    i32,
    Standing,
    Option<u64>,
    Option<i64>,
    Name,
    Option<Pass>,
    Option<Box<Extras>>,
    &'l RawValue,
);

pub fn write_text(text: &str, json: &mut String) {
    // Folded, not `any`, so that it compiles to vector instructions.
    match text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        true => json.push_str(&serde_json::to_string(text).expect("text is JSON")),
        false => json.extend(["\"", text, "\""]),
    }
}

fn write_number(number: Option<impl itoa::Integer>, json: &mut String) {
    match number {
        Some(number) => json.push_str(itoa::Buffer::new().format(number)),
        None => json.push_str("null"),
    }
    json.push(',');
}

impl Device {
    /// How each of this device's lines starts.
    pub fn prefix(&self) -> String {
        let mut prefix = String::with_capacity(self.plant.len() + self.id.len() + 8);
        prefix.push('[');
        for name in [&self.plant, &self.id] {
            write_text(name, &mut prefix);
            prefix.push(',');
        }
        prefix
    }
}

impl Reading {
    pub fn write(&self, prefix: &str, lines: &mut String) {
        lines.reserve(prefix.len() + self.signals.len() + 128);
        lines.push_str(prefix);
        for number in [self.at.0, self.record.batch.0 as i64, self.record.index.into(), self.received.0.into()] {
            write_number(Some(number), lines);
        }
        lines.extend(["\"", self.standing.into(), "\","]);
        write_number(self.counter, lines);
        write_number(self.arrival.map(|arrival| arrival.0), lines);
        write_text(&self.local_ts, lines);
        match self.fold {
            Some(Fold { change, length }) => {
                lines.push_str(",[");
                [change.0, length].into_iter().for_each(|micros| write_number(Some(micros / SECOND), lines));
                lines.push_str(if self.assumed { "true]," } else { "false]," });
            }
            None => lines.push_str(",null,"),
        }
        match &self.extras {
            Some(extras) => lines.push_str(&serde_json::to_string(extras).expect("plain values are JSON")),
            None => lines.push_str("null"),
        }
        lines.extend([",", &self.signals, "]\n"]);
    }

    pub(super) fn read(line: &str) -> serde_json::Result<Self> {
        let (_, _, at, batch, index, received, standing, counter, arrival, local_ts, pass, extras, signals): Line =
            serde_json::from_str(line)?;
        let fold = pass.map(|(change, length, _)| Fold { change: Instant(change * SECOND), length: length * SECOND });
        let ends_interval = extras.as_ref().is_some_and(|extras| extras.ends_interval);
        Ok(Self {
            at: Instant(at),
            record: RecordRef { batch: Id(batch), index },
            received: Day(received),
            standing,
            counter,
            arrival: arrival.map(Instant),
            local_ts,
            fold: fold.map(|fold| if ends_interval { fold.of_interval_ends() } else { fold }),
            assumed: pass.is_some_and(|(.., assumed)| assumed),
            signals: respelled(signals.get()),
            extras,
        })
    }
}

/// The device that a line belongs to.
pub fn device_of(line: &str) -> serde_json::Result<Device> {
    let name = |text| {
        let mut names = serde_json::Deserializer::from_str(text).into_iter::<Name>();
        let name = names.next().unwrap_or_else(|| serde_json::from_str(""))?;
        Ok::<_, serde_json::Error>((name, text.get(names.byte_offset() + 1..).unwrap_or_default()))
    };
    let (plant, rest) = name(line.get(1..).unwrap_or_default())?;
    Ok(Device { plant, id: name(rest)?.0 })
}

/// Lines as they are hashed and compared: without why a reading is held in words, which any release may change.
pub fn without_sentences(lines: &str) -> Cow<'_, str> {
    let may_have_one = |text: &str| text.contains(r#""failure":{"#);
    if !may_have_one(lines) {
        return lines.into();
    }
    let stripped = lines.split_inclusive('\n').map(|line| {
        let reading = may_have_one(line).then(|| Reading::read(line).ok()).flatten();
        match reading.as_ref().and_then(Reading::held) {
            Some(held) => line.replacen(&format!(r#","detail":{}"#, serde_json::json!(held.failure.detail)), "", 1),
            None => line.into(),
        }
    });
    stripped.collect::<String>().into()
}

/// A device's lines among others, each with its instant.
pub fn lines_of<'t>(prefix: &'t str, text: &'t str) -> impl Iterator<Item = (Instant, &'t str)> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).filter_map(move |end| {
        let line = &text[std::mem::replace(&mut start, end + 1)..=end];
        line.starts_with(prefix).then(|| Some((instant_of(line, prefix.len())?, line)))?
    })
}

/// The last version of each reading, from lines in the order in which they were written.
#[derive(Default)]
pub struct Versions(BTreeMap<(Instant, (RecordRef, bool)), Reading>);

impl Versions {
    pub fn add(&mut self, prefix: &str, text: &str, wanted: impl Fn(Instant) -> bool) -> serde_json::Result<()> {
        for (_, line) in lines_of(prefix, text).filter(|(at, _)| wanted(*at)) {
            let reading = Reading::read(line)?;
            self.0.insert((reading.at, reading.identity()), reading);
        }
        Ok(())
    }

    pub fn current(self) -> impl Iterator<Item = Reading> {
        self.0.into_values().filter(|reading| reading.standing != Standing::Gone)
    }
}
