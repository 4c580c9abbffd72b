//! A device's time cut into stretches: how long a discrete signal held each value, and where nothing is known.

use serde::Serialize;
use utoipa::ToSchema;

use super::{HeldSignals, Items, Marked, Query, Report, gaps::Gap, seconds};
use crate::{
    intake::same_column,
    model::Name,
    telemetry::{
        Span,
        row::{members, text_of},
    },
    time::Instant,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IntervalKind {
    /// The device reported, and the signal held one value.
    Held,
    /// The value was held across a spring-forward hole.
    Bridged,
    Outage,
    /// After the last reading, or between stamps that are not of one clock.
    NoData,
}

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Interval)]
pub struct IntervalView {
    #[schema(value_type = String, example = "berlin")]
    pub plant_id: Name,
    #[schema(value_type = String, example = "press-1")]
    pub device_id: Name,
    pub kind: IntervalKind,
    /// An outage is given whole. The other kinds are cut to the range.
    pub utc_ts: Instant,
    pub until: Instant,
    pub length_s: f64,
    /// The signal's value as text. Null before it is first sent.
    #[schema(value_type = Option<String>, example = "RUN")]
    pub value: Option<Name>,
    /// Whether the time counts as running. Given for the state signal only.
    pub running: Option<bool>,
}

#[derive(PartialEq)]
struct Label {
    kind: IntervalKind,
    value: Option<Name>,
    running: Option<bool>,
}

pub struct Intervals {
    query: Query,
    signal: String,
    is_state: bool,
    value: Option<Name>,
    /// The stretch that is still growing.
    open: Option<(Label, Span)>,
    /// How long the last reading counts if none follows, and whether the machine is running then.
    lasts: Option<(Span, bool)>,
}

impl Intervals {
    /// With no `signal`, it is the state signal.
    pub fn new(query: Query, signal: Option<String>) -> Self {
        let signal = signal.unwrap_or_else(|| query.plant.state_signal.clone());
        let is_state = same_column(&signal, &query.plant.state_signal);
        Self { query, signal, is_state, value: None, open: None, lasts: None }
    }

    fn add(&mut self, kind: IntervalKind, span: Span, is_running: bool, items: &mut Items<IntervalView>) {
        let is_known = matches!(kind, IntervalKind::Held | IntervalKind::Bridged);
        let value = self.value.clone().filter(|_| is_known);
        let label = Label { kind, value, running: (is_known && self.is_state).then_some(is_running) };
        match &mut self.open {
            _ if span.is_empty() => {}
            Some((open, stretch)) if *open == label => stretch.end = span.end,
            _ => {
                self.close(items);
                self.open = Some((label, span));
            }
        }
    }

    fn close(&mut self, items: &mut Items<IntervalView>) {
        let Query { device, range, .. } = &self.query;
        let Some((Label { kind, value, running }, whole)) = self.open.take() else { return };
        let cut = whole.start.max(range.start)..whole.end.min(range.end);
        if !cut.is_empty() {
            let Span { start, end } = if kind == IntervalKind::Outage { whole } else { cut };
            let (plant_id, device_id, length_s) = (device.plant.clone(), device.id.clone(), seconds(end - start));
            let view = IntervalView { plant_id, device_id, kind, utc_ts: start, until: end, length_s, value, running };
            items.push((start, 0), 0, view);
        }
    }

    fn note_value(&mut self, marked: &Marked) {
        if self.is_state {
            self.value = marked.state.map(|state| text_of(&state.value).into());
            return;
        }
        let sent = marked.good_rows().flat_map(|row| members(row.signals));
        let sent = sent.filter(|(name, _)| same_column(&text_of(name), &self.signal)).last();
        self.value = sent.map(|(_, value)| text_of(value).into()).or(self.value.take());
    }
}

impl Report for Intervals {
    type Item = IntervalView;

    fn span(&self) -> Span {
        self.query.range.clone()
    }

    fn held_signals(&self) -> HeldSignals {
        HeldSignals::Named(vec![self.signal.clone()])
    }

    fn take(&mut self, marked: &Marked, items: &mut Items<IntervalView>) -> bool {
        let gap = marked.gap.clone().map(|(gap, span)| match gap {
            Gap::Outage => (IntervalKind::Outage, span),
            Gap::Bridged => (IntervalKind::Bridged, span),
            Gap::Void => (IntervalKind::NoData, span),
        });
        let mut stretches = [Some((IntervalKind::Held, marked.measured.clone())), gap];
        if marked.counted_at < marked.at {
            self.note_value(marked);
            stretches.reverse();
        }
        stretches.into_iter().flatten().for_each(|(kind, span)| self.add(kind, span, marked.was_running, items));
        self.note_value(marked);
        self.lasts = Some((marked.lasts(self.query.now), marked.is_running()));
        marked.at < self.query.range.end
    }

    fn finish(&mut self, items: &mut Items<IntervalView>) {
        if let Some((Span { start, end }, is_running)) = self.lasts.take() {
            self.add(IntervalKind::Held, start..end, is_running, items);
            self.add(IntervalKind::NoData, end..self.query.through, is_running, items);
        }
        self.close(items);
    }
}
