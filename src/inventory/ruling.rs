//! A person's decision on a dead letter, turned into facts about its reports.

use bigdecimal::{BigDecimal, Zero};
use foldhash::HashSet;
use itertools::Itertools;

use super::{Action, Difference, Line, Report, ReportIndex, Ruled, Slot, Verdict};
use crate::{
    model::{Id, Objection, Quantity, canonical_unit},
    policy::Policy,
};

type Rulings = Vec<(Slot, Ruled)>;

impl Line {
    pub fn enact_all(&mut self, act: Id, rulings: Rulings) {
        for (slot, ruled) in rulings {
            self.enact(slot, act, ruled);
        }
    }

    pub fn enact(&mut self, slot: Slot, act: Id, ruled: Ruled) {
        let report = self.at_mut(slot);
        let (verdict, was_held_back) = (report.verdict(), report.set_aside && report.reason().is_some());
        let circumstances = report.circumstances_mut();
        circumstances.rulings.push((act, ruled));
        let is_dropped = matches!(ruled, Ruled::Discarded | Ruled::Withdrawn);
        if (verdict == Verdict::ClosedPeriod && was_held_back) || (verdict == Verdict::NotAdmitted && is_dropped) {
            circumstances.kept_out = Some(verdict);
        }
        if is_dropped {
            self.set_aside(slot, if ruled == Ruled::Discarded { Verdict::Discarded } else { Verdict::Withdrawn }, None);
            if ruled == Ruled::Withdrawn && !self.at(slot).claim.event_id.is_empty() {
                self.pass_on_event_id(slot);
            }
        } else if was_held_back {
            self.at_mut(slot).set_aside = false;
            self.judge(slot, Verdict::Joined, None);
            if self.at(slot).claim.action != Action::Report && matches!(ruled, Ruled::Books | Ruled::Counts) {
                self.replace_earlier(slot, &mut ReportIndex::default());
            }
        }
    }

    /// A corrected file's row waits for reusing the id of the row that it corrects, until that one is withdrawn.
    fn pass_on_event_id(&mut self, withdrawn: Slot) {
        let waits =
            |report: &Report| report.verdict() == Verdict::ReusedId && report.standing.against == Some(withdrawn);
        let waiting = self.slots().filter(|(_, report)| waits(report)).map(|(slot, _)| slot).collect_vec();
        let Some((&first, others)) = waiting.split_first() else { return };
        let is_unsettled = self.at(first).claim.extras().second_pass.is_some();
        self.at_mut(first).set_aside = false;
        self.judge(first, if is_unsettled { Verdict::RepeatedHour } else { Verdict::Joined }, None);
        others.iter().for_each(|other| self.set_aside(*other, Verdict::ReusedId, Some(first)));
    }

    /// Takes back what one act ruled. False if it ruled nothing here. The line must then be replayed.
    pub fn forget_ruling(&mut self, act: Id) -> bool {
        let is_of_act = |(ruled_in, _): &(Id, Ruled)| *ruled_in == act;
        let ruled = self.reports.iter_mut().filter(|report| report.circumstances().rulings.iter().any(is_of_act));
        let forgotten = ruled.map(|report| {
            let circumstances = report.circumstances_mut();
            if circumstances.rulings.contains(&(act, Ruled::BooksInOpenPeriod)) {
                (circumstances.posted_on, circumstances.difference) = (None, None);
            }
            circumstances.rulings.retain(|ruling| !is_of_act(ruling));
            circumstances.kept_out.take_if(|_| circumstances.rulings.is_empty());
        });
        forgotten.count() > 0
    }

    /// The bookings that a report's dispute stands against, for each of these reports.
    pub fn rivals_of(&self, held: &[Slot]) -> Vec<Slot> {
        let lists = held.iter().unique_by(|slot| self.at(**slot).standing.listed_by.unwrap_or(**slot));
        let rivals = lists.flat_map(|slot| self.counterparts(*slot)).copied().unique();
        rivals.filter(|slot| held.binary_search(slot).is_err()).collect()
    }
}

/// The reports of one dead letter.
pub struct Sides {
    pub held: Vec<Slot>,
    rivals: Vec<Slot>,
    chosen: Option<Slot>,
}

impl Sides {
    pub fn of(line: &Line, dlq_id: Id, report_id: Option<Id>) -> Result<Self, Objection> {
        let held = line.slots().filter(|(_, report)| report.standing.dispute == Some(dlq_id));
        let held: Vec<Slot> = held.map(|(slot, _)| slot).collect();
        if held.is_empty() {
            return Err(Objection::Changed);
        }
        let mut rivals = line.rivals_of(&held);
        let chosen = report_id.map(|id| {
            let not_a_candidate = || Objection::Invalid(format!("report_id: {id} is not a candidate of this entry"));
            let slot = line.slot_of(id).ok_or_else(not_a_candidate)?;
            let report = line.at(slot);
            match report.verdict() {
                _ if held.contains(&slot) || rivals.contains(&slot) => {}
                _ if report.claim.event_type != line.at(held[0]).claim.event_type => return Err(not_a_candidate()),
                // An earlier ruling of the same selection has regrouped the line.
                Verdict::Won if line.reports.iter().any(|it| it.ruled().is_some()) => rivals.push(slot),
                _ if report.ruled().is_some() => return Err(Objection::Changed),
                _ => return Err(not_a_candidate()),
            }
            Ok(slot)
        });
        Ok(Self { chosen: chosen.transpose()?, held, rivals })
    }

    /// In order of slot.
    pub fn all(&self) -> Vec<Slot> {
        self.held.iter().chain(&self.rivals).copied().sorted_unstable().collect()
    }

    pub fn chosen_or_only(&self) -> Result<Slot, Objection> {
        let only = self.held.iter().exactly_one().ok().copied();
        self.chosen.or(only).ok_or_else(|| Objection::Invalid("report_id: name the candidate to correct".into()))
    }

    pub fn discard(&self) -> Rulings {
        self.chosen
            .map_or(self.held.clone(), |chosen| vec![chosen])
            .into_iter()
            .map(|slot| (slot, Ruled::Discarded))
            .collect()
    }

    /// Books the chosen report's side in place of the other.
    pub fn pick_winner(&self, line: &Line) -> Result<Rulings, Objection> {
        let winner = self.chosen.ok_or_else(|| Objection::Invalid("report_id: name the candidate that wins".into()))?;
        let (chosen, is_held) = (line.at(winner), self.held.contains(&winner));
        let is_of_side = |slot: &Slot| line.at(*slot).claim.account() == chosen.claim.account();
        let (side, mut losers): (Vec<_>, Vec<_>) = match is_held {
            true => self.held.iter().copied().partition(is_of_side),
            false => (
                self.rivals.iter().copied().filter(|slot| line.at(*slot).verdict() == Verdict::Won).collect(),
                self.held.clone(),
            ),
        };
        let mut rulings =
            side.iter().map(|slot| Ok((*slot, self.to_book(line, *slot)?))).collect::<Result<Rulings, _>>()?;
        if is_held && !(chosen.set_aside && chosen.claim.action != Action::Report) {
            // What the winner's account has confirmed is no part of what it contests.
            let runs = line.confirmations().into_iter().filter(|(run, _)| is_of_side(&run[0]));
            let agreed: HashSet<Slot> = runs.flat_map(|(_, bookings)| bookings).copied().collect();
            let is_same_movement = |rival: &Report| {
                rival.claim.event_type == chosen.claim.event_type || chosen.verdict() == Verdict::UnknownType
            };
            let is_contested = |slot: &&Slot| {
                !agreed.contains(slot) && !line.at(**slot).set_aside && is_same_movement(line.at(**slot))
            };
            let rivals = self.rivals.iter().filter(is_contested);
            losers.extend(rivals.filter(|slot| !chosen.verdict().is_leftover() || !is_of_side(slot)));
        }
        rulings.extend(losers.into_iter().map(|slot| {
            let loser = line.at(slot);
            let can_join = loser.claim.event_type == chosen.claim.event_type
                && loser.known_moment().is_some()
                && (loser.claim.action == Action::Report || !loser.set_aside);
            (slot, if can_join { Ruled::Joins(winner) } else { Ruled::Discarded })
        }));
        Ok(rulings)
    }

    /// The held reports that tell a movement of their own, and not one that another held account tells too.
    fn own_movements(&self, line: &Line) -> Vec<Slot> {
        let leading = self.held.iter().copied().filter(|slot| !line.at(*slot).standing.follows);
        let accounts = leading.into_group_map_by(|slot| line.at(*slot).claim.account()).into_values();
        let accounts = accounts.sorted_by_key(|slots| (std::cmp::Reverse(line.at(slots[0]).claim.trust), slots[0]));
        accounts
            .unique_by(|slots| (sum(line, slots), canonical_unit(line.at(slots[0]).uom()), line.at(slots[0]).entity()))
            .flatten()
            .collect()
    }

    /// Adds the held reports to what is booked.
    pub fn separate(&self, line: &Line) -> Result<Rulings, Objection> {
        // The booked side is fixed too, or the newly booked one could now put it in doubt.
        let booked = self
            .rivals
            .iter()
            .copied()
            .filter(|slot| line.at(*slot).verdict() == Verdict::Won && line.at(*slot).booked_by_ruling().is_none());
        booked.chain(self.own_movements(line)).map(|slot| Ok((slot, self.to_book(line, slot)?))).collect()
    }

    /// A report that only reuses or mistakes the id of one that is not booked takes its chances in matching.
    fn to_book(&self, line: &Line, slot: Slot) -> Result<Ruled, Objection> {
        check_bookable(line, slot)?;
        let report = line.at(slot);
        let is_about_an_id = matches!(
            report.verdict(),
            Verdict::ReusedId | Verdict::OutOfReach | Verdict::UnknownOriginal | Verdict::SentAgain
        );
        let rival_is_booked = report.standing.against.is_some_and(|rival| line.at(rival).verdict() == Verdict::Won);
        Ok(match report.ruled() {
            Some(Ruled::BooksInOpenPeriod) => Ruled::BooksInOpenPeriod,
            _ if is_about_an_id && !rival_is_booked => Ruled::Counts,
            _ => Ruled::Books,
        })
    }

    /// Books on the first open day what the held reports change, and leaves the closed days as they are.
    pub fn book_in_open_period(&self, line: &mut Line, policy: &Policy) -> Result<Rulings, Objection> {
        let late = self.own_movements(line);
        late.iter().try_for_each(|slot| check_bookable(line, *slot))?;
        let (first, is_closed) =
            (line.at(late[0]), |it: &Report| it.fiscal_day().is_some_and(|day| policy.is_closed(it.entity(), day)));
        // The bookings that the held reports would take the place of, if the days were open.
        let replaced = match first.claim.action != Action::Report && first.set_aside {
            true => line
                .slots()
                .filter(|(_, it)| it.claim.shares_event_id(&first.claim))
                .map(|(slot, _)| slot)
                .collect_vec(),
            false if first.verdict() == Verdict::Restamped || first.verdict() == Verdict::Late => Vec::new(),
            false => {
                let runs = line
                    .confirmations()
                    .into_iter()
                    .filter(|(run, _)| line.at(run[0]).claim.account() == first.claim.account());
                let agreed: HashSet<Slot> = runs.flat_map(|(_, bookings)| bookings).copied().collect();
                let contested = self.rivals.iter().filter(|slot| !agreed.contains(slot) && is_closed(line.at(**slot)));
                contested.copied().filter(|slot| line.at(*slot).claim.event_type == first.claim.event_type).collect()
            }
        };
        let replaced = replaced.into_iter().filter(|slot| line.at(*slot).verdict() == Verdict::Won).collect_vec();
        let closed = replaced.iter().chain(&late).map(|slot| line.at(*slot)).find(|it| is_closed(it));
        let first_open = closed.and_then(|it| Some(policy.entities.get(it.entity())?.closed_through? + 1));
        let first_open = first_open
            .ok_or_else(|| Objection::Invalid("action: nothing of this entry lies in a closed period".into()))?;
        if replaced.is_empty() {
            for slot in &late {
                let posted_on = is_closed(line.at(*slot)).then_some(first_open);
                line.at_mut(*slot).circumstances_mut().posted_on = posted_on;
            }
            return Ok(late.into_iter().map(|slot| (slot, Ruled::BooksInOpenPeriod)).collect());
        }
        let difference = difference(line, &late, &replaced)?;
        let mut rulings: Rulings = late.iter().map(|slot| (*slot, Ruled::Joins(replaced[0]))).collect();
        if !difference.quantity.wide().is_zero()
            || difference.value.as_ref().is_some_and(|(amount, _)| !amount.wide().is_zero())
        {
            let circumstances = line.at_mut(late[0]).circumstances_mut();
            (circumstances.posted_on, circumstances.difference) = (Some(first_open), Some(difference));
            rulings[0].1 = Ruled::BooksInOpenPeriod;
        }
        Ok(rulings)
    }
}

fn sum(line: &Line, slots: &[Slot]) -> BigDecimal {
    slots.iter().map(|slot| line.at(*slot).quantity().wide()).sum()
}

fn difference(line: &Line, late: &[Slot], replaced: &[Slot]) -> Result<Difference, Objection> {
    let (booking, invalid) = (line.at(replaced[0]), |cause: &str| Objection::Invalid(format!("action: {cause}")));
    let told = late.iter().copied().filter(|slot| line.at(*slot).claim.action != Action::Cancel).collect_vec();
    let all = || told.iter().chain(replaced).map(|slot| line.at(*slot));
    if !all().filter(|it| !it.uom().is_empty()).map(|it| canonical_unit(it.uom())).all_equal()
        || !all().map(Report::entity).all_equal()
    {
        return Err(invalid(
            "the unit or the entity differs from the booking's, so there is no one difference to book",
        ));
    }
    let amounts =
        |slots: &[Slot]| slots.iter().map(|slot| Some(line.at(*slot).value().0?.wide())).sum::<Option<BigDecimal>>();
    let amount = amounts(&told).zip(amounts(replaced)).filter(|_| all().map(|it| it.value().1).all_equal());
    Ok(Difference {
        quantity: Quantity::exactly(&(sum(line, &told) - sum(line, replaced)))
            .ok_or_else(|| invalid("the difference needs more than 28 digits"))?,
        value: amount.and_then(|(told, booked)| Some((Quantity::exactly(&(told - booked))?, booking.value().1.into()))),
        moment: booking.moment().unwrap_or_default(),
        entity: booking.entity().clone(),
        uom: booking.uom().clone(),
    })
}

fn check_bookable(line: &Line, slot: Slot) -> Result<(), Objection> {
    let report = line.at(slot);
    if report.claim.fault().is_none() && (report.known_moment().is_some() || report.claim.action == Action::Cancel) {
        return Ok(());
    }
    Err(Objection::Invalid(format!(
        "action: report {} cannot be booked as it stands; correct its fields or discard it",
        report.id()
    )))
}
