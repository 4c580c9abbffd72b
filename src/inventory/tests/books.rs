//! An inventory in memory. Every act is followed by the checks in `soundness`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    audit::{
        Action, BatchInfo, Decision, Dispute, DisputeStatus, Draft, Entry, Head, Objection, RawPage, RawRecords,
        Recall, Ruling, Tallies,
    },
    id::Id,
    intake::{Body, INVENTORY},
    inventory::{
        Arrivals, Change, Corrections, Line, LineFacts, LineId, Movement, Posting, RepairStep, Report, Verdict,
        normalize,
    },
    policy::{Document, History, Policy},
    time::{Instant, ZoneRules},
};

pub struct Books {
    pub document: Value,
    pub policy: Policy,
    pub history: History,
    pub lines: BTreeMap<LineId, Line>,
    pub entries: Vec<Entry>,
    pub feed: Vec<Change>,
    pub disputes: BTreeMap<Id, Dispute>,
    pub facts: Vec<LineFacts>,
    pub tallies: Tallies,
    head: Head,
    recall: Recall,
}

pub fn usual_policy() -> Value {
    json!({
        "inventory": {"default_entity": "us"},
        "nodes": {
            "dock": {"trust_rank": 30, "timezone": "America/Chicago"},
            "port": {"trust_rank": 20, "timezone": "Europe/Amsterdam"},
            "erp": {"trust_rank": 20, "timezone": "UTC"},
            "truck": {"trust_rank": 10, "timezone": "Europe/London"},
        },
        "entities": {"us": {"fiscal_zone": "America/Chicago"}, "de": {"fiscal_zone": "Europe/Berlin"}},
    })
}

/// A receipt of 40 on the line S, A.
pub fn receipt(node: &str, stamp: &str) -> Value {
    json!({
        "sku_id": "S", "asn_id": "A", "event_type": "receipt", "source_node": node, "event_ts": stamp, "quantity": "40",
    })
}

pub fn ruling(dlq_id: Id, action: Decision, report_id: Option<Id>) -> Ruling {
    let (fields, note) = (Corrections::new(), "checked".into());
    Ruling { dlq_id, action, report_id, fields, note, override_closed: false, proposed_by: None }
}

fn now() -> Instant {
    "2027-01-01T00:00:00Z".parse().unwrap()
}

impl Books {
    pub fn new(document: Value) -> Self {
        let mut books = Self {
            document: Value::Null,
            policy: Policy::empty(&ZoneRules::bundled()),
            history: History::default(),
            lines: BTreeMap::new(),
            entries: Vec::new(),
            feed: Vec::new(),
            disputes: BTreeMap::new(),
            facts: Vec::new(),
            tallies: Tallies::default(),
            head: Head::default(),
            recall: Recall::default(),
        };
        books.set_policy(document);
        books
    }

    pub fn set_policy(&mut self, json: Value) {
        let document = Document::from_json(&json.to_string()).unwrap();
        self.history.add(&document);
        self.policy = Policy::check(document, self.policy.version + 1, &self.policy.zones).unwrap();
        self.document = json;
    }

    /// Each record's entry, in order.
    pub fn send(&mut self, records: &[Value]) -> Vec<Entry> {
        self.send_part(records, None)
    }

    pub fn send_part(&mut self, records: &[Value], upload: Option<&str>) -> Vec<Entry> {
        let bytes = serde_json::to_vec(records).unwrap();
        let body = Body::decode(&bytes, "application/json", false).unwrap();
        let mut batch = body.split(&INVENTORY, None, 1).unwrap();
        let mut arrivals: Arrivals =
            batch.read(&INVENTORY, None, |record, raw| normalize(record, raw, &self.policy, now()));
        let mut info = BatchInfo {
            arrived_at: now(),
            upload: upload.map(String::from),
            layout: batch.layout.clone(),
            records: records.len() as u32,
            ..BatchInfo::default()
        };
        let mut draft = self.draft();
        while !arrivals.is_empty() {
            let mut lines = self.load(arrivals.lines());
            arrivals = Posting::new(&mut draft, &self.policy, &self.history).receive(&info, arrivals, &mut lines);
            self.keep(lines);
        }
        draft.close_inventory_batch(&mut info, &[]);
        let counts = info.counts;
        assert_eq!(counts.received, records.len() as u64);
        assert_eq!(counts.received, counts.resolved + counts.collapsed + counts.duplicate + counts.dead_lettered);
        for (number, page) in (0..).zip(RawRecords::pack(&batch.records, &[]).pages) {
            self.recall.add_page(draft.act, number, RawPage::unpack(&page).unwrap());
        }
        let results = draft.entries[..records.len()].to_vec();
        self.commit(draft, Action::Batch(info));
        results
    }

    pub fn rule(&mut self, ruling: &Ruling) -> Result<(), Objection> {
        let mut lines = self.load(&self.disputes[&ruling.dlq_id].line);
        let mut corrected = None;
        if let Some((record, corrections)) = lines[0].to_correct(ruling)? {
            let reread = self.recall.reread_report(record, corrections, &self.policy, &self.history).unwrap();
            lines.extend(self.load(reread.moves_from(&lines[0])));
            corrected = Some(reread);
        }
        let mut draft = self.draft();
        Posting::new(&mut draft, &self.policy, &self.history).rule(ruling, &mut lines, corrected)?;
        self.keep(lines);
        self.commit(draft, Action::Note);
        Ok(())
    }

    /// Reads every report again. Returns how many lines a closed period kept as they were.
    pub fn repair(&mut self, override_closed: bool) -> usize {
        let mut steps = Vec::new();
        for line in self.lines.values() {
            for report in line.reports.iter().filter(|report| report.verdict() != Verdict::Moved) {
                let (record, corrections) = (report.record, report.circumstances().corrections.clone());
                let reread = self.recall.reread_report(record, corrections, &self.policy, &self.history).unwrap();
                steps.push(RepairStep { line: line.id.clone(), record, reread });
            }
        }
        let ids = steps.iter().flat_map(|step| [&step.line, &step.reread.line]);
        let mut lines = self.load(ids.collect::<std::collections::BTreeSet<_>>());
        let mut draft = self.draft();
        draft.add_entry(Entry::note(crate::audit::EntryKind::Repair, "all"));
        let skipped = Posting::new(&mut draft, &self.policy, &self.history).repair(steps, &mut lines, override_closed);
        self.keep(lines);
        self.commit(draft, Action::Note);
        skipped
    }

    fn draft(&self) -> Draft {
        Draft::new(&self.head, "someone", now())
    }

    fn load<'i>(&self, ids: impl IntoIterator<Item = &'i LineId>) -> Vec<Line> {
        ids.into_iter().map(|id| self.lines.get(id).cloned().unwrap_or_else(|| Line::new(id.clone()))).collect()
    }

    fn keep(&mut self, lines: Vec<Line>) {
        self.lines
            .extend(lines.into_iter().filter(|line| !line.reports.is_empty()).map(|line| (line.id.clone(), line)));
    }

    fn commit(&mut self, draft: Draft, action: Action) {
        self.entries.extend_from_slice(&draft.entries);
        self.feed.extend_from_slice(&draft.changes);
        let mut sealed = draft.seal(action, "test");
        self.head = sealed.head;
        self.recall.add_act(sealed.act);
        self.disputes.extend(sealed.disputes.into_iter().map(|dispute| (dispute.id, dispute)));
        self.facts.append(&mut sealed.facts);
        self.tallies.absorb(std::mem::take(&mut sealed.tallies));
        self.check_soundness();
    }

    /// By instant, then event type.
    pub fn movements(&self) -> Vec<Movement> {
        let of_line = |line: &Line| line.movements(self.history.settings(line.policy_version).tolerance).collect();
        let mut movements: Vec<_> = self.lines.values().flat_map::<Vec<_>, _>(of_line).collect();
        movements.sort_by_cached_key(|it| (it.event_ts, it.event_type.clone(), format!("{:?}", anonymous(it))));
        movements
    }

    /// What is booked, whatever ids the movements got.
    pub fn ledger(&self) -> Vec<Movement> {
        self.movements().iter().map(anonymous).collect()
    }

    pub fn open(&self) -> impl Iterator<Item = &Dispute> {
        self.disputes.values().filter(|dispute| dispute.status == DisputeStatus::Open)
    }

    /// In alphabetical order.
    pub fn open_reasons(&self) -> Vec<String> {
        itertools::sorted(self.open().map(|dispute| dispute.reason.to_string())).collect()
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.lines.values().flat_map(|line| &line.reports).filter(|report| report.verdict() != Verdict::Moved)
    }
}

fn anonymous(movement: &Movement) -> Movement {
    Movement { movement_id: Id(0), ..movement.clone() }
}
