//! A record and a policy give a reading, or the reason why there is none.

use foldhash::HashMap;

use super::{
    CONTEXT, Device, Extras, Fold, MEASURED_FROM, Reading, Span,
    refusals::{Sameness, place_of},
    signals,
};
use crate::{
    intake::{Field, Numbers, Record},
    model::{Failure, Name, RecordRef, invalid, quoted},
    policy::Policy,
    time::{Clock, DAY, Day, Instant, Placed, Zone, place},
};

/// A reading in the first pass that its stamp allows, with the repeated hour that it lies in or near.
#[derive(Clone, Debug)]
pub struct Incoming {
    pub reading: Reading,
    pub near: Option<Fold>,
}

impl Incoming {
    /// Notes where the record came from. `line` is its place in its file, or 0.
    pub fn sent(&mut self, record: RecordRef, received: Day, upload: Option<u64>, line: u64) {
        (self.reading.record, self.reading.received) = (record, received);
        if let Some(upload) = upload.filter(|_| line > 0 && self.near.is_some()) {
            self.reading.extras_mut().row = Some((upload, line));
        }
    }
}

/// Where a clock puts a stamp.
struct Position {
    at: Instant,
    fold: Option<Fold>,
    near: Option<Fold>,
    ends_interval: bool,
}

pub struct Normalizer<'p> {
    policy: &'p Policy,
    arrived_at: Instant,
    /// For each zone by name, the last answer of `fold_near` and the span in which it holds.
    folds: HashMap<Name, (Span, Option<Fold>)>,
    own_zone: Option<(Name, Zone)>,
    json: String,
}

impl<'p> Normalizer<'p> {
    pub fn new(policy: &'p Policy, arrived_at: Instant) -> Self {
        Self { policy, arrived_at, folds: HashMap::default(), own_zone: None, json: String::new() }
    }

    /// An id that cannot be read is left empty.
    pub fn read(&mut self, record: &Record, raw: &str) -> (Device, Incoming) {
        let [plant, id] = record.fields().map(Field::id);
        let name = |id: &Result<&str, Failure>| id.as_deref().map(Name::from).unwrap_or_default();
        let device = Device { plant: name(&plant), id: name(&id) };
        let incoming = match record.flaw.clone().or(plant.err()).or(id.err()) {
            Some(failure) => Err(failure),
            None => self.incoming(record, &device),
        };
        let incoming = incoming.unwrap_or_else(|failure| Incoming {
            reading: Reading::refused(failure, raw, self.place_of_refused(record, &device)),
            near: None,
        });
        (device, incoming)
    }

    /// `None` if too little can be read to tell which reading it is.
    fn place_of_refused(&mut self, record: &Record, device: &Device) -> Option<Instant> {
        let [_, _, stamp, counter, _, _] = record.fields();
        let sameness = match counter.given() {
            Some(counter) => Sameness::Counter(read_counter(counter, &record.numbers).ok()?),
            None => Sameness::Signals(&signals::canonical(record, &mut self.json).ok()?),
        };
        Some(place_of(device, stamp.text().ok()?, sameness))
    }

    fn incoming(&mut self, record: &Record, device: &Device) -> Result<Incoming, Failure> {
        let [_, _, stamp, counter, zone, arrival] = record.fields();
        let local_ts = stamp.text()?;
        let counter = counter.given().map(|field| read_counter(field, &record.numbers)).transpose()?;
        let signals = signals::canonical(record, &mut self.json)?;
        let own_zone = zone.given().map(|zone| self.zone(zone.text()?)).transpose()?;
        let clock = &self.policy.device(&device.plant, &device.id).clock;
        let Position { at, fold, near, ends_interval } = self.position(local_ts, own_zone.as_ref(), clock)?;
        at.plausible(self.arrived_at)?;
        let arrival = arrival.given().map(|field| self.read_arrival(field, own_zone.as_ref(), clock)).transpose()?;
        let (zone, metric) = (own_zone.map(|zone| zone.name().into()), record.metric.clone());
        let has_extras = zone.is_some() || metric.is_some() || ends_interval;
        let reading = Reading {
            at,
            counter,
            arrival: arrival.flatten(),
            local_ts: local_ts.into(),
            signals,
            fold,
            extras: has_extras.then(|| Extras { zone, metric, ends_interval, ..Extras::default() }.into()),
            ..Reading::default()
        };
        Ok(Incoming { reading, near })
    }

    #[inline]
    fn position(&mut self, stamp: &str, own_zone: Option<&Zone>, clock: &Clock) -> Result<Position, Failure> {
        let zone = own_zone.or(clock.zone.as_ref());
        let (at, fold) = match place(stamp, own_zone, clock, &self.policy.zones)? {
            Placed::At { instant, .. } => (instant, None),
            Placed::Date(day) => (zone.map_or(day.utc_start(), |zone| zone.start_of(day)), None),
            Placed::Repeated { first, .. } => (first, self.fold_of(stamp, first, zone)),
        };
        let near = fold.or_else(|| self.fold_near(zone?, at));
        let ends_interval = fold.is_some_and(|fold| at == fold.change);
        let fold = fold.map(|fold| if ends_interval { fold.of_interval_ends() } else { fold });
        Ok(Position { at, fold, near, ends_interval })
    }

    /// The reading under each of its plant's former clocks that placed it otherwise, after that policy's version.
    pub fn under_former_clocks(&mut self, device: &Device, new: &Incoming) -> Vec<(u32, Incoming)> {
        let (policy, now) = (self.policy, &new.reading);
        let present = &policy.device(&device.plant, &device.id).clock;
        let clocks = policy.former_clocks.of(&device.plant).iter().rev();
        let forms = clocks.filter(|it| now.is_kept() && it.may_have_placed(now.at, present)).filter_map(|former| {
            let own_zone = now.zone().map(|name| self.zone(name)).transpose().ok()?;
            let clock = former.clock(&device.id, &policy.zones)?;
            let Position { at, fold, near, ends_interval } =
                self.position(&now.local_ts, own_zone.as_ref(), &clock).ok()?;
            ((at, fold) != (now.at, now.fold) && at >= MEASURED_FROM).then(|| {
                let mut reading = Reading { at, fold, ..now.clone() };
                if ends_interval || reading.extras.is_some() {
                    reading.extras_mut().ends_interval = ends_interval;
                }
                (former.version, Incoming { reading, near })
            })
        });
        forms.collect()
    }

    fn zone(&mut self, name: &str) -> Result<Zone, Failure> {
        if let Some((_, zone)) = self.own_zone.as_ref().filter(|(known, _)| known == name) {
            return Ok(zone.clone());
        }
        Ok(self.own_zone.insert((name.into(), self.policy.zones.zone(name)?)).1.clone())
    }

    /// A stamp may name a zone of its own, in brackets.
    fn fold_of(&mut self, stamp: &str, first: Instant, zone: Option<&Zone>) -> Option<Fold> {
        let annotation = stamp.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
        let annotated = annotation.and_then(|(name, _)| self.zone(name.trim_start_matches('!')).ok());
        self.fold_near(annotated.as_ref().or(zone)?, first)
    }

    fn fold_near(&mut self, zone: &Zone, at: Instant) -> Option<Fold> {
        if let Some((_, fold)) = self.folds.get(zone.name()).filter(|(span, _)| span.contains(&at)) {
            return *fold;
        }
        let surroundings = |fold: Fold| fold.span().start - CONTEXT..fold.span().end + CONTEXT;
        let changes = zone.transitions_after(at - DAY).take_while(|change| change.at < at + 30 * DAY);
        let (span, fold) = match changes.filter_map(Fold::of).find(|fold| at < surroundings(*fold).end) {
            Some(fold) if surroundings(fold).contains(&at) => (surroundings(fold), Some(fold)),
            Some(later) => (at..surroundings(later).start, None),
            None => (at..at + 29 * DAY, None),
        };
        self.folds.insert(zone.name().into(), (span, fold));
        fold
    }

    /// The broker has a clock of its own, so the usual spellings come before the plant's format. An arrival that is
    /// itself ambiguous is no evidence.
    fn read_arrival(&self, field: Field, own_zone: Option<&Zone>, clock: &Clock) -> Result<Option<Instant>, Failure> {
        let text = field.text()?;
        let zone = own_zone.or(clock.zone.as_ref()).cloned();
        let usual = Clock { zone, date_order: clock.date_order, ..Clock::default() };
        let placed = place(text, None, &usual, &self.policy.zones)
            .or_else(|_| place(text, None, &Clock { format: clock.format.clone(), ..usual }, &self.policy.zones));
        let named = |failure: Failure| failure.reason.because(format!("arrival_ts {}", failure.detail));
        match placed.map_err(named)? {
            Placed::At { instant, .. } => instant.plausible(self.arrived_at).map(Some).map_err(named),
            Placed::Repeated { .. } | Placed::Date(_) => Ok(None),
        }
    }
}

fn read_counter(field: Field, numbers: &Numbers) -> Result<u64, Failure> {
    let text = field.text()?;
    let spelled_otherwise = || field.quantity(numbers).ok()?.to_string().parse().ok();
    let refusal = || invalid(format!("sequence_id {} is not a whole number from 0 to 2^64 - 1", quoted(text)));
    text.parse().ok().or_else(spelled_otherwise).ok_or_else(refusal)
}
