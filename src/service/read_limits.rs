//! Keeps slow reads from taking every connection.
//!
//! Whether a read is slow depends on the data, so it cannot be told from the request. Every read starts as a quick one.
//! If it runs on, it needs one of the few places for slow reads; when none is free it is dropped, which frees its
//! connection, and is run again later.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{Error, Result};
use crate::store::connect::READERS;

const QUICK_AT_ONCE: usize = 6;
const SLOW_AT_ONCE: usize = 3;
// The other connections serve the change feed, exports, dry runs of batches and work in the background.
const _: () = assert!(QUICK_AT_ONCE + SLOW_AT_ONCE < READERS as usize);

const QUICK: Duration = Duration::from_millis(500);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_READ: Duration = Duration::from_secs(60);

tokio::task_local! {
    static CONNECTED: Arc<Notify>;
}

pub struct ReadLimits {
    quick: Semaphore,
    slow: Semaphore,
}

impl Default for ReadLimits {
    fn default() -> Self {
        Self { quick: Semaphore::new(QUICK_AT_ONCE), slow: Semaphore::new(SLOW_AT_ONCE) }
    }
}

impl ReadLimits {
    /// `read` must change nothing, since it may be dropped halfway and called again.
    pub async fn run<F: Future>(&self, mut read: impl FnMut() -> F) -> Result<F::Output> {
        let (gives_up_at, mut pause) = (Instant::now() + LONGEST_WAIT, FIRST_PAUSE);
        loop {
            let quick = place_in(&self.quick).await?;
            let connected = Arc::new(Notify::new());
            let mut attempt = Box::pin(CONNECTED.scope(connected.clone(), read()));
            tokio::select! {
                answer = &mut attempt => return Ok(answer),
                () = async { connected.notified().await; sleep(QUICK).await } => drop(quick),
            }
            if let Ok(_place) = self.slow.try_acquire() {
                return to_its_end(attempt).await;
            }
            drop(attempt);
            // It may only have seemed slow on a busy machine, so it does not wait behind the slow ones for long.
            match timeout_at(gives_up_at.min(Instant::now() + pause), self.slow.acquire()).await {
                Ok(_place) => return to_its_end(read()).await,
                Err(_) if Instant::now() >= gives_up_at => return Err(Error::Busy),
                Err(_) => pause *= 3,
            }
        }
    }

    /// Places for a read that can use more connections, as long as half of the quick ones stay free.
    pub fn spare_places(&self, most: usize) -> Vec<SemaphorePermit<'_>> {
        let spare = self.quick.available_permits().saturating_sub(QUICK_AT_ONCE / 2);
        (0..most.min(spare)).filter_map(|_| self.quick.try_acquire().ok()).collect()
    }

    /// For work that is known to be long.
    pub async fn slow_place(&self) -> Result<SemaphorePermit<'_>> {
        place_in(&self.slow).await
    }
}

async fn place_in(places: &Semaphore) -> Result<SemaphorePermit<'_>> {
    timeout(LONGEST_WAIT, places.acquire()).await.ok().and_then(|place| place.ok()).ok_or(Error::Busy)
}

async fn to_its_end<T>(read: impl Future<Output = T>) -> Result<T> {
    timeout(LONGEST_READ, read).await.map_err(|_| Error::TooSlow)
}

/// Starts the clock of the read that this task runs, if it runs one. Waiting for a connection makes no read slow.
pub(super) fn note_connected() {
    let _ = CONNECTED.try_with(|connected| connected.notify_one());
}
