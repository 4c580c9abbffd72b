//! Finds the claims whose movement another account may have told under another id of their product.
//!
//! A document can give a product several ids. Unless the catalog knows them, reports that lead with different ones are
//! on different lines, where both would be booked. Joining the lines would be a guess, since a further id may be a
//! style's or that of what was ordered. So the lines are linked, and the later claim is marked and waits.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use smallvec::SmallVec;

use super::Posting;
use crate::{
    engine::State,
    inventory::{Action, Arrivals, Claim, Line, Link, ToldUnder, Verdict},
    log::Facts,
    model::{LineId, Name},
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

    /// The other lines that are linked with this one, directly or through an id that they share.
    fn around<'l>(&'l self, line: &'l Line, entity: &'l Name) -> impl Iterator<Item = &'l Line> + Clone {
        let next = move |line: &'l Line| line.linked(Some(entity)).map(|id| self.line(&id));
        let further = next(line).filter(|it| it.passes_links_on()).flat_map(next);
        next(line).chain(further).filter(|other| other.id != line.id)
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
        let stored = arrivals.lines().into_iter().flat_map(|id| taken.line(id).linked(None));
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

/// One event type on one line.
#[derive(Default)]
struct Told<'l> {
    accounts: SmallVec<[(&'l Name, &'l Name); 2]>,
    /// The reports that do not themselves wait for their id.
    tellers: SmallVec<[Teller<'l>; 2]>,
}

struct Teller<'l> {
    claim: &'l Claim,
    is_confined: bool,
    /// It is on another line by now, to which no link may lead.
    has_moved: bool,
}

impl<'l> Told<'l> {
    fn add_account(&mut self, claim: &'l Claim) {
        if !self.accounts.contains(&claim.account()) {
            self.accounts.push(claim.account());
        }
    }

    /// A confined sender's report delays no other entity's.
    fn tellers_for(&self, claim: &Claim) -> impl Iterator<Item = &Teller<'l>> {
        self.tellers.iter().filter(|it| !it.is_confined || it.claim.entity == claim.entity)
    }
}

fn marks(
    arrivals: &Arrivals,
    taken: &Taken,
    newly_linked: &HashSet<LineId>,
    confined_to: Option<&[Name]>,
) -> HashMap<u32, ToldUnder> {
    let mut told = HashMap::<(&LineId, &Name), Told>::default();
    for line in taken.lines.iter().filter(|line| !line.links.is_empty()) {
        for report in line.reports.iter().filter(|it| confined_to.is_none_or(|own| own.contains(&it.claim.entity))) {
            let (claim, circumstances, has_moved) =
                (&report.claim, report.circumstances(), report.verdict() == Verdict::Moved);
            let here = told.entry((&line.id, &claim.event_type)).or_default();
            // A person's correction does not show which id the account itself uses.
            if !report.set_aside && !circumstances.corrections.contains_key("sku_id") {
                here.add_account(claim);
            }
            let waited = circumstances.told_under.is_some() && (has_moved || report.reason().is_some());
            if (has_moved || !report.set_aside) && !waited {
                here.tellers.push(Teller { claim, is_confined: circumstances.confined_to.is_some(), has_moved });
            }
        }
    }
    let arriving = arrivals.claims().map(|(index, id, claim)| (index, taken.line(id), claim));
    let arriving = arriving.filter(|(_, line, claim)| !line.links.is_empty() && claim.action != Action::Cancel);
    let arriving = arriving.sorted_unstable_by_key(|(index, ..)| *index).collect_vec();
    arriving
        .iter()
        .for_each(|(_, line, claim)| told.entry((&line.id, &claim.event_type)).or_default().add_account(claim));

    let mut marks = HashMap::default();
    for (index, line, claim) in arriving {
        let key = (&line.id, &claim.event_type);
        // Where others stand already it adds no booking, but a new link may show that theirs is a double.
        let is_in_doubt = told[&key].tellers_for(claim).all(|it| it.has_moved)
            || (gives_ids(claim) && newly_linked.contains(&line.id));
        let around = taken.around(line, &claim.entity).filter_map(|other| told.get(&(&other.id, &claim.event_type)));
        match is_in_doubt.then(|| rival(claim, &told[&key], around)).flatten() {
            Some(mark) => _ = marks.insert(index, mark),
            None => {
                let teller = Teller { claim, is_confined: confined_to.is_some(), has_moved: false };
                told.entry(key).or_default().tellers.push(teller);
            }
        }
    }
    marks
}

/// An account that reports on both lines says that they are two products, and so does a catalog that has both.
fn rival<'t, 'l: 't>(
    claim: &Claim,
    here: &Told,
    around: impl Iterator<Item = &'t Told<'l>> + Clone,
) -> Option<ToldUnder> {
    if around.clone().any(|there| there.accounts.iter().any(|account| here.accounts.contains(account))) {
        return None;
    }
    let mut others = around.flat_map(|there| there.tellers_for(claim)).map(|teller| teller.claim);
    let other =
        others.find(|other| other.account() != claim.account() && !(other.is_in_catalog && claim.is_in_catalog))?;
    Some(ToldUnder { sku: other.reported_sku().clone(), entity: other.entity.clone() })
}
