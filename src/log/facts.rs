//! The stored form of a line: for each act that touched it, the reports that the act added or changed.
//!
//! Postcard stores fields and variants by position, so nothing here may change once it is released. These types
//! repeat those of the rules so that the rules can.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{
    inventory::{Action, Booking, Circumstances, Claim, Extras, Line, Moment, Report, Ruled, Slot, Standing, Verdict},
    model::{Corrections, Failure, Id, LineId, Quantity, Reason, RecordRef},
    time::{Day, Instant},
};

/// What one act did to one line.
#[derive(Debug)]
pub struct Facts {
    pub line: LineId,
    pub policy_version: u32,
    /// The line's audit entries in this act, counted from the act's first.
    pub entries: SmallVec<[u32; 4]>,
    pub reports: SmallVec<[(Slot, Report); 2]>,
}

/// Encoded facts, with the keys to store them under.
#[derive(Debug)]
pub struct LineFacts {
    pub key: i64,
    pub is_bundled: bool,
    /// With a line's first facts only, which is enough to find the lines of a SKU.
    pub sku_key: Option<i64>,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    V1 {
        line: (&'a str, &'a str, u64),
        policy_version: u32,
        entries: SmallVec<[u32; 4]>,
        #[serde(borrow)]
        reports: Vec<ReportV1<'a>>,
    },
}

#[derive(Serialize, Deserialize)]
struct ReportV1<'a> {
    slot: u32,
    record: (Id, u32),
    arrival_day: Day,
    /// Node, event type, event id and entity.
    #[serde(borrow)]
    names: [&'a str; 4],
    names_entity: bool,
    action: u8,
    trust: i32,
    quantity: Option<Quantity>,
    moment: Option<MomentV1>,
    #[serde(with = "postcard::fixint::le")]
    fingerprint: u64,
    extras: Option<ExtrasV1<'a>>,
    late: bool,
    set_aside: bool,
    verdict: u8,
    lead: u32,
    against: Option<u32>,
    in_second_pass: bool,
    booking: Option<(Id, u64)>,
    dispute: Option<Id>,
    circumstances: Option<CircumstancesV1>,
}

type MomentV1 = (Instant, Day, Option<i32>);
/// Unit, amount, currency, second pass and fault.
type ExtrasV1<'a> = (&'a str, Option<Quantity>, &'a str, Option<MomentV1>, Option<(u8, &'a str)>);
/// Upload, floor, corrections, the act that corrected it, why it was kept out, and rulings.
type CircumstancesV1 = (Option<u64>, Option<Instant>, Corrections, Option<Id>, Option<u8>, Vec<(Id, RuledV1)>);

#[derive(Serialize, Deserialize)]
enum RuledV1 {
    Books,
    Joins(u32),
    Discarded,
}

// Each is stored as its place in its list.
const ACTIONS: [Action; 3] = [Action::Report, Action::Correct, Action::Cancel];
const VERDICTS: [Verdict; 19] = {
    use Verdict::*;
    [
        Absent,
        Won,
        Joined,
        Redelivered,
        Replaced,
        Cancels,
        Discarded,
        Moved,
        NotAdmitted,
        RepeatedHour,
        ReusedId,
        ContradictsRuling,
        Disagrees,
        Tied,
        Restamped,
        NoCommonNode,
        Late,
        ClosedPeriod,
        DaySkew,
    ]
};
const REASONS: [Reason; 9] = {
    use Reason::*;
    [
        InvalidRecord,
        UnparseableTimestamp,
        UnknownTimezone,
        OffsetZoneMismatch,
        NonexistentLocalTime,
        FutureTimestamp,
        AmbiguousLocalTime,
        MissingSourceNode,
        UnknownEntity,
    ]
};

fn code<T: PartialEq>(list: &[T], value: T) -> u8 {
    list.iter().position(|known| *known == value).expect("every value that can be stored has a code") as u8
}

fn named<T: Copy>(list: &[T], code: u8) -> postcard::Result<T> {
    list.get(usize::from(code)).copied().ok_or(postcard::Error::DeserializeBadEnum)
}

impl<'a> ReportV1<'a> {
    fn of(slot: Slot, report: &'a Report) -> Self {
        let Report { record, arrival_day, claim, late, set_aside, standing, circumstances } = report;
        let Claim { node, event_type, event_id, entity, names_entity, action, trust, quantity, .. } = claim;
        let moment = |Moment { instant, fiscal_day, offset }| (instant, fiscal_day, offset);
        let ruled = |(act, ruled): &(Id, Ruled)| match ruled {
            Ruled::Books => (*act, RuledV1::Books),
            Ruled::Joins(slot) => (*act, RuledV1::Joins(*slot)),
            Ruled::Discarded => (*act, RuledV1::Discarded),
        };
        Self {
            slot,
            record: (record.batch, record.index),
            arrival_day: *arrival_day,
            names: [node, event_type, event_id, entity],
            names_entity: *names_entity,
            action: code(&ACTIONS, *action),
            trust: *trust,
            quantity: *quantity,
            moment: claim.moment.map(moment),
            fingerprint: claim.fingerprint,
            extras: claim.extras.as_deref().map(|Extras { uom, amount, currency, second_pass, fault }| {
                let fault = fault.as_ref().map(|fault| (code(&REASONS, fault.reason), fault.detail.as_str()));
                (uom.as_str(), *amount, currency.as_str(), second_pass.map(moment), fault)
            }),
            late: *late,
            set_aside: *set_aside,
            verdict: code(&VERDICTS, standing.verdict),
            lead: standing.lead,
            against: standing.against,
            in_second_pass: standing.in_second_pass,
            booking: standing.booking.map(|booking| (booking.movement, booking.change)),
            dispute: standing.dispute,
            circumstances: circumstances.as_deref().map(|it| {
                let kept_out = it.kept_out.map(|verdict| code(&VERDICTS, verdict));
                (
                    it.upload,
                    it.floor,
                    it.corrections.clone(),
                    it.corrected_in,
                    kept_out,
                    it.rulings.iter().map(ruled).collect(),
                )
            }),
        }
    }

    fn read(self) -> postcard::Result<(Slot, Report)> {
        let Self { slot, record: (batch, index), arrival_day, names_entity, trust, quantity, fingerprint, .. } = self;
        let Self { late, set_aside, lead, against, in_second_pass, dispute, .. } = self;
        let [node, event_type, event_id, entity] = self.names.map(Into::into);
        let moment = |(instant, fiscal_day, offset)| Moment { instant, fiscal_day, offset };
        let extras = self.extras.map(|(uom, amount, currency, second_pass, fault)| {
            let fault =
                fault.map(|(reason, detail)| Ok(Failure { reason: named(&REASONS, reason)?, detail: detail.into() }));
            let (uom, currency, second_pass) = (uom.into(), currency.into(), second_pass.map(moment));
            Ok(Box::new(Extras { uom, amount, currency, second_pass, fault: fault.transpose()? }))
        });
        let circumstances = self.circumstances.map(|(upload, floor, corrections, corrected_in, kept_out, rulings)| {
            let kept_out = kept_out.map(|verdict| named(&VERDICTS, verdict)).transpose()?;
            let rulings = rulings.into_iter().map(|(act, ruled)| match ruled {
                RuledV1::Books => (act, Ruled::Books),
                RuledV1::Joins(slot) => (act, Ruled::Joins(slot)),
                RuledV1::Discarded => (act, Ruled::Discarded),
            });
            Ok(Box::new(Circumstances {
                upload,
                floor,
                corrections,
                corrected_in,
                kept_out,
                rulings: rulings.collect(),
            }))
        });
        let (action, moment, extras) = (named(&ACTIONS, self.action)?, self.moment.map(moment), extras.transpose()?);
        let claim = Claim {
            node,
            event_type,
            event_id,
            entity,
            names_entity,
            action,
            trust,
            quantity,
            moment,
            fingerprint,
            extras,
        };
        let booking = self.booking.map(|(movement, change)| Booking { movement, change });
        let standing =
            Standing { verdict: named(&VERDICTS, self.verdict)?, lead, against, in_second_pass, booking, dispute };
        let (record, circumstances) = (RecordRef { batch, index }, circumstances.transpose()?);
        Ok((slot, Report { record, arrival_day, claim, late, set_aside, standing, circumstances }))
    }
}

impl Facts {
    /// The facts of these reports of a line.
    pub fn encode(line: &Line, slots: impl IntoIterator<Item = Slot>, entries: SmallVec<[u32; 4]>) -> Vec<u8> {
        let reports: Vec<_> = slots.into_iter().map(|slot| ReportV1::of(slot, line.at(slot))).collect();
        let bytes = Vec::with_capacity(64 + 128 * reports.len());
        let (id, policy_version) = (&line.id, line.policy_version);
        let stored = Stored::V1 { line: (&id.sku, &id.asn, id.stray), policy_version, entries, reports };
        postcard::to_extend(&stored, bytes).expect("facts always serialize")
    }

    pub fn decode(bytes: &[u8]) -> postcard::Result<Self> {
        let Stored::V1 { line: (sku, asn, stray), policy_version, entries, reports } = postcard::from_bytes(bytes)?;
        let reports = reports.into_iter().map(ReportV1::read).collect::<Result<_, _>>()?;
        Ok(Self { line: LineId { stray, ..LineId::new(sku, asn) }, policy_version, entries, reports })
    }

    /// Facts must be added in the order of their acts.
    pub fn add_to(self, line: &mut Line) {
        line.policy_version = self.policy_version;
        for (slot, report) in self.reports {
            match line.reports.get_mut(slot as usize) {
                Some(known) => *known = report,
                None => line.reports.push(report),
            }
        }
    }
}
