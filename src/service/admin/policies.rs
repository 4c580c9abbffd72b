//! Reading and changing the policy.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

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

fn visible_to(caller: &Caller, mut document: Document) -> Document {
    document.entities.retain(|name, _| caller.sees(name));
    document.plants.retain(|name, _| caller.sees(name));
    document
}

pub async fn current(app: &App, caller: &Caller) -> Result<Versioned> {
    let policy = &app.read().await?.rulebook.policy;
    Ok(Versioned { version: policy.version, document: visible_to(caller, policy.document.clone()) })
}

/// `expected` lists the versions that the caller means to replace; `None` is any.
pub async fn replace(
    app: &Arc<App>,
    caller: Caller,
    document: Document,
    expected: Option<Vec<u32>>,
) -> Result<Versioned> {
    app.write(move |tx| {
        Box::pin(async move {
            let current = tx.rulebook.clone();
            if expected.is_some_and(|expected| !expected.contains(&current.policy.version)) {
                let version = current.policy.version;
                return Err(Error::Outdated(format!(
                    "If-Match: the policy is now at version {version}; read it again"
                )));
            }
            let document = within_reach(&caller, document, &current.policy.document)?;
            let version = append(tx, &caller.sub, &document, false, None).await?;
            Ok(Versioned { version, document: visible_to(&caller, document) })
        })
    })
    .await
}

/// A confined admin changes only its own entities and plants. The others stay as they are.
fn within_reach(caller: &Caller, mut document: Document, current: &Document) -> Result<Document> {
    if caller.entities.is_all() {
        return Ok(document);
    }
    let is_foreign = |name: &&String| !caller.sees(name);
    let shared = |document: &Document| Document { entities: [].into(), plants: [].into(), ..document.clone() };
    if document.entities.keys().chain(document.plants.keys()).any(|name| is_foreign(&name))
        || shared(&document) != shared(current)
    {
        return Err(Error::Forbidden(
            "a token with an entities claim may change only those entities and plants".into(),
        ));
    }
    document.entities.extend(current.entities.clone().into_iter().filter(|(name, _)| is_foreign(&name)));
    document.plants.extend(current.plants.clone().into_iter().filter(|(name, _)| is_foreign(&name)));
    Ok(document)
}

/// Stores the file unless it is the one loaded last, so that a restart does not undo changes made through the API.
pub async fn load_file(app: &Arc<App>, document: Document) -> Result<()> {
    app.write(move |tx| {
        Box::pin(async move {
            if store::policies::last_file(&mut tx.conn).await?.as_ref() != Some(&document) {
                append(tx, "policy file", &document, true, None).await?;
            }
            Ok(())
        })
    })
    .await
}

/// Must be the last act of its write, whose rulebook stays the old one.
pub async fn append(
    tx: &mut Transaction,
    actor: &str,
    document: &Document,
    is_file: bool,
    entry: Option<Entry>,
) -> Result<u32> {
    let version = tx.head().policy_version + 1;
    Policy::check(document.clone(), version, &tx.rulebook.policy.zones).map_err(Error::Invalid)?;
    let entry = entry.unwrap_or_else(|| Entry::note(EntryKind::Policy, format!("policy version {version}")));
    let act = tx.execute(Command::noted(actor, Action::Policy(document.clone().into()), entry)).await?;
    store::policies::insert(&mut tx.conn, &act, document, is_file).await?;
    Ok(version)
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
    let stored =
        store::policies::after(&mut app.read().await?.conn, paging.key("policies")?.unwrap_or(0), limit + 1).await?;
    let versions = stored.into_iter().map(|stored| {
        let store::policies::StoredPolicy { version, act: Id(seq), at, actor, document } = stored;
        PolicyVersion { version, seq, stored_at: at, actor, policy: visible_to(&caller, document) }
    });
    Ok(Page::cut(versions.collect(), limit, "policies", |last| last.version))
}
