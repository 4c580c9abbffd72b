//! Names the first line in which an act that was decided again differs from the logged one.

use itertools::{EitherOrBoth, Itertools};
use serde_json::Value;

use super::{Finding, differs};
use crate::log::{Act, Page, Sealed, Transcript};

pub fn compare(sealed: &Sealed, act: &Act, logged: &Transcript) -> Result<(), Finding> {
    let first = sealed.act.act.0;
    if let Some((place, difference)) = first_difference(&sealed.entries, &logged.entries, differ_only_in_wording) {
        return Err(differs(first + place, difference));
    }
    if let Some((place, difference)) = first_difference(&sealed.changes, &logged.changes, |_, _| false) {
        let change = sealed.head.changes - sealed.act.changes + 1 + place;
        return Err(differs(
            first,
            format!("change {change} of the ledger, made by the act that starts here: {difference}"),
        ));
    }
    // The chain holds the header's bytes. Another release may spell the same header differently.
    match sealed.act == *act {
        true => Ok(()),
        false => Err(differs(first, sides(Some(logged.header.trim_end()), Some(sealed.header.trim_end())))),
    }
}

/// An entry's `detail` is a sentence for people, which any release may reword. A ruling's is its author's note.
fn differ_only_in_wording(logged: &str, decided: &str) -> bool {
    let [logged, decided] = [logged, decided].map(|line| {
        let mut entry: serde_json::Map<String, Value> = serde_json::from_str(line).ok()?;
        if entry.get("kind").is_none_or(|kind| kind != "ruling") {
            entry.remove("detail");
        }
        Some(entry)
    });
    logged == decided
}

fn first_difference(decided: &[Page], logged: &str, are_alike: fn(&str, &str) -> bool) -> Option<(u64, String)> {
    if decided.iter().try_fold(logged, |rest, page| rest.strip_prefix(&page.lines)) == Some("") {
        return None;
    }
    let pairs =
        logged.split_terminator('\n').zip_longest(decided.iter().flat_map(|page| page.lines.split_terminator('\n')));
    let mut pairs = (0..).zip(pairs.map(EitherOrBoth::left_and_right));
    let differing =
        pairs.find(|(_, (one, other))| one != other && !one.zip(*other).is_some_and(|it| are_alike(it.0, it.1)));
    differing.map(|(place, (logged, decided))| (place, sides(logged, decided)))
}

fn sides(logged: Option<&str>, decided: Option<&str>) -> String {
    let show = |line: Option<&str>| {
        line.map_or("nothing".into(), |line| line.chars().take(1000).filter(|c| !c.is_control()).collect::<String>())
    };
    format!("\n  the log has:          {}\n  deciding again gives: {}", show(logged), show(decided))
}
