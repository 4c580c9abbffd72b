//! An inventory in memory. Every act is followed by the checks in `soundness`.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    engine::{self, Command, Executed, Input, RecordSource, State},
    intake::Body,
    inventory::{Arrivals, Line, Report, Verdict, normalize},
    log::{
        Act, Action, BatchInfo, Change, Dispute, DisputeStatus, Entry, Head, LineFacts, Movement, RawPage, RawRecords,
        Ruling, StoredRecords, Tallies,
    },
    model::{Corrections, Decision, INVENTORY, Id, LineId, Objection, RecordRef, Scope},
    policy::{Document, History, Policy, Rulebook},
    telemetry::{Archive, LineBuffer, Timelines},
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
    pub scope: Scope,
    last_ruling: Option<(LineId, Id, Id)>,
    head: Head,
    batches: BTreeMap<Id, (Act, Vec<Vec<u8>>)>,
    timelines: Timelines,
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
            scope: Scope::ALL,
            last_ruling: None,
            head: Head::default(),
            batches: BTreeMap::new(),
            timelines: Timelines::default(),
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
        let arrivals: Arrivals =
            batch.read(&INVENTORY, None, |record, raw| normalize(record, raw, &self.policy, now()));
        let info = BatchInfo {
            arrived_at: now(),
            upload: upload.map(String::from),
            layout: batch.layout.clone(),
            records: records.len() as u32,
            ..BatchInfo::default()
        };
        let executed = self.decide(Action::Batch(info), Input::Reports(arrivals, Vec::new())).unwrap();
        let results = executed.draft.entries[..records.len()].to_vec();
        let act = self.commit(executed);
        let counts = act.batch().unwrap().counts;
        assert_eq!(counts.received, records.len() as u64);
        assert_eq!(counts.received, counts.resolved + counts.collapsed + counts.duplicate + counts.dead_lettered);
        self.batches.insert(act.act, (act, RawRecords::pack(&batch.records, &[]).pages));
        results
    }

    pub fn rule(&mut self, ruling: &Ruling) -> Result<(), Objection> {
        let line = self.disputes[&ruling.dlq_id].line.clone().unwrap();
        let executed = self.decide(Action::Ruling { line: line.clone(), ruling: ruling.clone() }, Input::None)?;
        self.last_ruling = Some((line, self.commit(executed).act, ruling.dlq_id));
        Ok(())
    }

    pub fn undo(&mut self) -> Result<(), Objection> {
        let (line, ruling, dlq_id) = self.last_ruling.take().unwrap();
        let undoing = crate::log::Undoing {
            ruling,
            dlq_id,
            note: "a mistake".into(),
            override_closed: false,
            proposed_by: None,
            readings: None,
        };
        self.decide(Action::Undoing { line, undoing }, Input::None).map(|executed| drop(self.commit(executed)))
    }

    pub fn withdraw(&mut self, report: Id) -> Result<(), Objection> {
        let report = self.reports().find(|it| it.id() == report).unwrap();
        let action =
            Action::Withdrawal { reports: vec![(report.claim.line(), vec![report.record])], note: "replaced".into() };
        self.decide(action, Input::None).map(|executed| drop(self.commit(executed)))
    }

    pub fn add_product(&mut self, json: &str) {
        self.policy.catalog = self.policy.catalog.with(&[serde_json::from_str(json).unwrap()]).unwrap();
    }

    /// Reads every report again. Returns how many lines a closed period kept as they were.
    pub fn repair(&mut self, override_closed: bool) -> usize {
        let reports =
            self.lines.values().map(|line| (line.id.clone(), line.reports.iter().map(|it| it.record).collect()));
        let action = Action::Repair { repair_id: Id(0), override_closed, reports: reports.collect() };
        let executed = self.decide(action, Input::None).unwrap();
        let skipped = executed.repaired.skipped_closed;
        self.commit(executed);
        skipped
    }

    fn decide(&mut self, action: Action, input: Input) -> Result<Executed, Objection> {
        let command = Command { input, ..Command::new("someone", &self.scope, action) };
        let (head, rulebook) = (self.head, Rulebook { policy: self.policy.clone(), history: self.history.clone() });
        engine::execute(command, &head, now(), &rulebook, self).now_or_never().unwrap().map_err(|error| match error {
            engine::Error::Refused(objection) => objection,
            engine::Error::Failed(error) => panic!("{error:#}"),
        })
    }

    fn commit(&mut self, Executed { draft, action, .. }: Executed) -> Act {
        self.entries.extend_from_slice(&draft.entries);
        self.feed.extend_from_slice(&draft.changes);
        let mut sealed = draft.seal(action, "test");
        self.head = sealed.head;
        self.disputes.extend(sealed.disputes.into_iter().map(|dispute| (dispute.id, dispute)));
        self.facts.append(&mut sealed.facts);
        self.tallies.absorb(std::mem::take(&mut sealed.tallies));
        self.check_soundness();
        sealed.act
    }

    /// By instant, then event type.
    pub fn movements(&self) -> Vec<Movement> {
        let of_line = |line: &Line| line.movements(self.history.settings(line.policy_version).tolerance).collect();
        let mut movements: Vec<_> = self.lines.values().flat_map::<Vec<_>, _>(of_line).collect();
        movements.sort_by_cached_key(|it| {
            (it.event_ts, it.fiscal_day, it.event_type.clone(), it.quantity, format!("{:?}", anonymous(it)))
        });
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

impl RecordSource for Books {
    async fn records(&mut self, records: &[RecordRef]) -> anyhow::Result<StoredRecords> {
        let mut stored = StoredRecords::default();
        for (batch, page) in records.iter().map(|record| (record.batch, record.page())).dedup() {
            let (act, pages) = &self.batches[&batch];
            stored.add_act(act.clone());
            stored.add_page(batch, page, RawPage::unpack(&pages[page as usize])?);
        }
        Ok(stored)
    }
}

impl State for Books {
    async fn take_lines(&mut self, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        Ok(ids.into_iter().map(|id| self.lines.remove(id).unwrap_or_else(|| Line::new(id.clone()))).collect())
    }

    fn put_lines(&mut self, lines: Vec<Line>) {
        self.lines.extend(lines.into_iter().filter(|line| !line.is_unseen()).map(|line| (line.id.clone(), line)));
    }

    async fn readings(&mut self) -> anyhow::Result<(&mut Timelines, impl Archive)> {
        Ok((&mut self.timelines, LineBuffer::default()))
    }
}
