//! Reading and changing the policy.

use std::sync::Arc;

use anyhow::anyhow;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    App, Error, Result,
    access::Caller,
    paging::{Page, Paging},
    writer::Turn,
};
use crate::{
    audit::{Action, Entry, EntryKind},
    id::Id,
    policy::{Document, Policy, Rulebook},
    store::{self, Link},
    time::Instant,
};

impl App {
    /// The last one that this replica saw. Another replica may have stored a newer one.
    pub(super) fn known_rulebook(&self) -> Arc<Rulebook> {
        self.rulebook.read().expect("no one panics while holding it").clone()
    }

    /// That version or a later one.
    pub(super) async fn rulebook_from(&self, link: &mut Link, version: u32) -> Result<Arc<Rulebook>> {
        let known = self.known_rulebook();
        if known.policy.version >= version { Ok(known) } else { self.rulebook_at(link, version).await }
    }

    pub(super) async fn rulebook_at(&self, link: &mut Link, version: u32) -> Result<Arc<Rulebook>> {
        let known = self.known_rulebook();
        if known.policy.version == version {
            return Ok(known);
        }
        // Only a restored backup takes the version back.
        let (mut history, mut loaded) = if known.policy.version < version {
            (known.history.clone(), known.policy.version)
        } else {
            Default::default()
        };
        let mut document = Document::default();
        while loaded < version {
            let stored = store::policies::after(link, loaded, (version - loaded).min(64) as usize).await?;
            stored.iter().for_each(|policy| history.add(&policy.document));
            let last = stored.into_iter().last().ok_or_else(|| anyhow!("policy version {version} is missing"))?;
            (document, loaded) = (last.document, last.version);
        }
        let policy = Policy::check(document, version, &known.policy.zones)
            .map_err(|cause| anyhow!("the stored policy does not fit these zone rules: {cause}"))?;
        let rulebook = Arc::new(Rulebook { policy, history });
        *self.rulebook.write().expect("no one panics while holding it") = rulebook.clone();
        Ok(rulebook)
    }
}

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
    let writer = app.clone();
    let write = async move {
        let mut turn = writer.own_turn().await?;
        let current = turn.rulebook.clone();
        if expected.is_some_and(|expected| !expected.contains(&current.policy.version)) {
            let version = current.policy.version;
            return Err(Error::Outdated(format!("If-Match: the policy is now at version {version}; read it again")));
        }
        let document = within_reach(&caller, document, &current.policy.document)?;
        let version = append(&mut turn, &caller.sub, &document, false, None).await?;
        turn.commit().await?;
        Ok(Versioned { version, document: visible_to(&caller, document) })
    };
    app.detached(write).await
}

/// A confined admin changes only its own entities and plants. The others stay as they are.
fn within_reach(caller: &Caller, mut document: Document, current: &Document) -> Result<Document> {
    if caller.entities.is_none() {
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
pub async fn load_file(app: &App, document: Document) -> Result<()> {
    let mut turn = app.own_turn().await?;
    if store::policies::last_file(&mut turn.link).await?.as_ref() != Some(&document) {
        append(&mut turn, "policy file", &document, true, None).await?;
    }
    turn.commit().await
}

/// Must be the last act of its turn, since the turn's rulebook stays the old one.
pub(super) async fn append(
    turn: &mut Turn<'_>,
    actor: &str,
    document: &Document,
    is_file: bool,
    entry: Option<Entry>,
) -> Result<u32> {
    let version = turn.head().policy_version + 1;
    Policy::check(document.clone(), version, &turn.rulebook.policy.zones).map_err(Error::Invalid)?;
    let mut draft = turn.draft(actor);
    draft.add_entry(entry.unwrap_or_else(|| Entry::note(EntryKind::Policy, format!("policy version {version}"))));
    let act = turn.append(draft, Action::Policy(document.clone().into()));
    store::policies::insert(&mut turn.link, &act, document, is_file).await?;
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
    _: super::paging::NoFilter,
    paging: Paging,
) -> Result<Page<PolicyVersion>> {
    // Documents can be large, so a page holds few whatever the limit.
    let limit = paging.limit().min(100);
    let stored =
        store::policies::after(&mut app.read().await?.link, paging.key("policies")?.unwrap_or(0), limit + 1).await?;
    let versions = stored.into_iter().map(|stored| {
        let store::policies::StoredPolicy { version, act: Id(seq), at, actor, document } = stored;
        PolicyVersion { version, seq, stored_at: at, actor, policy: visible_to(&caller, document) }
    });
    Ok(Page::cut(versions.collect(), limit, "policies", |last| last.version))
}
