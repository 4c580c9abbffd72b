//! Reading and changing the policy.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::reach::Reach;
use crate::{
    engine::Command,
    log::{Action, Entry, EntryKind},
    model::Id,
    policy::{Document, Policy},
    service::{
        App, Error, Result,
        access::Caller,
        paging::{Page, Paging},
    },
    store,
    time::Instant,
    writer::Transaction,
};

pub struct Versioned {
    pub version: u32,
    pub document: Document,
}

pub async fn current(app: &App, caller: &Caller) -> Result<Versioned> {
    let mut view = app.read().await?;
    let (reach, policy) = (Reach::of(&mut view, caller).await?, &view.rulebook.policy);
    Ok(Versioned { version: policy.version, document: reach.visible(policy.document.clone()) })
}

/// `expected` lists the versions that the caller means to replace; `None` is any.
pub async fn replace(
    app: &Arc<App>,
    caller: Caller,
    document: Document,
    expected: Option<Vec<u32>>,
) -> Result<Versioned> {
    let reach = Reach::of(&mut app.read_for_write().await?, &caller).await?;
    app.write(move |tx| {
        Box::pin(async move {
            let current = tx.rulebook.clone();
            let is_current = |version: &u32| current.history.versions_of_document().contains(version);
            if expected.is_some_and(|expected| !expected.iter().any(is_current)) {
                let version = current.policy.version;
                return Err(Error::Outdated(format!(
                    "If-Match: the policy is now at version {version}; read it again"
                )));
            }
            let document = reach.merge(document, &current.policy.document)?;
            let Policy { version, document, .. } = append(tx, &caller.sub, document).await?;
            Ok(Versioned { version, document: reach.visible(document) })
        })
    })
    .await
}

/// Stores the file unless it is the one loaded last, so that a restart does not undo changes made through the API.
pub async fn load_file(app: &Arc<App>, document: Document) -> Result<()> {
    app.write(move |tx| {
        Box::pin(async move {
            if store::policies::last_file(&mut tx.conn).await?.as_ref() != Some(&document) {
                append(tx, store::policies::FILE_ACTOR, document).await?;
            }
            Ok(())
        })
    })
    .await
}

/// Must be the last act of its write, whose rulebook stays the old one. Returns the policy as it then stands.
async fn append(tx: &mut Transaction, actor: &str, document: Document) -> Result<Policy> {
    let mut revision = tx.rulebook.revise();
    revision.replace_policy(&document);
    let policy = revision.check(&tx.rulebook.policy.zones).map_err(Error::Invalid)?.policy;
    let entry = Entry::note(EntryKind::Policy, format!("policy version {}", policy.version));
    tx.execute(Command::noted(actor, Action::Policy(document.into()), entry)).await?;
    Ok(policy)
}

#[derive(Serialize, ToSchema)]
pub struct PolicyVersion {
    pub version: u32,
    /// The audit entry that records it.
    pub seq: u64,
    pub stored_at: Instant,
    pub actor: String,
    pub policy: Document,
}

pub async fn versions(
    app: Arc<App>,
    caller: Caller,
    _: crate::service::paging::NoFilter,
    paging: Paging,
) -> Result<Page<PolicyVersion>> {
    // Documents can be large, so a page holds few whatever the limit.
    let limit = paging.limit().min(100);
    let mut view = app.read().await?;
    let reach = Reach::of(&mut view, &caller).await?;
    let stored = store::policies::after(&mut view.conn, paging.key("policies")?.unwrap_or(0), limit + 1).await?;
    let versions = stored.into_iter().map(|stored| {
        let store::policies::StoredPolicy { version, act: Id(seq), at, actor, document } = stored;
        PolicyVersion { version, seq, stored_at: at, actor, policy: reach.visible(document) }
    });
    Ok(Page::cut(versions.collect(), limit, "policies", |last| last.version))
}
