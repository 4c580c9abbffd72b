//! Finds the claims whose movement another account may have told under another id of their product.
//!
//! A document can give a product several ids. Unless the catalog knows them, reports that lead with different ones are
//! on different lines, where both would be booked. Joining the lines would be a guess, since a further id may be a
//! style's or that of what was ordered. So the lines are linked, and the later claim is marked and waits.

use std::iter::once;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use smallvec::SmallVec;

use super::Posting;
use crate::{
    engine::State,
    inventory::{Action, Arrivals, Claim, Line, Link, Report, ToldUnder, Verdict},
    log::Facts,
    model::{LineId, Name, same_id},
};

/// An id that this many products of one shipment share is a style's or a category's, and links none with another.
const MOST_LINKS: usize = 32;

impl Line {
    /// With an entity, only by the links that hold for it.
    fn linked<'l>(&'l self, entity: Option<&'l Name>) -> impl Iterator<Item = LineId> + Clone {
        let holds = move |link: &&Link| link.entity.as_ref().zip(entity).is_none_or(|(its, own)| its == own);
        self.links.iter().filter(holds).map(|link| LineId { sku: link.sku.clone(), ..self.id.clone() })
    }

    fn passes_links_on(&self) -> bool {
        self.links.len() < MOST_LINKS
    }
}

/// The lines that an act has taken, with the place of each.
struct Taken<'t> {
    lines: &'t mut Vec<Line>,
    places: HashMap<LineId, usize>,
}

impl Taken<'_> {
    fn line(&self, id: &LineId) -> &Line {
        &self.lines[self.places[id]]
    }

    /// The claim's own line, and that of the id which it reports. Until a repair, the catalog's new alias for that id
    /// leaves the links there.
    fn linking<'l>(&'l self, own: &'l Line, claim: &Claim) -> impl Iterator<Item = &'l Line> + Clone + use<'l> {
        let reported = claim.extras().reported.as_ref().map(|reported| LineId::new(&reported.sku, &own.id.asn));
        let former = reported.filter(|id| *id != own.id).and_then(|id| self.places.get(&id));
        once(own).chain(former.map(|place| &self.lines[*place])).filter(|line| !line.links.is_empty())
    }

    /// The other lines that are linked with the claim's, directly or through an id that they share.
    fn around<'l>(&'l self, own: &'l Line, claim: &'l Claim) -> impl Iterator<Item = &'l Line> + Clone {
        let next = move |line: &'l Line| line.linked(Some(&claim.entity)).map(|id| self.line(&id));
        let direct = self.linking(own, claim).flat_map(next);
        let further = direct.clone().filter(|it| it.passes_links_on()).flat_map(next);
        direct.chain(further).filter(|other| other.id != own.id)
    }
}

impl Posting<'_> {
    /// Stores the batch's links, and gives the marks by their claims' places in it. It adds to `lines` what it takes.
    pub(super) async fn follow_links<S: State>(
        &mut self,
        state: &mut S,
        arrivals: &Arrivals,
        lines: &mut Vec<Line>,
        confined_to: Option<&[Name]>,
    ) -> anyhow::Result<HashMap<u32, ToldUnder>> {
        let given = self.links_given(arrivals, confined_to.is_some());
        if given.is_empty() && lines.iter().all(|line| line.links.is_empty()) {
            return Ok(HashMap::default());
        }
        let mut taken = Taken { places: lines.iter().map(|line| line.id.clone()).zip(0..).collect(), lines };
        let stored = taken.lines.iter().flat_map(|line| line.linked(None));
        let next = stored.chain(given.iter().map(|(_, other, _)| other.clone())).unique().collect_vec();
        self.take_missing(state, &next, &mut taken).await?;
        let newly_linked = self.add_links(given, &mut taken);
        let passing = next.iter().map(|id| taken.line(id)).filter(|line| line.passes_links_on());
        let further = passing.flat_map(|line| line.linked(None)).collect_vec();
        self.take_missing(state, &further, &mut taken).await?;
        Ok(S::compute(taken.lines.len(), || marks(arrivals, &taken, &newly_linked, confined_to)))
    }

    /// A claim's line, that of an id of it which the catalog does not know, and the entity of a confined sender's claim.
    fn links_given<'a>(&self, arrivals: &'a Arrivals, is_confined: bool) -> Vec<(&'a LineId, LineId, Option<Name>)> {
        let mut given = Vec::new();
        for (_, line, claim) in arrivals.claims().filter(|(_, line, claim)| line.stray == 0 && gives_ids(claim)) {
            let ids = claim.other_skus().chain([claim.reported_sku().as_str()]);
            let unknown = ids.filter(|id| self.policy.catalog.find(&claim.node, id).is_none());
            let others = unknown.map(|id| LineId::new(id, &line.asn)).filter(|other| other != line);
            given.extend(others.map(|other| (line, other, is_confined.then(|| claim.entity.clone()))));
        }
        given
    }

    async fn take_missing(
        &mut self,
        state: &mut impl State,
        ids: &[LineId],
        taken: &mut Taken<'_>,
    ) -> anyhow::Result<()> {
        let missing = ids.iter().filter(|id| !taken.places.contains_key(*id)).unique().collect_vec();
        for line in self.take_lines(state, missing).await? {
            taken.places.insert(line.id.clone(), taken.lines.len());
            taken.lines.push(line);
        }
        Ok(())
    }

    /// Returns the lines that have gained any.
    fn add_links(&mut self, given: Vec<(&LineId, LineId, Option<Name>)>, taken: &mut Taken) -> HashSet<LineId> {
        let known = taken.lines.iter().map(|line| line.links.len()).collect_vec();
        for (own, other, entity) in given {
            for (from, to) in [(own, &other), (&other, own)] {
                let (links, link) =
                    (&mut taken.lines[taken.places[from]].links, Link { sku: to.sku.clone(), entity: entity.clone() });
                if links.len() < MOST_LINKS && !links.contains(&link) {
                    links.push(link);
                }
            }
        }
        let gained = taken.lines.iter().zip(known).filter(|(line, known)| line.links.len() > *known);
        let stored = gained.map(|(line, known)| {
            self.add_encoded_facts(line, Facts::encode_links(line, &line.links[known..]), None);
            line.id.clone()
        });
        stored.collect()
    }
}

fn gives_ids(claim: &Claim) -> bool {
    !claim.extras().other_skus.is_empty() && claim.action != Action::Cancel
}

/// What stands of one event type on one line.
#[derive(Default)]
struct Told<'l> {
    /// Those that do not wait.
    accounts: SmallVec<[(&'l Name, &'l Name); 2]>,
    unmarked: SmallVec<[Teller<'l>; 2]>,
    marked: Vec<(Teller<'l>, ToldUnder)>,
}

struct Teller<'l> {
    claim: &'l Claim,
    is_confined: bool,
    /// It is on another line by now, to which no link may lead.
    has_moved: bool,
    waits: bool,
}

impl Teller<'_> {
    /// A confined sender's report delays no other entity's.
    fn concerns(&self, claim: &Claim) -> bool {
        !self.is_confined || self.claim.entity == claim.entity
    }
}

impl<'l> Told<'l> {
    fn add_account(&mut self, claim: &'l Claim) {
        if !self.accounts.contains(&claim.account()) {
            self.accounts.push(claim.account());
        }
    }

    fn add_stored(&mut self, report: &'l Report) {
        let (claim, circumstances, mark) = (&report.claim, report.circumstances(), report.told_under());
        let (has_moved, waits) = (report.verdict() == Verdict::Moved, report.verdict() == Verdict::ListedId);
        // A person's correction does not show which id the account itself uses.
        if !report.set_aside && !waits && !circumstances.corrections.contains_key("sku_id") {
            self.add_account(claim);
        }
        if !report.set_aside || (has_moved && mark.is_none()) {
            self.add(Teller { claim, is_confined: circumstances.confined_to.is_some(), has_moved, waits }, mark);
        }
    }

    fn add(&mut self, teller: Teller<'l>, mark: Option<&ToldUnder>) {
        match mark {
            Some(mark) => self.marked.push((teller, mark.clone())),
            None => self.unmarked.push(teller),
        }
    }

    /// That of the reports before it, also if a ruling has ended it, since that may be taken back. The account that
    /// they wait for ends their wait.
    fn doubt_shared_by(&self, claim: &Claim) -> Option<ToldUnder> {
        let (first, mark) = self.marked.iter().find(|(it, _)| it.concerns(claim))?;
        (!mark.is_by_account_of(claim) || mark.is_by_account_of(first.claim)).then(|| mark.clone())
    }

    /// The reports here that a claim on another line may repeat. Two products of the catalog are apart, and so is one
    /// that has waited for that line's.
    fn rivals_of(&self, claim: &Claim) -> impl Iterator<Item = &'l Claim> {
        let released = self.marked.iter().filter(|(it, mark)| !it.waits && !same_id(&mark.sku, &claim.sku));
        let tellers = self.unmarked.iter().chain(released.map(|(it, _)| it));
        tellers.filter(|it| it.concerns(claim) && !(it.claim.is_in_catalog && claim.is_in_catalog)).map(|it| it.claim)
    }
}

fn marks(
    arrivals: &Arrivals,
    taken: &Taken,
    newly_linked: &HashSet<LineId>,
    confined_to: Option<&[Name]>,
) -> HashMap<u32, ToldUnder> {
    let arriving = arrivals.claims().map(|(index, id, claim)| (index, taken.line(id), claim));
    let arriving = arriving
        .filter(|(_, line, claim)| claim.action != Action::Cancel && taken.linking(line, claim).next().is_some())
        .sorted_unstable_by_key(|(index, ..)| *index)
        .collect_vec();
    let unlinked = arriving.iter().map(|(_, line, _)| *line).filter(|line| line.links.is_empty());
    let mut told = HashMap::<(&LineId, &Name), Told>::default();
    for line in taken.lines.iter().filter(|line| !line.links.is_empty()).chain(unlinked.unique_by(|line| &line.id)) {
        let reports = line.reports.iter().filter(|it| it.claim.action != Action::Cancel);
        for report in reports.filter(|it| confined_to.is_none_or(|own| own.contains(&it.claim.entity))) {
            told.entry((&line.id, &report.claim.event_type)).or_default().add_stored(report);
        }
    }
    for (_, line, claim) in &arriving {
        told.entry((&line.id, &claim.event_type)).or_default().add_account(claim);
    }

    let mut marks = HashMap::default();
    for (index, line, claim) in arriving {
        let key = (&line.id, &claim.event_type);
        let here = &told[&key];
        let around = taken.around(line, claim).filter_map(|other| told.get(&(&other.id, &claim.event_type)));
        let mark = if here.unmarked.iter().any(|it| it.concerns(claim) && !it.has_moved) {
            // It adds no booking, but a new link may show that the one here is a double.
            let is_newly_linked = gives_ids(claim) && newly_linked.contains(&line.id);
            is_newly_linked.then(|| rival(claim, here, around)).flatten()
        } else {
            here.doubt_shared_by(claim)
                .or_else(|| own_rival(claim, around.clone()))
                .or_else(|| rival(claim, here, around))
        };
        let teller = Teller { claim, is_confined: confined_to.is_some(), has_moved: false, waits: mark.is_some() };
        told.entry(key).or_default().add(teller, mark.as_ref());
        marks.extend(mark.map(|mark| (index, mark)));
    }
    marks
}

/// An account that reports on both lines says that they are two products.
fn rival<'t, 'l: 't>(
    claim: &Claim,
    here: &Told,
    around: impl Iterator<Item = &'t Told<'l>> + Clone,
) -> Option<ToldUnder> {
    if around.clone().any(|there| there.accounts.iter().any(|account| here.accounts.contains(account))) {
        return None;
    }
    around.flat_map(|there| there.rivals_of(claim)).find(|other| other.account() != claim.account()).map(ToldUnder::of)
}

/// The same account's report that lists the claim's id, and whose id the claim lists, as when a changed document leads
/// with another.
fn own_rival<'t, 'l: 't>(claim: &Claim, around: impl Iterator<Item = &'t Told<'l>>) -> Option<ToldUnder> {
    let lists = |one: &Claim, other: &Claim| one.other_skus().any(|id| same_id(id, other.reported_sku()));
    let mut own = around.flat_map(|there| there.rivals_of(claim)).filter(|other| other.account() == claim.account());
    own.find(|other| lists(claim, other) && lists(other, claim)).map(ToldUnder::of)
}
