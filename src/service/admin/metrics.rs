//! What Prometheus scrapes. Labels come from fixed sets, never from a sender's text.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant as Stopwatch},
};

use prometheus::{
    Gauge, GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder, core::Collector,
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

/// Gauges that take less to work out are worked out for every scrape.
const CHEAP: Duration = Duration::from_millis(250);
/// Others are kept for this many times as long as they took, which bounds their share of one core.
const KEPT_FOR_TIMES: u32 = 20;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// What the database held when it was last asked.
#[derive(Clone)]
struct Gauges {
    all: [GaugeVec; 5],
    asked_at: Stopwatch,
    took: Duration,
}

/// This replica's own counters, and the last gauges.
pub struct Metrics {
    records: IntCounterVec,
    dead_letters: IntCounterVec,
    requests: HistogramVec,
    gauges: Mutex<Option<Gauges>>,
    /// Held while the gauges are being worked out.
    refreshing: Arc<tokio::sync::Mutex<()>>,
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
            gauges: Mutex::default(),
            refreshing: Arc::default(),
        }
    }
}

impl Metrics {
    fn gauges(&self) -> std::sync::MutexGuard<'_, Option<Gauges>> {
        self.gauges.lock().expect("no one panics while holding it")
    }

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

pub async fn scrape(app: &Arc<App>, caller: &Caller) -> Result<String> {
    caller.require_unconfined("reading the metrics, which count all entities,")?;
    let Metrics { records, dead_letters, requests, .. } = &app.metrics;
    let mut collectors = vec![boxed(records.clone()), boxed(dead_letters.clone()), boxed(requests.clone())];
    // The replica's own counters matter most when the database is away, so they are served without it too.
    if let Some(Gauges { all, asked_at, .. }) = recent_gauges(app).await {
        let age = described("gauges_age_seconds", "Since the signals and open dead letters were read");
        let age = Gauge::with_opts(age).expect(WELL_FORMED);
        age.set(asked_at.elapsed().as_secs_f64());
        collectors.extend(all.map(boxed).into_iter().chain([boxed(age)]));
    }
    let registry = Registry::new();
    collectors.into_iter().try_for_each(|collector| registry.register(collector)).expect(WELL_FORMED);
    Ok(TextEncoder.encode_to_string(&registry.gather()).expect(WELL_FORMED))
}

fn boxed(collector: impl Collector + 'static) -> Box<dyn Collector> {
    Box::new(collector)
}

/// Has them worked out again if that is due, in the background, and waits only if it is likely to be quick.
async fn recent_gauges(app: &Arc<App>) -> Option<Gauges> {
    let costly = app.metrics.gauges().clone().filter(|last| last.took > CHEAP);
    let is_due = costly.as_ref().is_none_or(|last| last.asked_at.elapsed() > last.took * KEPT_FOR_TIMES);
    if is_due && let Ok(turn) = app.metrics.refreshing.clone().try_lock_owned() {
        let (app, asked_at) = (app.clone(), Stopwatch::now());
        let refresh = tokio::spawn(async move {
            let all = app.stopping.run_until_cancelled(app.bounded(gauges(&app))).await.and_then(Result::ok);
            *app.metrics.gauges() = all.map(|all| Gauges { all, asked_at, took: asked_at.elapsed() });
            drop(turn);
        });
        if costly.is_none() {
            let _ = tokio::time::timeout(LONGEST_WAIT, refresh).await;
        }
    }
    app.metrics.gauges().clone()
}

/// The signals and the open dead letters, with one series for each signal and reason whatever the number of nodes.
async fn gauges(app: &App) -> Result<[GaugeVec; 5]> {
    let caller = &Caller::local("metrics");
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
    let breaks = gauge("open_breaks", "Breaks that have neither cleared nor been accepted", "kind");
    let oldest = gauge("oldest_break_age_seconds", "The age of the oldest open break, in whole days", "kind");
    for ages in view.break_ages(caller, &Default::default()).await? {
        let label = [<&str>::from(ages.kind)];
        breaks.with_label_values(&label).set(ages.count as f64);
        oldest.with_label_values(&label).set(f64::from(ages.oldest_age_days.unwrap_or(0)) * 86_400.0);
    }
    Ok([firing, highest, open, breaks, oldest])
}
