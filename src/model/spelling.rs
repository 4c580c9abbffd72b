//! Which spellings of an id or a unit mean the same.

use unicode_normalization::UnicodeNormalization;

use super::Name;

/// The same for ids that differ only in leading zeros, letter case or Unicode form.
pub fn canonical_id(id: &str) -> Name {
    let mut folded: Name = match id.is_ascii() {
        true => Name::from(id),
        // Through lower case first, so that the capital and the small sharp s end as the same letters.
        false => id.nfkc().flat_map(char::to_lowercase).flat_map(char::to_uppercase).nfkc().collect(),
    };
    folded.make_ascii_uppercase();
    match folded.trim_start_matches('0') {
        rest if rest.len() == folded.len() => folded,
        "" => Name::const_new("0"),
        rest => rest.into(),
    }
}

pub fn same_id(one: &str, other: &str) -> bool {
    one == other || canonical_id(one) == canonical_id(other)
}

/// Each unit under its usual code, then its UN/ECE, X12 and SAP codes and its words.
const UNITS: [&[&str]; 9] = [
    &["EA", "EACH", "PC", "PCS", "PCE", "PIECE", "PIECES", "ST", "STK", "H87", "C62"],
    &["KG", "KGM", "KGS"],
    &["G", "GRM"],
    &["LB", "LBR", "LBS"],
    &["L", "LTR"],
    &["M", "MTR"],
    &["CS", "CA", "CASE", "CASES", "XCS"],
    &["BX", "BOX", "XBX"],
    &["PAL", "PLT", "PALLET", "XPX"],
];

/// The same for the usual synonyms of one unit, in any letter case.
pub fn canonical_unit(unit: &str) -> Name {
    let known = UNITS.iter().find(|names| names.iter().any(|name| name.eq_ignore_ascii_case(unit)));
    known.map_or_else(|| Name::from(unit).to_uppercase(), |names| Name::const_new(names[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_id_meet() {
        for (one, other, same) in [
            ("000000000000012345", "12345", true),
            ("sku-1", "SKU-1", true),
            ("Caf\u{e9}", "CAFE\u{301}", true),
            ("０４１７", "417", true),
            ("000", "0", true),
            ("SKU-01", "SKU-1", false),
            ("4170", "417", false),
            ("0", "", false),
        ] {
            assert_eq!(same_id(one, other), same, "{one} {other}");
            assert_eq!(canonical_id(&canonical_id(one)), canonical_id(one));
        }
    }

    #[test]
    fn synonyms_of_one_unit_meet() {
        let units = ["pce", "H87", "kgm", "Drum", ""].map(canonical_unit);
        assert_eq!(units, ["EA", "EA", "KG", "DRUM", ""]);
    }
}
