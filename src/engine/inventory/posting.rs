//! Writes down the difference that an act makes to a line: changes, dead letters, audit entries and facts.

use std::cell::LazyCell;

use itertools::Itertools;
use smallvec::SmallVec;

use crate::{
    inventory::{
        Arrivals, Booking, Circumstances, Line, MAX_REPORTS_ON_LINE, Report, ReportIndex, Slot, Standing, Verdict,
    },
    log::{BatchInfo, Change, ChangeKind, Counter, Draft, Entry, EntryKind, Facts, LineFacts, Movement},
    model::{Id, LineId, RecordRef, Stream, invalid},
    policy::{History, LineSettings, Policy},
};

/// One act's work on the inventory.
pub struct Posting<'a> {
    pub draft: &'a mut Draft,
    pub policy: &'a Policy,
    pub history: &'a History,
    /// The dead letter that a person is ruling on.
    pub ruled_on: Option<Id>,
}

impl<'a> Posting<'a> {
    pub fn new(draft: &'a mut Draft, policy: &'a Policy, history: &'a History) -> Self {
        Self { draft, policy, history, ruled_on: None }
    }

    pub fn settings(&self, line: &Line) -> &'a LineSettings {
        self.history.settings(line.policy_version)
    }

    /// Takes a batch's claims into their lines, which are given in the same order.
    /// Returns those for which there was no room, on lines of their own, to be received in turn.
    pub fn receive(&mut self, batch: &BatchInfo, mut arrivals: Arrivals, lines: &mut [Line]) -> Arrivals {
        let records = batch.records as usize;
        if self.draft.entries.is_empty() {
            // With room for the older reports whose status changes, since growing would copy megabytes.
            self.draft.entries.reserve(records + records / 2);
            self.draft.entries.resize_with(records, Entry::default);
            self.draft.changes.reserve(records);
            self.draft.facts.reserve(lines.len());
        }
        let (upload, floor) = (batch.upload_key(&self.draft.actor), self.policy.document.inventory.watermark);
        let circumstances = Circumstances { upload, floor, ..Circumstances::default() };
        let circumstances = (circumstances != Circumstances::default()).then(|| Box::new(circumstances));
        let (act, arrival_day) = (self.draft.act, batch.arrived_at.utc_day());
        let absent = |(index, claim)| Report {
            record: RecordRef { batch: act, index },
            arrival_day,
            claim,
            late: false,
            set_aside: true,
            standing: Standing::default(),
            circumstances: circumstances.clone(),
        };
        let (mut overflow, mut before) = (Arrivals::default(), Line::default());
        for (number, line) in lines.iter_mut().enumerate() {
            before.copy_from(line);
            let index = ReportIndex::of(line, arrivals.claims_on(number));
            let repeats = line.add_reports(arrivals.take(number).map(absent), index, &mut overflow);
            let new: SmallVec<[Slot; 4]> = (before.reports.len() as Slot..line.reports.len() as Slot).collect();
            if !new.is_empty() {
                if before.reports.iter().all(|report| report.claim.fault().is_some()) {
                    line.policy_version = self.policy.version;
                }
                line.arrive_guarded(&new, self.settings(line), self.policy);
            }
            self.record(&before, line, &repeats);
        }
        overflow
    }

    pub fn record(&mut self, before: &Line, line: &mut Line, repeats: &[Report]) {
        self.post_changes(before, line);
        self.post_disputes(before, line);
        self.observe(before, line);
        let (mut entries, mut reports) = (SmallVec::new(), SmallVec::<[Slot; 8]>::new());
        if self.ruled_on.is_some() {
            // The ruling's own entry opens the act, and belongs to the line's story.
            entries.push(0);
        }
        for (slot, report) in line.slots() {
            let old = before.reports.get(slot as usize);
            if old != Some(report) {
                entries.extend(self.post_entry(line, old, report));
                reports.push(slot);
            }
        }
        entries.extend(repeats.iter().filter_map(|repeat| self.post_entry(line, None, repeat)));
        if !entries.is_empty() || !reports.is_empty() || before.policy_version != line.policy_version {
            let bytes = Facts::encode(line, reports, entries);
            let sku_key = (before.reports.is_empty() && !line.id.sku.is_empty()).then(|| LineId::sku_key(&line.id.sku));
            let is_bundled = line.is_bundled && !line.is_long();
            self.draft.facts.push(LineFacts { key: line.id.key(), is_bundled, sku_key, bytes });
        }
    }

    fn post_changes(&mut self, before: &Line, line: &mut Line) {
        let (old_tolerance, tolerance) = (self.settings(before).tolerance, self.settings(line).tolerance);
        line.reports.iter_mut().for_each(|report| report.standing.booking = None);
        let mut displaced: SmallVec<[(Slot, Booking); 2]> = SmallVec::new();
        let mut kept: SmallVec<[(Slot, Slot, Booking); 4]> = SmallVec::new();
        for (slot, booking) in before.slots().filter_map(|(slot, old)| Some((slot, old.standing.booking?))) {
            let (old, report) = (before.at(slot), line.at_mut(slot));
            if report.verdict() != Verdict::Won || report.claim.event_type != old.claim.event_type {
                displaced.push((slot, booking));
                continue;
            }
            report.standing.booking = Some(booking);
            if old_tolerance != tolerance || report.moment() != old.moment() || report.claim != old.claim {
                kept.push((slot, slot, booking));
            }
        }
        let by_lead = LazyCell::new(|| before.slots().map(|(slot, old)| (old.standing.lead, slot)).into_group_map());
        for (slot, booking) in displaced {
            // When a winner is cancelled or discarded, the rest of its movement carries on.
            let members = [slot].into_iter().flat_map(|lead| by_lead[&lead].iter().copied());
            let mut heirs = [slot].into_iter().chain(members).filter_map(|member| line.heir_of(member));
            let heir = heirs.find(|heir| line.at(*heir).claim.event_type == before.at(slot).claim.event_type);
            if let Some(heir) = heir {
                line.at_mut(heir).standing.booking = Some(booking);
                kept.push((slot, heir, booking));
            } else {
                let movement = Movement::of(&line.id, before.at(slot), booking.movement, old_tolerance);
                self.post_change(ChangeKind::Withdrawn, movement, None, Some(booking));
            }
        }
        for (slot, heir, booking) in kept {
            let previous = Movement::of(&line.id, before.at(slot), booking.movement, old_tolerance);
            let movement = Movement::of(&line.id, line.at(heir), booking.movement, tolerance);
            if movement != previous {
                let change = self.post_change(ChangeKind::Amended, movement, Some(previous.into()), Some(booking));
                line.at_mut(heir).standing.booking = Some(Booking { change, ..booking });
            }
        }
        for report in &mut line.reports {
            if report.verdict() == Verdict::Won && report.standing.booking.is_none() {
                let movement = Movement::of(&line.id, report, Id(self.draft.next_change()), tolerance);
                let change = self.post_change(ChangeKind::Booked, movement, None, None);
                report.standing.booking = Some(Booking { movement: Id(change), change });
            }
        }
    }

    fn post_change(
        &mut self,
        kind: ChangeKind,
        movement: Movement,
        previous: Option<Box<Movement>>,
        outdated: Option<Booking>,
    ) -> u64 {
        let sign = if kind == ChangeKind::Withdrawn { -1 } else { 1 };
        for (booked, sign) in previous.as_deref().map(|previous| (previous, -1)).into_iter().chain([(&movement, sign)])
        {
            let counter = Counter::Booked { event_type: booked.event_type.clone(), uom: booked.uom.clone() };
            self.draft.tallies.sum(booked.fiscal_day, &booked.receiving_entity, counter, sign, booked.quantity);
        }
        let (change, supersedes) = (self.draft.next_change(), outdated.map(|booking| booking.change));
        self.draft.changes.push(Change { change, kind, movement, previous, supersedes });
        change
    }

    /// Returns the entry's place in the act, if the report got one.
    fn post_entry(&mut self, line: &Line, old: Option<&Report>, report: &Report) -> Option<u32> {
        let outcome = |report: &Report| {
            (report.verdict(), report.reason(), report.moment(), report.circumstances().rulings.len())
        };
        if old.is_some_and(|old| outcome(old) == outcome(report) && old.claim == report.claim) {
            return None;
        }
        for (counted, sign) in old.map(|old| (old, -1)).into_iter().chain([(report, 1)]) {
            if counted.verdict() != Verdict::Moved {
                let (source, status) = (counted.claim.node.clone(), counted.verdict().status());
                let counter = Counter::Received { stream: Stream::Inventory, source, status };
                self.draft.tallies.count(counted.arrival_day, &counted.claim.entity, counter, sign);
            }
        }
        let mut entry = line.entry_for(report, self.settings(line).tolerance);
        if old.is_none() && report.record.batch == self.draft.act {
            entry.seq = report.id().0;
            self.draft.entries[report.record.index as usize] = entry;
            return Some(report.record.index);
        }
        let is_refiled = old.is_none_or(|old| old.verdict() == Verdict::Moved || old.claim.node != report.claim.node);
        entry.kind = if is_refiled { EntryKind::Refiled } else { EntryKind::Status };
        entry.record = Some(report.record);
        Some(self.draft.add_entry(entry))
    }
}

impl Line {
    /// Returns the exact redeliveries. They get an audit entry, but no place on the line.
    fn add_reports(
        &mut self,
        reports: impl ExactSizeIterator<Item = Report>,
        mut index: ReportIndex,
        overflow: &mut Arrivals,
    ) -> Vec<Report> {
        let (mut repeats, known) = (Vec::new(), self.reports.len());
        self.reports.reserve_exact(reports.len().min(MAX_REPORTS_ON_LINE));
        for mut report in reports {
            let is_same_text = |slot: &Slot| self.at(*slot).claim.fingerprint == report.claim.fingerprint;
            let is_full = self.reports.len() >= MAX_REPORTS_ON_LINE;
            let original = match index.find(self, &report.claim, None).rfind(is_same_text) {
                Some(slot) if slot as usize >= known => Some(slot),
                None if !is_full => None,
                _ => self.original_of(&report, &mut index),
            };
            if let Some(original) = original {
                report.standing.verdict = Verdict::Redelivered;
                report.standing.against = Some(original);
                repeats.push(report);
            } else if is_full {
                let mut claim = report.claim;
                claim.extras_mut().fault = Some(invalid("its line already holds 10,000 reports, which is the limit"));
                overflow.push(report.record.index, LineId { stray: claim.fingerprint | 1, ..self.id.clone() }, claim);
            } else {
                index.add(self.reports.len() as Slot, &report.claim);
                self.reports.push(report);
            }
        }
        repeats
    }

    /// Like `clone_from`, which a derived `Clone` would not spare the allocation.
    pub fn copy_from(&mut self, other: &Self) {
        self.id.clone_from(&other.id);
        (self.policy_version, self.is_bundled) = (other.policy_version, other.is_bundled);
        self.reports.clone_from(&other.reports);
    }

    /// The new winner that carries on the movement of a displaced one.
    fn heir_of(&self, displaced: Slot) -> Option<Slot> {
        let is_succeeded = |slot: &Slot| matches!(self.at(*slot).verdict(), Verdict::Replaced | Verdict::Redelivered);
        let successors = std::iter::successors(Some(displaced), |slot| {
            self.at(*slot).standing.against.filter(|_| is_succeeded(slot))
        });
        let lead = self.at(successors.take(self.reports.len()).last()?).standing.lead;
        (self.at(lead).verdict() == Verdict::Won && self.at(lead).standing.booking.is_none()).then_some(lead)
    }

    fn entry_for(&self, report: &Report, tolerance: i64) -> Entry {
        let (claim, standing, moment) = (&report.claim, &report.standing, report.known_moment());
        let rival = standing.against.map(|slot| self.at(slot));
        let winner = match standing.verdict {
            Verdict::Won => Some(report),
            Verdict::Redelivered => rival.map(|original| self.at(original.standing.lead)),
            _ => rival,
        };
        let winner = winner.filter(|winner| winner.verdict() == Verdict::Won);
        let is_of_movement = report.reason().is_none()
            || !report.set_aside && winner.is_some_and(|it| it.standing.lead == standing.lead);
        Entry {
            sku_id: self.id.sku.clone(),
            asn_id: self.id.asn.clone(),
            stray: (self.id.stray != 0).then(|| format!("{:x}", self.id.stray)),
            event_type: claim.event_type.clone(),
            source: claim.node.clone(),
            entity: claim.entity.clone(),
            event_ts: moment.map(|moment| moment.instant),
            offset_s: moment.and_then(|moment| moment.offset),
            tolerance_s: Entry::tolerance_field(tolerance),
            fiscal_day: report.fiscal_day(),
            resolve_status: Some(standing.verdict.status()),
            failure_reason: report.reason(),
            rule: Entry::rule_field(standing.verdict),
            winner_node: winner
                .filter(|_| standing.verdict != Verdict::Won)
                .map(|it| it.claim.node.clone())
                .unwrap_or_default(),
            winner_entity: winner
                .map(|it| &it.claim.entity)
                .filter(|it| **it != claim.entity)
                .cloned()
                .unwrap_or_default(),
            movement_id: winner.filter(|_| is_of_movement).and_then(|it| it.standing.booking).map(|it| it.movement),
            dlq_id: standing.dispute,
            detail: claim.fault().filter(|_| report.reason().is_some()).map(|fault| fault.detail.clone()),
            ..Entry::default()
        }
    }
}
