//! Who closed and reopened what, and the reopenings that wait for a second person.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    log::{Act, Action, Entry},
    model::{Id, Scope},
    policy::Rulebook,
    service::{
        App, Result, View,
        access::Caller,
        filters::passes,
        paging::{Page, Paging},
        scan::Scan,
    },
    store::{self, Conn, pages::PageTable},
    time::{Day, Instant},
};

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClosingKind {
    Closing,
    Reopening,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClosingStatus {
    Done,
    /// It waits for a second person.
    Proposed,
}

#[derive(Serialize, ToSchema)]
pub struct ClosingRecord {
    /// The audit entry that records it. For a proposal, the id to approve.
    pub id: Id,
    pub kind: ClosingKind,
    pub status: ClosingStatus,
    pub entity: String,
    pub closed_through: Option<Day>,
    pub previously_closed_through: Option<Day>,
    pub at: Instant,
    pub actor: String,
    pub approved_by: Option<String>,
    pub note: String,
    /// The dead letters that a close left open. Null where a version of the policy closed the days.
    pub accept_open: Option<u64>,
    /// Null for a proposal.
    pub policy_version: Option<u32>,
}

impl ClosingRecord {
    pub(super) fn of(act: &Act, entity: &str, from: Option<Day>, to: Option<Day>) -> Self {
        let proposed = act.action.proposed_reopening();
        let (note, accept_open) = match (&act.action, proposed) {
            (Action::Closing(closing), _) => (closing.note.clone(), Some(closing.accept_open)),
            (Action::Reopening(reopening), _) | (_, Some(reopening)) => (reopening.note.clone(), None),
            _ => (format!("policy version {}", act.policy_version), None),
        };
        let proposer = act.action.proposed_by().filter(|_| proposed.is_none());
        Self {
            id: act.act,
            kind: if to < from { ClosingKind::Reopening } else { ClosingKind::Closing },
            status: if proposed.is_some() { ClosingStatus::Proposed } else { ClosingStatus::Done },
            entity: entity.into(),
            closed_through: to,
            previously_closed_through: from,
            at: act.at,
            actor: proposer.unwrap_or(&act.actor).clone(),
            approved_by: proposer.map(|_| act.actor.clone()),
            note,
            accept_open,
            policy_version: proposed.is_none().then_some(act.policy_version),
        }
    }
}

/// The entity's latest proposal, unless its closed days have been settled anew since.
pub(super) async fn waiting(conn: &mut Conn, rulebook: &Rulebook, entity: &str) -> Result<Option<Act>> {
    let settled_in = rulebook.history.closings().of(entity).last().map_or(0, |last| last.version);
    Ok(store::amendments::last_proposal(conn, entity).await?.filter(|act| act.policy_version >= settled_in))
}

#[derive(Clone, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ClosingFilter {
    pub entity: Option<String>,
    #[param(inline)]
    pub status: Option<ClosingStatus>,
}

pub async fn list(app: Arc<App>, caller: Caller, filter: ClosingFilter, paging: Paging) -> Result<Page<ClosingRecord>> {
    let mut view = app.read().await?;
    let (rulebook, limit) = (view.rulebook.clone(), paging.limit());
    let closings = rulebook.history.closings();
    let entities = closings.entities().filter(|it| caller.sees(it) && passes(filter.entity.as_deref(), it.as_str()));
    // A proposal sorts above every version, which has nothing to do with its own.
    let mut listed = Vec::new();
    for entity in entities {
        listed.push(((u32::MAX, entity.as_str()), None));
        listed.extend(closings.of(entity).iter().map(|it| ((it.version, entity.as_str()), Some(it))));
    }
    let status_of = |moved: &Option<_>| if moved.is_some() { ClosingStatus::Done } else { ClosingStatus::Proposed };
    listed.retain(|(_, moved)| passes(filter.status.as_ref(), &status_of(moved)));
    let after = paging.key::<(u32, String)>("closings")?;
    listed.retain(|(key, _)| after.as_ref().is_none_or(|(version, entity)| *key < (*version, entity)));
    let mut found = Vec::new();
    for ((version, entity), moved) in listed.into_iter().sorted_by_key(|(key, _)| Reverse(*key)) {
        if found.len() > limit {
            break;
        }
        let act = match moved {
            Some(_) => store::amendments::acts_of(&mut view.conn, &[version]).await?.pop(),
            None => waiting(&mut view.conn, &rulebook, entity).await?,
        };
        let Some(act) = act else { continue };
        let proposed = act.action.proposed_reopening().and_then(|it| it.closed_through);
        let (from, to) = moved.map_or((closings.closed_through(entity), proposed), |it| (it.from, it.to));
        let mut record = ClosingRecord::of(&act, entity, from, to);
        if matches!(act.action, Action::Policy(_)) {
            record.note = note_in_entry(&mut view, act.act, entity).await?.unwrap_or(record.note);
        }
        found.push(record);
    }
    Ok(Page::cut(found, limit, "closings", |last| (last.policy_version.unwrap_or(u32::MAX), last.entity.clone())))
}

/// Under rules version 1 a close was a version of the policy, and its note is only in its entry.
async fn note_in_entry(view: &mut View, act: Id, entity: &str) -> Result<Option<String>> {
    let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, act.0, act.0);
    let found = scan.take(&mut view.conn, 1, |entry: &Entry| entry.entity == entity).await?.pop();
    Ok(found.and_then(|(_, entry)| entry.detail))
}
