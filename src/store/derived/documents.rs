//! What is remembered of EDI documents and EPCIS events. It decides which records a later document gives, and does not
//! follow from the records, so each batch logs it.

use crate::{log::Carried, model::Id, store::rows::Rows};

/// The rows for what this batch logged.
pub fn rows(batch: Id, logged: &[Carried]) -> [Rows<'_>; 3] {
    let versions = logged.iter().filter_map(|it| if let Carried::EdiVersion(it) = it { Some(it) } else { None });
    let entries = logged.iter().filter_map(|it| if let Carried::EpcisEntry(it) = it { Some(it) } else { None });
    // In order, they go into the index faster.
    let keys = itertools::sorted(entries.clone().flat_map(|it| it.new_keys.iter().map(|key| (*key, it.event))));
    [
        Rows::new(
            "edi_versions",
            (1i32..).zip(versions),
            |(_, it)| it.shipments.len(),
            move |(position, it), row| {
                row.put(it.document).put(batch).put(position).put(&it.purpose).put(it.issued).put(it.digest);
                row.put(&it.shipments);
            },
        ),
        Rows::new(
            "epcis_entries",
            entries,
            |it| it.entry.len(),
            move |it, row| _ = row.put(it.event).put(batch).put(it.entry.as_bytes()),
        ),
        Rows::new("epcis_keys", keys, |_| 0, move |(key, event), row| _ = row.put(key).put(event).put(batch)),
    ]
}
