//! A report as it is stored since 0.2.0.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ACTIONS, REASONS, StoredMoment, StoredRuled, VERDICTS, code, moment, named};
use crate::{
    inventory::{
        Booking, Circumstances, Claim, Difference, Extras, Moment, Report, Reported, Slot, Standing, ToldUnder, Twin,
    },
    model::{Corrections, Failure, Id, LineId, Name, Quantity, RecordRef},
    time::{Day, Instant},
};

#[derive(Serialize, Deserialize)]
pub struct ReportV2<'a> {
    slot: u32,
    record: (Id, u32),
    arrival_day: Day,
    /// The SKU and the ASN, unless they are spelt as the line's are. Node, event type, event id and entity.
    #[serde(borrow)]
    names: [&'a str; 6],
    /// From the lowest bit: names its entity, is in the catalog, only confirms, set aside, follows, in the second
    /// pass, and its booking has details.
    flags: u8,
    action: u8,
    trust: i32,
    lag_s: u32,
    quantity: Option<Quantity>,
    moment: Option<StoredMoment>,
    #[serde(with = "postcard::fixint::le")]
    fingerprint: u64,
    extras: Option<Box<ExtrasV2<'a>>>,
    verdict: u8,
    lead: u32,
    against: Option<u32>,
    listed_by: Option<u32>,
    counterparts: Box<[u32]>,
    booking: Option<(Id, u64)>,
    shared_value: Option<(Quantity, &'a str)>,
    dispute: Option<Id>,
    circumstances: Option<Box<CircumstancesV2>>,
}

#[derive(Serialize, Deserialize)]
struct ExtrasV2<'a> {
    /// Unit, currency, lot, serial, location, place, document, next event id and other SKUs.
    #[serde(borrow)]
    names: [&'a str; 9],
    amount: Option<Quantity>,
    second_pass: Option<StoredMoment>,
    fault: Option<(u8, &'a str)>,
    /// SKU, quantity and unit.
    reported: Option<(&'a str, Option<Quantity>, &'a str)>,
    unread: Vec<(Name, u32)>,
    is_skipped: bool,
}

#[derive(Serialize, Deserialize)]
struct CircumstancesV2 {
    upload: Option<u64>,
    floor: Option<Instant>,
    confined_to: Option<Vec<Name>>,
    corrections: Corrections,
    corrected_in: Option<Id>,
    kept_out: Option<u8>,
    rulings: Vec<(Id, StoredRuled)>,
    posted_on: Option<Day>,
    difference: Option<DifferenceV2>,
    accepted_breaks: Vec<(Id, u64)>,
    covers: Vec<Id>,
    stays_beside: Vec<Id>,
    /// SKU and entity.
    told_under: Option<(Name, Name, (Name, Name))>,
    /// Columns and turn.
    twin: (Vec<Name>, u32),
}

/// Quantity, value, moment, entity and unit.
type DifferenceV2 = (Quantity, Option<(Quantity, Name)>, StoredMoment, Name, Name);

fn stored(Moment { instant, fiscal_day, offset }: Moment) -> StoredMoment {
    (instant, fiscal_day, offset)
}

impl<'a> ReportV2<'a> {
    pub fn of(line: &LineId, slot: Slot, report: &'a Report) -> Self {
        let Report { record, arrival_day, claim, set_aside, standing, counterparts, shared_value, circumstances } =
            report;
        let Standing { verdict, lead, against, listed_by, follows, in_second_pass, booking, dispute } = *standing;
        let unless = |usual: &Name, own: &'a Name| if own == usual { "" } else { own.as_str() };
        let has_details = booking.is_some_and(|booking| booking.has_details);
        let flags = [
            claim.names_entity,
            claim.is_in_catalog,
            claim.only_confirms,
            *set_aside,
            follows,
            in_second_pass,
            has_details,
        ];
        Self {
            slot,
            record: (record.batch, record.index),
            arrival_day: *arrival_day,
            names: [
                unless(&line.sku, &claim.sku),
                unless(&line.asn, &claim.asn),
                &claim.node,
                &claim.event_type,
                &claim.event_id,
                &claim.entity,
            ],
            flags: flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag)),
            action: code(&ACTIONS, claim.action),
            trust: claim.trust,
            lag_s: claim.lag_s,
            quantity: claim.quantity,
            moment: claim.moment.map(stored),
            fingerprint: claim.fingerprint,
            extras: claim.extras.as_deref().map(|extras| ExtrasV2::of(extras).into()),
            verdict: code(&VERDICTS, verdict),
            lead,
            against,
            listed_by,
            counterparts: counterparts.clone(),
            booking: booking.map(|booking| (booking.movement, booking.change)),
            shared_value: shared_value.as_deref().map(|(amount, currency)| (*amount, currency.as_str())),
            dispute,
            circumstances: circumstances.as_deref().map(|it| CircumstancesV2::of(it).into()),
        }
    }

    pub fn read(self, line: &LineId) -> postcard::Result<(Slot, Report)> {
        let Self { slot, record: (batch, index), arrival_day, trust, lag_s, quantity, fingerprint, .. } = self;
        let Self { lead, against, listed_by, counterparts, dispute, .. } = self;
        let [sku, asn, node, event_type, event_id, entity] = self.names.map(Name::from);
        let [sku, asn] =
            [(sku, &line.sku), (asn, &line.asn)].map(|(own, usual)| if own.is_empty() { usual.clone() } else { own });
        let [names_entity, is_in_catalog, only_confirms, set_aside, follows, in_second_pass, has_details] =
            std::array::from_fn(|bit| self.flags >> bit & 1 == 1);
        let (action, moment) = (named(&ACTIONS, self.action)?, self.moment.map(moment));
        let extras = self.extras.map(|extras| extras.read().map(Arc::new)).transpose()?;
        let claim = Claim {
            sku,
            asn,
            is_in_catalog,
            node,
            event_type,
            event_id,
            entity,
            names_entity,
            action,
            trust,
            lag_s,
            only_confirms,
            quantity,
            moment,
            fingerprint,
            extras,
        };
        let booking = self.booking.map(|(movement, change)| Booking { movement, change, has_details });
        let standing = Standing {
            verdict: named(&VERDICTS, self.verdict)?,
            lead,
            against,
            listed_by,
            follows,
            in_second_pass,
            booking,
            dispute,
        };
        let shared_value = self.shared_value.map(|(amount, currency)| Box::new((amount, currency.into())));
        let circumstances = self.circumstances.map(|it| it.read().map(Arc::new)).transpose()?;
        Ok((
            slot,
            Report {
                record: RecordRef { batch, index },
                arrival_day,
                claim,
                set_aside,
                standing,
                counterparts,
                shared_value,
                circumstances,
            },
        ))
    }
}

impl<'a> ExtrasV2<'a> {
    fn of(extras: &'a Extras) -> Self {
        let Extras {
            uom,
            amount,
            currency,
            second_pass,
            fault,
            lot,
            serial,
            location,
            place,
            document,
            next_event_id,
            other_skus,
            reported,
            unread,
            is_skipped,
        } = extras;
        Self {
            names: [uom, currency, lot, serial, location, place, document, next_event_id, other_skus],
            amount: *amount,
            second_pass: second_pass.map(stored),
            fault: fault.as_ref().map(|fault| (code(&REASONS, fault.reason), fault.detail.as_str())),
            reported: reported.as_ref().map(|it| (it.sku.as_str(), it.quantity, it.uom.as_str())),
            unread: unread.clone(),
            is_skipped: *is_skipped,
        }
    }

    fn read(self) -> postcard::Result<Extras> {
        let Self { names, amount, second_pass, fault, reported, unread, is_skipped } = self;
        let [uom, currency, lot, serial, location, place, document, next_event_id, other_skus] = names.map(Name::from);
        let fault =
            fault.map(|(reason, detail)| Ok(Failure { reason: named(&REASONS, reason)?, detail: detail.into() }));
        let (fault, second_pass) = (fault.transpose()?, second_pass.map(moment));
        let reported = reported.map(|(sku, quantity, uom)| Reported { sku: sku.into(), quantity, uom: uom.into() });
        Ok(Extras {
            uom,
            amount,
            currency,
            second_pass,
            fault,
            lot,
            serial,
            location,
            place,
            document,
            next_event_id,
            other_skus,
            reported,
            unread,
            is_skipped,
        })
    }
}

impl CircumstancesV2 {
    fn of(circumstances: &Circumstances) -> Self {
        let Circumstances {
            upload,
            floor,
            confined_to,
            corrections,
            corrected_in,
            kept_out,
            rulings,
            posted_on,
            difference,
            accepted_breaks,
            covers,
            stays_beside,
            told_under,
            twin,
        } = circumstances.clone();
        let kept_out = kept_out.map(|verdict| code(&VERDICTS, verdict));
        let rulings = rulings.into_iter().map(|(act, ruled)| (act, StoredRuled::of(ruled))).collect();
        let difference = difference.map(|it| (it.quantity, it.value, stored(it.moment), it.entity, it.uom));
        Self {
            upload,
            floor,
            confined_to,
            corrections,
            corrected_in,
            kept_out,
            rulings,
            posted_on,
            difference,
            accepted_breaks,
            covers,
            stays_beside,
            told_under: told_under.map(|it| (it.sku, it.entity, it.account)),
            twin: (twin.columns, twin.turn),
        }
    }

    fn read(self) -> postcard::Result<Circumstances> {
        let Self {
            upload,
            floor,
            confined_to,
            corrections,
            corrected_in,
            kept_out,
            rulings,
            posted_on,
            difference,
            accepted_breaks,
            covers,
            stays_beside,
            told_under,
            twin: (columns, turn),
        } = self;
        let kept_out = kept_out.map(|verdict| named(&VERDICTS, verdict)).transpose()?;
        let rulings = rulings.into_iter().map(|(act, ruled)| (act, ruled.read())).collect();
        let difference = difference.map(|(quantity, value, at, entity, uom)| Difference {
            quantity,
            value,
            moment: moment(at),
            entity,
            uom,
        });
        Ok(Circumstances {
            upload,
            floor,
            confined_to,
            corrections,
            corrected_in,
            kept_out,
            rulings,
            posted_on,
            difference,
            accepted_breaks,
            covers,
            stays_beside,
            told_under: told_under.map(|(sku, entity, account)| ToldUnder { sku, entity, account }),
            twin: Twin { columns, turn },
        })
    }
}
