//! Plays the tables in `stories/`, a row an event.
//!
//! ```text
//! # a title                      starts afresh, under the usual policy
//! set inventory.tie_break "latest"     changes the policy; null removes
//! > dock 10:00:00 id=1 => RESOLVED     a report that opens a batch, and its status or failure reason on arrival
//! + erp 10:00:05 q=41 => COLLAPSED     another report of that batch
//! rule 2 pick_winner 1 override        a ruling on the entry that holds report 2; `=> text` if it must be refused
//! undo                                 takes the last ruling back
//! withdraw 2                           withdraws report 2, as replacing its file does
//! product {"sku_id":"S"}               adds to the catalog
//! repair override => 0                 a repair of everything, and the lines that it must leave alone
//! booked dock 10:00:00 q=40 | erp      the ledger by instant: each winner, and any stamp and fields
//! open LATE_REVERSION                  the reasons of the open entries
//! feed BOOKED 1, AMENDED 1             every change so far, with its movement's id
//! entry 2 status="cleared"             fields of the last entry that held report 2
//! ```
//!
//! A report is a receipt of 40 on one line. A time alone is UTC on 2025-05-05, `_` is a space, and `-` is no stamp.
//! A batch has the `upload` name and the confined `token` of its first report.

use std::{fs, path::Path};

use itertools::Itertools;
use serde_json::{Value, json};

use super::books::{Books, receipt, ruling, usual_policy};
use crate::{
    log::Dispute,
    model::{Id, Scope},
};

struct Story {
    books: Books,
    batch: Vec<(Value, String)>,
    /// Every report sent so far, and its id.
    sent: Vec<(Id, Value)>,
    batches: Vec<Vec<Value>>,
    /// The policy version under which the first batch came.
    first_version: u32,
}

fn stamp(word: &str) -> String {
    if word.as_bytes().get(2) == Some(&b':') { format!("2025-05-05T{word}Z") } else { word.replace('_', " ") }
}

fn field(word: &str) -> (&str, String) {
    match word.split_once('=').unwrap_or(("ts", word)) {
        ("ts", value) => ("event_ts", stamp(value)),
        ("id", value) => ("event_id", value.into()),
        ("q", value) => ("quantity", value.into()),
        ("type", value) => ("event_type", value.into()),
        ("entity", value) => ("receiving_entity", value.into()),
        ("day", value) => ("fiscal_day", value.into()),
        (name, value) => (name, value.into()),
    }
}

fn expect<T: PartialEq<U> + std::fmt::Debug, U>(found: T, expected: U) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("found {found:?}")) }
}

impl Story {
    fn play(&mut self, row: &str) -> Result<(), String> {
        let (row, outcome) = row.split_once(" => ").unwrap_or((row, ""));
        let (verb, rest) = row.split_once(' ').unwrap_or((row, ""));
        let words = rest.split_whitespace().collect_vec();
        if verb != "+" {
            self.send()?;
        }
        match verb {
            ">" | "+" => self.add_report(&words, outcome),
            "set" => self.set(words[0], words[1]),
            "rule" => self.rule(&words, outcome)?,
            "undo" => expect(self.books.undo(), Ok(()))?,
            "withdraw" => expect(self.books.withdraw(self.report(words[0]).unwrap()), Ok(()))?,
            "product" => self.books.add_product(rest),
            "repair" => expect(self.books.repair(rest == "override"), outcome.parse().unwrap_or(0))?,
            "booked" => self.compare_ledger(rest)?,
            "open" => expect(self.books.open_reasons(), words)?,
            "feed" => {
                let changes = self.books.feed.iter().map(|it| format!("{:?} {}", it.kind, it.movement.movement_id));
                expect(changes.format(", ").to_string().to_uppercase(), rest)?;
            }
            "entry" => {
                let (name, value) = rest.split_once(' ').and_then(|(_, field)| field.split_once('=')).unwrap();
                expect(json!(self.entry_of(words[0])?)[name].to_string(), value)?;
            }
            _ => return Err("no such verb".into()),
        }
        Ok(())
    }

    fn add_report(&mut self, words: &[&str], outcome: &str) {
        let mut report = receipt(words[0], "");
        for (name, value) in words[1..].iter().map(|word| field(word)) {
            report[name] = if value == "-" { Value::Null } else { value.into() };
        }
        self.batch.push((report, outcome.into()));
    }

    fn send(&mut self) -> Result<(), String> {
        let (reports, expected): (Vec<_>, Vec<_>) = self.batch.drain(..).unzip();
        if reports.is_empty() {
            return Ok(());
        }
        if self.sent.is_empty() {
            self.first_version = self.books.policy.version;
        }
        self.books.scope = reports[0]["token"].as_str().map_or(Scope::ALL, Scope::only);
        let entries = self.books.send_part(&reports, reports[0]["upload"].as_str());
        self.books.scope = Scope::ALL;
        self.batches.push(reports.clone());
        self.sent.extend(entries.iter().map(|entry| Id(entry.seq)).zip(reports));
        let outcomes = entries.iter().map(|it| it.failure_reason.map_or(it.resolve_status.unwrap().into(), Into::into));
        expect(outcomes.collect::<Vec<&str>>(), expected).map_err(|found| format!("the batch before: {found}"))
    }

    fn set(&mut self, path: &str, value: &str) {
        let mut document = self.books.document.clone();
        let (section, name) = path.rsplit_once('.').unwrap();
        let section = section.split('.').fold(&mut document, |part, name| &mut part[name]);
        match serde_json::from_str(value).unwrap() {
            Value::Null => drop(section.as_object_mut().unwrap().remove(name)),
            value => section[name] = value,
        }
        self.books.set_policy(document);
    }

    fn report(&self, number: &str) -> Option<Id> {
        Some(self.sent[number.parse::<usize>().ok()? - 1].0)
    }

    fn entry_of(&self, number: &str) -> Result<&Dispute, String> {
        let holds =
            |it: &&Dispute| it.candidates.iter().any(|it| it.is_held && Some(it.record.id()) == self.report(number));
        let entry = self.books.open().find(holds).or_else(|| self.books.disputes.values().rfind(holds));
        entry.ok_or("no entry holds that report".into())
    }

    fn rule(&mut self, words: &[&str], refusal: &str) -> Result<(), String> {
        let chosen = words.get(2).and_then(|number| self.report(number));
        let mut ruling = ruling(self.entry_of(words[0])?.id, serde_json::from_value(json!(words[1])).unwrap(), chosen);
        ruling.override_closed = words.contains(&"override");
        let fields = words.iter().filter(|word| word.contains('=')).map(|word| field(word));
        ruling.fields = fields.map(|(name, value)| (name.into(), value)).collect();
        match self.books.rule(&ruling) {
            Ok(()) => expect("", refusal),
            Err(objection) if !refusal.is_empty() && objection.to_string().contains(refusal) => Ok(()),
            Err(objection) => Err(objection.to_string()),
        }
    }

    fn compare_ledger(&self, expected: &str) -> Result<(), String> {
        let ledger = self.books.movements().iter().map(|movement| json!(movement)).collect_vec();
        let expected = expected.split_terminator('|').map(|it| it.split_whitespace().collect_vec()).collect_vec();
        let matches = |(movement, words): (&Value, &Vec<&str>)| {
            movement["winner_node"] == words[0]
                && words[1..].iter().map(|word| field(word)).all(|(name, value)| movement[name] == value)
        };
        let is_same = ledger.len() == expected.len() && ledger.iter().zip(&expected).all(matches);
        if is_same { Ok(()) } else { Err(format!("found {}", json!(ledger))) }
    }

    /// Under an unchanged policy, neither sending it all again nor a repair may change anything.
    fn finish(&mut self) -> Result<(), String> {
        self.send()?;
        let is_resent_otherwise = |(_, report): &(Id, Value)| report["token"].is_string();
        if self.books.policy.version != self.first_version || self.sent.iter().any(is_resent_otherwise) {
            return Ok(());
        }
        let before = (self.books.feed.len(), self.books.open_reasons());
        self.batches.iter().for_each(|batch| drop(self.books.send(batch)));
        expect((self.books.feed.len(), self.books.open_reasons()), before.clone())
            .map_err(|it| "resent: ".to_owned() + &it)?;
        self.books.repair(false);
        expect((self.books.feed.len(), self.books.open_reasons()), before).map_err(|it| "repaired: ".to_owned() + &it)
    }
}

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/engine/inventory/tests/stories");

fn play_file(name: &str) {
    let text = fs::read_to_string(Path::new(FOLDER).join(name));
    let mut wrong = Vec::new();
    for (title, rows) in text.unwrap().split("# ").skip(1).map(|story| story.split_once('\n').unwrap()) {
        println!("{title}");
        let mut story = Story {
            books: Books::new(usual_policy()),
            batch: Vec::new(),
            sent: Vec::new(),
            batches: Vec::new(),
            first_version: 0,
        };
        let mut rows = rows.lines().filter(|row| !row.is_empty());
        let played = rows.try_for_each(|row| story.play(row).map_err(|found| format!("at `{row}`: {found}")));
        wrong.extend(played.and_then(|()| story.finish()).err().map(|fault| format!("{title}: {fault}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

macro_rules! stories {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            play_file(concat!(stringify!($name), ".txt"));
        }
    )*

        #[test]
        fn every_file_is_played() {
            let files = fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().file_name()).sorted();
            assert_eq!(files.collect_vec(), [$(concat!(stringify!($name), ".txt")),*].into_iter().sorted().collect_vec());
        }
    };
}

stories!(accounts, redelivery, corrections, admission, grouping, holds, closed_periods, rulings, repairs, product_ids);
