//! Names the first line in which an act that was decided again differs from the logged one.

use itertools::{EitherOrBoth, Itertools};

use super::{Finding, differs};
use crate::log::{Page, Sealed, Transcript};

pub fn compare(sealed: &Sealed, logged: &Transcript) -> Result<(), Finding> {
    let first = sealed.act.act.0;
    if let Some((place, difference)) = first_difference(&sealed.entries, &logged.entries) {
        return Err(differs(first + place, difference));
    }
    if let Some((place, difference)) = first_difference(&sealed.changes, &logged.changes) {
        let change = sealed.head.changes - sealed.act.changes + 1 + place;
        return Err(differs(
            first,
            format!("change {change} of the ledger, made by the act that starts here: {difference}"),
        ));
    }
    match sealed.header == logged.header {
        true => Ok(()),
        false => Err(differs(first, sides(Some(logged.header.trim_end()), Some(sealed.header.trim_end())))),
    }
}

fn first_difference(decided: &[Page], logged: &str) -> Option<(u64, String)> {
    if decided.iter().try_fold(logged, |rest, page| rest.strip_prefix(&page.lines)) == Some("") {
        return None;
    }
    let pairs =
        logged.split_terminator('\n').zip_longest(decided.iter().flat_map(|page| page.lines.split_terminator('\n')));
    let mut pairs = (0..).zip(pairs.map(EitherOrBoth::left_and_right));
    Some(
        pairs
            .find(|(_, (one, other))| one != other)
            .map_or((0, "its line ends were changed".into()), |(place, (logged, decided))| {
                (place, sides(logged, decided))
            }),
    )
}

fn sides(logged: Option<&str>, decided: Option<&str>) -> String {
    let show = |line: Option<&str>| {
        line.map_or("nothing".into(), |line| line.chars().take(1000).filter(|c| !c.is_control()).collect::<String>())
    };
    format!("\n  the log has:          {}\n  deciding again gives: {}", show(logged), show(decided))
}
