//! What the segments of X12's 856, 945, 861, 944 and 810 say.

use itertools::Itertools;

use super::{
    facts::{Adjustment, Facts, Kind, Price, Purpose},
    segments::Segment,
    stamps::Stamp,
};

/// Qualifiers of element 235 that name a product. The others name its colour, its order, its country and so on.
const PRODUCT_IDS: [&str; 36] = [
    "BP", "VP", "VN", "VC", "IN", "SK", "UP", "UK", "EN", "EO", "UA", "UB", "UC", "UD", "UE", "UG", "UI", "UN", "UX",
    "MG", "MN", "PN", "PI", "IT", "CB", "IB", "AI", "ND", "N1", "N2", "N3", "N4", "N5", "N6", "FS", "ZZ",
];

/// How surely a number is the shipment's, weakest first.
const OWN_INVOICE: u8 = 0;
const ORDER: u8 = 1;
const OWN_RECEIPT: u8 = 2;
const BILL_OF_LADING: u8 = 3;
const PACKING_LIST: u8 = 4;
const SHIPMENT_REFERENCE: u8 = 5;
const SHIPMENT: u8 = 6;

/// Returns whether the segment changed anything.
pub(super) fn take<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    match (segment.tag(), kind) {
        ("BSN" | "W06" | "BRA" | "W17" | "BIG", _) if !facts.has_beginning => take_beginning(facts, segment),
        ("DTM" | "G62", _) => return take_date(facts, kind, segment),
        ("REF" | "N9", _) => return take_reference(facts, kind, segment),
        ("CUR", Kind::Invoice) => return facts.currency.offer_text(0, facts.depth, segment.first::<3>()[2]),
        ("HL", Kind::ShipNotice) => facts.open_level(segment.first::<4>()[3] == "I"),
        ("LX", Kind::WarehouseShipment | Kind::WarehouseReceipt) => facts.open_level(false),
        ("LIN", Kind::ShipNotice | Kind::ReceivingAdvice) => {
            // Only an 856 that leaves out its HL segments has a LIN in its header.
            if !facts.own.is_item && (kind == Kind::ReceivingAdvice || facts.depth == 0) {
                facts.open_level(true);
            }
            take_ids(facts, segment.elements().skip(2));
        }
        ("SN1", Kind::ShipNotice) => {
            let [_, _, shipped, unit] = segment.first();
            return facts.offer_quantity(0, shipped, unit);
        }
        ("RCD", Kind::ReceivingAdvice) => take_receipt(facts, segment),
        ("W12", Kind::WarehouseShipment) => {
            let it: [&str; 23] = segment.first();
            take_warehouse_line(facts, [it[3], it[5], it[6], it[9]], [7, 8, 17, 18, 21, 22].map(|at| it[at]));
        }
        ("W07", Kind::WarehouseReceipt) => {
            let it: [&str; 12] = segment.first();
            take_warehouse_line(facts, [it[1], it[2], it[3], it[8]], [4, 5, 6, 7, 10, 11].map(|at| it[at]));
        }
        ("IT1", Kind::Invoice) => take_invoice_line(facts, segment),
        ("SAC", Kind::Invoice) if facts.own.is_item => {
            let it: [&str; 13] = segment.first();
            // The other methods of handling settle it outside this invoice.
            let (is_allowance, amount, percent) = (it[1] == "A", it[5], it[7]);
            let counts =
                matches!(it[1], "A" | "C") && [amount, percent] != ["", ""] && matches!(it[12], "" | "02" | "06");
            facts.own.adjustments.extend(counts.then_some(Adjustment { is_allowance, amount, percent }));
            return counts;
        }
        _ => return false,
    }
    true
}

fn take_beginning<'s>(facts: &mut Facts<'s>, segment: &'s Segment) {
    let it: [&str; 9] = segment.first();
    let either = |one: &'s str, other| if one.is_empty() { other } else { one };
    let (number, purpose, date, time, shipments) = match it[0] {
        "BSN" => (it[2], it[1], it[3], it[4], [(SHIPMENT, it[2]), (ORDER, "")]),
        "W06" => (either(it[2], it[4]), "", it[3], "", [(SHIPMENT, it[4]), (ORDER, it[2])]),
        "BRA" => (it[1], it[3], it[2], it[5], [(OWN_RECEIPT, it[1]), (ORDER, "")]),
        "W17" => {
            (either(it[3], either(it[4], it[5])), "", it[2], it[7], [(SHIPMENT, it[5]), (ORDER, either(it[4], it[3]))])
        }
        // A corrected invoice says so in its type, if not in its purpose.
        _ => (
            it[2],
            if it[7] == "CO" && matches!(it[8], "" | "00") { "CO" } else { it[8] },
            it[1],
            "",
            [(OWN_INVOICE, it[2]), (ORDER, it[4])],
        ),
    };
    (facts.has_beginning, facts.number) = (true, number);
    facts.is_credit = it[0] == "BIG" && matches!(it[7], "CR" | "CN");
    facts.set_purpose(purpose, read_purpose(purpose));
    facts.offer_issued(Stamp::X12 { date, time, code: "" });
    for (rank, number) in shipments {
        facts.offer_shipment(rank, number);
    }
}

/// Element 353.
fn read_purpose(code: &str) -> Option<Purpose> {
    match code.trim_start_matches('0') {
        "" | "6" | "14" => Some(Purpose::Original),
        "7" | "15" | "18" | "22" => Some(Purpose::Copy),
        "4" => Some(Purpose::Change),
        "5" | "CO" => Some(Purpose::Replace),
        "1" | "3" => Some(Purpose::Cancel),
        _ => None,
    }
}

fn take_date<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let it: [&str; 7] = segment.first();
    // Some warehouses give the actual time in a G62 of its own, after that of the date.
    if let (["G62", "", "", "8" | "A", ..], "dispatch") | (["G62", "", "", "9" | "Z", ..], "receipt") =
        (it, kind.event_type())
    {
        return facts.add_time_moved(it[4], it[5]);
    }
    let rank = match (it[0], it[1], kind.event_type()) {
        ("DTM", "011", "dispatch") | ("G62", "11", "dispatch") | ("DTM", "050", "receipt") => 2,
        ("G62", "86", "dispatch") | ("G62", "35" | "09", "receipt") | ("DTM", "035", "receipt") => 1,
        _ => return false,
    };
    let stamp = match it[0] {
        "G62" => Stamp::X12 { date: it[2], time: it[4], code: it[5] },
        _ if it[2].is_empty() => Stamp::X12Period { format: it[5], value: it[6], time: it[3], code: it[4] },
        _ => Stamp::X12 { date: it[2], time: it[3], code: it[4] },
    };
    facts.offer_moved(rank, stamp)
}

fn take_reference<'s>(facts: &mut Facts<'s>, kind: Kind, segment: &'s Segment) -> bool {
    let [_, qualifier, number] = segment.first();
    match qualifier {
        "LT" | "BT" => facts.lot.offer(facts.depth, number),
        "SE" => facts.serial.offer(facts.depth, number),
        _ if kind == Kind::ShipNotice => false,
        "SI" | "MA" => facts.offer_shipment(SHIPMENT_REFERENCE, number),
        "PK" => facts.offer_shipment(PACKING_LIST, number),
        "BM" => facts.offer_shipment(BILL_OF_LADING, number),
        _ => false,
    }
}

/// Pairs of a qualifier and an id.
fn take_ids<'s>(facts: &mut Facts<'s>, elements: impl Iterator<Item = &'s str>) {
    for (qualifier, id) in elements.tuples() {
        match qualifier {
            "LT" | "B8" => facts.lot.offer(facts.depth, id),
            "SN" => facts.serial.offer(facts.depth, id),
            _ => PRODUCT_IDS.contains(&qualifier) && facts.add_product(id),
        };
    }
}

/// Returned goods and those in question are no part of what was received, unless their condition is good.
fn take_receipt<'s>(facts: &mut Facts<'s>, segment: &'s Segment) {
    if !facts.own.is_item {
        facts.open_level(true);
    }
    let [_, _, received, unit, returned, returned_unit] = segment.first();
    facts.offer_quantity(2, received, unit);
    let mut is_undecided = false;
    let in_question = segment.elements().skip(6).chain(["", ""]).tuples();
    for (quantity, unit, condition) in in_question.filter(|(quantity, _, _): &(&str, _, _)| !quantity.is_empty()) {
        match condition {
            "07" => _ = facts.offer_quantity(1, quantity, unit),
            // Damaged, short or rejected.
            "01" | "02" | "08" => _ = facts.offer_quantity(0, "0", unit),
            _ => is_undecided = true,
        }
    }
    if !returned.is_empty() {
        facts.offer_quantity(0, "0", returned_unit);
    }
    if is_undecided && facts.own.quantity.rank() == Some(0) {
        facts.own.quantity = Default::default();
    }
}

fn take_warehouse_line<'s>(facts: &mut Facts<'s>, [quantity, unit, case_code, lot]: [&'s str; 4], ids: [&'s str; 6]) {
    facts.open_level(true);
    facts.offer_quantity(0, quantity, unit);
    facts.lot.offer(facts.depth, lot);
    take_ids(facts, ids.into_iter());
    facts.add_product(case_code);
}

fn take_invoice_line<'s>(facts: &mut Facts<'s>, segment: &'s Segment) {
    let [_, _, quantity, unit, amount, basis] = segment.first();
    facts.open_level(true);
    facts.offer_quantity(0, quantity, unit);
    let per = match basis {
        "PN" => "10",
        "PD" => "12",
        "HP" => "100",
        "TP" => "1000",
        _ => "",
    };
    if !amount.is_empty() {
        facts.own.price.offer(1, 0, Price { amount, per });
    }
    take_ids(facts, segment.elements().skip(6));
}
