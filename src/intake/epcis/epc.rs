//! What an EPC names, so that every spelling of one product, item or pallet meets.

use itertools::Itertools;

const URN_PREFIXES: [&str; 3] = ["urn:epc:id:sgtin:", "urn:epc:class:lgtin:", "urn:epc:idpat:sgtin:"];

/// The GTIN in 14 digits, if the identifier is a trade item's EPC URN or GS1 Digital Link.
pub(super) fn gtin(identifier: &str) -> Option<String> {
    match URN_PREFIXES.iter().find_map(|prefix| identifier.strip_prefix(prefix)) {
        Some(parts) => from_urn(parts, 13),
        None => in_link(identifier, |key, value| key == "01" && are_digits(value, &[8, 12, 13, 14]))
            .map(|digits| format!("{digits:0>14}")),
    }
}

/// The 18 digits of a pallet's or a parcel's SSCC.
pub(super) fn sscc(identifier: &str) -> Option<String> {
    match identifier.strip_prefix("urn:epc:id:sscc:") {
        Some(parts) => from_urn(parts, 17),
        None => in_link(identifier, |key, value| key == "00" && are_digits(value, &[18])).map(String::from),
    }
}

/// One text for one serialized item.
pub(super) fn instance(identifier: &str) -> String {
    let serial = match identifier.strip_prefix(URN_PREFIXES[0]) {
        Some(parts) => parts.splitn(3, '.').nth(2),
        None => in_link(identifier, |key, _| key == "21"),
    };
    gtin(identifier).zip(serial).map_or_else(|| identifier.into(), |(gtin, serial)| format!("{gtin}/{serial}"))
}

/// The URN has the first digit after the company prefix, and no check digit.
fn from_urn(parts: &str, length: usize) -> Option<String> {
    let (company, item) = parts.split('.').next_tuple()?;
    let (indicator, reference) = item.split_at_checked(1)?;
    let digits = Some(format!("{indicator}{company}{reference}")).filter(|digits| are_digits(digits, &[length]))?;
    let sum: u32 =
        digits.bytes().zip([3, 1].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight).sum();
    Some(format!("{digits}{}", (10 - sum % 10) % 10))
}

fn in_link(identifier: &str, is_wanted: impl Fn(&str, &str) -> bool) -> Option<&str> {
    let link = identifier.strip_prefix("https://").or_else(|| identifier.strip_prefix("http://"))?;
    let mut pairs = link.split(['?', '#']).next()?.split('/').tuple_windows();
    pairs.find(|(key, value)| is_wanted(key, value)).map(|(_, value)| value)
}

fn are_digits(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}
