//! A partner's codes that no feed maps, and the event types that they probably stand for.

use itertools::Itertools;

use super::{
    Finding, Proposal, ProposalKind, UnlistedCode, estimate,
    evidence::{Booked, Sampled},
    most_common,
};
use crate::{
    model::{Name, canonical_id, quoted},
    policy::Policy,
};

const MOST_NAMED: usize = 3;

/// A report that waits because of a code.
pub struct Coded<'s> {
    pub entry: &'s Sampled,
    /// The feed that it came through.
    pub feed: Option<Name>,
    pub field: &'static str,
    pub code: Name,
    /// What is booked on its line, where that was loaded.
    pub line: Vec<Booked>,
}

impl Coded<'_> {
    /// The type under which another node has booked its quantity, if its own node has not reported that yet. A line's
    /// dispatch and receipt both fit, so it takes the nearer one.
    fn fits(&self) -> Option<&Name> {
        let Sampled { held, other, .. } = self.entry;
        if !other.event_type.is_empty() {
            return Some(&other.event_type);
        }
        let (total, _) = held.total.as_ref()?;
        let equal = self.line.iter().filter(|booked| booked.total == total.abs());
        let booked = match held.times {
            Some([(at, _), _]) => equal.min_by_key(|booked| booked.first_at.distance(at)),
            None => equal.exactly_one().ok(),
        };
        booked.filter(|booked| !booked.nodes.contains(&held.node)).map(|booked| &booked.event_type)
    }
}

/// `coded` is in order of arrival.
pub fn findings(coded: &[Coded], policy: &Policy) -> Vec<Finding> {
    // A reversal or a transfer repeats the quantity of the posting before it, so only a line's first row is believed.
    let guesses = coded.iter().filter(|it| it.field == "event_type").filter_map(|it| Some((it, it.fits()?)));
    let votes = guesses
        .map(|(it, fits)| ((&it.entry.held.node, canonical_id(&it.entry.sku), canonical_id(&it.entry.asn), fits), it))
        .into_group_map()
        .into_iter()
        .flat_map(|((.., fits), rows)| {
            let first = rows[0];
            rows.into_iter().map(move |it| ((&it.entry.held.node, &it.code), (it.code == first.code).then_some(fits)))
        })
        .into_group_map();

    // A feed that was removed cannot be given values.
    let feed_of = |it: &Coded| it.feed.clone().filter(|feed| policy.document.feeds.contains_key(feed.as_str()));
    let by_source = coded.iter().into_group_map_by(|&it| (&it.entry.held.node, feed_of(it)));
    let findings = by_source.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).map(|((node, feed), reports)| {
        let by_code = reports.iter().copied().into_group_map_by(|&it| (it.field, &it.code));
        let codes = by_code.into_iter().map(|((field, code), reports)| {
            let votes = votes.get(&(node, code)).filter(|_| field == "event_type").map_or(&[][..], Vec::as_slice);
            let fits = most_common(votes).filter(|(_, count)| 3 * count > 2 * votes.len());
            let (fits, count) = (fits.and_then(|(fits, _)| fits.cloned()), estimate(&entries(&reports)));
            UnlistedCode { feed: feed.clone().unwrap_or_default(), field, code: code.clone(), count, fits }
        });
        let codes = codes.sorted_by_key(|it| (-it.count, it.field, it.code.clone())).collect_vec();
        let diagnosis = in_words(node, feed.as_ref(), &codes);
        let proposal = feed.map(|_| Proposal { codes, ..Proposal::new(ProposalKind::Codes, node) });
        Finding::of(node, &entries(&reports), diagnosis, proposal)
    });
    findings.collect()
}

fn entries<'s>(reports: &[&Coded<'s>]) -> Vec<&'s Sampled> {
    reports.iter().map(|it| it.entry).unique_by(|entry| entry.id).collect()
}

fn in_words(node: &str, feed: Option<&Name>, codes: &[UnlistedCode]) -> String {
    let mut named = codes.iter().take(MOST_NAMED).map(|UnlistedCode { field, code, fits, .. }| match fits {
        Some(fits) => format!("{field} {} (fits {fits})", quoted(code)),
        None => format!("{field} {}", quoted(code)),
    });
    let more = codes.len().checked_sub(MOST_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    let list = named.join(", ") + &more.unwrap_or_default();
    let node = if node.is_empty() { "an unnamed source" } else { node };
    match feed {
        Some(feed) => format!("{node} sends codes that the feed {feed} does not map: {list}"),
        None => format!("{node} sends codes of its own: {list}; have it send through a feed whose values map them"),
    }
}
