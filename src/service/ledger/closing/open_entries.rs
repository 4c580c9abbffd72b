//! The open dead letters that stand in the way of a close.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    inventory::Verdict,
    log::{Candidate, DisputeStatus},
    model::{Id, Reason, Scope, Stream},
    policy::{Entity, Policy},
    service::{Result, View, access::Caller, triage::dead_letters::DeadLetterFilter},
    store::{self, dead_letters::DeadLetter},
    time::{Day, Instant, SECOND},
};

const AT_ONCE: usize = 2000;
const LISTED: usize = 100;

#[derive(Default)]
pub struct OpenEntries {
    pub by_reason: BTreeMap<Reason, i64>,
    /// Those that have no readable date or entity.
    pub unplaced: u64,
    pub first_ids: Vec<Id>,
}

/// The days that a close would add.
struct Period<'p> {
    policy: &'p Policy,
    name: &'p str,
    entity: &'p Entity,
    through: Day,
    /// When the days before it were closed.
    last_closed_at: Option<Instant>,
}

impl OpenEntries {
    pub async fn find(view: &mut View, caller: &Caller, name: &str, entity: &Entity, through: Day) -> Result<Self> {
        let (mut found, rulebook) = (Self::default(), view.rulebook.clone());
        if entity.closed_through == Some(through) {
            return Ok(found);
        }
        let last_close = rulebook.history.closings().of(name).iter().rfind(|it| it.to > it.from).map(|it| it.version);
        let last_close = store::amendments::acts_of(&mut view.conn, last_close.as_slice()).await?.pop();
        let period =
            Period { policy: &rulebook.policy, name, entity, through, last_closed_at: last_close.map(|it| it.at) };
        let (status, stream) = (Some(DisputeStatus::Open), Some(Stream::Inventory));
        let (open, mut next) = (DeadLetterFilter { status, stream, ..DeadLetterFilter::default() }, Some(1));
        while let Some(first) = next {
            // Whoever closes them, the days hold the same.
            let ids = first..=view.head.disputes;
            let letters = store::dead_letters::list(&mut view.conn, &open, &Scope::ALL, ids, AT_ONCE).await?;
            next = letters.get(AT_ONCE - 1).map(|last| last.dispute.id.0 + 1);
            for DeadLetter { dispute, .. } in letters.iter().filter(|letter| period.may_hold(letter)) {
                *found.by_reason.entry(dispute.reason).or_default() += 1;
                found.unplaced += u64::from(dispute.held().fiscal_day.is_none());
                if found.first_ids.len() < LISTED && dispute.candidates.iter().any(|side| caller.sees(&side.entity)) {
                    found.first_ids.push(dispute.id);
                }
            }
        }
        Ok(found)
    }
}

impl Period<'_> {
    /// An entry of days that are closed already counts too, since a ruling can book it into this period, unless the
    /// last close has accepted it.
    fn may_hold(&self, letter: &DeadLetter) -> bool {
        let was_accepted = self.last_closed_at.is_some_and(|closed_at| letter.opened_at <= closed_at);
        let is_ours = |side: &&Candidate| side.entity == self.name || !self.policy.entities.contains_key(&side.entity);
        letter.dispute.candidates.iter().filter(is_ours).any(|side| {
            let days = self.possible_days(side, letter);
            *days.start() <= self.through && !(was_accepted && Some(*days.end()) <= self.entity.closed_through)
        })
    }

    fn possible_days(&self, side: &Candidate, letter: &DeadLetter) -> RangeInclusive<Day> {
        let day_of = |instant: &Instant| self.entity.zone.day_of(*instant);
        // A posting with nothing to confirm is the only word of a movement that may lie its whole lag earlier.
        let is_alone = letter.dispute.rule == <&str>::from(Verdict::NothingToConfirm);
        let node = self.policy.nodes.get(&side.source).filter(|_| is_alone && side.is_held);
        let lag = node.map_or(0, |node| i64::from(node.posting_lag_s) * SECOND);
        match (&side.possible_instants[..], side.fiscal_day, side.instant) {
            ([], Some(day), Some(instant)) if lag > 0 => day_of(&(instant - lag))..=day,
            ([], Some(day), _) => day..=day,
            // A date alone, and no entity whose zone it could be put in.
            ([], None, Some(start)) if side.offset_s.is_none() => start.utc_day()..=start.utc_day(),
            ([], None, Some(instant)) => day_of(&instant)..=day_of(&instant),
            ([], None, None) => Instant::MIN.utc_day()..=day_of(&letter.changed_at),
            (passes, ..) => day_of(&passes[0])..=day_of(&passes[passes.len() - 1]),
        }
    }
}
