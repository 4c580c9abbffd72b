//! Walks one device's readings in windows of bounded size, as they stood when the walk began.

use foldhash::HashMap;
use itertools::Itertools;

use crate::{
    intake::same_column,
    policy::Sampling,
    service::{Error, Result},
    store::{self, Conn, compute},
    telemetry::{
        DamagedLine, Device, MEASURED_FROM, Span, device_of, lines_of, name_hash,
        reports::{HeldSignals, Items, Marked, Query, Report, Roles, SURROUNDINGS, Trace, is_blank},
        row::{Row, kept_rows, members, text_of},
        weight_of,
    },
    time::{Instant, ZoneRules},
};

/// Segments looked at to size one window.
const SEGMENTS_AHEAD: usize = 256;
const LARGEST_WINDOW: usize = 16_384;
/// Reserved at once, since growing would copy it several times.
const USUAL_WINDOW_BYTES: usize = 128 * LARGEST_WINDOW;
const LEAD_IN_BYTES: usize = 32 << 20;
/// How many segments are opened in vain in search of a signal's last value. Those can be that do not list their signals,
/// or have only a total at 0.
const MOST_MISSES: usize = 64;

impl From<DamagedLine> for Error {
    fn from(damage: DamagedLine) -> Self {
        anyhow::Error::from(damage).into()
    }
}

pub struct DeviceScan {
    pub device: Device,
    key: i64,
    prefix: String,
    head: u64,
    /// Its lines that are not in segments yet, in the order written.
    tail: String,
}

impl DeviceScan {
    /// Reads the tail once for all of them.
    pub async fn open_all(conn: &mut Conn, devices: Vec<Device>) -> Result<Vec<Self>> {
        let new =
            |device: Device| Self { key: device.key(), prefix: device.prefix(), device, head: 0, tail: String::new() };
        let mut scans = devices.into_iter().map(new).collect_vec();
        let places: HashMap<_, _> = scans.iter().map(|scan| scan.device.clone()).zip(0usize..).collect();
        let keys = scans.iter().map(|scan| scan.key).collect_vec();
        let deal_out = |lines: &str| {
            // A device's lines mostly follow each other, which spares reading each one's ids.
            let mut place = 0;
            for line in lines.split_inclusive('\n') {
                if scans.len() > 1 && !line.starts_with(&scans[place].prefix) {
                    place = device_of(line).ok().and_then(|device| places.get(&device).copied()).unwrap_or(place);
                }
                if let Some(scan) = scans.get_mut(place).filter(|scan| line.starts_with(&scan.prefix)) {
                    scan.tail.push_str(line);
                }
            }
        };
        let head = store::telemetry::tail_of(conn, &keys, deal_out).await?;
        scans.iter_mut().for_each(|scan| scan.head = head);
        Ok(scans)
    }

    /// Feeds the readings to a report until it has had enough or its items are full.
    pub async fn run<R: Report>(
        &self,
        conn: &mut Conn,
        (query, zones): (&Query, &ZoneRules),
        mut report: R,
        items: &mut Items<R::Item>,
    ) -> Result<()> {
        let Span { start, end: wanted_end } = report.span();
        let mut start = start.max(MEASURED_FROM);
        let mut lead_in = self.lead_in(conn, start, SURROUNDINGS + 1).await?;
        match report.held_signals() {
            HeldSignals::Named(names) => lead_in = self.with_last_values(conn, query, &names, lead_in).await?,
            HeldSignals::All if self.reports_on_change(query, zones, &lead_in)? => {
                lead_in = self.lead_in(conn, start, LARGEST_WINDOW).await?;
            }
            HeldSignals::All => {}
        }
        let mut trace = Trace::new(&query.plant, zones, &self.prefix, lead_in);
        let mut weight = if R::SUMS_UP { LARGEST_WINDOW } else { items.room() + 2 * SURROUNDINGS };
        loop {
            let last =
                if start < Instant::MAX { self.reach_forward(conn, start..wanted_end, weight).await? } else { None };
            let span = start..last.map_or(Instant::MAX, |last| last + 1);
            let text = self.load(conn, &span).await?;
            let take = |marked: &Marked| report.take(marked, items) && !items.is_full();
            if !compute(text.len() / 5000, || trace.extend(&text, &span, take))? || span.end == Instant::MAX {
                report.finish(items);
                return Ok(());
            }
            (start, weight) = (span.end, (2 * weight).min(LARGEST_WINDOW));
        }
    }

    fn reports_on_change(&self, query: &Query, zones: &ZoneRules, lead_in: &str) -> Result<bool> {
        let (mut trace, mut found) = (Trace::new(&query.plant, zones, &self.prefix, String::new()), false);
        trace.extend(lead_in, &(MEASURED_FROM..Instant::MAX), |marked| {
            found |= marked.sampling == Sampling::OnChange;
            !found
        })?;
        Ok(found)
    }

    /// The lines of the last readings before `end`, from this many stamps.
    async fn lead_in(&self, conn: &mut Conn, mut end: Instant, stamps: usize) -> Result<String> {
        let (mut lines, mut missing) = (String::new(), stamps);
        while end > MEASURED_FROM && missing > 0 && lines.len() < LEAD_IN_BYTES {
            let span = self.reach_back(conn, end, missing).await?..end;
            let text = self.load(conn, &span).await?;
            let rows = kept_rows(&self.prefix, &text, &span)?;
            let nearest = rows.chunk_by(|one, other| one.at == other.at).rev().take(missing).collect_vec();
            missing -= nearest.len();
            lines.insert_str(0, &nearest.into_iter().rev().flatten().map(|row| row.line).collect::<String>());
            end = span.start;
        }
        Ok(lines)
    }

    /// Puts the last good reading of each of these signals in front of a lead-in that lacks it. If the parts are at 0,
    /// their last other value comes too, which shows whether they then count up or merely return to it.
    async fn with_last_values(
        &self,
        conn: &mut Conn,
        query: &Query,
        names: &[String],
        mut lead_in: String,
    ) -> Result<String> {
        let (mut roles, parts) = (Roles::new(&query.plant), query.plant.total_signals[0].as_ref());
        let first = kept_rows(&self.prefix, &lead_in, &(MEASURED_FROM..Instant::MAX))?.first().map(|row| row.at);
        let Some(first) = first else { return Ok(lead_in) };
        for name in names {
            for may_be_zero in [true, false].into_iter().take(if Some(name) == parts { 2 } else { 1 }) {
                let mut has = |row: &Row| {
                    let is_sought = |(own, value)| {
                        same_column(&text_of(own), name) && !is_blank(value) && (may_be_zero || value != "0")
                    };
                    members(row.signals).any(is_sought) && !roles.has_bad_quality(row.signals)
                };
                if kept_rows(&self.prefix, &lead_in, &(MEASURED_FROM..Instant::MAX))?.iter().any(&mut has) {
                    continue;
                }
                let Some(line) = self.last_line(conn, name, first, has).await? else { break };
                lead_in.insert_str(0, &line);
            }
        }
        Ok(lead_in)
    }

    /// That of the last reading before `end` which has this signal and `fits`.
    async fn last_line(
        &self,
        conn: &mut Conn,
        name: &str,
        mut end: Instant,
        mut fits: impl FnMut(&Row) -> bool,
    ) -> Result<Option<String>> {
        let tail = kept_rows(&self.prefix, &self.tail, &(MEASURED_FROM..end))?;
        for _ in 0..MOST_MISSES {
            let stored = store::telemetry::last_segment_naming(conn, self.key, end, name_hash(name)).await?;
            let recent = tail.iter().rfind(|row| row.at < end && fits(row)).map(|row| row.at..row.at + 1);
            let Some(span) = stored.into_iter().chain(recent).max_by_key(|span| span.end.min(end)) else { break };
            let span = span.start.max(MEASURED_FROM)..span.end.min(end);
            let text = self.load(conn, &span).await?;
            if let Some(row) = kept_rows(&self.prefix, &text, &span)?.iter().rfind(|row| fits(row)) {
                return Ok(Some(row.line.into()));
            }
            end = span.start;
        }
        Ok(None)
    }

    fn tail_weights(&self) -> impl Iterator<Item = (Instant, usize)> {
        lines_of(&self.prefix, &self.tail).map(|(at, line)| (at, weight_of(line)))
    }

    /// Where the tail or the segments have passed `weight`, or have enough lines beyond the span to mark its last
    /// reading. `None` if neither does.
    async fn reach_forward(&self, conn: &mut Conn, span: Span, weight: usize) -> Result<Option<Instant>> {
        let passing = |weights: Vec<(Instant, usize)>| {
            let (mut passed, mut beyond, mut is_beyond) = (0, 0, false);
            let has_passed = |(at, own): &(Instant, usize)| {
                (passed, beyond) = (passed + own, beyond + if is_beyond { *own } else { 0 });
                is_beyond = *at >= span.end;
                passed >= weight || beyond >= 2 * SURROUNDINGS
            };
            weights.into_iter().find(has_passed).map(|(at, _)| at)
        };
        let segments = store::telemetry::segments_beside(conn, self.key, span.start, true, SEGMENTS_AHEAD).await?;
        let furthest = segments.get(SEGMENTS_AHEAD - 1).map(|(at, _)| *at);
        let in_segments = passing(segments.into_iter().map(|(at, weight)| (at, weight as usize)).collect());
        let in_tail = passing(self.tail_weights().filter(|(at, _)| *at >= span.start).sorted().collect());
        Ok(in_segments.or(furthest).into_iter().chain(in_tail).min())
    }

    /// An instant from which there are at least `weight` lines before `end`, or else the first one of all.
    async fn reach_back(&self, conn: &mut Conn, end: Instant, weight: usize) -> Result<Instant> {
        let passing = |weights: Vec<(Instant, usize)>| {
            // A segment's own lines lie before its instant.
            let before_each = weights.iter().scan(0, |passed, (_, own)| Some(std::mem::replace(passed, *passed + own)));
            weights.iter().zip(before_each).find(|(_, passed)| *passed >= weight).map(|((at, _), _)| *at)
        };
        let most = (weight + 1).min(SEGMENTS_AHEAD);
        let segments = store::telemetry::segments_beside(conn, self.key, end, false, most).await?;
        let furthest = segments.get(most - 1).map(|(at, _)| *at);
        let in_segments = passing(segments.into_iter().map(|(at, weight)| (at, weight as usize)).collect());
        let in_tail = passing(self.tail_weights().filter(|(at, _)| *at < end).sorted().rev().collect());
        Ok(in_segments.or(furthest).max(in_tail).unwrap_or(MEASURED_FROM).max(MEASURED_FROM))
    }

    /// All lines in the span, and others, in the order in which they were written.
    async fn load(&self, conn: &mut Conn, span: &Span) -> Result<String> {
        let mut text = String::with_capacity(USUAL_WINDOW_BYTES);
        if !span.is_empty() {
            store::telemetry::read_segments(conn, self.key, span, self.head, &mut text).await?;
            text.push_str(&self.tail);
        }
        Ok(text)
    }
}
