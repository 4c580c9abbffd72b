//! The versions of X12 and EDIFACT documents that have come in.

use itertools::Itertools;

use super::{Conn, Result, damaged};
use crate::{
    intake::edi::Sighting,
    log::{Carried, EdiVersion},
    model::Name,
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

/// The form in which a batch logs it.
pub fn logged(Sighting { key, purpose, issued, digest, shipments }: &Sighting) -> Carried {
    Carried::EdiVersion(EdiVersion {
        document: *key,
        purpose: <&str>::from(*purpose).into(),
        issued: *issued,
        digest: digest.cast_signed(),
        shipments: shipments.iter().join("\n"),
    })
}
