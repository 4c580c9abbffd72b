//! What does not tie out: the list, its counts by age, and accepting one with a note.

pub mod acceptance;
mod due;
pub mod index;
pub mod older;
pub mod summary;

use std::sync::Arc;

pub use due::Deadlines;
use foldhash::HashMap;
use index::{Place, Sought};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use utoipa::{IntoParams, ToSchema};

use crate::{
    inventory::{Break, BreakKind, Line},
    log::{Action, Metric, TallyKey},
    model::{Id, plain},
    service::{
        App, Result, View,
        access::Caller,
        filters::{passes, passes_id},
        paging::{Page, Paging},
        triage::dead_letters::text,
    },
    store,
    time::{Day, Instant},
};

const LINES_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BreakStatus {
    #[default]
    Open,
    Accepted,
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BreakFilter {
    pub kind: Option<BreakKind>,
    /// `open` unless given.
    pub status: Option<BreakStatus>,
    pub sku_id: Option<String>,
    pub asn_id: Option<String>,
    pub node: Option<String>,
    #[serde(alias = "receiving_entity")]
    pub entity: Option<String>,
    /// The fiscal day that it dates from. Inclusive.
    pub day_from: Option<Day>,
    /// Inclusive.
    pub day_to: Option<Day>,
    pub min_age_days: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Break)]
pub struct BreakView {
    /// Changes with its quantity, so that nobody accepts what they have not seen.
    pub break_id: String,
    pub kind: BreakKind,
    pub status: BreakStatus,
    pub sku_id: String,
    pub asn_id: String,
    pub event_type: String,
    pub receiving_entity: String,
    /// The node that has not confirmed, or else the one that reported the excess.
    pub node: String,
    /// Null if it rests on bookings outside the token's entities.
    pub quantity: Option<String>,
    pub uom: Option<String>,
    /// Of the oldest movement that is part of it.
    pub fiscal_day: Day,
    pub event_ts: Instant,
    /// In the entity's fiscal days.
    pub age_days: i32,
    #[schema(example = "1000 received against 100 dispatched")]
    pub detail: String,
    /// Whether a report of the line waits in the dead-letter queue, and may settle it.
    pub in_dispute: bool,
    /// The audit entry that opens the act which accepted it.
    pub accepted_in: Option<Id>,
    pub accepted_by: Option<String>,
    pub accepted_at: Option<Instant>,
    pub note: Option<String>,
}

impl BreakFilter {
    fn admits(&self, deadlines: &Deadlines, kind: BreakKind, entity: &str, node: &str, day: Day) -> bool {
        passes(self.kind.as_ref(), &kind)
            && passes(self.entity.as_deref(), entity)
            && passes(self.node.as_deref(), node)
            && self.day_from.is_none_or(|from| from <= day)
            && self.day_to.is_none_or(|to| day <= to)
            && self.min_age_days.is_none_or(|age| i64::from(deadlines.age(entity, day)) >= age.into())
    }

    fn metrics(&self, deadlines: &Deadlines) -> Vec<(Metric, Day)> {
        let aged = self.min_age_days.map(|age| deadlines.last_day_aged(age.into()));
        let last_day = aged.into_iter().chain(self.day_to).min().unwrap_or(Instant::MAX.utc_day());
        if self.status == Some(BreakStatus::Accepted) {
            return vec![(Metric::AcceptedBreaks, last_day)];
        }
        let kinds = BreakKind::iter().filter(|kind| passes(self.kind.as_ref(), kind));
        kinds.map(|kind| (Metric::of_open(kind), last_day.min(deadlines.last_day(kind)))).collect()
    }
}

pub async fn list(app: Arc<App>, caller: Caller, filter: BreakFilter, paging: Paging) -> Result<Page<BreakView>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let rulebook = view.rulebook.clone();
    let (deadlines, status) = (Deadlines::now(&rulebook), filter.status.unwrap_or_default());
    let show = |line: &Line, found: &Break| {
        let (claim, entity) = (&found.booking.claim, found.booking.entity());
        let is_wanted = filter.admits(&deadlines, found.kind, entity, found.node, found.day())
            && caller.sees(entity)
            && passes_id(filter.sku_id.as_deref(), &claim.sku)
            && passes_id(filter.asn_id.as_deref(), &claim.asn)
            && (status == BreakStatus::Accepted || deadlines.is_due(found));
        is_wanted.then(|| show(&caller, &deadlines, line, found)).filter(|shown| shown.status == status)
    };
    let is_by_line = filter.sku_id.is_some() || filter.asn_id.is_some();
    let list = if is_by_line { "breaks of lines" } else { "breaks" };
    let found = if is_by_line {
        on_lines(&mut view, &filter, paging.key(list)?, limit + 1, show).await?
    } else {
        let may_hold = |key: &TallyKey| {
            let fits = key
                .counter
                .breaks()
                .is_some_and(|(kind, it)| filter.admits(&deadlines, kind, &key.entity, &it.node, key.day));
            fits && (status == BreakStatus::Accepted || deadlines.may_be_due(key))
        };
        let scope = &caller.scope().narrowed_to(filter.entity.as_deref());
        let (metrics, first_day) = (filter.metrics(&deadlines), filter.day_from.unwrap_or(Instant::MIN.utc_day()));
        view.find_breaks(
            Sought { scope, metrics, first_day, after: paging.key(list)?, wanted: limit + 1 },
            may_hold,
            show,
        )
        .await?
    };
    let mut page = Page::cut(found, limit, list, |(place, _)| *place);
    let mut items = page.items.drain(..).map(|(_, shown)| shown).collect_vec();
    add_notes(&mut view, &mut items).await?;
    Ok(page.with(items))
}

async fn on_lines(
    view: &mut View,
    filter: &BreakFilter,
    after: Option<Place>,
    wanted: usize,
    show: impl Fn(&Line, &Break) -> Option<BreakView>,
) -> Result<Vec<(Place, BreakView)>> {
    let (sku, asn) = (filter.sku_id.as_deref(), filter.asn_id.as_deref());
    let (mut next, mut found) = (Some(after.map_or(i64::MIN, |(key, ..)| key)), Vec::new());
    while let Some(from) = next.filter(|_| found.len() < wanted) {
        let keys = store::lines::keys(&mut view.conn, sku, asn, from, LINES_AT_ONCE).await?;
        next = keys.get(LINES_AT_ONCE - 1).and_then(|last| last.checked_add(1));
        for line in store::lines::under_keys(&mut view.conn, &keys, view.head.seq).await? {
            let breaks = line.breaks(view.rulebook.history.settings(line.policy_version));
            let shown =
                breaks.iter().filter_map(|it| Some(((line.id.key(), it.change(), it.digest()), show(&line, it)?)));
            found.extend(shown.filter(|(place, _)| Some(*place) > after));
        }
    }
    found.sort_by_key(|(place, _)| *place);
    Ok(found)
}

fn show(caller: &Caller, deadlines: &Deadlines, line: &Line, found: &Break) -> BreakView {
    let (claim, entity, accepted_in) = (&found.booking.claim, found.booking.entity(), line.accepted_in(found));
    let mut booked = line.reports.iter().filter(|report| report.standing.booking.is_some());
    let is_whole = found.kind == BreakKind::Unconfirmed || booked.all(|report| caller.sees(report.entity()));
    // Without the unit, a line that was received in another one would read as never received.
    let [total, against] = [&found.total, &found.against]
        .map(|quantity| format!("{} {}", plain(&quantity.wide()), found.booking.uom()).trim_end().to_owned());
    let detail = match found.kind {
        _ if !is_whole => "one side lies outside this token's entities".into(),
        BreakKind::Unconfirmed => {
            format!("{} has not confirmed {}'s {} of {total}", found.node, claim.node, claim.event_type)
        }
        BreakKind::OverReceived => format!("{total} received against {against} dispatched"),
        BreakKind::ShortReceived => format!("{against} received against {total} dispatched"),
        BreakKind::OverInvoiced => format!("{total} invoiced against {against} received"),
    };
    BreakView {
        // The digest would give a hidden quantity away to whoever tries each.
        break_id: acceptance::break_id(found.change(), if is_whole { found.digest() } else { found.kind as u64 }),
        kind: found.kind,
        status: if accepted_in.is_some() { BreakStatus::Accepted } else { BreakStatus::Open },
        sku_id: claim.sku.to_string(),
        asn_id: claim.asn.to_string(),
        event_type: claim.event_type.to_string(),
        receiving_entity: entity.to_string(),
        node: found.node.to_string(),
        quantity: is_whole.then(|| plain(&found.quantity())),
        uom: text(found.booking.uom()),
        fiscal_day: found.day(),
        event_ts: found.booking.moment().unwrap_or_default().instant,
        age_days: deadlines.age(entity, found.day()),
        detail,
        in_dispute: line.reports.iter().any(|report| report.reason().is_some() && caller.sees(&report.claim.entity)),
        accepted_in,
        accepted_by: None,
        accepted_at: None,
        note: None,
    }
}

async fn add_notes(view: &mut View, items: &mut [BreakView]) -> Result<()> {
    let numbers = items.iter().filter_map(|item| item.accepted_in).unique().collect_vec();
    if numbers.is_empty() {
        return Ok(());
    }
    let acts: HashMap<_, _> =
        store::log::acts(&mut view.conn, &numbers).await?.into_iter().map(|it| (it.act, it)).collect();
    for item in items {
        if let Some(act) = item.accepted_in.and_then(|act| acts.get(&act))
            && let Action::AcceptBreaks { note, .. } = &act.action
        {
            (item.accepted_by, item.accepted_at) = (Some(act.actor.clone()), Some(act.at));
            item.note = item.quantity.is_some().then(|| note.clone());
        }
    }
    Ok(())
}
