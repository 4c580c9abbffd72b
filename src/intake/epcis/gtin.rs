//! The product behind an EPC, so that every way of naming it meets on one line.

use itertools::Itertools;

const URN_PREFIXES: [&str; 3] = ["urn:epc:id:sgtin:", "urn:epc:class:lgtin:", "urn:epc:idpat:sgtin:"];

/// The GTIN in 14 digits, if the identifier is a trade item's EPC URN or GS1 Digital Link.
pub(super) fn gtin(identifier: &str) -> Option<String> {
    match URN_PREFIXES.iter().find_map(|prefix| identifier.strip_prefix(prefix)) {
        Some(parts) => from_urn(parts),
        None => from_digital_link(identifier.strip_prefix("https://").or_else(|| identifier.strip_prefix("http://"))?),
    }
}

/// The URN has the indicator digit after the company prefix, and no check digit.
fn from_urn(parts: &str) -> Option<String> {
    let (company, item) = parts.split('.').next_tuple()?;
    let (indicator, reference) = item.split_at_checked(1)?;
    let digits = Some(format!("{indicator}{company}{reference}")).filter(|digits| are_digits(digits, &[13]))?;
    let sum: u32 =
        digits.bytes().zip([3, 1].iter().cycle()).map(|(digit, weight)| u32::from(digit - b'0') * weight).sum();
    Some(format!("{digits}{}", (10 - sum % 10) % 10))
}

fn from_digital_link(link: &str) -> Option<String> {
    let mut pairs = link.split(['?', '#']).next()?.split('/').tuple_windows();
    let (_, digits) = pairs.find(|(key, value)| *key == "01" && are_digits(value, &[8, 12, 13, 14]))?;
    Some(format!("{digits:0>14}"))
}

fn are_digits(text: &str, lengths: &[usize]) -> bool {
    lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}
