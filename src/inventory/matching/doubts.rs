//! Finds the reports that may be another report in disguise: a resend, a correction, a code or a spelling.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use super::{Item, Items, Plan, Role, item::nearest};
use crate::{
    inventory::{Action, Line, Report, ToldUnder, Verdict},
    policy::LineSettings,
};

fn is_unruled(item: &Item) -> bool {
    item.is_free() && item.report.ruled().is_none()
}

fn is_standing(item: &&Item) -> bool {
    item.is_free() || item.is_fixed()
}

fn take_out<'i>(items: &mut Items<'i>, plan: &Plan<'i>) {
    let held: HashSet<_> = plan.disputes.iter().flat_map(|held| &held.reports).map(|item| item.slot).collect();
    items.retain(|item| !held.contains(&item.slot));
}

/// A correction of an event id that never came may be meant for one of its node's other reports.
pub fn hold_unknown_originals<'i>(items: &mut Items<'i>, plan: &mut Plan<'i>) {
    // In a document that replaces another, it is a line that was added.
    let is_orphan = |item: &Item| {
        item.claim().action == Action::Correct
            && item.original.is_none()
            && (item.claim().extras().document.is_empty() || !item.claim().extras().next_event_id.is_empty())
            && is_unruled(item)
    };
    if !items.iter().any(|item| is_orphan(item)) {
        return;
    }
    let by_key =
        items.iter().copied().filter(is_standing).into_group_map_by(|item| (item.account, &item.claim().event_type));
    for &orphan in items.iter().filter(|item| is_orphan(item)) {
        let others =
            super::item::around(&by_key[&(orphan.account, &orphan.claim().event_type)], orphan).map(|(_, it)| it);
        if let Some(rival) = nearest(&others.filter(|other| other.slot != orphan.slot).collect_vec(), orphan) {
            plan.hold(Verdict::UnknownOriginal, smallvec![orphan], smallvec![rival]);
        }
    }
    take_out(items, plan);
}

/// What one batch says of a product that another account has told under another of its ids is one dispute. It ends when
/// that account has reported on this line too, or when a person has booked one of those that wait.
pub fn hold_listed_ids<'i>(line: &Line, items: &mut Items<'i>, plan: &mut Plan<'i>) {
    let marked = items.iter().filter_map(|item| Some((*item, item.report.told_under()?))).collect_vec();
    if marked.is_empty() {
        return;
    }
    let settled: HashSet<_> = marked.iter().filter(|it| it.0.is_fixed()).map(|it| &it.0.claim().event_type).collect();
    let reports = line.reports.iter().filter(|it| it.verdict() != Verdict::Moved && it.claim.action != Action::Cancel);
    let waits_for_itself = |it: &&Report| it.told_under().is_some_and(|told| told.is_by_account_of(&it.claim));
    let accounts: HashSet<_> = reports
        .clone()
        .filter(|it| !waits_for_itself(it))
        .map(|it| (&it.claim.event_type, it.claim.account()))
        .collect();
    let unmarked: HashSet<_> = reports.filter(|it| it.told_under().is_none()).map(|it| &it.claim.event_type).collect();
    let waiting = marked.into_iter().filter_map(|(item, ToldUnder { account: (node, document), .. })| {
        let event_type = &item.claim().event_type;
        // A person may also find that it is the product of some third account.
        let has_met = accounts.contains(&(event_type, (node, document)))
            || (item.report.circumstances().corrections.contains_key("sku_id") && unmarked.contains(event_type));
        (item.is_free() && !has_met && !settled.contains(event_type)).then_some(item)
    });
    let groups = waiting.into_group_map_by(|item| (item.account, &item.claim().event_type, item.report.record.batch));
    for reports in groups.into_values().sorted_by_key(|reports| reports[0].slot) {
        plan.hold(Verdict::ListedId, reports.into(), Items::new());
    }
    take_out(items, plan);
}

/// One node's two spellings of a SKU, or two of the catalog's, are two products. Any further spelling fits both.
pub fn split_products<'i>(items: Items<'i>, plan: &mut Plan<'i>) -> SmallVec<[Items<'i>; 1]> {
    if items.iter().map(|item| &item.claim().sku).all_equal() {
        return smallvec![items];
    }
    let spellings = items.iter().copied().filter(|item| !matches!(item.role, Role::Cancelled(_))).map(Item::claim);
    let spellings: SmallVec<[_; 4]> = spellings
        .map(|claim| ((!claim.is_in_catalog).then_some(&claim.node), &claim.sku))
        .sorted_unstable()
        .dedup()
        .collect();
    let by_speller = spellings.chunk_by(|one, other| one.0 == other.0).filter(|spellings| spellings.len() > 1);
    let products = by_speller.flatten().map(|(_, sku)| *sku).collect_vec();
    if products.is_empty() {
        return smallvec![items];
    }
    let (unclear, clear): (Items, Items) =
        items.into_iter().partition(|item| is_unruled(item) && !products.contains(&&item.claim().sku));
    for item in unclear {
        let of_key = clear
            .iter()
            .copied()
            .filter(|other| other.claim().event_type == item.claim().event_type && is_standing(other));
        plan.hold(
            Verdict::AmbiguousProduct,
            smallvec![item],
            of_key.unique_by(|other| &other.claim().sku).take(2).collect(),
        );
    }
    let by_sku =
        clear.into_iter().into_group_map_by(|item| &item.claim().sku).into_iter().sorted_by_key(|(sku, _)| *sku);
    by_sku.map(|(_, items)| items.into()).collect()
}

/// A type that the policy does not know, with the total that another node has under a known one, is a code that
/// nobody mapped. Running totals count too, since either node may be ahead of the other.
pub fn hold_unknown_types<'i>(items: &mut Items<'i>, settings: &LineSettings, plan: &mut Plan<'i>) {
    let is_known = |item: &Item| settings.is_known(&item.claim().event_type);
    if items.iter().all(|item| is_known(item)) {
        return;
    }
    let accounts = items
        .iter()
        .copied()
        .filter(is_standing)
        .into_group_map_by(|item| (&item.claim().event_type, &item.claim().node));
    let accounts = accounts.into_iter().sorted_by_key(|(key, _)| *key).map(|(_, items)| items);
    let (known, unknown): (Vec<_>, Vec<_>) = accounts.partition(|items| is_known(items[0]));
    let running = |items: &[&Item]| {
        items
            .iter()
            .scan(0, |sum, item| {
                *sum += item.units;
                Some(*sum)
            })
            .collect::<HashSet<i128>>()
    };
    let known = known.into_iter().map(|items| (running(&items), items)).collect_vec();
    for reports in unknown {
        let totals = running(&reports);
        let alike = known
            .iter()
            .filter(|(others, items)| items[0].claim().node != reports[0].claim().node && !others.is_disjoint(&totals));
        let rivals = alike
            .map(|(_, items)| items)
            .min_by_key(|items| items[0].moment.instant.distance(reports[0].moment.instant));
        let reports: Items = reports.into_iter().filter(|item| is_unruled(item)).collect();
        if let Some(rivals) = rivals.filter(|_| !reports.is_empty()) {
            plan.hold(Verdict::UnknownType, reports, rivals.as_slice().into());
        }
    }
    take_out(items, plan);
}

/// Without an event id, a lot or a serial, a second pallet cannot be told from a resend: one with the same quantity
/// and a stamp that is near, or one from a later upload with the same stamp and another quantity.
pub fn mark_restamped<'i>(key: &[&'i Item<'i>], settings: &LineSettings) {
    let unnamed = || key.iter().copied().filter(|item| is_standing(item) && item.claim().event_id.is_empty());
    if unnamed().nth(1).is_none() {
        return;
    }
    let (mut leads, mut first_at) = (HashMap::<_, &Item>::default(), HashMap::<_, &Item>::default());
    let stamp = |item: &'i Item<'i>| (item.account, item.claim().pallet(), item.moment.instant);
    for item in unnamed() {
        let first = first_at.entry(stamp(item)).or_insert(item);
        if item.report.id() < first.report.id() {
            *first = item;
        }
    }
    for item in unnamed().sorted_by_key(|item| (item.moment.instant, !item.is_fixed(), item.slot)) {
        let lead = leads.entry((item.account, item.claim().pallet(), item.units)).or_insert(item);
        if !lead.moment.is_near(&item.moment, settings.tolerance) {
            *lead = item;
        }
        let earlier_file = Some(first_at[&stamp(item)]).filter(|first| first.report.upload() != item.report.upload());
        let rival = Some(*lead).filter(|lead| lead.slot != item.slot).or(earlier_file);
        if is_unruled(item) {
            item.restamped.set(rival.map(|rival| (Verdict::Restamped, Some(rival.slot))));
        }
    }
}
