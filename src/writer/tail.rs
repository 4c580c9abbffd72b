//! The writer's copy of the telemetry tail, and the archive that it forms with the segments.
//!
//! A batch usually holds a few readings of each of many devices. Rows by device would then be a row a reading, so a
//! commit stores its lines as they come, and they are sorted into segments once enough have gathered.

use anyhow::Result;
use foldhash::HashSet;
use itertools::Itertools;

use crate::{
    log::{Carried, Hash, SegmentPlace},
    model::Id,
    store::{self, Conn, telemetry::TailRow},
    telemetry::{
        Archive, Device, LineBuffer, MEASURED_FROM, Span, Timelines, Versions, device_of, is_within, lines_of,
    },
    time::Instant,
};

/// Every read looks at each row of the tail.
const MOST_ROWS: usize = 2048;
/// Compressed, such a row still fits a page.
const ROW_BYTES: usize = 14 << 10;

#[derive(Default)]
pub struct Tail {
    buffer: LineBuffer,
    rows: usize,
    /// The act of its newest stored row.
    last: Option<(Id, Hash)>,
    unstored: Vec<TailRow>,
    /// Devices that had no lines when they were opened, and those of them that have been given some since.
    unseen: HashSet<Device>,
    new_devices: Vec<Device>,
    /// Segments up to this act are of older rules. Each that is loaded goes into the log with the next act.
    upgrade: Id,
    loaded_older: HashSet<SegmentPlace>,
    uncarried: Vec<Carried>,
    is_current: bool,
    /// The last commit moved it into segments, which only that transaction sees until it ends.
    pub was_just_moved: bool,
}

/// All that the writer keeps of the telemetry.
#[derive(Default)]
pub struct Telemetry {
    pub timelines: Timelines,
    pub tail: Tail,
}

impl Telemetry {
    /// Somebody else has written, or a write of ours has failed.
    pub fn mark_stale(&mut self) {
        self.tail.is_current = false;
    }

    /// Reads only what other replicas have added, if the rest is still there.
    pub async fn catch_up(&mut self, conn: &mut Conn) -> Result<()> {
        if self.tail.is_current {
            return Ok(());
        }
        let known = self.tail.last.take().filter(|_| self.tail.unstored.is_empty() && self.tail.new_devices.is_empty());
        let after = match known {
            Some(last) if store::telemetry::tail_holds(conn, last).await? => Some(last),
            _ => None,
        };
        if after.is_none() {
            *self = Self::default();
            self.tail.upgrade = store::log::last_upgrade(conn).await?;
            store::telemetry::each_refusal(conn, |place| self.timelines.refusals.insert(place)).await?;
        }
        let mut last = after;
        store::telemetry::each_tail_row(conn, after.map_or(Id(0), |(act, _)| act), |act, mut lines| {
            while !lines.is_empty() {
                let device = device_of(lines).map_err(|error| store::Error::Decode(error.into()))?;
                let prefix = device.prefix();
                let own = lines.split_inclusive('\n').take_while(|line| line.starts_with(&prefix)).map(str::len).sum();
                if own == 0 {
                    return Err(store::Error::Decode("a line in telemetry_tail does not start with its device".into()));
                }
                let (own, rest) = lines.split_at(own);
                self.timelines.forget(&device);
                let refused = lines_of(&prefix, own).map(|(at, _)| at).filter(|at| *at < MEASURED_FROM);
                refused.for_each(|place| self.timelines.refusals.insert(place));
                self.tail.buffer.add(&device, own);
                lines = rest;
            }
            (last, self.tail.rows) = (Some(act), self.tail.rows + 1);
            Ok(())
        })
        .await?;
        (self.tail.last, self.tail.is_current) = (last, true);
        Ok(())
    }
}

impl Tail {
    fn is_full(&self) -> bool {
        self.rows + self.unstored.len() >= MOST_ROWS || self.buffer.is_full()
    }

    /// What the act that is being appended has to carry over.
    pub fn take_uncarried(&mut self) -> Vec<Carried> {
        if !self.uncarried.is_empty() {
            // If its commit fails, the timelines hold readings that the log does not, and have to be read anew.
            self.last = None;
        }
        std::mem::take(&mut self.uncarried)
    }

    /// Whether `store` will write, and so needs the lock first.
    pub fn has_statements(&self) -> bool {
        self.is_current && !self.unstored.is_empty() && (self.is_full() || !self.new_devices.is_empty())
    }

    /// Gives the rows that the commit ending in `act` has to append. A full tail is moved into segments instead.
    pub async fn store(&mut self, conn: &mut Conn, act: Id, hash: Hash) -> Result<Vec<TailRow>> {
        self.was_just_moved = false;
        // Lines that are left over from a failed write are not this commit's.
        if self.unstored.is_empty() || !self.is_current {
            return Ok(Vec::new());
        }
        if !self.new_devices.is_empty() {
            store::telemetry::add_devices(conn, &std::mem::take(&mut self.new_devices)).await?;
        }
        if !self.is_full() {
            (self.rows, self.last) = (self.rows + self.unstored.len(), Some((act, hash)));
            return Ok(std::mem::take(&mut self.unstored));
        }
        self.move_into_segments(conn, act).await.map(|()| Vec::new())
    }

    pub async fn move_into_segments(&mut self, conn: &mut Conn, act: Id) -> Result<()> {
        // If this fails, the tail is read anew.
        self.last = None;
        store::telemetry::insert_segments(conn, act, self.buffer.segments()).await?;
        store::telemetry::empty_tail(conn).await?;
        self.buffer.clear();
        self.unstored.clear();
        (self.rows, self.was_just_moved) = (0, true);
        Ok(())
    }
}

/// The readings as the writer sees them. A trial stores nothing.
pub struct StoredReadings<'a> {
    pub conn: &'a mut Conn,
    pub tail: &'a mut Tail,
    pub is_trial: bool,
}

impl Archive for StoredReadings<'_> {
    async fn latest(&mut self, devices: &[&Device]) -> Result<Vec<Option<Instant>>> {
        let mut latest = store::telemetry::latest(self.conn, &devices.iter().map(|it| it.key()).collect_vec()).await?;
        for (latest, device) in latest.iter_mut().zip(devices) {
            *latest = self.tail.buffer.latest(device).max(*latest);
        }
        let new = devices.iter().zip(&latest).filter(|(_, latest)| latest.is_none()).map(|(device, _)| *device);
        self.tail.unseen.extend(new.filter(|device| device.is_named()).cloned());
        Ok(latest)
    }

    async fn load(&mut self, wanted: &[(&Device, &[Span])]) -> Result<Vec<Versions>> {
        let mut loads = wanted
            .iter()
            .map(|(device, spans)| (device.key(), device.prefix(), *spans, Versions::default()))
            .collect_vec();
        let spans =
            wanted.iter().flat_map(|(device, spans)| spans.iter().map(|span| (device.key(), span))).collect_vec();
        store::telemetry::each_segment(self.conn, &spans, i64::MAX as u64, |key, place, lines| {
            if place.0 <= self.tail.upgrade && !self.is_trial && self.tail.loaded_older.insert(place) {
                self.tail.uncarried.push(Carried::Segment { place, lines: lines.into() });
            }
            for (_, prefix, spans, versions) in loads.iter_mut().filter(|load| load.0 == key) {
                versions
                    .add(prefix, lines, |at| is_within(spans, at))
                    .map_err(|error| store::Error::Decode(error.into()))?;
            }
            Ok(())
        })
        .await?;
        let loads = loads.into_iter().zip(wanted).map(|((.., spans, mut versions), (device, _))| {
            self.tail.buffer.load(device, spans, &mut versions)?;
            Ok(versions)
        });
        loads.collect()
    }

    fn append(&mut self, device: &Device, mut lines: &str) {
        if self.is_trial {
            return;
        }
        if !self.tail.unseen.is_empty() {
            self.tail.new_devices.extend(self.tail.unseen.take(device));
        }
        self.tail.buffer.add(device, lines);
        while !lines.is_empty() {
            if self.tail.unstored.last().is_none_or(|row| row.lines.len() >= ROW_BYTES) {
                self.tail
                    .unstored
                    .push(TailRow { lines: String::with_capacity(ROW_BYTES + 512), ..TailRow::default() });
            }
            let Some(row) = self.tail.unstored.last_mut() else { return };
            let room = (ROW_BYTES - row.lines.len()).min(lines.len() - 1);
            let end = memchr::memchr(b'\n', &lines.as_bytes()[room..]).map_or(lines.len(), |at| room + at + 1);
            row.devices.push(device.key() as i32);
            row.lines.push_str(&lines[..end]);
            lines = &lines[end..];
        }
    }
}
