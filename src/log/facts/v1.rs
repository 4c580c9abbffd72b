//! A report as 0.1.0 stored it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ACTIONS, REASONS, StoredMoment, StoredRuled, VERDICTS, moment, named};
use crate::{
    inventory::{Booking, Circumstances, Claim, Extras, Report, Ruled, Slot, Standing},
    model::{Corrections, Failure, Id, LineId, Quantity, RecordRef},
    time::{Day, Instant},
};

#[derive(Serialize, Deserialize)]
pub struct ReportV1<'a> {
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
    moment: Option<StoredMoment>,
    #[serde(with = "postcard::fixint::le")]
    fingerprint: u64,
    extras: Option<ExtrasV1<'a>>,
    /// Lateness is now worked out from the order of arrival.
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

/// Unit, amount, currency, second pass and fault.
type ExtrasV1<'a> = (&'a str, Option<Quantity>, &'a str, Option<StoredMoment>, Option<(u8, &'a str)>);
/// Upload, floor, corrections, the act that corrected it, why it was kept out, and rulings.
type CircumstancesV1 = (Option<u64>, Option<Instant>, Corrections, Option<Id>, Option<u8>, Vec<(Id, StoredRuled)>);

impl ReportV1<'_> {
    pub fn read(self, line: &LineId) -> postcard::Result<(Slot, Report)> {
        let Self { slot, record: (batch, index), arrival_day, names_entity, trust, quantity, fingerprint, .. } = self;
        let Self { set_aside, lead, against, in_second_pass, dispute, .. } = self;
        let [node, event_type, event_id, entity] = self.names.map(Into::into);
        let extras = self.extras.map(|(uom, amount, currency, second_pass, fault)| {
            let fault =
                fault.map(|(reason, detail)| Ok(Failure { reason: named(&REASONS, reason)?, detail: detail.into() }));
            let (uom, currency, second_pass) = (uom.into(), currency.into(), second_pass.map(moment));
            Ok(Arc::new(Extras { uom, amount, currency, second_pass, fault: fault.transpose()?, ..Extras::default() }))
        });
        let circumstances = self.circumstances.map(|(upload, floor, corrections, corrected_in, kept_out, rulings)| {
            let kept_out = kept_out.map(|verdict| named(&VERDICTS, verdict)).transpose()?;
            let rulings = rulings.into_iter().map(|(act, ruled)| (act, ruled.read())).collect();
            Ok(Arc::new(Circumstances {
                upload,
                floor,
                corrections,
                corrected_in,
                kept_out,
                rulings,
                ..Circumstances::default()
            }))
        });
        let (action, moment, extras) = (named(&ACTIONS, self.action)?, self.moment.map(moment), extras.transpose()?);
        let (sku, asn) = (line.sku.clone(), line.asn.clone());
        let claim = Claim {
            sku,
            asn,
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
            ..Claim::default()
        };
        let booking = self.booking.map(|(movement, change)| Booking { movement, change, has_details: false });
        let verdict = named(&VERDICTS, self.verdict)?;
        let standing = Standing { verdict, lead, against, in_second_pass, booking, dispute, ..Standing::default() };
        let (record, circumstances) = (RecordRef { batch, index }, circumstances.transpose()?);
        Ok((slot, Report { record, arrival_day, claim, set_aside, standing, circumstances, ..Report::default() }))
    }
}

/// Renumbers one spelling's reports to the slots that they have among all spellings, of which `taken` are in use.
pub fn join(reports: &mut [(Slot, Report)], slots: &mut Vec<Slot>, taken: usize) {
    let new = reports.iter().filter(|(slot, _)| *slot as usize >= slots.len()).count();
    slots.extend((taken as Slot..).take(new));
    let renumber = |slot: &mut Slot| *slot = slots.get(*slot as usize).copied().unwrap_or(*slot);
    for (slot, report) in reports {
        [slot, &mut report.standing.lead].into_iter().chain(&mut report.standing.against).for_each(renumber);
        if report.ruled().is_some() {
            for (_, ruled) in &mut report.circumstances_mut().rulings {
                if let Ruled::Joins(winner) = ruled {
                    renumber(winner);
                }
            }
        }
    }
}
