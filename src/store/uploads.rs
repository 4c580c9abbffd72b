//! The register of files, and when each feed was last heard from.

use sqlx::{Postgres, QueryBuilder};

use super::{Conn, Result, rows::Rows, to_json, types::entities};
use crate::{
    log::Sealed,
    model::{Id, Scope},
    time::Instant,
};

/// Batches of rules version 1 are older than the table.
pub fn rows(acts: &[Sealed]) -> Rows<'_> {
    let batches = acts.iter().filter_map(|Sealed { act, .. }| Some((act, act.batch()?)));
    Rows::new(
        "upload_batches",
        batches.filter(|(act, batch)| act.rules_version > 1 && (batch.file.is_some() || batch.feed.is_some())),
        |_| 0,
        |(act, batch), row| {
            let (file, counts) = (batch.file.as_ref(), batch.counts_with_skipped());
            let names: Vec<&str> = file.iter().flat_map(|file| &file.entities).map(|name| name.as_str()).collect();
            row.put(act.act).put(batch.upload_key(&act.actor).unwrap_or(act.act.0) as i64);
            row.put(file.and_then(|file| file.part).map(|part| part as i32)).put(file.is_some_and(|file| file.more));
            row.put(act.at).put(&act.actor).put(<&str>::from(batch.stream)).put(&batch.feed);
            row.put(file.and_then(|file| file.name.as_deref())).put(file.map(|file| &file.sha256));
            row.put(batch.kept.document_pieces > 0).put(to_json(&names));
            for count in [counts.resolved, counts.collapsed, counts.duplicate, counts.dead_lettered, counts.skipped] {
                row.put(count as i32);
            }
        },
    )
}

/// One sending of a file: its first batch, and the later ones of the same `upload` until that starts again.
#[derive(sqlx::FromRow)]
pub struct StoredUpload {
    pub act: Id,
    pub at: Instant,
    pub sender: String,
    pub stream: String,
    pub feed: Option<String>,
    pub name: Option<String>,
    pub sha256: String,
    pub has_document: bool,
    pub batches: Vec<Id>,
    /// Resolved, collapsed, duplicate, dead-lettered and skipped.
    pub counts: [i64; 5],
    pub is_complete: bool,
    /// The first later sending of the same file that came to its end.
    pub sent_again: Option<Id>,
}

#[derive(Default)]
pub struct UploadQuery<'q> {
    pub id: Option<Id>,
    pub before: Option<Id>,
    pub feed: Option<&'q str>,
    pub sender: Option<&'q str>,
    pub sha256: Option<&'q str>,
    pub complete: Option<bool>,
}

const UPLOADS: &str = "
    SELECT first.act, first.at, first.sender, first.stream, first.feed, first.name, first.sha256, first.has_document,
           parts.batches, parts.counts, parts.is_complete, again.act AS sent_again
    FROM upload_batches AS first
    CROSS JOIN LATERAL (
        SELECT min(act) AS act FROM upload_batches
        WHERE sha256 IS NOT NULL AND upload_key = first.upload_key AND act > first.act AND part = 1
    ) AS next
    CROSS JOIN LATERAL (
        SELECT array_agg(act ORDER BY act) AS batches,
               ARRAY[sum(resolved), sum(collapsed), sum(duplicate), sum(dead_lettered), sum(skipped)] AS counts,
               NOT bool_and(more) AND count(DISTINCT part) = coalesce(max(part), 0) AS is_complete,
               bool_and(scope.names IS NULL OR entities::jsonb <@ to_jsonb(scope.names)) AS is_within,
               bool_or(scope.names IS NULL OR entities::jsonb ?| scope.names) AS is_of_scope
        FROM upload_batches, scope
        WHERE sha256 IS NOT NULL AND upload_key = first.upload_key
          AND act >= first.act AND act < coalesce(next.act, 9223372036854775807)
    ) AS parts
    CROSS JOIN LATERAL (
        SELECT max(act) AS act FROM upload_batches
        WHERE NOT parts.is_complete AND sha256 IS NOT NULL AND upload_key = first.upload_key AND part = 1
          AND act BETWEEN next.act AND (
              SELECT min(act) FROM upload_batches
              WHERE sha256 IS NOT NULL AND upload_key = first.upload_key AND act >= next.act AND NOT more)
    ) AS again
    WHERE first.sha256 IS NOT NULL AND parts.is_within AND parts.is_of_scope
      AND (first.part = 1 OR NOT EXISTS (
          SELECT FROM upload_batches WHERE sha256 IS NOT NULL AND upload_key = first.upload_key AND act < first.act))";

/// Newest first.
pub async fn list(conn: &mut Conn, scope: &Scope, query: &UploadQuery<'_>, limit: usize) -> Result<Vec<StoredUpload>> {
    let mut sql = QueryBuilder::<Postgres>::new("WITH scope AS (SELECT ");
    sql.push_bind(entities(scope)).push("::text[] AS names)").push(UPLOADS);
    for (test, act) in [(" AND first.act = ", query.id), (" AND first.act < ", query.before)] {
        act.map(|act| sql.push(test).push_bind(act));
    }
    for (column, text) in [("feed", query.feed), ("sender", query.sender), ("sha256", query.sha256)] {
        text.map(|text| sql.push(format_args!(" AND first.{column} = ")).push_bind(text));
    }
    sql.push(match query.complete {
        Some(true) => " AND parts.is_complete",
        Some(false) => " AND first.more AND first.part = 1 AND NOT parts.is_complete AND again.act IS NULL",
        None => "",
    });
    sql.push(" ORDER BY first.act DESC LIMIT ").push_bind(limit as i64).build_query_as().fetch_all(conn).await
}

/// When a feed's last batch came and, if none has, since when every version of the policy has expected it.
pub async fn feed_times(conn: &mut Conn, feed: &str) -> Result<(Option<Instant>, Option<Instant>)> {
    let query = "
        SELECT last, CASE WHEN last IS NULL THEN (
            SELECT min(at) FROM policies WHERE version > coalesce((
                SELECT version FROM policies WHERE document::json -> 'feeds' -> $1 -> 'expected_every_s' IS NULL
                ORDER BY version DESC LIMIT 1), 0)
        ) END
        FROM (SELECT (SELECT at FROM upload_batches WHERE feed = $1 ORDER BY act DESC LIMIT 1)) AS feed (last)";
    sqlx::query_as(query).bind(feed).fetch_one(conn).await
}
