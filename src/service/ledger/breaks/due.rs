//! When what is merely on its way becomes a break. Today's policy says so, for old lines too.

use crate::{
    inventory::{Break, BreakKind},
    log::{Counter, TallyKey},
    policy::{LineSettings, Policy, Rulebook},
    service::now,
    time::{Day, HOUR, Instant, SECOND},
};

pub struct Deadlines<'r> {
    policy: &'r Policy,
    settings: &'r LineSettings,
    now: Instant,
}

impl<'r> Deadlines<'r> {
    pub fn now(Rulebook { policy, history }: &'r Rulebook) -> Self {
        Self { policy, settings: history.settings(policy.version), now: now() }
    }

    /// In the entity's fiscal days.
    pub fn age(&self, entity: &str, day: Day) -> i32 {
        self.policy.entities.get(entity).map_or(self.now.utc_day(), |entity| entity.zone.day_of(self.now)) - day
    }

    fn has_passed(&self, kind: BreakKind, entity: &str, node: &str, day: Day, last_at: Option<Instant>) -> bool {
        let lag = self.policy.nodes.get(node).map_or(0, |node| i64::from(node.posting_lag_s) * SECOND);
        match kind {
            BreakKind::Unconfirmed => last_at.is_none_or(|at| at + lag < self.now),
            BreakKind::ShortReceived => i64::from(self.age(entity, day)) > self.settings.max_transit_days(entity),
            BreakKind::OverReceived | BreakKind::OverInvoiced => true,
        }
    }

    pub fn is_due(&self, found: &Break) -> bool {
        self.has_passed(found.kind, found.booking.entity(), found.node, found.day(), found.last_at)
    }

    /// Whether any of the breaks that are counted here can be due.
    pub fn may_be_due(&self, key: &TallyKey) -> bool {
        key.counter.breaks().is_some_and(|(kind, it)| self.has_passed(kind, &key.entity, &it.node, key.day, it.hour))
    }

    /// Whether all the open breaks of this kind that are counted here are. A count knows only the hour in which a lag began.
    pub fn are_all_due(&self, key: &TallyKey, of_kind: BreakKind) -> bool {
        let Counter::OpenBreaks { kind, node, hour } = &key.counter else { return false };
        *kind == of_kind && self.has_passed(of_kind, &key.entity, node, key.day, hour.map(|hour| hour + HOUR))
    }

    /// No break of a later day is at least this old, in any zone.
    pub fn last_day_aged(&self, days: i64) -> Day {
        let earliest = Instant::MIN.utc_day();
        (self.now.utc_day() + 1 - days.min(1_000_000) as i32).max(earliest)
    }

    /// No break of this kind and a later day is due, so what is still on its way is never read.
    pub fn last_day(&self, kind: BreakKind) -> Day {
        let waits = self.policy.entities.keys().map(|entity| self.settings.max_transit_days(entity));
        match kind {
            BreakKind::ShortReceived => {
                self.last_day_aged(waits.chain([self.settings.max_transit_days("")]).min().unwrap_or(0))
            }
            _ => Instant::MAX.utc_day(),
        }
    }
}
