//! Running counts by day, so that totals, summaries and signals never scan the records.

use bigdecimal::{BigDecimal, Zero};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{BreakPlace, Heading, Side};
use crate::{
    inventory::BreakKind,
    model::{Name, Quantity, Status, Stream},
    time::{Day, Instant},
};

/// Two sources in alphabetical order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pair(pub Name, pub Name);

impl Pair {
    pub fn of(one: &Name, other: &Name) -> Self {
        if one <= other { Self(one.clone(), other.clone()) } else { Self(other.clone(), one.clone()) }
    }
}

/// What is counted. Stored by position, so new variants go last.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(Metric), derive(strum::IntoStaticStr, strum::EnumIter), strum(serialize_all = "snake_case"))]
pub enum Counter {
    /// Movements and their quantity, by fiscal day.
    Booked {
        event_type: Name,
        uom: Name,
    },
    /// Open dead letters and their held quantity, by fiscal day.
    Disputed {
        event_type: Name,
        uom: Name,
    },
    /// Records by their present status, by the UTC day on which they arrived.
    Received {
        stream: Stream,
        source: Name,
        status: Status,
    },
    /// Batches that were refused whole, by the UTC day on which they arrived.
    Refused {
        stream: Stream,
        actor: Name,
        http_status: u16,
    },
    /// Those whose records are all of one entity.
    DeadLetters(Heading),
    /// Those whose records are of several entities.
    SharedDeadLetters(Heading, Vec<Side>),
    /// Both kinds again, under no entity, which makes far fewer rows.
    AllDeadLetters(Heading),
    /// Bookings that still stand, with their winner's name as the entity.
    Standing {
        stretch: u64,
    },
    /// Reports that were measured against another node's.
    Compared {
        pair: Pair,
        receipts: bool,
    },
    /// Receipts that two nodes put on adjacent local days.
    AcrossMidnight {
        pair: Pair,
        utc_hour: u8,
    },
    /// Lines whose dispatch and receipt have impossible local days.
    LocalDaySkew {
        pair: Pair,
        asn_id: Name,
    },
    TroubledKey {
        sku_id: Name,
        asn_id: Name,
        event_type: Name,
        held: i64,
        reports: i64,
    },
    /// Refused batches of a sender that posts for several entities.
    SharedRefused {
        stream: Stream,
        actor: Name,
        http_status: u16,
        entities: Vec<Name>,
    },
    /// Breaks that nobody has accepted, due or not, by the fiscal day that they date from.
    Unconfirmed(BreakPlace),
    OverReceived(BreakPlace),
    InTransit(BreakPlace),
    OverInvoiced(BreakPlace),
    AcceptedBreaks(BreakKind, BreakPlace),
    /// The open ones again, wherever their bookings are, which makes far fewer rows for a summary to add up.
    OpenBreaks {
        kind: BreakKind,
        node: Name,
        hour: Option<Instant>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TallyKey {
    pub day: Day,
    /// The receiving entity or the plant; empty if there is none.
    pub entity: Name,
    pub counter: Counter,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum {
    pub count: i64,
    pub quantity: BigDecimal,
}

impl Sum {
    pub fn negated(&self) -> Self {
        Self { count: -self.count, quantity: -&self.quantity }
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        if !other.quantity.is_zero() {
            self.quantity += &other.quantity;
        }
    }
}

#[derive(Debug, Default)]
pub struct Tallies(HashMap<TallyKey, Sum>);

impl Tallies {
    /// Stored with what `encode` gives.
    pub const FORMAT: i16 = 1;

    pub fn count(&mut self, day: Day, entity: &str, counter: Counter, count: i64) {
        self.at(day, entity, counter).count += count;
    }

    /// `sign` is 1 to add one of this quantity, and -1 to take it away.
    pub fn sum(&mut self, day: Day, entity: &str, counter: Counter, sign: i64, quantity: Quantity) {
        let sum = self.at(day, entity, counter);
        sum.count += sign;
        sum.quantity += if sign < 0 { quantity.negated() } else { quantity }.wide();
    }

    fn at(&mut self, day: Day, entity: &str, counter: Counter) -> &mut Sum {
        self.0.entry(TallyKey { day, entity: entity.into(), counter }).or_default()
    }

    pub fn merge(&mut self, other: impl IntoIterator<Item = (TallyKey, Sum)>) {
        for (key, sum) in other {
            self.0.entry(key).or_default().add(&sum);
        }
    }

    /// Those that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&TallyKey, &Sum)> {
        self.0.iter().filter(|(_, sum)| sum.count != 0 || !sum.quantity.is_zero())
    }

    pub fn absorb(&mut self, other: Self) {
        if self.0.is_empty() { *self = other } else { self.merge(other.0) }
    }

    /// `None` if there is nothing to store.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let spell = |sum: &Sum| (!sum.quantity.is_zero()).then(|| sum.quantity.to_plain_string());
        let rows: Vec<_> = self.iter().map(|(key, sum)| (key, sum.count, spell(sum))).collect();
        (!rows.is_empty()).then(|| postcard::to_stdvec(&rows).expect("tallies always serialize"))
    }

    pub fn merge_encoded(&mut self, bytes: &[u8], format: i16) -> anyhow::Result<()> {
        anyhow::ensure!(format == Self::FORMAT, "counts are stored in format {format}, which this release cannot read");
        for (key, count, quantity) in postcard::from_bytes::<Vec<(TallyKey, i64, Option<&str>)>>(bytes)? {
            let quantity = quantity.map(str::parse).transpose()?.unwrap_or_default();
            self.merge([(key, Sum { count, quantity })]);
        }
        Ok(())
    }
}
