//! Every version of the policy.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Conn, Result, from_json, rows::Rows};
use crate::{
    log::{Action, Sealed},
    model::Id,
    policy::Document,
    time::Instant,
};

/// The actor of a version that `serve --policy` loaded.
pub const FILE_ACTOR: &str = "policy file";

pub struct StoredPolicy {
    pub version: u32,
    pub act: Id,
    pub at: Instant,
    pub actor: String,
    pub document: Document,
}

pub(super) fn rows(acts: &[Sealed]) -> Rows<'_> {
    #[derive(Deserialize)]
    struct Header<'h> {
        #[serde(borrow)]
        action: BTreeMap<&'h str, &'h RawValue>,
    }
    // The document is taken as the header spells it, which another release might not.
    let policies = acts.iter().filter(|sealed| matches!(sealed.act.action, Action::Policy(_))).filter_map(|sealed| {
        Some((&sealed.act, serde_json::from_str::<Header>(&sealed.header).ok()?.action.remove("policy")?.get()))
    });
    Rows::new(
        "policies",
        policies,
        |_| 0,
        |(act, document), row| {
            row.put(act.policy_version as i32).put(act.act).put(act.at).put(&act.actor);
            row.put(act.actor == FILE_ACTOR).put(*document);
        },
    )
}

/// Up to `limit` versions after `after`, in order.
pub async fn after(conn: &mut Conn, after: u32, limit: usize) -> Result<Vec<StoredPolicy>> {
    let query = "SELECT version, act, at, actor, document FROM policies WHERE version > $1 ORDER BY version LIMIT $2";
    let rows: Vec<(i32, Id, Instant, String, String)> =
        sqlx::query_as(query).bind(i64::from(after)).bind(limit as i64).fetch_all(conn).await?;
    let policies = rows.into_iter().map(|(version, act, at, actor, document)| {
        Ok(StoredPolicy { version: version as u32, act, at, actor, document: from_json(&document)? })
    });
    policies.collect()
}

pub async fn last_file(conn: &mut Conn) -> Result<Option<Document>> {
    let query = sqlx::query_scalar("SELECT document FROM policies WHERE is_file ORDER BY version DESC LIMIT 1");
    query.fetch_optional(conn).await?.map(|document: String| from_json(&document)).transpose()
}
