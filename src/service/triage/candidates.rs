//! The records that a dead letter sets against each other.

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use super::dead_letters::text;
use crate::{
    engine::read_each,
    inventory::Report,
    log::{Act, Candidate, DisputeStatus},
    model::{Corrections, Id, Quantity, RecordRef, Status, Stream},
    service::{Result, View, access::Caller, raw_budget::RawBudget},
    store::{self, dead_letters::DeadLetter},
    time::{Day, Instant},
};

/// One side of a dispute, as it stood while that was open. Outside the token's entities, all but `redacted` is null.
#[derive(Default, Serialize, ToSchema)]
#[schema(as = Candidate)]
pub struct CandidateView {
    pub redacted: bool,
    /// Names the candidate in a ruling.
    pub report_id: Option<Id>,
    pub batch_id: Option<Id>,
    pub index: Option<u32>,
    /// Where it starts in a CSV or NDJSON file.
    pub line: Option<u64>,
    /// Whether it is one of those that wait, or that waited until the entry closed.
    pub held: Option<bool>,
    /// Where it stands now, once the entry is closed. Null if that is outside the token's entities.
    pub now: Option<PresentStanding>,
    pub resolve_status: Option<Status>,
    /// The node or the plant.
    pub source_node: Option<String>,
    pub receiving_entity: Option<String>,
    pub event_type: Option<String>,
    /// `correct` or `cancel`, if it was sent to replace or withdraw an earlier report.
    pub action: Option<String>,
    pub trust: Option<i32>,
    pub quantity: Option<Quantity>,
    pub uom: Option<String>,
    /// The stamp as it was sent.
    pub raw_ts: Option<String>,
    pub event_ts: Option<Instant>,
    /// Both passes of a repeated hour, while neither is settled.
    pub possible_instants: Vec<Instant>,
    /// Of the source's own clock.
    pub utc_offset_s: Option<i32>,
    pub fiscal_day: Option<Day>,
    /// The record as it was sent.
    pub raw: Option<String>,
    /// The header of its CSV file.
    pub raw_columns: Option<Vec<String>>,
}

/// A reading's has only the status and the entry that it got when its own entry was closed or reopened.
#[derive(Clone, Serialize, ToSchema)]
pub struct PresentStanding {
    pub resolve_status: Status,
    /// Another entry in which it waits.
    pub waits_in: Option<Id>,
    /// A correction or a repair may have changed these.
    pub quantity: Option<Quantity>,
    pub uom: Option<String>,
    pub event_ts: Option<Instant>,
    pub fiscal_day: Option<Day>,
}

impl PresentStanding {
    fn new(resolve_status: Status, waits_in: Option<Id>) -> Self {
        Self { resolve_status, waits_in, quantity: None, uom: None, event_ts: None, fiscal_day: None }
    }

    fn of(report: &Report) -> Self {
        let Candidate { status, quantity, uom, instant: event_ts, fiscal_day, .. } = report.as_candidate(None);
        Self { quantity, uom: text(&uom), event_ts, fiscal_day, ..Self::new(status, report.standing.dispute) }
    }
}

impl View {
    /// The candidates of all these entries, in order.
    pub async fn present_candidates(
        &mut self,
        caller: &Caller,
        letters: &[DeadLetter],
        undoings: &HashMap<Id, Act>,
    ) -> Result<Vec<CandidateView>> {
        let closed = letters.iter().filter(|letter| letter.dispute.status != DisputeStatus::Open).collect_vec();
        let on_lines = closed.iter().filter_map(|letter| Some((letter.dispute.line.as_ref()?, &letter.dispute)));
        let places = on_lines.flat_map(|(line, it)| it.candidates.iter().map(|side| (line.canonical(), side.record)));
        let places = places.collect_vec();
        let reports = self.present_reports(places).await?;
        let last_acts =
            |it: &DeadLetter| undoings.get(&it.dispute.id).map(|act| act.act).into_iter().chain([it.revision]);
        let of_readings = closed.iter().filter(|letter| letter.dispute.stream == Stream::Telemetry);
        let closing_acts = of_readings.flat_map(|letter| last_acts(letter)).unique().collect_vec();
        let statuses = self.statuses_set_by(&closing_acts).await?;

        let sides = letters.iter().flat_map(|letter| letter.dispute.candidates.iter().map(move |side| (letter, side)));
        let sides = sides.collect_vec();
        let mut shown = self.show_candidates(caller, &sides.iter().map(|(_, side)| *side).collect_vec()).await?;
        for (view, (letter @ DeadLetter { dispute, .. }, side)) in shown.iter_mut().zip(sides) {
            if dispute.status == DisputeStatus::Open || view.redacted {
                continue;
            }
            let unchanged = || (!side.is_held).then(|| PresentStanding::new(side.status, None));
            view.now = match dispute.line {
                Some(_) => {
                    reports.get(&side.record).filter(|it| caller.sees(&it.claim.entity)).map(PresentStanding::of)
                }
                None => last_acts(letter).find_map(|act| statuses.get(&(act, side.record))).cloned().or_else(unchanged),
            };
        }
        Ok(shown)
    }

    /// The status that each of these acts gave to older records, and the entry in which such a record then waited.
    async fn statuses_set_by(&mut self, acts: &[Id]) -> Result<HashMap<(Id, RecordRef), PresentStanding>> {
        if acts.is_empty() {
            return Ok(HashMap::default());
        }
        let acts = store::log::acts(&mut self.conn, acts).await?;
        let places = acts.iter().flat_map(|act| (act.act.0..act.act.0 + act.entries).map(|seq| (seq, act.act)));
        let places = places.sorted_unstable().collect_vec();
        let entries = self.entries_at(&places, |entry| entry.record.is_some()).await?;
        let statuses = entries.into_iter().filter_map(|(act, entry)| {
            let waits_in = entry.dlq_id.filter(|_| entry.resolve_status == Some(Status::DeadLettered));
            Some(((act, entry.record?), PresentStanding::new(entry.resolve_status?, waits_in)))
        });
        Ok(statuses.collect())
    }

    pub async fn show_candidates(&mut self, caller: &Caller, sides: &[&Candidate]) -> Result<Vec<CandidateView>> {
        let records = sides.iter().filter(|side| caller.sees(&side.entity)).map(|side| side.record).collect();
        let (history, mut budget) = (&self.rulebook.history, RawBudget::default());
        let sent = read_each(&mut *self.conn, records, |stored, record| {
            let (read, raw, batch) = stored.read(record, &Corrections::new(), history)?;
            let fields = batch.stream.shape().fields;
            let sent_as = |name: &str| read.named[fields.iter().position(|field| *field == name)?].text();
            let stamp = sent_as("event_ts").or(sent_as("local_ts")).map(|stamp| budget.spend(stamp));
            let is_sent = |action: &&str| sent_as("action").is_some_and(|it| it.trim().eq_ignore_ascii_case(action));
            let action = ["correct", "cancel"].into_iter().find(is_sent);
            let columns = batch.layout.csv.as_ref().and_then(|csv| budget.spend_on_columns(&csv.columns));
            Ok((budget.spend(raw.text), raw.line, stamp, action, columns, record.id_in(batch.stream)))
        });
        let sent = sent.await?;
        let shown = sides.iter().map(|side| {
            let Some((raw, line, raw_ts, action, raw_columns, id)) =
                sent.get(&side.record).filter(|_| caller.sees(&side.entity)).cloned()
            else {
                return CandidateView { redacted: true, ..CandidateView::default() };
            };
            let RecordRef { batch, index } = side.record;
            CandidateView {
                redacted: false,
                report_id: Some(id),
                batch_id: Some(batch),
                index: Some(index),
                line: Some(line).filter(|line| *line > 0),
                held: Some(side.is_held),
                now: None,
                resolve_status: Some(side.status),
                source_node: text(&side.source),
                receiving_entity: text(&side.entity),
                event_type: text(&side.event_type),
                action: action.map(String::from),
                trust: side.trust,
                quantity: side.quantity,
                uom: text(&side.uom),
                raw_ts,
                event_ts: side.instant,
                possible_instants: side.possible_instants.clone(),
                utc_offset_s: side.offset_s,
                fiscal_day: side.fiscal_day,
                raw: Some(raw),
                raw_columns,
            }
        });
        Ok(shown.collect())
    }
}
