//! A node's reported total for a period, and each item between it and the ledger's total.

use std::{collections::BTreeMap, sync::Arc};

use bigdecimal::{BigDecimal, Zero};
use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::closing::{days_of_period, entity_named};
use crate::{
    inventory::{Tie, TieOutKind, TieOutScope},
    log::Tag,
    model::{Id, LineId, Name, Scope, plain, quoted},
    service::{
        App, Error, Result, View,
        access::Caller,
        filters::{in_lower_case, passes},
        paging::{Page, Paging},
        scan::{Scan, Scanned},
        triage::dead_letters::text,
    },
    store::{self, compute, pages::PageTable},
    time::Day,
};

const AT_ONCE: usize = 2000;
/// A node's local day lies at most this far from a fiscal day.
const ZONES_APART_DAYS: i32 = 2;

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TieOutQuery {
    pub node: String,
    pub entity: String,
    /// The default is the first of the month of `period_end`.
    pub period_start: Option<Day>,
    /// Inclusive.
    pub period_end: Day,
    pub event_type: Option<String>,
}

/// `reported` and the five items after it add up to `ledger`, exactly.
#[derive(Serialize, ToSchema)]
pub struct TieOut {
    pub event_type: String,
    /// Under its usual code.
    pub uom: Option<String>,
    /// The node's reports whose own local day is in the period, as it has last corrected them, in base units.
    pub reported: String,
    /// The node and the ledger have it in different periods.
    pub timing: String,
    /// The node's reports that wait for a person.
    pub disputed: String,
    pub discarded: String,
    /// The ledger has another quantity: a person ruled so, or the node told a movement in two documents.
    pub adjusted: String,
    /// Booked on another node's word, and not confirmed by this one.
    pub unconfirmed: String,
    /// The entity's bookings whose fiscal day is in the period.
    pub ledger: String,
}

#[derive(Serialize, ToSchema)]
pub struct TieOutItem {
    pub kind: TieOutKind,
    pub sku_id: String,
    pub asn_id: String,
    pub event_type: String,
    /// What it adds on the way from the node's total to the ledger's.
    pub quantity: String,
    pub uom: Option<String>,
    /// Of the node's last report of it.
    pub local_day: Option<Day>,
    pub report_id: Option<Id>,
    /// Of its first booking.
    pub fiscal_day: Option<Day>,
    pub movement_id: Option<Id>,
    pub dlq_id: Option<Id>,
    pub detail: String,
}

impl TieOutQuery {
    fn scope(&self, view: &View, caller: &Caller) -> Result<TieOutScope<'_>> {
        entity_named(&view.rulebook.policy, caller, &self.entity)?;
        if caller.scope().is_all() && !view.rulebook.policy.nodes.contains_key(self.node.as_str()) {
            return Err(Error::Invalid(format!("node: {} is not in the policy", quoted(&self.node))));
        }
        Ok(TieOutScope {
            node: &self.node,
            entity: &self.entity,
            days: days_of_period(self.period_start, self.period_end)?,
        })
    }
}

/// All that is read of an entry or a movement here, since parsing them whole would take half the time.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Mention {
    sku_id: Name,
    asn_id: Name,
    stray: Option<String>,
    movement: Option<Box<Mention>>,
}

impl Scanned for Mention {
    /// It only says where to look. The ties keep to the entity.
    fn is_within(&self, _: &Scope) -> bool {
        true
    }
}

/// Every line on which the node reported near the period or the entity booked in it, in a fixed order.
async fn lines_of(view: &mut View, scope: &TieOutScope<'_>, (seq, changes): (u64, u64)) -> Result<Vec<LineId>> {
    // A report that names no entity is filed under the default one, whoever's booking it confirms.
    let mut entries = Scan::new(PageTable::Entries, &Scope::ALL, 1, seq);
    entries.tag(Some(Tag::Source(scope.node)));
    entries.field("source", Some(scope.node));
    entries.fiscal_days(Some(*scope.days.start() - ZONES_APART_DAYS..=*scope.days.end() + ZONES_APART_DAYS));
    let mut booked = Scan::new(PageTable::Changes, &Scope::only(scope.entity), 1, changes);
    booked.field("receiving_entity", Some(scope.entity));
    booked.fiscal_days(Some(scope.days.clone()));
    let mut ids = HashSet::default();
    for mut scan in [entries, booked] {
        while !scan.is_done() {
            let found = scan.step(&mut view.conn, AT_ONCE, |_: &Mention| true).await?;
            let found = found.iter().map(|(_, it)| it.movement.as_deref().unwrap_or(it));
            ids.extend(found.map(|it| LineId::as_logged(&it.sku_id, &it.asn_id, it.stray.as_deref())));
        }
    }
    Ok(compute(ids.len(), || ids.into_iter().sorted_by_cached_key(|id| (id.key(), id.clone())).collect()))
}

/// Gives each tie of these lines with its line's place among them, and its event type.
async fn each_tie(
    view: &mut View,
    query: &TieOutQuery,
    scope: &TieOutScope<'_>,
    (ids, seq): (&[LineId], u64),
    mut each: impl FnMut(usize, &Name, Tie) + Send,
) -> Result<()> {
    let lines = store::lines::load(&mut view.conn, ids.to_vec(), seq).await?;
    let wanted = in_lower_case(query.event_type.clone());
    compute(lines.len(), || {
        for (place, line) in lines.iter().enumerate() {
            for tie in line.tie_out(scope, view.rulebook.history.settings(line.policy_version)) {
                let first = tie.bookings.first().or(tie.reports.first()).copied();
                let event_type = first.map(|report| &report.claim.event_type);
                event_type
                    .filter(|it| passes(wanted.as_deref(), it.as_str()))
                    .into_iter()
                    .zip([tie])
                    .for_each(|(kind, tie)| each(place, kind, tie));
            }
        }
    });
    Ok(())
}

#[derive(Default)]
struct Sums {
    reported: BigDecimal,
    items: [BigDecimal; 5],
    ledger: BigDecimal,
}

pub async fn totals(app: Arc<App>, caller: Caller, query: TieOutQuery, paging: Paging) -> Result<Page<TieOut>> {
    let (mut view, after) = (app.read().await?, paging.key::<(Name, Name)>("tie-out")?);
    let (scope, seq, changes) = (query.scope(&view, &caller)?, view.head.seq, view.head.changes);
    let mut sums = BTreeMap::<(Name, Name), Sums>::new();
    for ids in lines_of(&mut view, &scope, (seq, changes)).await?.chunks(AT_ONCE) {
        let add = |_, event_type: &Name, tie: Tie| {
            if !(tie.reported.is_zero() && tie.booked.is_zero() && tie.items.is_empty()) {
                let sums = sums.entry((event_type.clone(), tie.uom)).or_default();
                sums.reported += tie.reported;
                sums.ledger += tie.booked;
                tie.items.into_iter().for_each(|(kind, quantity)| sums.items[kind as usize] += quantity);
            }
        };
        each_tie(&mut view, &query, &scope, (ids, seq), add).await?;
    }
    let rows = sums.into_iter().filter(|(key, _)| Some(key) > after.as_ref()).map(|((event_type, uom), sums)| {
        let [timing, disputed, discarded, adjusted, unconfirmed] = sums.items.each_ref().map(plain);
        let (event_type, uom, reported, ledger) =
            (event_type.into(), text(&uom), plain(&sums.reported), plain(&sums.ledger));
        TieOut { event_type, uom, reported, timing, disputed, discarded, adjusted, unconfirmed, ledger }
    });
    let key = |last: &TieOut| (last.event_type.clone(), last.uom.clone().unwrap_or_default());
    Ok(Page::cut(rows.collect(), paging.limit(), "tie-out", key))
}

/// Every page reads the log as of the first one's point, so the items add up to the totals of that point.
pub async fn items(app: Arc<App>, caller: Caller, query: TieOutQuery, paging: Paging) -> Result<Page<TieOutItem>> {
    let (mut view, limit) = (app.read().await?, paging.limit());
    let cursor = paging.key::<((u64, u64), (usize, usize))>("tie-out items")?;
    let (point, after) =
        cursor.map_or(((view.head.seq, view.head.changes), None), |(point, after)| (point, Some(after)));
    if point.0 > view.head.seq || point.1 > view.head.changes {
        return Err(super::changes::ahead_of_the_log());
    }
    let scope = query.scope(&view, &caller)?;
    let ids = lines_of(&mut view, &scope, point).await?;
    let (mut first, mut found) = (after.map_or(0, |(line, _)| line), Vec::new());
    while found.len() <= limit && first < ids.len() {
        let mut last = (usize::MAX, 0);
        let add = |place, _: &Name, tie: Tie| {
            for (kind, quantity) in &tie.items {
                last = (first + place, if last.0 == first + place { last.1 + 1 } else { 0 });
                found.extend((Some(last) > after).then(|| (last, item(&tie, *kind, quantity, &query.node))));
            }
        };
        each_tie(&mut view, &query, &scope, (&ids[first..ids.len().min(first + AT_ONCE)], point.0), add).await?;
        first += AT_ONCE;
    }
    let mut page = Page::cut(found, limit, "tie-out items", |(place, _)| (point, *place));
    let items = page.items.drain(..).map(|(_, item)| item).collect();
    Ok(page.with(items))
}

fn item(tie: &Tie, kind: TieOutKind, quantity: &BigDecimal, node: &str) -> TieOutItem {
    let (report, booking) = (tie.reports.iter().max_by_key(|it| it.local_day()), tie.bookings.first());
    let held = tie.reports.iter().find(|report| report.reason().is_some());
    let claim = &booking.or(report).expect("a tie has a report or a booking").claim;
    let (reported, booked) = (plain(&tie.reported), plain(&tie.booked));
    let detail = match kind {
        TieOutKind::Timing => format!("{node} has {reported} of it in the period, and the ledger {booked}"),
        TieOutKind::Disputed => format!("it waits because {}", held.map_or("", |it| it.verdict().in_words())),
        TieOutKind::Discarded => format!("a person discarded {node}'s report"),
        TieOutKind::Adjusted => format!("{node} reports another quantity than was booked for it"),
        TieOutKind::Unconfirmed => format!("{} reported it, and {node} has not confirmed it", claim.node),
    };
    TieOutItem {
        kind,
        sku_id: claim.sku.to_string(),
        asn_id: claim.asn.to_string(),
        event_type: claim.event_type.to_string(),
        quantity: plain(quantity),
        uom: text(&tie.uom),
        local_day: report.and_then(|report| report.local_day()),
        report_id: report.map(|report| report.id()),
        fiscal_day: booking.and_then(|booking| booking.fiscal_day()),
        movement_id: booking.and_then(|booking| Some(booking.standing.booking?.movement)),
        dlq_id: held.and_then(|held| held.standing.dispute),
        detail,
    }
}
