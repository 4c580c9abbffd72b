//! The versions of X12 and EDIFACT documents that have come in.

use itertools::Itertools;

use super::{Conn, Result, damaged, types::column};
use crate::{
    intake::edi::Sighting,
    model::{Id, Name},
};

/// In order of arrival, the sightings of the documents that are `revised`, and of those among `all` that ever were.
pub async fn sightings(conn: &mut Conn, revised: &[i64], all: &[i64]) -> Result<Vec<Sighting>> {
    let query = "
        SELECT document, purpose, issued, digest, shipments FROM edi_versions
        WHERE document = ANY ($1 || ARRAY(
            SELECT document FROM edi_versions WHERE document = ANY ($2) AND purpose NOT IN ('original', 'copy')))
        ORDER BY batch, position";
    let rows: Vec<(i64, String, i64, i64, String)> =
        sqlx::query_as(query).bind(revised).bind(all).fetch_all(conn).await?;
    let sighting = |(key, purpose, issued, digest, shipments): (_, String, _, i64, String)| {
        let shipments = shipments.split('\n').filter(|asn| !asn.is_empty()).map(Name::from).collect();
        Ok(Sighting {
            key,
            purpose: purpose.parse().map_err(damaged)?,
            issued,
            digest: digest.cast_unsigned(),
            shipments,
        })
    };
    rows.into_iter().map(sighting).collect()
}

pub async fn insert(conn: &mut Conn, batch: Id, sightings: &[Sighting]) -> Result<()> {
    let query = "
        INSERT INTO edi_versions SELECT document, $1, position, purpose, issued, digest, shipments
        FROM unnest($2::bigint[], $3::text[], $4::bigint[], $5::bigint[], $6::text[])
            WITH ORDINALITY AS new (document, purpose, issued, digest, shipments, position)";
    let query = sqlx::query(query).bind(batch).bind(column(sightings, |it| it.key));
    let query = query.bind(column(sightings, |it| <&str>::from(it.purpose))).bind(column(sightings, |it| it.issued));
    let query = query.bind(column(sightings, |it| it.digest.cast_signed()));
    query.bind(column(sightings, |it| it.shipments.iter().join("\n"))).execute(conn).await.map(drop)
}
