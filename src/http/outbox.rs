//! Bounds the memory of answers that their clients have yet to read.
//!
//! A large answer, or piece of a stream, counts until its last byte is written. When they add up, clients that have
//! stopped reading are hung up on, and further large reads are refused.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard},
    task::{Poll, ready},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use foldhash::HashMap;
use http_body::{Frame, SizeHint};

use super::{Context, server::HangUp};
use crate::service::{Error, Result};

/// Written at a time, which shows whether the client reads. An answer up to this size does not count.
const SLICE_BYTES: usize = 128 << 10;
const CROWDED_BYTES: usize = 32 << 20;
/// A write's answer and a stream under way cannot be refused. Past this, the slowest reader makes room for them.
const FULL_BYTES: usize = 64 << 20;
const STALLED_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Outbox(Mutex<Parcels>);

#[derive(Default)]
struct Parcels {
    by_number: HashMap<u64, Parcel>,
    last_number: u64,
}

struct Parcel {
    bytes: usize,
    moved_at: Instant,
    hang_up: HangUp,
}

pub async fn account(context: State<Context>, request: Request, next: Next) -> Result<Response> {
    let (is_read, hang_up) = (request.method().is_safe(), request.extensions().get::<HangUp>().cloned());
    let response = next.run(request).await;
    if response.body().size_hint().upper().is_some_and(|bytes| bytes <= SLICE_BYTES as u64) {
        return Ok(response);
    }
    let (outbox, hang_up) = (context.outbox.clone(), hang_up.unwrap_or_default());
    if is_read && !outbox.parcels().make_room(CROWDED_BYTES, STALLED_AFTER) {
        return Err(Error::Busy);
    }
    let (parts, body) = response.into_parts();
    let mut accounted = Accounted { body, outbox, hang_up, unsent: Bytes::new(), number: 0 };
    // A whole answer counts from now on, since it may yet wait for its entry in the audit.
    if accounted.body.size_hint().exact().is_some() {
        let whole = to_bytes(std::mem::take(&mut accounted.body), usize::MAX).await.map_err(anyhow::Error::from)?;
        accounted.hold(whole);
    }
    Ok(Response::from_parts(parts, Body::new(accounted)))
}

impl Outbox {
    fn parcels(&self) -> MutexGuard<'_, Parcels> {
        self.0.lock().expect("no one panics while holding it")
    }
}

impl Parcels {
    /// Hangs up on those who have read nothing for `patience`, the longest first, until at most `limit` bytes wait.
    fn make_room(&mut self, limit: usize, patience: Duration) -> bool {
        while self.by_number.values().map(|parcel| parcel.bytes).sum::<usize>() > limit {
            let slowest = self.by_number.iter().min_by_key(|(_, parcel)| parcel.moved_at);
            let Some((&number, parcel)) = slowest.filter(|(_, it)| it.moved_at.elapsed() >= patience) else {
                return false;
            };
            tracing::warn!(bytes = parcel.bytes, "hung up on a client that did not read its answer");
            parcel.hang_up.now();
            self.by_number.remove(&number);
        }
        true
    }

    fn add(&mut self, bytes: usize, hang_up: HangUp) -> u64 {
        self.make_room(FULL_BYTES.saturating_sub(bytes).max(CROWDED_BYTES), Duration::ZERO);
        self.last_number += 1;
        self.by_number.insert(self.last_number, Parcel { bytes, moved_at: Instant::now(), hang_up });
        self.last_number
    }
}

/// A parcel's bytes, which leave the outbox when the last slice of them is dropped.
struct Held {
    bytes: Bytes,
    number: u64,
    outbox: Arc<Outbox>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.outbox.parcels().by_number.remove(&self.number);
    }
}

struct Accounted {
    body: Body,
    outbox: Arc<Outbox>,
    hang_up: HangUp,
    /// What is left of the parcel with this number.
    unsent: Bytes,
    number: u64,
}

impl Accounted {
    fn hold(&mut self, bytes: Bytes) {
        self.number = self.outbox.parcels().add(bytes.len(), self.hang_up.clone());
        self.unsent = Bytes::from_owner(Held { bytes, number: self.number, outbox: self.outbox.clone() });
    }
}

impl HttpBody for Accounted {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut std::task::Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        if this.unsent.is_empty() {
            match ready!(Pin::new(&mut this.body).poll_frame(context)?).map(Frame::into_data) {
                Some(Ok(bytes)) => this.hold(bytes),
                other => return Poll::Ready(other.and_then(Result::err).map(Ok)),
            }
        } else if let Some(parcel) = this.outbox.parcels().by_number.get_mut(&this.number) {
            parcel.moved_at = Instant::now();
        }
        let slice = match this.unsent.len() {
            ..=SLICE_BYTES => std::mem::take(&mut this.unsent),
            _ => this.unsent.split_to(SLICE_BYTES),
        };
        Poll::Ready(Some(Ok(Frame::data(slice))))
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.size_hint().exact();
        rest.map_or_else(SizeHint::new, |rest| SizeHint::with_exact(rest + self.unsent.len() as u64))
    }
}
