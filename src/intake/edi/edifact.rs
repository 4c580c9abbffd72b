//! What the segments of EDIFACT's DESADV, RECADV and INVOIC say.

use super::{
    facts::{Facts, Kind, Price, Purpose},
    segments::Segment,
    stamps::Stamp,
};

/// How surely a number is the shipment's, weakest first.
const OWN_NUMBER: u8 = 0;
const ORDER: u8 = 1;
const DELIVERY_NOTE: u8 = 2;
const DESPATCH_ADVICE: u8 = 3;

/// Codes of element 7143 that name something other than a product: a promotion, a customs class, a group and so on.
const NOT_PRODUCT_IDS: [&str; 13] = ["PV", "HS", "GU", "GN", "AC", "AA", "CL", "DR", "EC", "ON", "PO", "CG", "ST"];

/// Returns whether the segment changed anything.
pub(super) fn take<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let (depth, is_item) = (facts.depth, facts.own.is_item);
    match segment.tag() {
        "BGM" if !facts.has_beginning => take_beginning(facts, kind, segment),
        "DTM" => return take_date(facts, kind, segment),
        "RFF" => return take_reference(facts, kind, segment),
        "CUX" if kind == Kind::Invoic => {
            let [_, currency] = segment.components(segment.first::<2>()[1]);
            return facts.currency.offer_text(0, depth, currency);
        }
        "CPS" => facts.open_level(false),
        "LIN" => {
            facts.open_level(true);
            let [_, _, action, id] = segment.first();
            facts.own.is_deleted = action == "2";
            take_id(facts, segment, id);
        }
        // 1 adds an id and 5 gives the main one. The others name a substitute and the like.
        "PIA" if is_item && matches!(segment.first::<2>()[1], "1" | "5") => {
            return segment.elements().skip(2).fold(false, |changed, id| take_id(facts, segment, id) | changed);
        }
        "GIN" => return take_identities(facts, segment),
        "PCI" | "PAC" | "LOC" if is_item => return !std::mem::replace(&mut facts.own.is_in_packages, true),
        "QTY" if is_item => return take_quantity(facts, kind, segment),
        "MOA" | "PRI" | "ALC" if is_item && kind == Kind::Invoic => return take_value(facts, segment),
        _ => return false,
    }
    true
}

fn take_beginning<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) {
    let [_, name, number, function] = segment.first();
    let ([name], [number]) = (segment.components(name), segment.components(number));
    (facts.has_beginning, facts.number) = (true, number);
    facts.offer_shipment(OWN_NUMBER, number);
    facts.set_purpose(function, read_purpose(function));
    if kind == Kind::Invoic {
        facts.is_credit = matches!(name, "381" | "261" | "81");
        // A corrected invoice.
        if name == "384" && facts.purpose == Purpose::Original {
            facts.purpose = Purpose::Replace;
        }
        facts.no_movement = match name {
            "325" => Some("it is a pro forma invoice"),
            "83" | "84" => Some("it adjusts only the value of an earlier invoice"),
            _ => None,
        };
    }
}

/// Element 1225. A receiver also says there whether it accepts the goods.
fn read_purpose(code: &str) -> Option<Purpose> {
    match code {
        "" | "9" | "6" | "29" | "34" => Some(Purpose::Original),
        "7" | "31" | "43" => Some(Purpose::Copy),
        "4" => Some(Purpose::Change),
        "5" => Some(Purpose::Replace),
        "1" => Some(Purpose::Cancel),
        _ => None,
    }
}

fn take_date<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let [_, date, stray] = segment.first();
    let [qualifier, value, format] = segment.components(date);
    // Some senders do not release the plus of an offset, which makes the offset an element.
    let [offset, stray_format] = segment.components(stray);
    let stamp = match format.is_empty() && !offset.is_empty() {
        true => Stamp::Edifact { value, offset, format: stray_format },
        false => Stamp::Edifact { value, offset: "", format },
    };
    match (qualifier, kind) {
        ("137", _) => facts.offer_issued(stamp),
        ("3", Kind::Invoic) | ("11", Kind::Desadv) | ("50", Kind::Recadv) => facts.offer_moved(2, stamp),
        ("186", Kind::Desadv) | ("310" | "35", Kind::Recadv) => facts.offer_moved(1, stamp),
        _ => false,
    }
}

fn take_reference<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let [qualifier, number] = segment.components(segment.first::<2>()[1]);
    // A credit note names the invoice that it credits, not one that it replaces.
    let is_own_kind = matches!((qualifier, kind), ("AAK", Kind::Desadv) | ("ALO", Kind::Recadv))
        || (matches!((qualifier, kind), ("IV" | "OI", Kind::Invoic)) && !facts.is_credit);
    match qualifier {
        "ACW" if facts.depth == 0 => facts.earlier_number.offer_text(1, 0, number),
        _ if is_own_kind && facts.depth == 0 && facts.purpose.supersedes() => {
            facts.earlier_number.offer_text(0, 0, number)
        }
        "BT" => facts.lot.offer(facts.depth, number),
        "SE" => facts.serial.offer(facts.depth, number),
        _ if kind == Kind::Desadv => false,
        "AAK" => facts.offer_shipment(DESPATCH_ADVICE, number),
        "DQ" | "AAU" | "SI" | "SRN" => facts.offer_shipment(DELIVERY_NOTE, number),
        "ON" => facts.offer_shipment(ORDER, number),
        _ => false,
    }
}

fn take_id<'s>(facts: &mut Facts<'s>, segment: &'s Segment, element: &'s str) -> bool {
    match segment.components(element) {
        [lot, "NB"] => facts.lot.offer(facts.depth, lot),
        [serial, "SN"] => facts.serial.offer(facts.depth, serial),
        [id, code] => !NOT_PRODUCT_IDS.contains(&code) && facts.add_product(id),
    }
}

/// Each element is one number, or a range from one to another.
fn take_identities<'s>(facts: &mut Facts<'s>, segment: &'s Segment) -> bool {
    let sole = match segment.first::<2>()[1] {
        "BX" => &mut facts.lot,
        "BN" => &mut facts.serial,
        _ => return false,
    };
    let numbers = segment.elements().skip(2).flat_map(|range| segment.components::<2>(range));
    numbers.fold(false, |changed, number| sole.offer(facts.depth, number) | changed)
}

fn take_quantity<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let [qualifier, quantity, unit] = segment.components(segment.first::<2>()[1]);
    let rank = match (qualifier, kind) {
        ("12", Kind::Desadv) | ("194", Kind::Recadv) | ("47", Kind::Invoic) => 3,
        ("48", Kind::Recadv) | ("61", Kind::Invoic) => 2,
        ("46", _) | ("1", _) | ("12", Kind::Invoic) => 1,
        // All that a line says may be that its goods were damaged or refused.
        ("124" | "195" | "196", Kind::Recadv) => return facts.offer_quantity(0, "0", unit),
        _ => return false,
    };
    if facts.offer_quantity(rank, quantity, unit) {
        facts.own.is_counted_by_package = facts.own.is_in_packages;
        facts.own.is_ambiguous = false;
        facts.own.more.clear();
        return true;
    }
    // With no total before them, the packages' own quantities add up.
    let own = &mut facts.own;
    let is_alike =
        own.quantity.rank() == Some(rank) && own.quantity.value.is_some_and(|(_, first_unit)| first_unit == unit);
    let is_part = is_alike && own.is_counted_by_package;
    own.more.extend(is_part.then_some(quantity));
    let is_rival =
        is_alike && rank > 1 && !own.is_in_packages && own.quantity.value.is_some_and(|(first, _)| first != quantity);
    own.is_ambiguous |= is_rival;
    is_part || is_rival
}

fn take_value<'s>(facts: &mut Facts<'s>, segment: &'s Segment) -> bool {
    let ([tag, first], own) = (segment.first(), &mut facts.own);
    match (tag, segment.components::<5>(first)) {
        ("ALC", _) => !std::mem::replace(&mut own.is_adjusted, true),
        ("MOA", [code @ ("203" | "66" | "38"), amount, currency, ..]) => {
            let is_taken = own.amount.offer_text(u8::from(code == "203"), 0, amount);
            if is_taken {
                facts.currency.offer_text(0, facts.depth, currency);
            }
            is_taken
        }
        ("PRI", [code @ ("AAA" | "AAB" | "INV"), amount, _, _, per]) if !amount.is_empty() => {
            own.price.offer(u8::from(code == "AAA"), 0, Price { amount, per })
        }
        _ => false,
    }
}
