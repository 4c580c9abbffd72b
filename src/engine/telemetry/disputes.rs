//! Keeps a reading's dead letter in step with its standing.

use super::Posting;
use crate::{
    log::{Candidate, Dispute, DisputeStatus},
    model::{Id, Name, Reason, Status, Stream, quoted},
    telemetry::{Device, Held, MEASURED_FROM, Reading, Standing, Timeline, job::Change},
};

impl<A> Posting<'_, A> {
    pub fn post_dispute(&mut self, device: &Device, Change { before, after }: &mut Change, timeline: &mut Timeline) {
        let earlier = before.as_ref().and_then(|before| dispute(device, before));
        let mut goes_on = false;
        if let Some(reading) = after.as_mut().filter(|it| it.held().is_some() || it.standing == Standing::Disputed) {
            let held = match reading.standing {
                Standing::Refused => reading.held().cloned(),
                Standing::Disputed => Some(divergence(reading, timeline)),
                _ => None,
            };
            let held = held.map(|held| {
                let same = earlier.as_ref().filter(|earlier| earlier.reason == held.failure.reason);
                goes_on = same.is_some();
                Held { dlq_id: same.map_or_else(|| self.draft.new_dispute_id(), |same| same.id), ..held }.into()
            });
            if reading.standing == Standing::Refused {
                self.timelines.refusals.insert(reading.at);
            }
            timeline.remove(reading);
            reading.extras_mut().held = held;
            timeline.insert(reading.clone());
            if let Some(now) = dispute(device, reading).filter(|now| Some(now) != earlier.as_ref()) {
                self.draft.put_dispute(earlier.as_ref().filter(|_| goes_on), now);
            }
        }
        if let Some(earlier) = earlier.filter(|_| !goes_on) {
            let status =
                if self.ruled_on == Some(earlier.id) { DisputeStatus::Resolved } else { DisputeStatus::Cleared };
            self.draft.put_dispute(Some(&earlier), Dispute { status, ..earlier.clone() });
        }
    }
}

fn divergence(reading: &Reading, timeline: &Timeline) -> Held {
    let rival = timeline.rival(reading).ok().flatten();
    let (counter, stamp) = (reading.counter.unwrap_or_default(), quoted(&reading.local_ts));
    let failure =
        Reason::DupPayloadDivergent.because(format!("cycle {counter} at {stamp} came again with other signals"));
    Held { dlq_id: Id::default(), failure, rival: rival.map(|rival| rival.record) }
}

fn dispute(device: &Device, reading: &Reading) -> Option<Dispute> {
    let Held { dlq_id, failure, rival } = reading.held()?;
    let instant = Some(reading.at).filter(|at| *at >= MEASURED_FROM);
    let candidate = |record, is_held| Candidate {
        record,
        source: device.plant.clone(),
        entity: device.plant.clone(),
        is_held,
        status: if is_held { Status::DeadLettered } else { Status::Resolved },
        event_type: Name::default(),
        trust: None,
        instant,
        possible_instants: Vec::new(),
        offset_s: None,
        fiscal_day: None,
        quantity: None,
        uom: Name::default(),
    };
    Some(Dispute {
        id: *dlq_id,
        stream: Stream::Telemetry,
        reason: failure.reason,
        status: DisputeStatus::Open,
        rule: Name::const_new(if instant.is_some() { "each_cycle_once" } else { "not_admitted" }),
        detail: failure.detail.clone(),
        line: None,
        held_total: None,
        event_type: Name::default(),
        plant_id: device.plant.clone(),
        device_id: device.id.clone(),
        instant_key: instant,
        filed_at: instant.is_none().then_some(reading.at),
        day: reading.received,
        watermark: None,
        partner: Name::default(),
        gap_s: None,
        candidates: [candidate(reading.record, true)].into_iter().chain(rival.map(|it| candidate(it, false))).collect(),
    })
}
