//! Seeded reports, crowded onto few lines and times so that they meet in every way.

use fastrand::Rng;
use serde_json::{Value, json};

use super::books::{Books, receipt, ruling, usual_policy};
use crate::{
    model::{Decision, Objection},
    time::{DAY, HOUR, Instant, SECOND},
};

pub struct Chance(pub Rng);

/// Runs `case` once for each seed. A failure's output ends with the seed.
pub fn for_seeds(seeds: u64, mut case: impl FnMut(&mut Chance)) {
    let seeds = std::env::var("SEEDS").map_or(seeds, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        case(&mut Chance(Rng::with_seed(seed)));
    }
}

impl Chance {
    pub fn among<T: Clone>(&mut self, choices: &[T]) -> T {
        self.0.choice(choices).unwrap().clone()
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.0.u32(..count) == 0
    }

    pub fn policy(&mut self) -> Value {
        let mut policy = usual_policy();
        policy["inventory"] = json!({
            "default_entity": "us",
            "dedup_tolerance_s": self.among(&[60, 60, 0, 300]),
            "tie_break": self.among(&["earliest", "latest"]),
            "duplicate_window_s": self.among(&[5_184_000, 7200, 0]),
            "max_transit_days": self.among(&[60, 1]),
        });
        policy["nodes"]["erp"]["posting_lag_s"] = self.among(&[0, 0, 7200]).into();
        policy
    }

    /// Reports that all have an instant. No two share an event id or say the same, so rule 1 plays no part.
    pub fn plain_reports(&mut self) -> Vec<Value> {
        let start: Instant = "2025-11-02T06:30:00Z".parse().unwrap();
        let mut reports = Vec::new();
        for number in 0..self.0.usize(2..12) {
            let time = start + self.among(&[0, 0, 0, HOUR, -2 * HOUR, 3 * DAY]) + self.0.i64(0..6) * 30 * SECOND;
            let mut report = receipt(self.among(&["dock", "port", "erp", "truck"]), &time.to_string());
            report["event_type"] = self.among(&["receipt", "receipt", "receipt", "dispatch", "count"]).into();
            report["quantity"] = self.among(&["40", "40", "40", "41", "80", "-40"]).into();
            if !self.one_in(3) {
                report["event_id"] = number.to_string().into();
            }
            if !reports.contains(&report) {
                reports.push(report);
            }
        }
        reports
    }

    /// Also dates, local and repeated times, units, entities, a second line, and records that cannot be admitted.
    pub fn varied_reports(&mut self) -> Vec<Value> {
        let mut reports = self.plain_reports();
        for (number, report) in reports.iter_mut().enumerate() {
            let (name, value) = self.among(&[
                ("event_ts", "2025-11-02"),
                ("event_ts", "2025-11-02 01:30:00"),
                ("event_ts", "2025-11-02 07:30:00"),
                ("event_ts", "soon"),
                ("uom", "EA"),
                ("uom", "CS"),
                ("receiving_entity", "de"),
                ("receiving_entity", "us"),
                ("source_node", "stranger"),
                ("sku_id", "T"),
            ]);
            if self.one_in(2) {
                report[name] = value.into();
                report["event_id"] = number.to_string().into();
            }
        }
        reports
    }

    /// Also reused ids, corrections, cancels and redeliveries.
    pub fn unruly_reports(&mut self) -> Vec<Value> {
        let mut reports = self.varied_reports();
        for _ in 0..self.0.usize(..6) {
            let mut report = self.among(&reports);
            report["action"] = self.among(&[Value::Null, json!("correct"), json!("correct"), json!("cancel")]);
            match self.0.u8(..5) {
                0 => report["quantity"] = self.among(&["40", "40.0", "42"]).into(),
                1 => report["event_ts"] = self.among(&reports)["event_ts"].clone(),
                2 => report[self.among(&["lot", "serial", "note"])] = self.among(&["1", "2"]).into(),
                _ => {}
            }
            reports.insert(self.0.usize(..=reports.len()), report);
        }
        reports
    }

    pub fn batches(&mut self, reports: &[Value]) -> Vec<Vec<Value>> {
        reports.chunk_by(|_, _| self.one_in(3)).map(<[Value]>::to_vec).collect()
    }

    /// Tries any ruling on any open entry.
    pub fn rule(&mut self, books: &mut Books) {
        let Some(dispute) = self.0.choice(books.open().collect::<Vec<_>>()) else { return };
        let action = self.among(&[
            Decision::PickWinner,
            Decision::BookSeparately,
            Decision::Correct,
            Decision::Discard,
            Decision::BookInOpenPeriod,
        ]);
        let chosen = self.among(&dispute.candidates).record.id();
        let mut ruling =
            ruling(dispute.id, action, (action == Decision::PickWinner || self.one_in(2)).then_some(chosen));
        if action == Decision::Correct {
            let fields =
                [("quantity", "40"), ("event_ts", "2025-11-02T06:30:00Z"), ("source_node", "erp"), ("sku_id", "T")];
            let (name, value) = self.among(&fields);
            ruling.fields.insert(name.into(), value.into());
        }
        println!("{ruling:?}");
        assert_ne!(books.rule(&ruling), Err(Objection::Changed));
    }
}
