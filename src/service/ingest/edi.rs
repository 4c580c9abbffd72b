//! The X12 and EDIFACT documents of a batch, against the versions of them that came before.

use foldhash::HashMap;
use itertools::Itertools;
use serde_json::json;

use super::{InventoryBatch, about_batch, store_json};
use crate::{
    engine::Command,
    intake::edi::{self, LineKey, Plan, Version, Withdrawal},
    inventory::{self, Report},
    log::Action,
    model::{LineId, Objection},
    policy::{Constant, Feed, Policy},
    service::{Result, access::Caller},
    store::{self, Conn, compute},
    writer::{self, Transaction, Trial},
};

/// The records that stay out of a batch because a later version holds, each with the cause.
pub(super) type Outdated = Vec<(usize, String)>;

/// Puts each version's node in place of its sender. A cancel has no record that would be checked, so that is done here.
pub(super) fn name_nodes(
    versions: &mut [Version],
    caller: &Caller,
    policy: &Policy,
    feed: Option<&Feed>,
) -> Result<()> {
    let constant = feed.and_then(|feed| feed.constants.get("source_node")).map(|node| match node {
        Constant::Text(name) => name.into(),
        Constant::Whole(number) => number.to_string().into(),
    });
    versions.iter_mut().try_for_each(|version| {
        if let Some(node) = policy.edi_nodes.get(&version.node).or(constant.as_ref()) {
            version.node = node.clone();
        }
        caller.require_may_post(&version.node, "")
    })
}

pub(super) async fn plan(conn: &mut Conn, versions: &[Version]) -> Result<Plan> {
    if versions.is_empty() {
        return Ok(Plan::default());
    }
    let revised = versions.iter().filter(|version| version.purpose.revises()).flat_map(Version::keys).collect_vec();
    let history = store::edi::sightings(conn, &revised, &versions.iter().flat_map(Version::keys).collect_vec()).await?;
    Ok(compute(versions.len(), || Plan::new(versions, history)))
}

/// The reports on one line that a document no longer has.
struct Dropped {
    line: LineId,
    reports: Vec<Report>,
}

async fn dropped(conn: &mut Conn, until: u64, withdrawals: &[Withdrawal]) -> Result<Vec<Dropped>> {
    let mut keys = Vec::new();
    for asn in withdrawals.iter().flat_map(|withdrawal| &withdrawal.shipments).unique().collect_vec() {
        keys.extend(store::lines::keys(conn, None, Some(asn), i64::MIN, i64::MAX as usize).await?);
    }
    let by_document: HashMap<_, _> =
        withdrawals.iter().map(|it| ((it.node.as_str(), it.kind.into(), it.number.as_str()), it)).collect();
    let is_dropped = |report: &Report| {
        let (claim, extras) = (&report.claim, report.claim.extras());
        let document =
            edi::number_in(&claim.event_id).map(|number| (claim.node.as_str(), extras.document.as_str(), number));
        let line = || LineKey::new([&claim.asn, claim.reported_sku(), &extras.lot, &extras.serial], &claim.event_id);
        let stands = claim.action != inventory::Action::Cancel && (!report.set_aside || report.reason().is_some());
        stands && document.and_then(|it| by_document.get(&it)).is_some_and(|it| !it.kept.contains(&line()))
    };
    let lines = store::lines::under_keys(conn, &keys, until).await?.into_iter();
    let lines = lines.map(|line| Dropped {
        reports: line.reports.iter().filter(|it| is_dropped(it)).cloned().collect(),
        line: line.id,
    });
    Ok(lines.filter(|line| !line.reports.is_empty()).collect())
}

fn command(caller: &Caller, lines: &[Dropped]) -> Command {
    let reports =
        lines.iter().map(|it| (it.line.clone(), it.reports.iter().map(|report| report.record).collect())).collect();
    let note = "the sender has replaced or cancelled the documents of these reports".into();
    Command::new(&caller.sub, &caller.entities, Action::Withdrawal { reports, note })
}

fn is_closed<T>(outcome: Result<T, writer::Error>) -> Result<bool> {
    match outcome {
        Err(writer::Error::Refused(Objection::Closed)) => Ok(true),
        outcome => outcome.map(|_| false).map_err(about_batch),
    }
}

/// What would change a closed day is sent as a cancel instead, which waits for a person.
pub(super) async fn withdraw(tx: &mut Transaction, caller: &Caller, withdrawals: &[Withdrawal]) -> Result<()> {
    let until = tx.head().seq;
    let lines = dropped(&mut tx.conn, until, withdrawals).await?;
    if lines.is_empty() || !is_closed(tx.execute(command(caller, &lines)).await)? {
        return Ok(());
    }
    let mut cancels = Vec::new();
    for line in lines.chunks(1) {
        if is_closed(tx.execute(command(caller, line)).await)? {
            cancels.extend(line[0].reports.iter().map(|Report { claim, .. }| {
                json!({
                    "sku_id": claim.reported_sku(), "asn_id": claim.asn, "event_type": claim.event_type, "source_node": claim.node,
                    "event_id": claim.event_id, "action": "cancel", "receiving_entity": claim.entity,
                    "edi_document": claim.extras().document, "lot": claim.extras().lot, "serial": claim.extras().serial,
                    "location": claim.extras().location,
                })
            }));
        }
    }
    store_json::<InventoryBatch>(tx, caller, json!(cancels).to_string().into(), Vec::new()).await.map(drop)
}

/// For a dry run, whose answer shows only the batch's own records.
pub(super) async fn try_withdrawing(
    trial: &mut Trial,
    conn: &mut Conn,
    until: u64,
    caller: &Caller,
    withdrawals: &[Withdrawal],
) -> Result<()> {
    if !withdrawals.is_empty() {
        for line in dropped(conn, until, withdrawals).await?.chunks(1) {
            is_closed(trial.decide(conn, command(caller, line)).await)?;
        }
    }
    Ok(())
}
