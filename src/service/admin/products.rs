//! Reading and changing the product catalog.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    engine::Command,
    intake::{Body, Format, products},
    log::{Action, Entry, EntryKind, ProductsInfo, RawRecords},
    model::{Name, canonical_id, canonical_unit, quoted},
    policy::{Policy, Product, ProductRef, catalog::Edit},
    service::{
        App, Error, Result, View,
        access::Caller,
        ledger::{
            movements::MovementFilter,
            walk::{Ledger, START},
        },
        paging::{Page, Paging},
    },
    store::compute,
};

/// Each is looked up in the ledger while the writer waits.
const MAX_UNIT_CHANGES: usize = 5000;
const EXAMPLES: usize = 20;

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadOptions {
    /// Only show what it would do.
    pub dry_run: bool,
    /// Add the units and aliases to those that a product has, as the columns of a table do.
    pub merge: bool,
}

#[derive(Default, Serialize, ToSchema)]
pub struct ProductsLoaded {
    pub added: usize,
    pub changed: usize,
    pub removed: usize,
    pub unchanged: usize,
    /// How many the catalog holds afterwards.
    pub products: usize,
    /// The version that it made. Null in a preview, and if nothing changed.
    pub policy_version: Option<u32>,
    /// The audit entry that records it.
    pub seq: Option<u64>,
    /// The first 20 products that it changes.
    pub examples: Vec<ProductDifference>,
    /// Nodes that were given aliases and are not in the policy, up to 20.
    pub unknown_nodes: Vec<String>,
    /// The columns of a table that mean nothing to the catalog.
    pub ignored_columns: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ProductDifference {
    pub before: Option<Product>,
    pub after: Option<Product>,
}

/// An upload laid over one version of the catalog.
struct Plan {
    answer: ProductsLoaded,
    raw: RawRecords,
    unit_changes: Vec<UnitChange>,
}

struct UnitChange {
    sku_id: Name,
    former_unit: Name,
    /// For the case that it has bookings.
    refusal: String,
}

pub fn read(bytes: &[u8], content_type: &str, gzipped: bool) -> Result<products::Upload> {
    // As for every other JSON body, curl's default type will do.
    let content_type = Some(content_type).filter(|it| Format::of(it).is_some()).unwrap_or("application/json");
    let read = compute(bytes.len(), || {
        let body = Body::decode(bytes, content_type, gzipped).map_err(products::Error::Whole)?;
        let text = body.text().map_err(products::Error::Whole)?;
        match text.trim_start().starts_with(['{', '[']) {
            true => products::from_json(&text),
            false => products::from_csv(&text),
        }
    });
    read.map_err(|error| match error {
        products::Error::Whole(refusal) => refusal.into(),
        products::Error::Row(cause) => Error::Invalid(cause),
    })
}

pub async fn load(
    app: &Arc<App>,
    caller: Caller,
    products::Upload { mut edits, ignored_columns }: products::Upload,
    options: UploadOptions,
) -> Result<ProductsLoaded> {
    caller.require_unconfined("changing the catalog, which all entities share,")?;
    for edit in edits.iter_mut().filter(|_| options.merge) {
        (edit.replaces_units, edit.replaces_aliases) = (false, false);
    }
    // The work is done without the lock, and again if the rulebook has changed meanwhile.
    loop {
        let rulebook = app.read_for_write().await?.rulebook;
        spell_nodes_as_in(&rulebook.policy, &mut edits);
        let Plan { mut answer, raw, unit_changes } = compute(edits.len(), || plan(&rulebook.policy, &edits))?;
        answer.ignored_columns.clone_from(&ignored_columns);
        let (version, records) = (rulebook.policy.version, answer.added + answer.changed + answer.removed);
        if options.dry_run || records == 0 {
            check_bookings(app, &caller, &unit_changes).await?;
            return Ok(answer);
        }
        let (reader, caller) = (app.clone(), caller.clone());
        let stored = app.write(move |tx| {
            Box::pin(async move {
                if tx.rulebook.policy.version != version {
                    return Ok(None);
                }
                check_bookings(&reader, &caller, &unit_changes).await?;
                let ProductsLoaded { added, changed, removed, .. } = answer;
                let detail = format!("catalog of products: {added} added, {changed} changed, {removed} removed");
                let action = Action::Products(ProductsInfo { records: records as u32, records_sha256: raw.sha256 });
                let act = tx.execute(Command::noted(&caller.sub, action, Entry::note(EntryKind::Policy, detail)));
                let act = act.await?;
                tx.append_raw(act.act, raw.pages);
                Ok(Some(ProductsLoaded { policy_version: Some(act.policy_version), seq: Some(act.act.0), ..answer }))
            })
        });
        if let Some(answer) = stored.await? {
            return Ok(answer);
        }
    }
}

/// A header may be in capitals, and an alias under another spelling of its node would never be found.
fn spell_nodes_as_in(policy: &Policy, edits: &mut [Edit]) {
    let by_lower_case = policy.nodes.keys().into_group_map_by(|node| node.to_lowercase());
    for (node, _) in edits.iter_mut().flat_map(|edit| &mut edit.aliases) {
        if let Some([only]) = by_lower_case.get(&node.to_lowercase()).map(Vec::as_slice) {
            node.clone_from(only);
        }
    }
}

fn plan(policy: &Policy, edits: &[Edit]) -> Result<Plan> {
    let (mut answer, mut records, mut unit_changes) = (ProductsLoaded::default(), Vec::new(), Vec::new());
    let edited = policy.catalog.edit(edits, |edited| {
        if !edited.is_a_change() {
            answer.unchanged += 1;
            return;
        }
        unit_changes.extend(edited.former_unit().map(|unit| {
            let change = if edited.after.removed { "it cannot be removed" } else { "its base unit cannot change" };
            let refusal = edited.edit.refusal(format!("it has bookings in {}, so {change}", quoted(unit)));
            UnitChange { sku_id: edited.after.sku_id.clone(), former_unit: canonical_unit(unit), refusal }
        }));
        records.push(serde_json::to_string(&edited.after).expect("products always serialize").into_boxed_str());
        let (before, after) = (edited.before, Some(edited.after).filter(|product| !product.removed));
        match (&before, &after) {
            (None, _) => answer.added += 1,
            (_, None) => answer.removed += 1,
            _ => answer.changed += 1,
        }
        if answer.examples.len() < EXAMPLES {
            answer.examples.push(ProductDifference { before, after });
        }
    });
    edited.map_err(Error::Invalid)?;
    if unit_changes.len() > MAX_UNIT_CHANGES {
        return Err(Error::TooLarge("an upload takes the base unit from at most 5,000 products; split it".into()));
    }
    let nodes = edits.iter().flat_map(|edit| &edit.aliases).map(|(node, _)| node);
    let unknown: BTreeSet<_> = nodes.filter(|node| !policy.nodes.contains_key(*node)).collect();
    answer.unknown_nodes = unknown.into_iter().take(EXAMPLES).map(Name::to_string).collect();
    answer.products = policy.catalog.len() + answer.added - answer.removed;
    let raw = RawRecords::pack(&records.iter().map(|json| &**json).collect_vec(), &[]);
    Ok(Plan { answer, raw, unit_changes })
}

/// Totals in two base units could not be added, and a closed period could not be put into the new one.
async fn check_bookings(app: &App, caller: &Caller, changes: &[UnitChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let mut view = app.read_for_write().await?;
    for change in changes {
        if has_bookings(&mut view, caller, change).await? {
            return Err(Error::Invalid(change.refusal.clone()));
        }
    }
    Ok(())
}

async fn has_bookings(view: &mut View, caller: &Caller, change: &UnitChange) -> Result<bool> {
    let filter = MovementFilter { sku_id: Some(change.sku_id.to_string()), ..MovementFilter::default() };
    let mut ledger = Ledger::new(caller, filter, view.position(None, None).await?, START);
    while let Some(found) = ledger.step(view, 64).await? {
        if found.iter().any(|(_, it)| it.sku_id == change.sku_id && canonical_unit(&it.uom) == change.former_unit) {
            return Ok(true);
        }
    }
    Ok(false)
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ProductFilter {
    /// The product's own id, in any spelling.
    pub sku_id: Option<String>,
    /// With `sku_id`: the product that this node means by it, aliases included.
    pub node: Option<String>,
    /// Part of an id or of an alias, in any letter case.
    #[serde(alias = "q")]
    pub search: Option<String>,
}

pub async fn list(app: Arc<App>, _: Caller, filter: ProductFilter, paging: Paging) -> Result<Page<Product>> {
    let (rulebook, after) = (app.read().await?.rulebook, paging.key::<String>("products")?);
    let (catalog, after) = (&rulebook.policy.catalog, after.as_deref());
    let found: Box<dyn Iterator<Item = ProductRef>> = match (&filter.sku_id, &filter.node) {
        (Some(sku), Some(node)) => Box::new(catalog.find(node, sku).into_iter()),
        (Some(sku), None) => Box::new(catalog.spelled_like_after(sku, after)),
        (None, Some(_)) => return Err(Error::Malformed("query parameter node: needs sku_id".into())),
        (None, None) => Box::new(catalog.after(after)),
    };
    let search = filter.search.as_deref().map(str::trim).filter(|part| !part.is_empty());
    let search = search.map(|part| (part, canonical_id(part)));
    let is_found = |product: &ProductRef| {
        let mut ids = [product.sku_id()].into_iter().chain(product.each_alias().map(|(_, alias)| alias));
        search
            .as_ref()
            .is_none_or(|(part, folded)| ids.any(|id| id.contains(part) || canonical_id(id).contains(&**folded)))
    };
    let wanted = found.filter(is_found).take(paging.limit() + 1).map(ProductRef::to_product);
    let found = compute(if search.is_some() { catalog.len() } else { 0 }, || wanted.collect());
    Ok(Page::cut(found, paging.limit(), "products", |last| last.sku_id.to_string()))
}
