//! This replica's own counters. Labels come from fixed sets, never from a sender's text.

use std::time::Duration;

use prometheus_client::{
    encoding::text::encode_registry,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::{
    audit::{Counts, Stream},
    failure::Reason,
};

type Labels = [(&'static str, &'static str); 2];

pub struct Metrics {
    records: Family<Labels, Counter>,
    dead_letters: Family<Labels, Counter>,
    requests: Family<[(&'static str, String); 2], Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            records: Family::default(),
            dead_letters: Family::default(),
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 8))),
        }
    }
}

impl Metrics {
    pub fn count_records(&self, stream: Stream, counts: &Counts, reasons: &[Reason]) {
        let stream = ("stream", stream.into());
        let Counts { resolved, collapsed, duplicate, dead_lettered, .. } = *counts;
        for (outcome, count) in [
            ("resolved", resolved),
            ("collapsed", collapsed),
            ("duplicate", duplicate),
            ("dead_lettered", dead_lettered),
        ] {
            self.records.get_or_create(&[stream, ("outcome", outcome)]).inc_by(count);
        }
        for reason in reasons {
            self.dead_letters.get_or_create(&[stream, ("reason", reason.into())]).inc();
        }
    }

    pub fn time_request(&self, route: &str, status: u16, took: Duration) {
        let labels = [("route", route.into()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).observe(took.as_secs_f64());
    }

    /// These counters, and what else `registry` holds.
    pub fn render(&self, mut registry: Registry) -> String {
        registry.register("records", "Records by their outcome on arrival", self.records.clone());
        registry.register("dead_lettered_records", "Records dead-lettered on arrival", self.dead_letters.clone());
        registry.register("http_request_duration_seconds", "Time until the answer starts", self.requests.clone());
        let mut text = String::new();
        encode_registry(&mut text, &registry).expect("writing to a string cannot fail");
        // The library writes OpenMetrics, which describes a counter without the suffix that its samples have.
        text.replace("records counter", "records_total counter").replace("records Records", "records_total Records")
    }
}
