//! A record and a policy give a claim. Rule 2's admission is here, but for the repeated hour.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Action, Claim, Moment, Reported};
use crate::{
    intake::{Field, Record, is_space},
    model::{Failure, LineId, Name, Reason, currency_code, invalid, quoted},
    policy::{Ambiguous, Node, Policy},
    time::{Clock, Instant, Placed, Zone, place},
};

/// Keeps the first thing that is wrong, while the other fields are still read for the person who has to look.
struct Faults(Option<Failure>);

impl Faults {
    fn check<T>(&mut self, read: Result<T, Failure>) -> Option<T> {
        read.map_err(|failure| self.0.get_or_insert(failure)).ok()
    }

    fn name(&mut self, read: Result<&str, Failure>) -> Name {
        self.check(read).map(Name::from).unwrap_or_default()
    }
}

pub fn normalize(record: &Record, raw: &str, policy: &Policy, arrival: Instant) -> (LineId, Claim) {
    let [
        sku,
        asn,
        event_type,
        node,
        stamp,
        quantity,
        event_id,
        zone,
        entity,
        uom,
        amount,
        currency,
        action,
        lot,
        serial,
        location,
        document,
        other_skus,
    ] = record.fields();
    let mut faults = Faults(record.flaw.clone());
    let sender = record.edi.as_ref().map(|origin| &origin.sender);
    let mut claim = Claim {
        sku: faults.name(sku.id()),
        asn: faults.name(asn.id()),
        event_type: faults.check(event_type.text()).map(lower_case).unwrap_or_default(),
        node: sender.and_then(|id| policy.edi_nodes.get(id).cloned()).unwrap_or_else(|| faults.name(node.id())),
        event_id: event_id.given().map(|id| faults.name(id.id())).unwrap_or_default(),
        action: action.given().and_then(|action| faults.check(read_action(action))).unwrap_or_default(),
        fingerprint: fingerprint(record, raw),
        ..Claim::default()
    };
    if claim.action != Action::Report && claim.event_id.is_empty() {
        faults.check::<()>(Err(invalid("correct and cancel need the event_id of the report that they replace")));
    }
    let needed = |field: Field| claim.action != Action::Cancel || field.given().is_some();
    let (needs_quantity, needs_stamp) = (needed(quantity), needed(stamp));
    claim.quantity = needs_quantity.then(|| faults.check(quantity.quantity(&record.numbers))).flatten();
    if let Some(uom) = uom.given() {
        claim.extras_mut().uom = faults.name(uom.text().map(str::trim));
    }
    if let Some(amount) = amount.given() {
        claim.extras_mut().amount = faults.check(amount.quantity(&record.numbers));
    }
    if let Some(currency) = currency.given() {
        claim.extras_mut().currency = faults.check(read_currency(currency)).unwrap_or_default();
    }
    if [lot, serial, location, document].iter().any(|field| field.given().is_some()) {
        let [lot, serial, location, document] = [lot, serial, location, document]
            .map(|field| field.given().map(|field| faults.name(field.text().map(str::trim))).unwrap_or_default());
        let extras = claim.extras_mut();
        (extras.lot, extras.serial, extras.location, extras.document) = (lot, serial, location, document);
    }
    if let Some(origin) = record.edi.as_ref().filter(|origin| !origin.next_event_id.is_empty()) {
        claim.extras_mut().next_event_id = origin.next_event_id.clone();
    }
    if claim.event_id.is_empty() && !record.unread.is_empty() {
        claim.extras_mut().unread.clone_from(&record.unread);
    }
    if record.skip.is_some() {
        claim.extras_mut().is_skipped = true;
    }
    // Not `given`: an entity may well be called NA.
    let own_entity = entity.value.text().is_some_and(|name| !is_space(name)).then(|| faults.name(entity.id()));
    let stamp = needs_stamp.then(|| faults.check(stamp.text())).flatten();
    let zone = zone.given().and_then(|zone| faults.check(zone.text()));

    let source = policy.nodes.get(&claim.node);
    if source.is_none() {
        let detail = match sender.filter(|id| **id == claim.node) {
            Some(id) => format!("no node in the policy has the sender {} among its edi_ids", quoted(id)),
            None => format!("node {} has no trust_rank in the policy", quoted(&claim.node)),
        };
        faults.check::<()>(Err(Reason::MissingSourceNode.because(detail)));
    }
    if let Some(source) = source {
        (claim.trust, claim.lag_s) = (source.trust_for(&claim.event_type), source.posting_lag_s);
        claim.only_confirms = source.confirms.contains(&claim.event_type);
        if let Some(place) = policy.place_named(&claim.extras().location).or(source.location.as_ref()) {
            claim.extras_mut().place = place.clone();
        }
    }
    if let Some(ids) = other_skus.given() {
        claim.extras_mut().other_skus = faults.name(ids.text());
    }
    apply_catalog(&mut claim, policy);
    let fiscal_zone = choose_entity(&mut claim, own_entity, source, policy);
    if let Some(stamp) = stamp {
        let placed = place_stamp(stamp, zone, source, policy);
        let moments = placed.and_then(|placed| moments(placed, source, fiscal_zone.as_ref().ok().copied(), arrival));
        if let Some((first, second)) = faults.check(moments) {
            claim.moment = Some(first);
            if second.is_some() {
                claim.extras_mut().second_pass = second;
            }
        }
    }
    // A cancel names its report by id, so it needs no entity of its own.
    faults.check(fiscal_zone.map(drop).or_else(|failure| needs_stamp.then_some(failure).map_or(Ok(()), Err)));

    if faults.0.is_some() {
        claim.extras_mut().fault = faults.0;
    }
    (claim.line(), claim)
}

/// A unit that the catalog cannot convert exactly is left as it is, and so disagrees with the others.
fn apply_catalog(claim: &mut Claim, policy: &Policy) {
    if policy.catalog.is_empty() || claim.sku.is_empty() {
        return;
    }
    let find = |id: &str| policy.catalog.find(&claim.node, id);
    let Some(product) = find(&claim.sku).or_else(|| claim.other_skus().find_map(find)) else { return };
    let reported = Reported {
        sku: std::mem::replace(&mut claim.sku, product.sku_id().into()),
        quantity: claim.quantity,
        uom: claim.extras().uom.clone(),
    };
    claim.is_in_catalog = true;
    let factor = (!reported.uom.is_empty()).then(|| product.factor(&reported.uom)).flatten();
    if let Some(converted) = factor.zip(claim.quantity).and_then(|(factor, quantity)| quantity.times(factor)) {
        (claim.quantity, claim.extras_mut().uom) = (Some(converted), product.uom().into());
    }
    if (&claim.sku, claim.quantity, &claim.extras().uom) != (&reported.sku, reported.quantity, &reported.uom) {
        claim.extras_mut().reported = Some(reported);
    }
}

fn lower_case(word: &str) -> Name {
    let word = Name::from(word.trim());
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) { word } else { word.to_lowercase() }
}

fn fingerprint(record: &Record, raw: &str) -> u64 {
    if record.flaw.is_some() || record.named[..2].iter().any(|id| id.is_blank()) {
        return xxh3_64_with_seed(raw.as_bytes(), 0);
    }
    // Most records have none of the last fields, and hashing is a good part of reading one.
    let given = record
        .named
        .iter()
        .rposition(|value| value.text().is_some_and(|text| !text.is_empty()))
        .map_or(0, |last| last + 1);
    let fields = record.named[..given].iter().map(|value| value.text().unwrap_or_default());
    fields.fold(record.edi.as_ref().map_or(1, |origin| origin.digest), |hash, text| {
        xxh3_64_with_seed(text.as_bytes(), hash)
    })
}

fn read_action(field: Field) -> Result<Action, Failure> {
    match field.text()?.trim() {
        word if word.eq_ignore_ascii_case("correct") => Ok(Action::Correct),
        word if word.eq_ignore_ascii_case("cancel") => Ok(Action::Cancel),
        word => Err(invalid(format!("action {} is neither correct nor cancel", quoted(word)))),
    }
}

fn read_currency(field: Field) -> Result<Name, Failure> {
    let text = field.text()?;
    currency_code(text).ok_or_else(|| invalid(format!("currency {} is not a three-letter code", quoted(text))))
}

fn choose_entity<'p>(
    claim: &mut Claim,
    own: Option<Name>,
    source: Option<&Node>,
    policy: &'p Policy,
) -> Result<&'p Zone, Failure> {
    let named = own.or_else(|| source?.entity.clone());
    claim.names_entity = named.is_some();
    claim.entity = named.unwrap_or_else(|| policy.document.inventory.default_entity.as_deref().unwrap_or("").into());
    policy.entities.get(&claim.entity).map(|entity| &entity.zone).ok_or_else(|| {
        Reason::UnknownEntity.because(match claim.names_entity {
            true => format!("entity {} is not in the policy", quoted(&claim.entity)),
            false => "neither the record nor its node names a receiving_entity, and there is no default_entity".into(),
        })
    })
}

fn place_stamp(stamp: &str, zone: Option<&str>, source: Option<&Node>, policy: &Policy) -> Result<Placed, Failure> {
    let own_zone = zone.map(|name| policy.zones.zone(name)).transpose()?;
    let unknown = Clock::default();
    place(stamp, own_zone.as_ref(), source.map_or(&unknown, |source| &source.clock), &policy.zones)
}

/// With no known entity the day is that of UTC. Such a claim is never booked.
fn moments(
    placed: Placed,
    source: Option<&Node>,
    fiscal_zone: Option<&Zone>,
    arrival: Instant,
) -> Result<(Moment, Option<Moment>), Failure> {
    let at = |instant: Instant, offset| {
        let fiscal_day = fiscal_zone.map_or(instant.utc_day(), |zone| zone.day_of(instant));
        Moment { instant, fiscal_day, offset: Some(offset) }
    };
    let (first, second) = match placed {
        Placed::At { instant, offset } => (at(instant, offset), None),
        Placed::Date(day) => {
            let instant = fiscal_zone.map_or(day.utc_start(), |zone| zone.start_of(day));
            (Moment { instant, fiscal_day: day, offset: None }, None)
        }
        Placed::Repeated { first, second, offset } => {
            let later = at(second, offset - ((second - first) / crate::time::SECOND) as i32);
            match source.map_or(Ambiguous::Hold, |source| source.ambiguous) {
                Ambiguous::Hold => (at(first, offset), Some(later)),
                Ambiguous::Earliest => (at(first, offset), None),
                Ambiguous::Latest => (later, None),
            }
        }
    };
    first.instant.plausible(arrival)?;
    Ok((first, second))
}
