//! What an event adds to the events that are known: on which shipment, and how much of it no other has counted.

use std::collections::BTreeMap;

use bigdecimal::{BigDecimal, Zero};
use itertools::Itertools;

use super::{
    contents::Item,
    entry::{Entry, Line, Told},
    key::Key,
    known::{Account, Known, likeness, line_key, substance},
};
use crate::{
    model::{plain, quoted},
    policy::StepMeaning,
    time::DAY,
};

/// Events further apart than this are not of one shipment, even if they list the same items.
const SAME_JOURNEY: i64 = 60 * DAY;
/// Within this, the same items without a transaction are the same shipment told again.
const SAME_SHIPMENT: i64 = 7 * DAY;
/// How many events to each side in time are looked at, for one item or one order.
const REACH: usize = 100;

/// The goods of one line, while they are gathered.
#[derive(Default)]
struct Gathered {
    fresh: BigDecimal,
    is_unmeasured: bool,
    has_fresh: bool,
    is_loose: bool,
    items: Vec<Key>,
    repeats: Option<String>,
    hold: Option<String>,
}

impl Known {
    /// The entry itself must not be among the known ones.
    pub fn lines_of(&self, entry: &Entry) -> Vec<Line> {
        let (statement, contents) = (&entry.statement, self.contents(entry));
        let restated = self.restated_by(entry);
        let mut by_product: BTreeMap<_, Vec<&Item>> = BTreeMap::new();
        for item in &contents.items {
            by_product.entry((item.goods.sku.as_str(), item.goods.uom.as_deref())).or_default().push(item);
        }
        let mut lines = Vec::new();
        for ((sku, uom), items) in by_product {
            let total = items.iter().map(|item| item.goods.quantity.unwrap_or_default().wide()).sum();
            let usual = self.shipment_by_order(entry, sku, uom, &total).or(statement.own_asn());
            let mut by_asn: BTreeMap<_, Gathered> = BTreeMap::new();
            for item in items {
                let asn = item.identity.and_then(|item| self.shipment_by_item(entry, item, sku)).or(usual);
                self.gather(by_asn.entry(asn).or_default(), entry, item, restated);
            }
            lines.extend(by_asn.into_iter().map(|(asn, gathered)| self.line(entry, (asn, sku, uom), gathered)));
        }
        let held = |sku: &str, cause: String| Line {
            asn: statement.own_asn().map(String::from),
            sku: sku.into(),
            report: Some(Told::new(&statement.id, None, None, Some(cause))),
            ..Line::default()
        };
        for container in contents.unknown {
            let cause = "no earlier aggregation says what this SSCC holds; capture one, or enter its contents";
            lines.push(held(&container.identifier, cause.into()));
        }
        if lines.is_empty() && statement.meaning == StepMeaning::Void {
            lines
                .push(held("", "the event voids a shipment, and does not list the goods that were not shipped".into()));
        }
        lines
    }

    /// Some systems tell one shipment twice, as an ObjectEvent and as a TransactionEvent.
    fn restated_by(&self, entry: &Entry) -> Option<&Entry> {
        let kinds = self.by_substance.get(&substance(&entry.node, &entry.statement))?;
        let others = kinds.iter().filter(|(kind, _)| **kind != entry.statement.kind);
        others.filter_map(|(_, entries)| entries.first()).map(|at| &self.entries[*at]).next()
    }

    /// The movements of an item before the entry and after it, each from the nearest on.
    fn around(&self, entry: &Entry, item: Key) -> [Vec<&Entry>; 2] {
        let Some(timeline) = self.by_item.get(&item) else { return Default::default() };
        let (instant, now) = (entry.statement.instant, (entry.statement.instant, usize::MAX));
        let near = |(other, at): &(_, usize)| (instant.distance(*other) <= SAME_JOURNEY).then(|| &self.entries[*at]);
        let before = timeline.range(..now).rev().take(REACH).map_while(near);
        [before.collect(), timeline.range(now..).take(REACH).map_while(near).collect()]
    }

    /// The ASN under which the other end of the item's journey is booked, if that names it better.
    fn shipment_by_item(&self, entry: &Entry, item: Key, sku: &str) -> Option<&str> {
        let (statement, naming) = (&entry.statement, entry.statement.naming());
        if naming == 2 && statement.meaning != StepMeaning::Void {
            return None;
        }
        let [before, after] = self.around(entry, item);
        let is = |other: &&Entry, meaning| other.statement.meaning == meaning;
        let other = match statement.meaning {
            StepMeaning::Void => {
                before.into_iter().find(|it| it.node == entry.node).filter(|it| is(it, StepMeaning::Dispatch))
            }
            StepMeaning::Receipt => before
                .into_iter()
                .find(|it| it.node == entry.node || !is(it, StepMeaning::Receipt))
                .filter(|it| is(it, StepMeaning::Dispatch) && (naming == 0 || it.statement.naming() > naming)),
            _ => after
                .into_iter()
                .find(|it| it.node == entry.node || !is(it, StepMeaning::Dispatch))
                .filter(|it| is(it, StepMeaning::Receipt) && it.statement.naming() > naming),
        }?;
        let lines = other.lines.iter().filter(|line| line.sku == sku);
        lines.filter(|line| line.items.binary_search(&item).is_ok()).find_map(|line| line.asn.as_deref())
    }

    /// For an event that names only an order: the despatch advice that other events name beside that order, and of
    /// which they have told more than this node has at this step.
    fn shipment_by_order(&self, entry: &Entry, sku: &str, uom: Option<&str>, total: &BigDecimal) -> Option<&str> {
        let statement = Some(&entry.statement).filter(|it| it.despatch_advices.is_empty())?;
        let latest =
            (statement.instant + if statement.meaning == StepMeaning::Dispatch { SAME_SHIPMENT } else { DAY }, 0);
        let timelines =
            statement.orders.iter().take(REACH).filter_map(|it| self.by_order.get(&line_key(it, sku, None)));
        let near = timelines.flat_map(|timeline| timeline.range(..latest).rev().take(REACH));
        let near = near.filter(|(instant, _)| statement.instant.distance(*instant) <= SAME_JOURNEY).sorted();
        let advices = near.filter_map(|(_, at)| self.entries[*at].statement.own_asn()).unique();
        let with_rest = advices.map(|asn| (asn, self.left_to_tell(entry, line_key(asn, sku, uom))));
        match with_rest.filter(|(_, rest)| *rest > BigDecimal::zero()).collect_vec()[..] {
            [(only, _)] => Some(only),
            ref several => several.iter().find(|(_, rest)| rest == total).map(|(asn, _)| *asn),
        }
    }

    fn left_to_tell(&self, entry: &Entry, line: Key) -> BigDecimal {
        let (statement, Some(accounts)) = (&entry.statement, self.accounts.get(&line)) else { return Zero::zero() };
        let own = accounts.get(&(entry.node.clone(), statement.event_type()));
        if statement.meaning == StepMeaning::Void {
            return own.map(|own| own.booked.clone()).unwrap_or_default();
        }
        let most = accounts.values().map(|account| &account.booked).max().cloned().unwrap_or_default();
        most - own.and_then(|own| own.stated_by_step.get(&statement.step)).cloned().unwrap_or_default()
    }

    fn gather(&self, line: &mut Gathered, entry: &Entry, item: &Item, restated: Option<&Entry>) {
        let statement = &entry.statement;
        // Only the node's next event to each side counts: with a receipt or a void between, goods can leave again.
        let neighbours = item.identity.into_iter().flat_map(|item| self.around(entry, item));
        let mut own = neighbours.filter_map(|side| side.into_iter().find(|other| other.node == entry.node));
        if let Some(first) = restated.or_else(|| own.find(|other| other.statement.meaning == statement.meaning)) {
            let (first, id) = (&first.statement, quoted(&first.statement.id));
            let is_named = first.naming() == 2 && first.own_asn() == statement.own_asn();
            if !statement.contradicts(first) && (is_named || statement.instant.distance(first.instant) <= SAME_SHIPMENT)
            {
                line.repeats.get_or_insert_with(|| first.id.clone());
                return;
            }
            line.hold.get_or_insert_with(|| {
                format!("event {id} has the same items in another shipment, and no event says that they came back")
            });
        }
        line.has_fresh = true;
        line.is_unmeasured |= item.goods.quantity.is_none();
        line.is_loose |= item.identity.is_none();
        line.fresh += item.goods.quantity.unwrap_or_default().wide();
        line.items.extend(item.identity);
    }

    fn line(&self, entry: &Entry, (asn, sku, uom): (Option<&str>, &str, Option<&str>), gathered: Gathered) -> Line {
        let Gathered { fresh, is_unmeasured, mut has_fresh, is_loose, mut items, mut repeats, mut hold } = gathered;
        let (statement, none) = (&entry.statement, Account::default());
        let accounts = asn.and_then(|asn| self.accounts.get(&line_key(asn, sku, uom)));
        let account = accounts.and_then(|it| it.get(&(entry.node.clone(), statement.event_type()))).unwrap_or(&none);
        let others = asn.into_iter().flat_map(|asn| self.other_reports(entry, asn, sku));
        let told_otherwise: BigDecimal = others.map(|report| &report.quantity).sum();
        let mut counted = fresh.clone();
        if statement.meaning == StepMeaning::Void {
            if fresh > &account.booked + told_otherwise {
                hold =
                    Some("the event voids more than its node is known to have shipped; capture that shipment".into());
            }
            counted = -counted;
        } else if !matches!(&*statement.step, "shipping" | "receiving") && !told_otherwise.is_zero() {
            hold = Some("its node has reported this line before, perhaps as the same goods at another step".into());
        } else if is_loose && self.is_told_at_another_step(entry) {
            hold = Some("an event at another step has the same goods, and they do not both name their shipment".into());
        } else if is_loose && self.may_be_respelled(entry) {
            hold = Some("it has no eventID, and another such event has the same goods, step and time".into());
        } else if is_loose || account.loose_lines > 0 {
            counted = beyond_other_steps(entry, account, &fresh);
            if counted != fresh {
                has_fresh = !counted.is_zero();
                repeats.get_or_insert_default();
            }
        }
        if statement.lacks_id() && self.declared_ahead.contains(&likeness(&entry.node, statement, !statement.is_xml)) {
            hold =
                Some("it has no eventID, and an event with the same goods, step and time was declared an error".into());
        }
        items.sort_unstable();
        let quantity = Some(&counted).filter(|_| !is_unmeasured);
        Line {
            asn: asn.map(String::from),
            sku: sku.into(),
            uom: uom.map(String::from),
            report: has_fresh.then(|| Told::new(&statement.id, uom, quantity, hold)),
            stated: plain(&fresh),
            is_loose,
            items,
            repeats,
        }
    }

    /// An id that is made from an event's text changes when it comes as XML and again as JSON.
    fn may_be_respelled(&self, Entry { node, statement, .. }: &Entry) -> bool {
        let alike = self.by_substance.get(&substance(node, statement)).and_then(|kinds| kinds.get(&statement.kind));
        let mut others = alike.into_iter().flatten().take(REACH).map(|at| &self.entries[*at].statement);
        statement.lacks_id() && others.any(|other| other.lacks_id() && other.step == statement.step)
    }

    fn is_told_at_another_step(&self, Entry { node, statement, .. }: &Entry) -> bool {
        let named = (-1..=1).filter(|_| statement.naming() == 0).map(|shift| statement.named_day_key(node, shift));
        let days =
            (-1..=1).map(|shift| statement.day_key(node, shift)).chain(named).filter_map(|key| self.by_day.get(&key));
        let by_step = days.flatten().map(|(step, count)| (step, *count)).into_grouping_map().sum();
        by_step.values().max() > by_step.get(&statement.step).max(Some(&0))
    }
}

/// Each step tells the whole shipment, so what is booked is the largest of the steps' totals.
fn beyond_other_steps(Entry { statement, .. }: &Entry, account: &Account, fresh: &BigDecimal) -> BigDecimal {
    let mut own = account.stated_by_step.get(&statement.step).cloned().unwrap_or_default() - &account.voided;
    // What is told after a void is without the voided goods already.
    if account.last_void <= Some(statement.instant) {
        own = own.max(BigDecimal::zero());
    }
    (own + fresh - &account.booked).clamp(BigDecimal::zero(), fresh.clone())
}
