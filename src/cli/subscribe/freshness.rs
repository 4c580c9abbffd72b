//! Tells whether a message has only just reached the broker. MQTT does not say how long one has waited there.
//!
//! So the bridge keeps asking the broker a question that changes nothing. A broker sends all that it holds for as long
//! as there is room for more unacknowledged messages. If its answer comes while there is room, it held nothing more
//! when it was asked, and every later message reached it after that moment.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

pub const QUESTION_PERIOD: Duration = Duration::from_millis(250);
/// The most that an `arrival_ts` can be late by.
const MAX_WAIT: Duration = Duration::from_secs(1);

/// Of one connection.
#[derive(Default)]
pub struct Freshness {
    received: u64,
    acknowledged: u64,
    /// The broker has room for at least this many.
    most_unacknowledged: u64,
    /// When each open question was sent, and how many acknowledgements before it.
    questions: VecDeque<(Instant, u64)>,
    held_nothing_at: Option<Instant>,
}

impl Freshness {
    /// For a session that began at this moment, and so has no backlog.
    pub fn of_new_session(began: Instant) -> Self {
        Self { held_nothing_at: Some(began), ..Self::default() }
    }

    /// Counts a message that has to be acknowledged.
    pub fn received(&mut self) {
        self.received += 1;
        self.most_unacknowledged = self.most_unacknowledged.max(self.received - self.acknowledged);
    }

    pub fn acknowledged(&mut self) {
        self.acknowledged += 1;
    }

    pub fn asked(&mut self, now: Instant) {
        self.questions.push_back((now, self.acknowledged));
    }

    pub fn answered(&mut self) {
        let Some((asked_at, acknowledged)) = self.questions.pop_front() else { return };
        // The margin is for brokers that answer before they have dealt with every acknowledgement.
        if 4 * (self.received - acknowledged) <= 3 * self.most_unacknowledged {
            self.held_nothing_at = Some(asked_at);
        }
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.held_nothing_at.is_some_and(|at| now - at <= MAX_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_not_fresh_until_the_broker_has_room_left() {
        let (mut freshness, start) = (Freshness::default(), Instant::now());
        let mut round = |number: u32, messages: u32| {
            let now = start + QUESTION_PERIOD * number;
            freshness.asked(now);
            (0..messages).for_each(|_| freshness.received());
            freshness.answered();
            (0..messages).for_each(|_| freshness.acknowledged());
            freshness.is_fresh(now)
        };
        assert_eq!([round(0, 20), round(1, 20), round(2, 3)], [false, false, true]);
        // The broker's room is used up again for more than a second.
        assert_eq!([3, 4, 5, 6, 7].map(|number| round(number, 20)), [true, true, true, true, false]);
        assert!(round(8, 0));
    }

    #[test]
    fn nothing_is_fresh_after_the_bridge_stood_still() {
        let start = Instant::now();
        let freshness = Freshness::of_new_session(start);
        assert!(freshness.is_fresh(start + QUESTION_PERIOD) && !freshness.is_fresh(start + 2 * MAX_WAIT));
    }
}
