//! Compares the rows that the service answers from with those that the log implies, without holding either.
//! Each stored row adds its keyed hash to a bucket and each implied row takes its own away, so a bucket that
//! does not end at zero tells where they differ.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
};

use foldhash::HashMap;

use super::{
    Finding,
    spill::{Key, Spill},
};
use crate::{
    model::Id,
    store::derived::{Comparable, Implied, Stored, Tables},
    telemetry::{device_of, lines_of, without_sentences},
    time::Instant,
};

const BUCKETS: usize = 1 << 16;
/// Lines move from the one to the other, so they are compared as one.
const READINGS: &str = "telemetry_segments with telemetry_tail";

/// Sums by stretches of one numbering. A stretch is `1 << shift` long, and doubles whenever a number lies past the last.
#[derive(Default)]
struct Buckets {
    shift: u32,
    sums: Vec<u64>,
}

impl Buckets {
    fn add(&mut self, number: u64, hash: u64) {
        while number >> self.shift >= BUCKETS as u64 {
            self.sums = self.sums.chunks(2).map(|pair| pair.iter().copied().fold(0, u64::wrapping_add)).collect();
            self.shift += 1;
        }
        let at = (number >> self.shift) as usize;
        self.sums.resize(self.sums.len().max(at + 1), 0);
        self.sums[at] = self.sums[at].wrapping_add(hash);
    }

    /// The first and last number of the first stretch that differs.
    fn first_difference(&self) -> Option<(u64, u64)> {
        let first = (self.sums.iter().position(|sum| *sum != 0)? as u64) << self.shift;
        Some((first, first + ((1 << self.shift) - 1)))
    }
}

/// Numbers the versions of each reading within one act's rows, since the last version is the one that counts.
#[derive(Default)]
struct Versions {
    act: Id,
    seen: HashMap<(i64, Instant), u32>,
}

impl Versions {
    fn hash(&mut self, hasher: &RandomState, act: Id, lines: &str) -> u64 {
        if std::mem::replace(&mut self.act, act) != act {
            self.seen.clear();
        }
        let (lines, mut prefix, mut key) = (without_sentences(lines), String::new(), 0);
        let hashes = lines.split_inclusive('\n').map(|line| {
            if prefix.is_empty() || !line.starts_with(&prefix) {
                let device = device_of(line).unwrap_or_default();
                (prefix, key) = (device.prefix(), device.key());
            }
            let at = lines_of(&prefix, line).next().map(|(at, _)| at).unwrap_or_default();
            let version = self.seen.entry((key, at)).or_default();
            *version += 1;
            hasher.hash_one((act, *version, line))
        });
        hashes.fold(0, u64::wrapping_add)
    }
}

pub struct Checksums {
    /// Its key is new in each run, so rows cannot be chosen to cancel out.
    hasher: RandomState,
    tables: BTreeMap<&'static str, Buckets>,
    impossible: Option<&'static str>,
    /// The acts under which readings are stored. A line belongs under the first that is not before its own.
    reading_acts: BTreeSet<Id>,
    last_part: (Id, i32),
    versions: Versions,
    /// The last implied state of each row that changes in place.
    spill: Spill,
}

impl Checksums {
    pub fn new() -> anyhow::Result<Self> {
        let (hasher, tables, impossible, reading_acts, last_part, versions) = Default::default();
        Ok(Self { hasher, tables, impossible, reading_acts, last_part, versions, spill: Spill::new()? })
    }

    pub fn add(&mut self, stored: Stored) {
        match stored {
            Stored::Row(row) => self.add_hash(row.table, row.number, self.hasher.hash_one(&row.bytes)),
            Stored::Readings { act, part, lines } => {
                let (last_act, last_part) = std::mem::replace(&mut self.last_part, (act, part));
                if act < last_act || part != if act == last_act { last_part.saturating_add(1) } else { 1 } {
                    self.impossible = Some(READINGS);
                }
                self.reading_acts.insert(act);
                let hash = self.versions.hash(&self.hasher, act, lines);
                self.add_hash(READINGS, act.0, hash);
            }
            Stored::Impossible(table) => self.impossible = Some(table),
        }
    }

    fn add_hash(&mut self, table: &'static str, number: u64, hash: u64) {
        self.tables.entry(table).or_default().add(number, hash);
    }

    fn take_away(&mut self, row: Comparable) -> u64 {
        let hash = self.hasher.hash_one(&row.bytes);
        self.add_hash(row.table, row.number, hash.wrapping_neg());
        hash
    }

    /// For a table that holds only a row's last state: gives the earlier one back.
    fn replace(&mut self, table: &'static str, number: Id, row: Option<Comparable>) -> anyhow::Result<()> {
        let earlier = self.spill.get(Key::Row(table, number))?.and_then(|bytes| bytes.try_into().ok());
        self.add_hash(table, number.0, earlier.map_or(0, u64::from_le_bytes));
        let hash = row.map_or(0, |row| self.take_away(row));
        self.spill.put(Key::Row(table, number), &hash.to_le_bytes())
    }

    /// Takes away all that this act should have stored.
    pub fn expect(&mut self, implied: Implied, tables: &mut Tables) -> anyhow::Result<()> {
        let Implied { sealed, dead_letters, proposals, repairs, devices, readings, documents } = implied;
        let act = &sealed.act;
        if act.act == Id(1) {
            self.versions = Versions::default();
        }
        tables.implied_by(&sealed, &documents, |row| _ = self.take_away(row));
        repairs.iter().for_each(|repair| _ = self.take_away(Comparable::repair(repair)));
        devices.iter().for_each(|device| _ = self.take_away(Comparable::device(device)));
        let stored_under = self.reading_acts.first().copied().unwrap_or(act.act);
        self.reading_acts.remove(&act.act);
        for (_, lines) in &readings {
            let hash = self.versions.hash(&self.hasher, stored_under, lines);
            self.add_hash(READINGS, stored_under.0, hash.wrapping_neg());
        }
        for letter in dead_letters {
            self.replace("dead_letters", letter.dispute.id, Some(Comparable::dead_letter(letter)))?;
        }
        for (dlq_id, proposal) in &proposals {
            self.replace("proposals", *dlq_id, proposal.as_ref().map(Comparable::proposal))?;
        }
        let taken = sealed.tallies.iter().map(|(key, sum)| (key.clone(), sum.negated()));
        tables.tallies.merge(taken);
        Ok(())
    }

    /// By now `tables.tallies` is what is left of the stored ones.
    pub fn first_difference(&self, tables: &Tables) -> Option<Finding> {
        let differs = |table: &str, place: String| {
            Finding::Unproven(format!("the log is intact, but {table} does not hold what it implies{place}"))
        };
        if let Some(table) = self.impossible.or(self.reading_acts.first().map(|_| READINGS)) {
            return Some(differs(table, String::new()));
        }
        let differing = self.tables.iter().find_map(|(name, it)| Some((*name, it.first_difference()?)));
        if let Some((table, (first, last))) = differing {
            let numbered = match table {
                "dead_letters" | "proposals" => "dead letter",
                "superseded" => "change",
                _ => "the act at entry",
            };
            let place = match last {
                0 => String::new(),
                _ if first == last => format!(" for {numbered} {first}"),
                _ => format!(" for {numbered} {first}, or one up to {last}"),
            };
            let remedy = match table {
                "idempotency_keys" => ". The log has only the hashes of those rows, so restore them from a backup",
                _ => "",
            };
            return Some(differs(table, place + remedy));
        }
        let wrong = tables.tallies.iter().map(|(key, _)| key).min_by_key(|key| key.day);
        wrong.map(|key| differs("tallies", format!(" for {}", serde_json::json!(key))))
    }
}
