//! Takes a document's events in beside the known ones, and gives the reports that follow.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::Serialize;

use super::{
    Event, Sender,
    entry::{Entry, Line, Told},
    event::Statement,
    key::{self, Key},
    known::{Known, StoredReport, likeness},
};
use crate::{
    intake::{MAX_BATCH_BYTES, MAX_RECORDS, Refusal, SKIP_KEY},
    model::{LineId, quoted},
    policy::StepMeaning,
};

pub struct Capture<'c> {
    sender: &'c Sender<'c>,
    events: &'c [Event],
    has_withdrawals: bool,
    known: Known,
    asked: HashSet<Key>,
    /// The entries that were given a new state, each with the keys under which it is stored already.
    changed: BTreeMap<usize, Vec<Key>>,
    /// By the index of an error declaration: the entry of the event that it spells otherwise.
    respelled: HashMap<usize, usize>,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    /// A JSON array of reports, and of notes on the events that gave none.
    pub records: String,
    /// For each record, the index of its event. A report of an earlier document's event has none.
    pub origins: Vec<Option<usize>>,
    /// The events that gave no report, each with the cause.
    pub skipped: Vec<(usize, String)>,
    /// To be stored, each with its keys that are new.
    pub entries: Vec<(Entry, Vec<Key>)>,
}

#[derive(Serialize)]
struct Report<'r> {
    sku_id: &'r str,
    asn_id: Option<&'r str>,
    event_type: &'r str,
    event_ts: &'r str,
    quantity: Option<&'r str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uom: Option<&'r str>,
    event_id: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'r str>,
    #[serde(flatten)]
    sender: Sender<'r>,
    epcis_event_sha256: &'r str,
    #[serde(skip_serializing_if = "Option::is_none")]
    dateline_hold: Option<&'r str>,
}

impl<'c> Capture<'c> {
    pub fn new(events: &'c [Event], sender: &'c Sender<'c>) -> Self {
        let (known, asked, changed, respelled, outcome) = Default::default();
        // After either, what was taken for a repeat may be a shipment of its own.
        let has_withdrawals =
            events.iter().any(|event| event.is_withdrawn || event.statement.meaning == StepMeaning::Void);
        Self { sender, events, has_withdrawals, known, asked, changed, respelled, outcome }
    }

    /// The keys of entries that bear on the events and have not been asked for. Call it until there are none.
    pub fn wanted(&mut self) -> Vec<Key> {
        let mut keys = self.keys_of_events();
        for at in self.open_entries(&keys) {
            let Entry { node, statement, keys: stored, .. } = &self.known.entries[at];
            let own_day = statement.named_day_key(node, 0);
            keys.extend(statement.sought_keys(node).chain(stored.iter().copied().filter(|key| *key != own_day)));
        }
        self.add_keys_of_contents(&mut keys);
        let near = self.known.entries.iter().filter(|entry| entry.keys.iter().any(|key| keys.contains(key)));
        let shipments = near.flat_map(|entry| &entry.lines).filter_map(|line| line.asn.as_deref());
        let shipments = shipments.map(key::of_transaction).collect_vec();
        keys.into_iter().chain(shipments).filter(|key| self.asked.insert(*key)).collect()
    }

    fn keys_of_events(&self) -> HashSet<Key> {
        let mut keys =
            self.events.iter().flat_map(|event| event.statement.sought_keys(self.sender.source_node)).collect();
        self.add_keys_of_contents(&mut keys);
        keys
    }

    /// Of all that any aggregation, known or new, puts in these containers.
    fn add_keys_of_contents(&self, keys: &mut HashSet<Key>) {
        let statements = self.known.entries.iter().map(|entry| &entry.statement);
        let statements = statements.chain(self.events.iter().map(|event| &event.statement));
        let mut packings = statements.filter_map(|it| Some((it.parent.as_ref()?.key, it))).into_group_map();
        let mut containers = packings.keys().copied().filter(|key| keys.contains(key)).collect_vec();
        while let Some(container) = containers.pop() {
            for statement in packings.remove(&container).unwrap_or_default() {
                keys.extend(statement.goods.iter().filter(|goods| goods.is_serialized).map(|goods| goods.key));
                keys.extend(statement.containers.iter().map(|inner| inner.key));
                containers.extend(statement.containers.iter().map(|inner| inner.key));
            }
        }
    }

    /// Those that share one of these keys and can still change, in order of time.
    fn open_entries(&self, keys: &HashSet<Key>) -> Vec<usize> {
        let entries = self.known.entries.iter().enumerate();
        let open = entries
            .filter(|(_, it)| it.may_change(self.has_withdrawals) && it.keys.iter().any(|key| keys.contains(key)));
        open.sorted_by_key(|(_, entry)| entry.statement.instant).map(|(at, _)| at).collect()
    }

    pub fn learn(&mut self, entry: Entry) {
        if !self.known.by_id.contains_key(&entry.key()) {
            self.known.push(entry);
        }
    }

    /// The lines on which the ledger may have the events that have no entry.
    pub fn wanted_lines(&self) -> Vec<LineId> {
        let moving = self.events.iter().filter(|event| event.statement.meaning != StepMeaning::Skip);
        let statements = moving.filter(|event| self.entry_of(event).is_none()).map(|event| &event.statement);
        let open = self.known.entries.iter().filter(|it| it.node == self.sender.source_node && it.may_change(true));
        let lines = statements.chain(open.map(|entry| &entry.statement)).flat_map(|statement| statement.plain_lines());
        let places = lines.filter_map(|line| Some((line.sku, line.asn?))).collect::<BTreeSet<_>>();
        places.iter().map(|(sku, asn)| LineId::new(sku, asn)).collect()
    }

    /// One of the sender's reports on those lines.
    pub fn learn_report(&mut self, report: StoredReport) {
        let line = key::of(&[self.sender.source_node, &report.asn, &report.sku]);
        self.known.stored.entry(line).or_default().push(report);
    }

    fn entry_of(&self, event: &Event) -> Option<usize> {
        let by_id = self.known.by_id.get(&key::of_event(self.sender.source_node, &event.statement.id));
        by_id.or_else(|| self.respelled.get(&event.index)).copied()
    }

    /// An error declaration with no id may come in JSON for an event that came in XML. Of several such events, it is
    /// for one that is withdrawn already, so that sending it again does nothing, or else for one that is booked.
    fn find_respelled(&self) -> HashMap<usize, usize> {
        let declarations = self.events.iter().filter(|it| it.is_withdrawn && it.statement.lacks_id()).collect_vec();
        if declarations.is_empty() {
            return HashMap::default();
        }
        let unnamed = self.known.entries.iter().enumerate().filter(|(_, entry)| entry.statement.lacks_id());
        let is_booked = |entry: &Entry| entry.lines.iter().any(|line| line.booked().is_some());
        let best_last = unnamed.sorted_by_key(|(_, it)| (it.is_withdrawn, is_booked(it), &it.statement.id));
        let alike: HashMap<_, _> =
            best_last.map(|(at, it)| (likeness(&it.node, &it.statement, it.statement.is_xml), at)).collect();
        let find = |it: &Statement| alike.get(&likeness(self.sender.source_node, it, !it.is_xml)).copied();
        declarations.into_iter().filter_map(|event| Some((event.index, find(&event.statement)?))).collect()
    }

    /// `may_restate` says whether the sender may also change what an earlier event gave.
    pub fn run(mut self, may_restate: impl Fn(&Entry) -> bool) -> Result<Outcome, Refusal> {
        self.respelled = self.find_respelled();
        let earlier = self.open_entries(&self.keys_of_events());
        let stored: HashSet<_> = self.known.stored.values().flatten().map(|report| report.event_id.clone()).collect();
        let is_booked = |event: &Event| {
            let has_report = |line: &Line| line.report.as_ref().is_some_and(|told| stored.contains(&told.event_id));
            !stored.is_empty() && event.statement.plain_lines().iter().any(has_report)
        };
        // What is withdrawn goes first, and then what is booked or packed already.
        let order = self.events.iter().map(|event| (event, is_booked(event))).sorted_by_key(|(event, is_booked)| {
            let statement = &event.statement;
            (!event.is_withdrawn, !is_booked, statement.meaning != StepMeaning::Skip, statement.instant)
        });
        let first_new = self.known.entries.len();
        order.for_each(|(event, is_booked)| self.take(event, is_booked));
        let mut differences = Vec::new();
        // An event may come before the one that explains it, in this document or in an earlier one.
        for at in (first_new..self.known.entries.len()).chain(earlier) {
            let entry = &self.known.entries[at];
            if entry.may_change(at < first_new && self.has_withdrawals) && may_restate(entry) {
                differences.push((at, self.count_again(at, at < first_new)));
            }
        }
        for event in self.events {
            self.tell(event)?;
        }
        // After the document's own cancels, so that what they set free is not late.
        for (at, difference) in differences {
            let entry = &self.known.entries[at];
            difference.iter().try_for_each(|(line, is_cancel)| self.outcome.report(None, entry, line, *is_cancel))?;
        }
        Ok(self.finish())
    }

    fn entry(&self, event: &Event) -> Entry {
        Entry {
            node: self.sender.source_node.into(),
            receiving_entity: self.sender.receiving_entity.map(String::from),
            sha256: hex::encode(event.sha256),
            statement: event.statement.clone(),
            lines: Vec::new(),
            is_withdrawn: event.is_withdrawn,
            is_fixed: false,
            cancels: 0,
            keys: Vec::new(),
        }
    }

    fn take(&mut self, event: &Event, is_booked: bool) {
        let moves = event.statement.meaning != StepMeaning::Skip;
        match self.entry_of(event) {
            Some(at) if event.is_withdrawn => self.change(at, |_, entry| entry.is_withdrawn = true),
            // Its node has mapped its step since it was first sent.
            Some(at) if moves && self.known.entries[at].statement.meaning == StepMeaning::Skip => {
                self.change(at, |known, entry| {
                    entry.statement.meaning = event.statement.meaning;
                    entry.lines = if entry.is_withdrawn { Vec::new() } else { known.lines_of(entry) };
                });
            }
            None if moves || event.statement.packs().is_some() => {
                let mut entry = Entry { is_fixed: moves && (is_booked || event.is_withdrawn), ..self.entry(event) };
                if moves {
                    entry.lines =
                        if entry.is_fixed { entry.statement.plain_lines() } else { self.known.lines_of(&entry) };
                }
                self.changed.insert(self.known.push(entry), Vec::new());
            }
            _ => {}
        }
    }

    /// While it is changed, the entry is not among the known ones.
    fn change(&mut self, at: usize, change: impl FnOnce(&Known, &mut Entry)) {
        let mut entry = self.known.entries[at].clone();
        self.known.remove(at);
        change(&self.known, &mut entry);
        if entry != self.known.entries[at] {
            self.changed.entry(at).or_insert_with(|| entry.keys.clone());
            self.known.entries[at] = entry;
        }
        self.known.add(at);
    }

    /// If its reports `are_sent`, returns those to send after them, each with whether it is a cancel.
    fn count_again(&mut self, at: usize, are_sent: bool) -> Vec<(Line, bool)> {
        let mut difference = Vec::new();
        self.change(at, |known, entry| {
            let lines = known.lines_of(entry);
            match are_sent {
                true => difference = entry.restate(lines),
                false => entry.lines = lines,
            }
        });
        difference
    }

    /// An event that was sent before gives the same reports again, which are redeliveries.
    fn tell(&mut self, event: &Event) -> Result<(), Refusal> {
        let (statement, reused) = (&event.statement, self.with_reused_id(event));
        let entry = reused.as_ref().or(self.entry_of(event).map(|at| &self.known.entries[at]));
        let lines = entry.into_iter().flat_map(|entry| entry.lines.iter().map(move |line| (entry, line)));
        let mut reported = lines.clone().filter(|(_, line)| line.report.is_some()).peekable();
        if reported.peek().is_some() {
            return reported
                .try_for_each(|(entry, line)| self.outcome.report(Some(event), entry, line, event.is_withdrawn));
        }
        let cause = match lines.filter_map(|(_, line)| line.repeats.as_deref()).max() {
            _ if statement.meaning == StepMeaning::Skip => {
                let (kind, step) = (quoted(&statement.kind), quoted(&statement.step));
                format!("type {kind} with bizStep {step} is not a shipment or a receipt")
            }
            Some("") => "its node has told the same goods of this shipment at another step".into(),
            Some(id) => format!("it states the same movement as event {}", quoted(id)),
            None => "it lists no items".into(),
        };
        let (node, hash) = (self.sender.source_node, hex::encode(event.sha256));
        let note = serde_json::json!({"source_node": node, "epcis_event_sha256": hash, SKIP_KEY: cause});
        self.outcome.skipped.push((event.index, cause));
        self.outcome.push(Some(event.index), &note)
    }

    /// An event that says something else under a known id is counted in place of the first and is not remembered. The
    /// rules then dispute its reports.
    fn with_reused_id(&mut self, event: &Event) -> Option<Entry> {
        let at =
            self.entry_of(event).filter(|_| !event.is_withdrawn && event.statement.meaning != StepMeaning::Skip)?;
        let (first, second) = (&self.known.entries[at].statement, &event.statement);
        let said = |it: &'_ Statement| (it.instant, it.goods_key(), it.own_asn().map(key::of_transaction));
        if said(first) == said(second) {
            return None;
        }
        let mut entry = self.entry(event);
        self.change(at, |known, _| entry.lines = known.lines_of(&entry));
        Some(entry)
    }

    fn finish(mut self) -> Outcome {
        for (at, stored) in std::mem::take(&mut self.changed) {
            let (mut entry, stored) = (self.known.entries[at].clone(), HashSet::from_iter(stored));
            let moved = (entry.statement.meaning != StepMeaning::Skip).then(|| self.known.contents(&entry).met);
            let shipments = entry.lines.iter().filter_map(|line| line.asn.as_deref()).map(key::of_transaction);
            let keys = entry.statement.stored_keys(&entry.node).chain(moved.into_iter().flatten()).chain(shipments);
            let new = keys.filter(|key| !stored.contains(key)).unique().collect_vec();
            entry.keys.extend(&new);
            self.outcome.entries.push((entry, new));
        }
        self.outcome.records += if self.outcome.origins.is_empty() { "[]" } else { "]" };
        self.outcome
    }
}

impl Outcome {
    fn report(&mut self, event: Option<&Event>, entry: &Entry, line: &Line, is_cancel: bool) -> Result<(), Refusal> {
        let Some(Told { event_id, quantity, hold, is_correction }) = &line.report else { return Ok(()) };
        let declaration = event.filter(|_| is_cancel).map(|event| hex::encode(event.sha256));
        let report = Report {
            sku_id: &line.sku,
            asn_id: line.asn.as_deref(),
            event_type: entry.statement.event_type(),
            event_ts: &entry.statement.stamp,
            quantity: quantity.as_deref(),
            uom: line.uom.as_deref(),
            event_id,
            action: if is_cancel { Some("cancel") } else { is_correction.then_some("correct") },
            sender: Sender { source_node: &entry.node, receiving_entity: entry.receiving_entity.as_deref() },
            epcis_event_sha256: declaration.as_ref().unwrap_or(&entry.sha256),
            dateline_hold: hold.as_deref().filter(|_| !is_cancel),
        };
        self.push(event.map(|event| event.index), &report)
    }

    fn push(&mut self, origin: Option<usize>, record: &impl Serialize) -> Result<(), Refusal> {
        self.records += if self.origins.is_empty() { "[" } else { "," };
        self.records += &serde_json::to_string(record).expect("a report is plain text");
        self.origins.push(origin);
        if self.origins.len() > MAX_RECORDS || self.records.len() >= MAX_BATCH_BYTES {
            let limit = "the document gives more than 50,000 reports or 32 MiB of them; split it";
            return Err(Refusal::TooLarge(limit.into()));
        }
        Ok(())
    }
}
