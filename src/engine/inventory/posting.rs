//! Writes down the difference that an act makes to a line: changes, dead letters, audit entries and facts.

use smallvec::SmallVec;

use crate::{
    engine::{State, read_each},
    inventory::{Booking, Excerpt, Line, Report, Rules, Slot, Verdict},
    log::{Counter, Draft, Entry, EntryKind, Facts, LineFacts, Movement},
    model::{Corrections, Id, LineId, Stream},
    policy::{History, LineSettings, Policy},
};

/// The reports of a line that an act changed, and the places of the line's entries in that act.
struct Posted {
    reports: SmallVec<[Slot; 8]>,
    entries: SmallVec<[u32; 4]>,
}

/// One act's work on the inventory.
pub struct Posting<'a> {
    pub draft: &'a mut Draft,
    pub policy: &'a Policy,
    pub history: &'a History,
    /// The dead letter that a person is ruling on.
    pub ruled_on: Option<Id>,
    /// The places of entries that are already made, and belong to the story of the line that is recorded next.
    pub(super) line_entries: Vec<u32>,
}

impl<'a> Posting<'a> {
    pub fn new(draft: &'a mut Draft, policy: &'a Policy, history: &'a History) -> Self {
        Self { draft, policy, history, ruled_on: None, line_entries: Vec::new() }
    }

    pub fn settings(&self, line: &Line) -> &'a LineSettings {
        self.history.settings(line.policy_version)
    }

    pub(super) fn rules(&self, line: &Line) -> Rules<'a> {
        Rules::new(self.settings(line), self.policy)
    }

    pub(super) fn closed_bookings(&self, line: &Line) -> Vec<(Slot, Movement)> {
        let (rules, tolerance) = (self.rules(line), self.settings(line).tolerance);
        let closed = line.slots().filter(|(_, report)| report.verdict() == Verdict::Won && rules.is_closed(report));
        let unbooked = Booking { movement: Id(0), change: 0, has_details: true };
        closed
            .map(|(slot, won)| (slot, Movement::of(won, won.standing.booking.unwrap_or(unbooked), tolerance)))
            .collect()
    }

    /// Every act takes its lines through here, so that the log has what older rules left of them.
    pub(super) async fn take_lines(&mut self, state: &mut impl State, ids: Vec<&LineId>) -> anyhow::Result<Vec<Line>> {
        let mut lines = state.take_lines(ids).await?;
        let mut records = Vec::new();
        for line in lines.iter().filter(|line| line.is_carried_over()) {
            self.draft.carry_over(line);
            records.extend(line.reports.iter().map(|report| report.record));
        }
        if records.is_empty() {
            return Ok(lines);
        }
        // Older rules knew a report by fewer fields, so what tells it from another is read again.
        let (policy, history) = (self.policy, self.history);
        let read = read_each(state, records, |stored, record| {
            Ok(stored.reread_report(record, Corrections::new(), policy, history)?.claim)
        });
        let read = read.await?;
        for report in lines.iter_mut().filter(|line| line.is_carried_over()).flat_map(|line| &mut line.reports) {
            report.claim.take_identity(&read[&report.record]);
        }
        Ok(lines)
    }

    /// A batch changes no stored claim, which spares comparing those.
    pub(super) fn is_unchanged(&self, old: &Report, new: &Report) -> bool {
        old.stands_like(new) && (self.draft.is_batch() || old.reads_like(new))
    }

    pub(super) fn record(&mut self, before: &Line, line: &mut Line, repeats: &[Report]) {
        let first_change = self.draft.next_change();
        let Posted { reports, entries } = self.post(before, line, repeats);
        // Most reports only confirm a booking, and then the line's breaks are what they were.
        if self.draft.next_change() > first_change
            || !self.draft.is_batch()
            || !self.settings(line).confirmers.is_empty()
        {
            self.count_breaks(before, -1);
            self.count_breaks(line, 1);
        }
        self.count_signals(before, -1);
        self.count_signals(line, 1);
        if !entries.is_empty() || !reports.is_empty() || before.policy_version != line.policy_version {
            self.add_facts(line, &reports, entries, before.reports.is_empty());
        }
    }

    /// The same for an act that was done on an excerpt of `line`. `before` is that excerpt as it was taken.
    pub(super) fn record_excerpt(&mut self, before: &Line, mut excerpt: Excerpt, line: &mut Line, repeats: &[Report]) {
        let Posted { reports, entries } = self.post(before, &mut excerpt.line, repeats);
        self.count_breaks(line, -1);
        self.count_signals(line, -1);
        let reports = excerpt.put_back(&reports, line);
        self.count_breaks(line, 1);
        self.count_signals(line, 1);
        self.add_facts(line, &reports, entries, false);
    }

    fn count_breaks(&mut self, line: &Line, sign: i64) {
        self.draft.tallies.count_breaks(line, self.history.settings(line.policy_version), sign);
    }

    fn add_facts(&mut self, line: &Line, reports: &[Slot], entries: SmallVec<[u32; 4]>, is_new: bool) {
        let sku_key = (is_new && !line.id.sku.is_empty()).then(|| LineId::sku_key(&line.id.sku));
        self.add_encoded_facts(line, Facts::encode(line, reports.iter().copied(), entries), sku_key);
    }

    pub(super) fn add_encoded_facts(&mut self, line: &Line, bytes: Vec<u8>, sku_key: Option<i64>) {
        let is_bundled = line.is_bundled && !line.is_long();
        self.draft.facts.push(LineFacts { key: line.id.key(), is_bundled, sku_key, bytes });
    }

    fn post(&mut self, before: &Line, line: &mut Line, repeats: &[Report]) -> Posted {
        self.post_changes(before, line);
        self.post_disputes(before, line);
        self.count_comparisons(before, line);
        let (mut entries, mut reports) = (SmallVec::new(), SmallVec::new());
        if self.ruled_on.is_some() {
            // The ruling's own entry opens the act, and belongs to the line's story.
            entries.push(0);
        }
        entries.extend(self.line_entries.drain(..));
        let is_first_decided = before.is_carried_over() && !line.is_carried_over();
        for (slot, report) in line.slots() {
            let old = before.reports.get(slot as usize);
            let has_changed = old.is_none_or(|old| !self.is_unchanged(old, report));
            if has_changed {
                let confirms_the_same = old.is_some() && before.confirmed_by(slot).eq(line.confirmed_by(slot));
                entries.extend(self.post_entry(line, old, report, confirms_the_same));
            }
            if has_changed || is_first_decided {
                reports.push(slot);
            }
        }
        entries.extend(repeats.iter().filter_map(|repeat| self.post_entry(line, None, repeat, false)));
        Posted { reports, entries }
    }

    /// Returns the entry's place in the act, if the report got one.
    fn post_entry(
        &mut self,
        line: &Line,
        old: Option<&Report>,
        report: &Report,
        confirms_the_same: bool,
    ) -> Option<u32> {
        let outcome = |report: &Report| {
            (report.verdict(), report.reason(), report.moment(), report.circumstances().rulings.len())
        };
        if old.is_some_and(|old| outcome(old) == outcome(report) && old.claim == report.claim && confirms_the_same) {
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
    /// The movements that a report confirms. Of a run, only the first report gives them all.
    fn confirmed_by(&self, slot: Slot) -> impl Iterator<Item = Id> {
        self.confirmed(self.at(slot))
    }

    fn confirmed<'l>(&'l self, report: &'l Report) -> impl Iterator<Item = Id> {
        let bookings =
            if report.counterparts.is_empty() { report.standing.against.as_slice() } else { &report.counterparts };
        let bookings = bookings.iter().take_while(|_| report.verdict() == Verdict::Joined);
        bookings.filter_map(|slot| Some(self.at(*slot).standing.booking?.movement))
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
        let is_of_movement = report.reason().is_none() || standing.verdict == Verdict::Disagrees;
        let confirms = if report.counterparts.is_empty() { Vec::new() } else { self.confirmed(report).collect() };
        Entry {
            sku_id: claim.sku.clone(),
            asn_id: claim.asn.clone(),
            confirms,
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
