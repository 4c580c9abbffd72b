//! A record and a policy give a claim. Rule 2's admission is here, but for the repeated hour.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Action, Claim, Moment};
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
    let [sku, asn, event_type, node, stamp, quantity, event_id, zone, entity, uom, amount, currency, action] =
        record.fields();
    let mut faults = Faults(record.flaw.clone());
    let mut line = LineId { sku: faults.name(sku.id()), asn: faults.name(asn.id()), stray: 0 };
    let mut claim = Claim {
        event_type: faults.check(event_type.text()).map(lower_case).unwrap_or_default(),
        node: faults.name(node.id()),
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
    // Not `given`: an entity may well be called NA.
    let own_entity = entity.value.text().is_some_and(|name| !is_space(name)).then(|| faults.name(entity.id()));
    let stamp = needs_stamp.then(|| faults.check(stamp.text())).flatten();
    let zone = zone.given().and_then(|zone| faults.check(zone.text()));

    let source = policy.nodes.get(&claim.node);
    if source.is_none() {
        let detail = format!("node {} has no trust_rank in the policy", quoted(&claim.node));
        faults.check::<()>(Err(Reason::MissingSourceNode.because(detail)));
    }
    claim.trust = source.map_or(0, |source| source.trust_for(&claim.event_type));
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

    if line.sku.is_empty() || line.asn.is_empty() {
        line.stray = claim.fingerprint | 1;
    }
    if faults.0.is_some() {
        claim.extras_mut().fault = faults.0;
    }
    (line, claim)
}

fn lower_case(word: &str) -> Name {
    let word = Name::from(word.trim());
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) { word } else { word.to_lowercase() }
}

fn fingerprint(record: &Record, raw: &str) -> u64 {
    if record.flaw.is_some() || record.named[..2].iter().any(|id| id.is_blank()) {
        return xxh3_64_with_seed(raw.as_bytes(), 0);
    }
    let fields = record.named[..13].iter().map(|value| value.text().unwrap_or_default());
    fields.fold(1, |hash, text| xxh3_64_with_seed(text.as_bytes(), hash))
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
