//! Why a line's reports were booked or not, in the facts that decided it.

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    inventory::{Line, Report, Ruled, Slot, Verdict},
    log::Act,
    model::{Decision, Id, LineId, Name, Quantity, RecordRef},
    policy::Rulebook,
    service::{Result, View, access::Caller, triage::dead_letters::text},
    store,
};

/// A fact costs a pass over its line. The steps' facts and the bookings' each stop after this many reports passed.
const MAX_WORK: usize = 2_000_000;
const MAX_CONFIRMATIONS: usize = 100;

/// Why one movement is booked as it is now.
#[derive(Serialize, ToSchema)]
pub struct BookingReason {
    pub movement_id: Id,
    #[schema(example = "trust 35 for dispatch against 30")]
    pub deciding_fact: Option<String>,
    /// The first 100 reports of other accounts that confirm it.
    pub confirmed_by: Vec<Confirmation>,
}

#[derive(Serialize, ToSchema)]
pub struct Confirmation {
    pub report_id: Id,
    pub source_node: String,
    pub quantity: Quantity,
    pub uom: Option<String>,
}

#[derive(Default)]
pub struct Reasons {
    /// As things stood after each act, for the reports that it changed.
    pub of_steps: HashMap<(Id, RecordRef), String>,
    pub of_bookings: Vec<BookingReason>,
}

/// A deciding fact that still names acts by their numbers.
struct Fact {
    text: String,
    ruling: Option<(Id, Ruled)>,
    /// Ranks that the policy no longer gives, each with its node and the act that gave it.
    kept_ranks: Vec<(Name, i32, Id)>,
}

/// A line, act by act.
struct Replay<'r> {
    line: Line,
    rulebook: &'r Rulebook,
    caller: &'r Caller,
    /// Each report's rank, and the act that gave it.
    ranks: HashMap<RecordRef, (i32, Id)>,
    work: usize,
}

impl Replay<'_> {
    fn sees(&self, report: &Report) -> bool {
        self.caller.sees(&report.claim.entity)
    }

    fn fact(&mut self, slot: Slot) -> Option<Fact> {
        self.work += self.line.reports.len();
        let report = Some(self.line.at(slot)).filter(|report| self.work <= MAX_WORK && self.sees(report))?;
        let settings = self.rulebook.history.settings(self.line.policy_version);
        let text = self.line.deciding_fact(slot, settings, |other| self.sees(other))?;
        let is_decisive = |(_, ruled): &(Id, Ruled)| !matches!(ruled, Ruled::Counts | Ruled::Withdrawn);
        let ruling = report.circumstances().rulings.last().copied().filter(is_decisive);
        let is_by_rank = ruling.is_none() && report.verdict() == Verdict::Won;
        Some(Fact { text, ruling, kept_ranks: if is_by_rank { self.kept_ranks(report) } else { Vec::new() } })
    }

    fn kept_ranks(&self, winner: &Report) -> Vec<(Name, i32, Id)> {
        let is_ranked = |it: &&Report| self.sees(it) && !it.set_aside && it.claim.event_type == winner.claim.event_type;
        let ranked = self.line.reports.iter().filter(is_ranked).unique_by(|it| (&it.claim.node, it.claim.trust));
        let ranked = ranked.collect_vec();
        let kept = ranked.iter().filter(|_| ranked.len() > 1).filter_map(|Report { claim, record, .. }| {
            let now = self.rulebook.policy.nodes.get(&claim.node).map(|node| node.trust_for(&claim.event_type));
            let (rank, act) = *self.ranks.get(record).filter(|(rank, _)| Some(*rank) != now)?;
            Some((claim.node.clone(), rank, act))
        });
        kept.collect()
    }

    fn confirmations(&self) -> HashMap<Slot, Vec<Confirmation>> {
        let mut by_booking: HashMap<Slot, Vec<Confirmation>> = HashMap::default();
        for (run, bookings) in self.line.confirmations() {
            let run = run.into_iter().map(|slot| self.line.at(slot)).filter(|it| self.sees(it)).collect_vec();
            for booking in bookings {
                let listed = by_booking.entry(*booking).or_default();
                listed.extend(run.iter().take(MAX_CONFIRMATIONS - listed.len()).map(|report| Confirmation {
                    report_id: report.id(),
                    source_node: report.claim.node.to_string(),
                    quantity: report.quantity(),
                    uom: text(report.uom()),
                }));
            }
        }
        by_booking
    }
}

impl Fact {
    fn acts(&self) -> impl Iterator<Item = Id> {
        self.ruling.iter().map(|(act, _)| *act).chain(self.kept_ranks.iter().map(|(.., act)| *act))
    }

    /// `version` is that of the policy in force. A rank is called kept only if an earlier one gave it.
    fn in_words(self, acts: &HashMap<Id, Act>, version: u32) -> String {
        if let Some((number, ruled)) = self.ruling
            && let Some(act) = acts.get(&number)
            && let Some(ruling) = act.action.ruling()
        {
            let did = match ruled {
                Ruled::Books if ruling.action == Decision::PickWinner => "picked",
                Ruled::Books => "booked",
                Ruled::BooksInOpenPeriod => "booked in the open period",
                Ruled::Joins(_) => "overruled",
                _ => "discarded",
            };
            return match &ruling.proposed_by {
                Some(proposer) => format!("{did} by {proposer}, approved by {}, in ruling {number}", act.actor),
                None => format!("{did} by {} in ruling {number}", act.actor),
            };
        }
        let kept = self.kept_ranks.iter().filter_map(|(node, rank, act)| {
            let given_by = Some(acts.get(act)?.policy_version).filter(|given_by| *given_by < version)?;
            Some(format!("{node} kept rank {rank} from policy version {given_by}"))
        });
        [self.text.clone()].into_iter().chain(kept).join("; ")
    }
}

impl View {
    /// On a very long line only some get a fact, and `first` does before the other bookings.
    pub async fn reasons(&mut self, caller: &Caller, id: &LineId, first: Option<Id>) -> Result<Reasons> {
        let (rulebook, keys, mut steps) = (self.rulebook.clone(), [id.key()], Vec::new());
        let line = Line::new(id.clone());
        let mut replay = Replay { line, rulebook: &rulebook, caller, ranks: HashMap::default(), work: 0 };
        let follow = store::lines::each_fact(&mut self.conn, &keys, self.head.seq, |act, facts| {
            if facts.line != *id {
                return;
            }
            let changed = facts.reports.iter().map(|(_, report)| (report.record, report.claim.trust)).collect_vec();
            facts.add_to(&mut replay.line);
            for &(record, rank) in &changed {
                let known = replay.ranks.entry(record).or_insert((rank, act));
                if known.0 != rank {
                    *known = (rank, act);
                }
            }
            for (record, _) in changed {
                let slot = replay.line.slot_of(record.id());
                steps.extend(slot.and_then(|slot| replay.fact(slot)).map(|fact| ((act, record), fact)));
            }
        });
        follow.await?;

        replay.work = 0;
        let booked = replay.line.slots().filter(|(_, report)| caller.sees(report.entity()));
        let booked = booked.filter_map(|(slot, report)| Some((report.standing.booking?.movement, slot)));
        let booked = booked.sorted_by_key(|(movement, _)| Some(*movement) != first).collect_vec();
        let booked = booked.into_iter().map(|(movement, slot)| (movement, slot, replay.fact(slot)));
        let booked = booked.sorted_by_key(|(movement, ..)| *movement).collect_vec();

        let facts = steps.iter().map(|(_, fact)| fact).chain(booked.iter().filter_map(|(.., fact)| fact.as_ref()));
        let numbers = facts.flat_map(Fact::acts).chain(steps.iter().map(|((act, _), _)| *act)).unique().collect_vec();
        let acts = store::log::acts(&mut self.conn, &numbers).await?;
        let acts: HashMap<Id, Act> = acts.into_iter().map(|act| (act.act, act)).collect();
        let of_steps = steps.into_iter().map(|((act, record), fact)| {
            ((act, record), fact.in_words(&acts, acts.get(&act).map_or(0, |act| act.policy_version)))
        });
        let mut confirmations = replay.confirmations();
        let of_bookings = booked.into_iter().map(|(movement_id, slot, fact)| BookingReason {
            movement_id,
            deciding_fact: fact.map(|fact| fact.in_words(&acts, rulebook.policy.version)),
            confirmed_by: confirmations.remove(&slot).unwrap_or_default(),
        });
        Ok(Reasons { of_steps: of_steps.collect(), of_bookings: of_bookings.collect() })
    }
}
