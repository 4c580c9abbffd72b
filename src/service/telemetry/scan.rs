//! Walks one device's readings in windows of bounded size, as they stood when the walk began.

use itertools::Itertools;

use crate::{
    service::Result,
    store::{self, Conn},
    telemetry::{Device, MEASURED_FROM, Reading, Span, Versions, lines_of, reports::SURROUNDINGS, weight_of},
    time::Instant,
};

/// Segments looked at to size one window.
const SEGMENTS_AHEAD: usize = 256;

pub struct DeviceScan {
    key: i64,
    prefix: String,
    head: u64,
    /// By instant, and then in the order written.
    tail: Vec<(Instant, Box<str>)>,
}

impl DeviceScan {
    pub async fn open(conn: &mut Conn, device: &Device) -> Result<Self> {
        let (key, prefix, mut tail) = (device.key(), device.prefix(), Vec::new());
        let keep = |lines: &str| tail.extend(lines_of(&prefix, lines).map(|(at, line)| (at, line.into())));
        let head = store::telemetry::tail_of(conn, &[key], keep).await?;
        tail.sort_by_key(|(at, _)| *at);
        Ok(Self { key, prefix, head, tail })
    }

    /// The readings from `start` on, about `weight` of them, and where the next window starts.
    pub async fn window(&self, conn: &mut Conn, start: Instant, weight: usize) -> Result<(Vec<Reading>, Instant)> {
        let end = self.reach(conn, start, true, weight).await?.map_or(Instant::MAX, |last| last + 1);
        Ok((self.load(conn, start..end).await?, end))
    }

    /// Enough readings before `end` to mark those after it.
    pub async fn lead_in(&self, conn: &mut Conn, mut end: Instant) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        while end > MEASURED_FROM && readings.iter().dedup_by(|a: &&Reading, b| a.at == b.at).count() <= SURROUNDINGS {
            let start =
                self.reach(conn, end, false, 2 * SURROUNDINGS).await?.unwrap_or(MEASURED_FROM).max(MEASURED_FROM);
            readings.splice(..0, self.load(conn, start..end).await?);
            end = start;
        }
        Ok(readings)
    }

    /// How far from `at` the tail or the segments have passed `weight`. `None` if neither does.
    async fn reach(&self, conn: &mut Conn, at: Instant, is_forward: bool, weight: usize) -> Result<Option<Instant>> {
        let passing = |weights: &mut dyn Iterator<Item = (Instant, usize)>| {
            let mut passed = 0;
            let mut has_passed = |own: usize| {
                passed += own;
                // Going back, a segment's own lines lie beyond its instant.
                passed - if is_forward { 0 } else { own } >= weight
            };
            Iterator::find(&mut &mut *weights, |(_, own)| has_passed(*own)).map(|(at, _)| at)
        };
        let segments = store::telemetry::segments_beside(conn, self.key, at, is_forward, SEGMENTS_AHEAD).await?;
        let furthest = segments.get(SEGMENTS_AHEAD - 1).map(|(at, _)| *at);
        let in_segments = passing(&mut segments.iter().map(|(at, weight)| (*at, *weight as usize))).or(furthest);
        let (earlier, later) = self.tail.split_at(self.tail.partition_point(|(line_at, _)| *line_at < at));
        let weighed = |(at, line): &(Instant, Box<str>)| (*at, weight_of(line));
        Ok(match is_forward {
            true => passing(&mut later.iter().map(weighed)).into_iter().chain(in_segments).min(),
            false => passing(&mut earlier.iter().rev().map(weighed)).max(in_segments),
        })
    }

    async fn load(&self, conn: &mut Conn, span: Span) -> Result<Vec<Reading>> {
        let mut versions = Versions::default();
        let mut add = |lines: &str| versions.add(&self.prefix, lines, |at| span.contains(&at));
        let add_segment = |_, _, lines: &str| add(lines).map_err(|error| store::Error::Decode(error.into()));
        store::telemetry::each_segment(conn, &[(self.key, &span)], self.head, add_segment).await?;
        let first = self.tail.partition_point(|(at, _)| *at < span.start);
        self.tail[first..].iter().take_while(|(at, _)| *at < span.end).try_for_each(|(_, line)| add(line))?;
        Ok(versions.current().filter(Reading::is_kept).collect())
    }
}
