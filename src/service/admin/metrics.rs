//! What Prometheus scrapes. Labels come from fixed sets, never from a sender's text.

use std::time::Duration;

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder, core::Collector,
    exponential_buckets,
};
use strum::IntoEnumIterator;

use crate::{
    log::{Counts, DisputeStatus},
    model::{Reason, Stream},
    service::{
        App, Result,
        access::Caller,
        filters::Period,
        triage::{dead_letters::DeadLetterFilter, signals},
    },
};

const WELL_FORMED: &str = "the metrics' names and labels are fixed and valid";

/// This replica's own counters.
pub struct Metrics {
    records: IntCounterVec,
    dead_letters: IntCounterVec,
    requests: HistogramVec,
}

fn described(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("dateline")
}

impl Default for Metrics {
    fn default() -> Self {
        let counter = |name, help, label| IntCounterVec::new(described(name, help), &["stream", label]);
        let requests = HistogramOpts::from(described("http_request_duration_seconds", "Time until the answer starts"))
            .buckets(exponential_buckets(0.001, 4.0, 8).expect(WELL_FORMED));
        Self {
            records: counter("records_total", "Records by their outcome on arrival", "outcome").expect(WELL_FORMED),
            dead_letters: counter("dead_lettered_records_total", "Records dead-lettered on arrival", "reason")
                .expect(WELL_FORMED),
            requests: HistogramVec::new(requests, &["route", "status"]).expect(WELL_FORMED),
        }
    }
}

impl Metrics {
    pub fn count_records(&self, stream: Stream, counts: &Counts, reasons: impl Iterator<Item = Reason>) {
        let stream: &str = stream.into();
        let Counts { resolved, collapsed, duplicate, dead_lettered, .. } = *counts;
        for (outcome, count) in [
            ("resolved", resolved),
            ("collapsed", collapsed),
            ("duplicate", duplicate),
            ("dead_lettered", dead_lettered),
        ] {
            self.records.with_label_values(&[stream, outcome]).inc_by(count);
        }
        for reason in reasons {
            self.dead_letters.with_label_values(&[stream, reason.into()]).inc();
        }
    }

    pub fn time_request(&self, route: &str, status: u16, took: Duration) {
        self.requests.with_label_values(&[route, &status.to_string()]).observe(took.as_secs_f64());
    }
}

pub async fn scrape(app: &App, caller: &Caller) -> Result<String> {
    caller.require_unconfined("reading the metrics, which count all entities,")?;
    let Metrics { records, dead_letters, requests } = &app.metrics;
    // The replica's own counters matter most when the database is away, so they are served without it too.
    let mut collectors = gauges(app, caller).await.unwrap_or_default();
    collectors.extend([boxed(records.clone()), boxed(dead_letters.clone()), boxed(requests.clone())]);
    let registry = Registry::new();
    collectors.into_iter().try_for_each(|collector| registry.register(collector)).expect(WELL_FORMED);
    Ok(TextEncoder.encode_to_string(&registry.gather()).expect(WELL_FORMED))
}

fn boxed(collector: impl Collector + 'static) -> Box<dyn Collector> {
    Box::new(collector)
}

/// The signals and the open dead letters, with one series for each signal and reason whatever the number of nodes.
async fn gauges(app: &App, caller: &Caller) -> Result<Vec<Box<dyn Collector>>> {
    let gauge = |name, help, label| GaugeVec::new(described(name, help), &[label]).expect(WELL_FORMED);
    let firing = gauge("signal_firing", "Pairs, keys or SKUs for which the signal fires", "signal");
    let highest = gauge("signal_value", "The signal's highest value", "signal");
    let open = gauge("open_dead_letters", "Dead letters that wait for a person", "reason");
    let mut view = app.read().await?;
    for signal in signals::survey(&mut view, caller, &Period::default()).await?.signals {
        let label = [<&str>::from(signal.signal)];
        firing.with_label_values(&label).add(u8::from(signal.fires).into());
        let highest = highest.with_label_values(&label);
        highest.set(highest.get().max(signal.value));
    }
    let waiting = DeadLetterFilter { status: Some(DisputeStatus::Open), ..DeadLetterFilter::default() };
    let counts = view.count_dead_letters(caller, &waiting).await?;
    let counts = counts.into_iter().map(|(key, count)| (key.heading.reason, count));
    for (reason, count) in Reason::iter().map(|reason| (reason, 0)).chain(counts) {
        open.with_label_values(&[<&str>::from(reason)]).add(count as f64);
    }
    Ok([firing, highest, open].map(boxed).into())
}
