//! Bounds the memory of answers that their clients have yet to read.
//!
//! A large answer, or piece of a stream, counts until its last byte is written. When they add up, clients that have
//! stopped reading are hung up on, streams pause between their pieces, and further large reads are refused.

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
use futures_util::{StreamExt, stream};
use http_body::{Frame, SizeHint};

use super::{Context, server::HangUp};
use crate::service::{Error, Result};

/// Written at a time, which shows whether the client reads. An answer up to this size does not count.
const SLICE_BYTES: usize = 128 << 10;
const CROWDED_BYTES: usize = 32 << 20;
/// What has been made cannot wait, and a write's answer cannot be refused. Past this, the slowest reader makes room.
const FULL_BYTES: usize = 64 << 20;
const STALLED_AFTER: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct AnswerBudget(Mutex<HeldAnswers>);

#[derive(Default)]
struct HeldAnswers {
    by_number: HashMap<u64, HeldBytes>,
    last_number: u64,
    /// Expected of the pieces that streams are making.
    reserved_bytes: usize,
}

struct HeldBytes {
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
    let (answer_budget, hang_up) = (context.answer_budget.clone(), hang_up.unwrap_or_default());
    if is_read && !answer_budget.held().make_room(CROWDED_BYTES, STALLED_AFTER) {
        return Err(Error::Busy);
    }
    let (parts, body) = response.into_parts();
    Ok(Response::from_parts(parts, accounted(body, answer_budget, hang_up).await?))
}

async fn accounted(body: Body, answer_budget: Arc<AnswerBudget>, hang_up: HangUp) -> Result<Body> {
    let mut accounted = Accounted { body: Body::empty(), answer_budget, hang_up, unsent: Bytes::new(), number: 0 };
    // A whole answer counts from now on, since it may yet wait for its entry in the audit.
    if body.size_hint().exact().is_some() {
        accounted.hold(to_bytes(body, usize::MAX).await.map_err(anyhow::Error::from)?);
    } else {
        accounted.body = paced(body, accounted.answer_budget.clone());
    }
    Ok(Body::new(accounted))
}

/// Makes each piece after the first only when there is room for one like the last.
fn paced(body: Body, answer_budget: Arc<AnswerBudget>) -> Body {
    Body::from_stream(stream::unfold(
        (body.into_data_stream(), answer_budget, 0),
        async |(mut pieces, answer_budget, bytes)| {
            let reservation = Reservation::wait_for(&answer_budget, bytes).await;
            let piece = pieces.next().await?;
            drop(reservation);
            let bytes = piece.as_ref().map_or(0, Bytes::len);
            Some((piece, (pieces, answer_budget, bytes)))
        },
    ))
}

/// Room for a piece that is being made.
struct Reservation<'o> {
    answer_budget: &'o AnswerBudget,
    bytes: usize,
}

impl<'o> Reservation<'o> {
    async fn wait_for(answer_budget: &'o AnswerBudget, bytes: usize) -> Self {
        while bytes > 0 && !answer_budget.held().reserve(bytes) {
            tokio::time::sleep(PAUSE).await;
        }
        Self { answer_budget, bytes }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.answer_budget.held().reserved_bytes -= self.bytes;
    }
}

impl AnswerBudget {
    fn held(&self) -> MutexGuard<'_, HeldAnswers> {
        self.0.lock().expect("no one panics while holding it")
    }
}

impl HeldAnswers {
    fn bytes(&self) -> usize {
        self.by_number.values().map(|answer| answer.bytes).sum()
    }

    fn reserve(&mut self, bytes: usize) -> bool {
        let has_room =
            self.make_room(CROWDED_BYTES, STALLED_AFTER) && self.bytes() + self.reserved_bytes <= CROWDED_BYTES;
        self.reserved_bytes += if has_room { bytes } else { 0 };
        has_room
    }

    /// Hangs up on those who have read nothing for `patience`, the longest first, until at most `limit` bytes wait.
    fn make_room(&mut self, limit: usize, patience: Duration) -> bool {
        while self.bytes() > limit {
            let slowest = self.by_number.iter().min_by_key(|(_, answer)| answer.moved_at);
            let Some((&number, answer)) = slowest.filter(|(_, it)| it.moved_at.elapsed() >= patience) else {
                return false;
            };
            tracing::warn!(bytes = answer.bytes, "hung up on a client that did not read its answer");
            answer.hang_up.now();
            self.by_number.remove(&number);
        }
        true
    }

    fn add(&mut self, bytes: usize, hang_up: HangUp) -> u64 {
        self.make_room(FULL_BYTES.saturating_sub(bytes).max(CROWDED_BYTES), Duration::ZERO);
        self.last_number += 1;
        self.by_number.insert(self.last_number, HeldBytes { bytes, moved_at: Instant::now(), hang_up });
        self.last_number
    }
}

/// An answer's bytes, which leave the budget when the last slice of them is dropped.
struct Held {
    bytes: Bytes,
    number: u64,
    answer_budget: Arc<AnswerBudget>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.answer_budget.held().by_number.remove(&self.number);
    }
}

struct Accounted {
    body: Body,
    answer_budget: Arc<AnswerBudget>,
    hang_up: HangUp,
    /// What is left of the answer with this number.
    unsent: Bytes,
    number: u64,
}

impl Accounted {
    fn hold(&mut self, bytes: Bytes) {
        self.number = self.answer_budget.held().add(bytes.len(), self.hang_up.clone());
        self.unsent = Bytes::from_owner(Held { bytes, number: self.number, answer_budget: self.answer_budget.clone() });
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
        } else if let Some(answer) = this.answer_budget.held().by_number.get_mut(&this.number) {
            answer.moved_at = Instant::now();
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

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn streams_that_are_read_take_turns_and_never_fill_the_budget() {
        const PIECE_BYTES: usize = 4 << 20;
        let (answer_budget, piece) = (&Arc::<AnswerBudget>::default(), Bytes::from(vec![0; PIECE_BYTES]));
        let mut streams = Vec::new();
        for _ in 0..2 * FULL_BYTES / PIECE_BYTES {
            let pieces = stream::iter(vec![piece.clone(); 3]).then(async |piece| {
                yield_now().await;
                anyhow::Ok(piece)
            });
            let body = accounted(Body::from_stream(pieces), answer_budget.clone(), HangUp::default()).await.unwrap();
            let mut slices = body.into_data_stream();
            // They start one after another, and are all under way at once.
            slices.by_ref().take(PIECE_BYTES / SLICE_BYTES).count().await;
            streams.push(slices);
        }
        let read = streams.into_iter().map(async |mut slices| {
            let mut bytes = 0;
            while let Some(slice) = slices.next().await {
                assert!(answer_budget.held().bytes() <= CROWDED_BYTES + PIECE_BYTES);
                bytes += slice.unwrap().len();
                yield_now().await;
            }
            bytes
        });
        assert!(join_all(read).await.iter().all(|bytes| *bytes == 2 * PIECE_BYTES));
        assert_eq!(answer_budget.held().reserved_bytes, 0);
    }
}
