//! Bounds the memory that requests take: their bodies in all, and how many are worked on at once.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};

use crate::{
    intake::{Format, MAX_BATCH_BYTES, MAX_RECORDS, Refusal},
    service::{Error, Result},
};

const MAX_DOCUMENT_BYTES: usize = 8 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(120);
const BRISK_WITHIN: Duration = Duration::from_secs(2);
/// Bodies up to this size have room of their own, so that large ones cannot crowd them out.
const SMALL_BODY_BYTES: usize = 128 << 10;
const SMALL_GZIP_BYTES: usize = SMALL_BODY_BYTES / 32;
/// One is parsed while the other is written. A huge one is worked on alone.
const LARGE_BATCHES_AT_ONCE: usize = 2;
const HUGE_BODY_BYTES: usize = 8 << 20;
const HUGE_RECORDS: usize = MAX_RECORDS / 2;

pub struct BodyBudget {
    small_bodies: Arc<Semaphore>,
    large_bodies: Arc<Semaphore>,
    small_batch_records: Arc<Semaphore>,
    large_batches: Arc<Semaphore>,
}

impl Default for BodyBudget {
    fn default() -> Self {
        let permits = |count| Arc::new(Semaphore::new(count));
        Self {
            small_bodies: permits(128 * SMALL_BODY_BYTES),
            large_bodies: permits(2 * MAX_BATCH_BYTES),
            small_batch_records: permits(MAX_RECORDS),
            large_batches: permits(LARGE_BATCHES_AT_ONCE),
        }
    }
}

/// A body and the room it takes, which is free again when the work on it ends, not when its sender hangs up.
struct Admitted {
    bytes: Vec<u8>,
    _room: [OwnedSemaphorePermit; 2],
}

impl AsRef<[u8]> for Admitted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A guess, since the records have yet to be counted. Each takes kilobytes while it is decided, however short it is.
fn is_huge(body: &[u8], gzipped: bool) -> bool {
    if gzipped {
        return body.len() > HUGE_BODY_BYTES / 32;
    }
    let is_json = matches!(body.trim_ascii_start().first(), Some(b'[' | b'{'));
    body.len() > HUGE_BODY_BYTES || memchr::memchr_iter(if is_json { b'{' } else { b'\n' }, body).count() > HUGE_RECORDS
}

impl BodyBudget {
    /// Reads a batch if there is room for it, and waits for its turn to be worked on.
    pub async fn admit(&self, body: Body, gzipped: bool) -> Result<Bytes> {
        self.admit_up_to(MAX_BATCH_BYTES, body, gzipped).await?.ok_or_else(|| Refusal::too_many_bytes().into())
    }

    /// The same for any other body.
    pub async fn admit_document(&self, body: Body) -> Result<Bytes> {
        let admitted = self.admit_up_to(MAX_DOCUMENT_BYTES, body, false).await?;
        admitted.ok_or_else(|| Error::TooLarge("the body is over 8 MiB".into()))
    }

    /// `None` if the body is past the limit.
    async fn admit_up_to(&self, limit: usize, body: Body, gzipped: bool) -> Result<Option<Bytes>> {
        let read = timeout(BODY_WITHIN, self.read(body, limit)).await;
        let read = read.or(Err(Error::Malformed("the body took more than two minutes to arrive".into())))?;
        let Some((bytes, space)) = read? else { return Ok(None) };
        // A workbook is packed too.
        let gzipped = gzipped || Format::sniff(&bytes[..bytes.len().min(64)]).is_some_and(Format::is_workbook);
        let (queue, weight) = match bytes.len() {
            ..=SMALL_GZIP_BYTES if gzipped => (&self.small_batch_records, MAX_RECORDS / 16),
            ..=SMALL_BODY_BYTES if !gzipped => {
                let most_records = 1 + memchr::memchr3_iter(b',', b'\n', b'\r', &bytes).count();
                (&self.small_batch_records, most_records.min(MAX_RECORDS))
            }
            _ if is_huge(&bytes, gzipped) => (&self.large_batches, LARGE_BATCHES_AT_ONCE),
            _ => (&self.large_batches, 1),
        };
        let turn = queue.clone().acquire_many_owned(weight as u32).await.or(Err(Error::Busy))?;
        Ok(Some(Bytes::from_owner(Admitted { bytes, _room: [space, turn] })))
    }

    /// A body that is arriving briskly gets room for all that it announced, so that the excess is refused at its
    /// start and not halfway. Any other holds only what it has sent.
    async fn read(&self, mut body: Body, limit: usize) -> Result<Option<(Vec<u8>, OwnedSemaphorePermit)>> {
        let (announced, started) = (body.size_hint().lower() as usize, Instant::now());
        if announced > limit {
            return Ok(None);
        }
        drop(self.space_for(announced, announced)?);
        let (mut bytes, mut space) = (Vec::new(), self.space_for(0, announced)?);
        loop {
            let data = match timeout(BRISK_WITHIN, body.frame()).await {
                Ok(None) => return Ok(Some((bytes, space))),
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(_))) => return Err(Error::Malformed("the body was cut off".into())),
                Err(_silent) => Bytes::new(),
            };
            let length = bytes.len() + data.len();
            if length > limit {
                return Ok(None);
            }
            let is_brisk = length > SMALL_BODY_BYTES && started.elapsed() < BRISK_WITHIN;
            let size = length.max(announced);
            let held = if is_brisk { size } else { length };
            if space.num_permits() != held {
                drop(space);
                space = self.space_for(held, size)?;
            }
            bytes.reserve(held - bytes.len());
            bytes.extend_from_slice(&data);
        }
    }

    fn space_for(&self, bytes: usize, body_size: usize) -> Result<OwnedSemaphorePermit> {
        let bodies = if body_size <= SMALL_BODY_BYTES { &self.small_bodies } else { &self.large_bodies };
        bodies.clone().try_acquire_many_owned(bytes as u32).or(Err(Error::Busy))
    }
}
