//! Finds the acts that changed the rulebook, and the reopenings that were proposed.

use super::{Conn, Result, from_json, log, rows::Rows, types::column};
use crate::{
    log::{Act, Action, RawPage, Sealed},
    model::Id,
};

pub(super) fn rows(acts: &[Sealed]) -> Rows<'_> {
    let acts = acts.iter().map(|sealed| &sealed.act);
    let amendments = acts.filter(|act| act.action.amends_rulebook() && !matches!(act.action, Action::Policy(_)));
    Rows::new("amendments", amendments, |_| 0, |act, row| _ = row.put(act.policy_version as i32).put(act.act))
}

pub(super) fn proposal_rows(acts: &[Sealed]) -> Rows<'_> {
    let proposals =
        acts.iter().filter_map(|it| Some((it.act.action.proposed_reopening()?.entity.as_str(), it.act.act)));
    Rows::new("proposed_reopenings", proposals, |_| 0, |(entity, act), row| _ = row.put(*entity).put(act))
}

/// The acts that made these versions, in order.
pub async fn acts_of(conn: &mut Conn, versions: &[u32]) -> Result<Vec<Act>> {
    let query = "
        SELECT header FROM acts WHERE act = ANY(ARRAY(
            SELECT act FROM policies WHERE version = ANY($1) UNION ALL SELECT act FROM amendments WHERE version = ANY($1)))
        ORDER BY act";
    let headers = sqlx::query_scalar(query).bind(column(versions, |it| *it as i32)).fetch_all(conn).await?;
    headers.iter().map(|header: &String| from_json(header)).collect()
}

/// The products that an act put into the catalog. Any other amendment has none.
pub async fn records_of(conn: &mut Conn, act: &Act) -> Result<Vec<RawPage>> {
    if !matches!(act.action, Action::Products(_)) {
        return Ok(Vec::new());
    }
    let query = sqlx::query_scalar("SELECT records FROM raw_pages WHERE batch = $1 ORDER BY page").bind(act.act);
    let pages: Vec<Vec<u8>> = query.fetch_all(conn).await?;
    pages.iter().map(|page| RawPage::unpack(page).map_err(super::damaged)).collect()
}

pub async fn last_proposal(conn: &mut Conn, entity: &str) -> Result<Option<Act>> {
    let query = sqlx::query_scalar("SELECT max(act) FROM proposed_reopenings WHERE entity = $1").bind(entity);
    let act: Option<Id> = query.fetch_one(&mut *conn).await?;
    Ok(log::acts(conn, act.as_slice()).await?.pop())
}
