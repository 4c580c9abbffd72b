//! Withdraws tokens before they expire.
//!
//! A replica accepts a token only against a list that it read less than `TRUSTED_FOR` ago, and a revocation is answered
//! no sooner than that after its commit. So once it is answered, every replica refuses the token.

use std::{
    sync::Arc,
    time::{Duration, Instant as Stopwatch},
};

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use tokio::sync::RwLock;
use utoipa::ToSchema;

use crate::{
    engine::Command,
    log::{Act, Action, Revocation},
    model::{Id, MAX_ID_BYTES},
    service::{
        App, Error, Result,
        access::{Caller, Credential},
        paging::{NoFilter, Page, Paging},
    },
    store,
    time::Instant,
};

/// Not under a second, since `iat` counts whole seconds and a token made after the answer must be the later one.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MAX_NOTE_BYTES: usize = 2000;

#[derive(Serialize, ToSchema)]
#[schema(as = Revocation)]
pub struct RevocationView {
    /// The audit entry that records it.
    seq: u64,
    revoked_at: Instant,
    actor: String,
    sub: String,
    /// As `/v1/identity` shows it. Null if all that `sub` had been given by then are revoked.
    #[schema(required)]
    token_id: Option<String>,
    note: String,
}

impl RevocationView {
    fn of(act: Act) -> Option<Self> {
        let Action::Revocation(Revocation { sub, token_id, note }) = act.action else { return None };
        Some(Self { seq: act.act.0, revoked_at: act.at, actor: act.actor, sub, token_id, note })
    }
}

/// This replica's copy of what is revoked.
#[derive(Default)]
pub struct Revoked(RwLock<List>);

#[derive(Default)]
struct List {
    tokens: HashSet<String>,
    /// When each was last revoked.
    subjects: HashMap<String, Instant>,
    extent: (i64, Option<Id>),
    asked_at: Option<Stopwatch>,
}

impl List {
    fn is_fresh(&self) -> bool {
        self.asked_at.is_some_and(|at| at.elapsed() < TRUSTED_FOR)
    }

    async fn refresh(&mut self, app: &App) -> Result<()> {
        let (asked_at, mut conn) = (Stopwatch::now(), app.db.for_checks().await?);
        let extent = store::revocations::extent(&mut conn).await?;
        if extent != self.extent {
            let acts = store::revocations::after(&mut conn, Id(0), i32::MAX as usize).await?;
            *self = Self { extent, ..Self::default() };
            for revocation in acts.into_iter().filter_map(RevocationView::of) {
                match revocation.token_id {
                    Some(id) => _ = self.tokens.insert(id),
                    None => _ = self.subjects.insert(revocation.sub, revocation.revoked_at),
                }
            }
        }
        self.asked_at = Some(asked_at);
        Ok(())
    }

    fn admit(&self, credential: &Credential) -> Result<()> {
        let cause = match (self.subjects.get(&credential.caller.sub), credential.issued_at) {
            _ if self.tokens.contains(&credential.id) => "the token has been revoked",
            (Some(_), None) => "the tokens of this subject have been revoked; a new one needs an iat claim",
            (Some(revoked_at), Some(issued_at)) if issued_at <= *revoked_at => {
                "the tokens of this subject have been revoked; get a new one"
            }
            _ => return Ok(()),
        };
        Err(Error::Unauthenticated(cause.into()))
    }
}

/// Refuses a token that has been revoked.
pub async fn admit(app: &App, credential: &Credential) -> Result<()> {
    let list = app.revoked.0.read().await;
    // While the database is away nothing can be read or written, and the metrics must still be served.
    if list.is_fresh() || app.health.is_away() {
        return list.admit(credential);
    }
    drop(list);
    let mut list = app.revoked.0.write().await;
    if !list.is_fresh() {
        list.refresh(app).await?;
    }
    list.admit(credential)
}

pub async fn revoke(app: &Arc<App>, caller: Caller, revocation: Revocation) -> Result<RevocationView> {
    caller.require_unconfined("revoking tokens, which may be any entity's,")?;
    if !(1..=MAX_ID_BYTES).contains(&revocation.sub.len()) || revocation.note.len() > MAX_NOTE_BYTES {
        return Err(Error::Invalid("sub takes 1 to 256 bytes, and note at most 2,000".into()));
    }
    let entry = revocation.entry();
    let command = Command::noted(&caller.sub, Action::Revocation(revocation), entry);
    let act = app.write(|tx| Box::pin(async move { Ok(tx.execute(command).await?) })).await?;
    tokio::time::sleep(TRUSTED_FOR).await;
    Ok(RevocationView::of(act).expect("the act is the revocation"))
}

pub async fn list(app: Arc<App>, caller: Caller, _: NoFilter, paging: Paging) -> Result<Page<RevocationView>> {
    caller.require_unconfined("listing revocations, which may be any entity's,")?;
    let after = Id(paging.key("revocations")?.unwrap_or(0));
    let acts = store::revocations::after(&mut app.read().await?.conn, after, paging.limit() + 1).await?;
    let views = acts.into_iter().filter_map(RevocationView::of).collect();
    Ok(Page::cut(views, paging.limit(), "revocations", |last| last.seq))
}
