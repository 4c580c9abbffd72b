mod passes;
mod production;
mod records;
mod reports;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::Posting;
use crate::{
    intake::Body,
    log::{Action, BatchInfo, Counts, Dispute, DisputeStatus, Draft, Entry, Head},
    model::{Id, TELEMETRY},
    policy::{Document, Feed, Policy},
    simulation::plants,
    telemetry::{
        reports::{Items, Query, ReadingView, Readings, Report, Trace},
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
    feed: Option<Feed>,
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
            feed: None,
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
        let arrivals: Vec<_> = batch.read(&TELEMETRY, self.feed.as_ref(), |record, raw| normalizer.read(record, raw));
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

    fn query(&self) -> Query {
        let (device, plant) = (Self::device(), self.policy.device("p", "d").clone());
        Query { device, plant, range: ALWAYS, through: Instant::MIN, now: at("2027-01-01T00:00:00Z") }
    }

    /// The readings come in windows of 50, as they do from the database.
    fn report<R: Report>(&self, mut report: R) -> Vec<R::Item> {
        let (prefix, mut lines, mut instants) = (Self::device().prefix(), String::new(), vec![ALWAYS.start]);
        for segment in self.memory.segments() {
            instants.extend(lines_of(&prefix, &segment.lines).map(|(at, _)| at).filter(|at| ALWAYS.contains(at)));
            lines.push_str(&segment.lines);
        }
        let mut trace = Trace::new(&self.query().plant, &self.policy.zones, &prefix, String::new());
        let mut items = Items::new(None, usize::MAX);
        let mut windows = instants.into_iter().step_by(50).chain([Instant::MAX]).tuple_windows();
        windows.all(|(start, end)| trace.extend(&lines, &(start..end), |it| report.take(it, &mut items)).unwrap());
        report.finish(&mut items);
        items.found.into_iter().map(|(_, item)| item).collect()
    }

    fn readings(&self) -> Vec<ReadingView> {
        self.report(Readings(self.query()))
    }

    fn open(&self) -> Vec<String> {
        let open = self.disputes.values().filter(|dispute| dispute.status == DisputeStatus::Open);
        open.map(|dispute| dispute.reason.to_string()).collect()
    }
}

const ALWAYS: Span = MEASURED_FROM..Instant::MAX;
