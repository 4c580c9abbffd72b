mod passes;
mod records;
mod reports;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use serde::Serialize;
use serde_json::json;

use super::Posting;
use crate::{
    intake::Body,
    log::{Action, BatchInfo, Counts, Dispute, DisputeStatus, Draft, Entry, Head},
    model::{Id, TELEMETRY},
    policy::{Document, Policy},
    simulation::plants,
    telemetry::{
        reports::{Report, Trace},
        *,
    },
    time::{Instant, ZoneRules},
};

impl LineBuffer {
    fn versions(&self, device: &Device, spans: &[Span]) -> Versions {
        let mut versions = Versions::default();
        self.load(device, spans, &mut versions).unwrap();
        versions
    }
}

impl Archive for LineBuffer {
    async fn latest(&mut self, devices: &[&Device]) -> anyhow::Result<Vec<Option<Instant>>> {
        Ok(devices.iter().map(|device| LineBuffer::latest(self, device)).collect())
    }

    async fn load(&mut self, wanted: &[(&Device, &[Span])]) -> anyhow::Result<Vec<Versions>> {
        Ok(wanted.iter().map(|(device, spans)| self.versions(device, spans)).collect())
    }

    fn append(&mut self, device: &Device, lines: &str) {
        self.add(device, lines);
    }
}

/// The rules with a log and an archive in memory.
struct Bench {
    policy: Policy,
    head: Head,
    timelines: Timelines,
    memory: LineBuffer,
    entries: Vec<Entry>,
    disputes: BTreeMap<Id, Dispute>,
}

fn at(text: &str) -> Instant {
    text.parse().unwrap()
}

impl Bench {
    /// One plant, `p`, with three shifts and these settings.
    fn new(zone: &str, settings: serde_json::Value) -> Self {
        let mut plant = json!({"timezone": zone, "shifts": plants::policy()["berlin"]["shifts"]});
        plant.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let document = Document::from_json(&json!({"plants": {"p": plant}}).to_string()).unwrap();
        Self {
            policy: Policy::check(document, 1, &ZoneRules::bundled()).unwrap(),
            head: Head::default(),
            timelines: Timelines::default(),
            memory: LineBuffer::default(),
            entries: Vec::new(),
            disputes: BTreeMap::new(),
        }
    }

    fn berlin() -> Self {
        Self::new("Europe/Berlin", json!({}))
    }

    fn send(&mut self, records: &[impl Serialize]) -> Counts {
        self.send_text(&serde_json::to_string(records).unwrap(), "application/json", None)
    }

    /// `upload` names a file, and counts its rows before this part.
    fn send_text(&mut self, text: &str, media_type: &str, upload: Option<(u64, u64)>) -> Counts {
        let body = Body::decode(text.as_bytes(), media_type, false).unwrap();
        let mut batch = body.split(&TELEMETRY, None, 1).unwrap();
        let arrived_at = at("2027-01-01T00:00:00Z");
        let mut normalizer = Normalizer::new(&self.policy, arrived_at);
        let arrivals: Vec<_> = batch.read(&TELEMETRY, None, |record, raw| normalizer.read(record, raw));
        let lines: Vec<_> = upload.iter().flat_map(|(_, first)| first + 1..).take(arrivals.len()).collect();
        let upload = upload.map(|(upload, _)| upload.to_string());
        let mut info = BatchInfo { arrived_at, upload, records: arrivals.len() as u32, ..BatchInfo::default() };
        let mut draft = Draft::new(&self.head, "test", arrived_at);
        let posting = Posting::new(&mut draft, &self.policy, &mut self.timelines, &mut self.memory);
        posting.receive(&mut info, arrivals.into_iter().collect(), &lines).now_or_never().unwrap().unwrap();
        assert_eq!(info.counts.received, u64::from(info.records));
        self.entries.extend(draft.entries.clone());
        let sealed = draft.seal(Action::Note, "");
        self.disputes.extend(sealed.disputes.into_iter().map(|dispute| (dispute.id, dispute)));
        self.head = sealed.head;
        info.counts
    }

    fn device() -> Device {
        Device { plant: "p".into(), id: "d".into() }
    }

    fn report<R: Report>(&self, mut report: R) -> Vec<R::Item> {
        let mut trace = Trace::new(self.policy.plant("p"), &self.policy.zones);
        let (mut marked, mut items) = (Vec::new(), Vec::new());
        trace.extend(self.memory.versions(&Self::device(), &[ALWAYS]).current(), &mut marked);
        trace.finish(&mut marked);
        marked.into_iter().all(|marked| report.take(marked, &mut items));
        report.finish(&mut items);
        items.into_iter().map(|(_, item)| item).collect()
    }

    fn readings(&self) -> Vec<crate::telemetry::reports::ReadingView> {
        self.report(crate::telemetry::reports::Readings { device: Self::device(), range: ALWAYS })
    }

    fn open(&self) -> Vec<String> {
        let open = self.disputes.values().filter(|dispute| dispute.status == DisputeStatus::Open);
        open.map(|dispute| dispute.reason.to_string()).collect()
    }
}

const ALWAYS: Span = MEASURED_FROM..Instant::MAX;
