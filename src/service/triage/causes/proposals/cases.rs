//! A node that counts in a larger unit than the others, such as cases against eaches.

use std::collections::BTreeMap;

use bigdecimal::{Signed, Zero};
use itertools::Itertools;

use super::{
    Finding, LEAST_EVIDENCE, Proposal, ProposalKind, ProposedProduct,
    evidence::{Sampled, Side},
    most_common,
};
use crate::{
    model::{Name, Quantity, canonical_id, canonical_unit, plain},
    policy::Policy,
    service::triage::causes::diagnosis::counted,
};

/// What a count with no unit is taken to be.
const EACH: Name = Name::const_new("EA");
/// A quotient with more decimals than this is chance, and no pack size.
const MOST_DECIMALS: i64 = 3;

/// A product under its canonical id, a unit, and the smaller unit that it is measured against.
type Conversion = (Name, Name, Name);

/// What one dispute suggests: that 1 of `side`'s unit holds `factor` of the other side's.
struct Fit<'s> {
    side: &'s Side,
    conversion: Conversion,
    factor: Quantity,
}

impl<'s> Fit<'s> {
    fn of(entry: &'s Sampled) -> Option<Self> {
        let mut sides = [&entry.held, &entry.other];
        sides.sort_by_key(|side| side.total.as_ref().map(|(total, _)| total.abs()));
        let ((few, unit), (many, base)) = (sides[0].total.as_ref()?, sides[1].total.as_ref()?);
        let base = if base.is_empty() { EACH } else { base.clone() };
        if !entry.is_mismatch() || few.is_zero() || unit.is_empty() || *unit == base {
            return None;
        }
        let factor = (many / few).normalized();
        let decimals = if base == EACH { 0 } else { MOST_DECIMALS };
        let is_plausible = factor.is_positive() && factor.fractional_digit_count() <= decimals;
        let factor = Quantity::parse(&plain(&factor)).filter(|_| is_plausible)?;
        Some(Self { side: sides[0], conversion: (canonical_id(&entry.sku), unit.clone(), base), factor })
    }
}

/// The factor that most deliveries of each product fit, and how many do.
pub struct Sizes(BTreeMap<Conversion, (Quantity, usize)>);

impl Sizes {
    pub fn learn(sample: &[Sampled]) -> Self {
        let fits = sample.iter().filter_map(|entry| Some((entry, Fit::of(entry)?)));
        // Two witnesses of one miscounted delivery are one piece of evidence.
        let fits = fits.unique_by(|(entry, fit)| {
            (canonical_id(&entry.asn), entry.held.event_type.clone(), fit.conversion.clone(), fit.factor.to_bytes())
        });
        let votes = fits.map(|(_, fit)| (fit.conversion, fit.factor)).into_group_map();
        let winners = votes.into_iter().filter_map(|(conversion, factors)| {
            Some((conversion, most_common(factors.iter().copied()).filter(|(_, votes)| 2 * votes > factors.len())?))
        });
        Self(winners.collect())
    }

    /// With how many deliveries agree.
    fn fit<'s>(&self, entry: &'s Sampled) -> Option<(Fit<'s>, usize)> {
        let fit = Fit::of(entry)?;
        let (factor, votes) = *self.0.get(&fit.conversion)?;
        (factor == fit.factor).then_some((fit, votes))
    }

    /// Whether both sides have the same total at the product's usual factor.
    pub fn account_for(&self, entry: &Sampled) -> bool {
        self.fit(entry).is_some()
    }
}

/// The catalog's entry to make. `Some(None)` if it has that already, and `None` if it says otherwise.
fn change(entry: &Sampled, fit: &Fit, policy: &Policy) -> Option<Option<ProposedProduct>> {
    let (_, unit, base) = &fit.conversion;
    let known = policy.catalog.find(&fit.side.node, &entry.sku);
    if let Some(known) = known.filter(|known| !known.uom().is_empty()) {
        if canonical_unit(known.uom()) != base {
            return None;
        }
        if let Some(factor) = known.factor(unit) {
            return (factor == fit.factor).then_some(None);
        }
    }
    Some(Some(ProposedProduct {
        sku_id: known.map_or_else(|| entry.sku.clone(), |known| known.sku_id().into()),
        uom: known.is_none_or(|known| known.uom().is_empty()).then(|| base.clone()),
        units: Some([(unit.clone(), fit.factor)].into()),
        aliases: None,
    }))
}

pub fn findings(sample: &[Sampled], sizes: &Sizes, policy: &Policy) -> Vec<Finding> {
    let fitting = sample.iter().filter_map(|entry| {
        let (fit, votes) = sizes.fit(entry)?;
        let change = change(entry, &fit, policy)?;
        let (_, unit, base) = fit.conversion.clone();
        Some(((fit.side.node.clone(), unit, base), (entry, fit, votes, change)))
    });
    let by_node = fitting.into_group_map().into_iter().sorted_by(|one, other| one.0.cmp(&other.0));
    let findings = by_node.filter(|(_, fits)| fits.len() >= LEAST_EVIDENCE).filter_map(|((node, unit, base), fits)| {
        let by_product = fits.iter().sorted_by_key(|(entry, fit, ..)| (&fit.conversion, entry.id));
        let products = by_product.dedup_by(|one, other| one.1.conversion == other.1.conversion).collect_vec();
        let mut proposal = Proposal::new(ProposalKind::CaseSizes, &node);
        for (_, _, votes, change) in &products {
            let list = if *votes > 1 { &mut proposal.products } else { &mut proposal.unsure_products };
            list.extend(change.clone());
        }
        let in_catalog = products.iter().filter(|(.., change)| change.is_none()).count();
        proposal.is_applied = proposal.products.is_empty() && in_catalog > 0;
        let (usual, sharing) = most_common(products.iter().map(|(_, fit, ..)| fit.factor))?;
        let fit = match products.len() {
            _ if proposal.is_applied => {
                format!("the catalog now has that for {}, so a repair will match them", counted(in_catalog, "product"))
            }
            all if sharing == all => format!("1 {unit} fits {usual} {base} for {}", counted(all, "product")),
            all => format!(
                "1 {unit} fits {usual} {base} for {}, and other sizes for {} more",
                counted(sharing, "product"),
                all - sharing
            ),
        };
        let entries = fits.iter().map(|(entry, ..)| *entry).collect_vec();
        Some(Finding::of(&node, &entries, format!("{node} counts in {unit}, and {fit}"), Some(proposal)))
    });
    findings.collect()
}
