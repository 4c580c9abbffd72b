//! A partner's corrected file: withdraws the reports that the earlier file had and this one lacks.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Upload, find};
use crate::{
    engine::{Command, RecordSource},
    inventory::{Line, Report, Verdict},
    log::{Action, Entry, EntryKind},
    model::{Corrections, Id, LineId, RecordRef, Scope, Stream},
    service::{App, Error, Result, View, access::Caller, scan::Scan},
    store::{self, compute, pages::PageTable},
};

const ROWS_AT_ONCE: usize = 4096;
/// As many as a batch may bring, since it is one act too.
const MOST_WITHDRAWN: usize = crate::intake::MAX_RECORDS;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplacementRequest {
    /// The later upload, which is stored already.
    pub by: Id,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Replacement {
    /// The reports that no longer count.
    pub withdrawn: usize,
    /// Reports that the later file lacks too, but that are booked on a closed day. They stay.
    pub left_in_closed_periods: usize,
    /// The reports of the later file that still wait for a person afterwards.
    pub waiting: usize,
    /// Null in a dry run, and if there was nothing to withdraw.
    #[schema(required)]
    pub act: Option<Id>,
}

pub async fn replace(
    app: &Arc<App>,
    caller: Caller,
    id: Id,
    request: ReplacementRequest,
    dry_run: bool,
) -> Result<Replacement> {
    let place = app.read_limits.slow_place().await?;
    let mut view = app.read().await?;
    let (earlier, later) = (find(&mut view, &caller, id).await?, find(&mut view, &caller, request.by).await?);
    check(&earlier, &later)?;

    let (mut kept, mut nodes) = (HashSet::default(), HashSet::default());
    let mut waiting = HashSet::default();
    each_report(&mut view, &later, |_, report| {
        waiting.extend(report.reason().map(|_| report.record));
        kept.insert(report.record);
        nodes.insert(report.claim.node.clone());
        Ok(())
    })
    .await?;
    let (mut lacking, mut closed) = (BTreeMap::new(), HashSet::default());
    let policy = &view.rulebook.clone().policy;
    each_report(&mut view, &earlier, |line, report| {
        let claim = &report.claim;
        if kept.contains(&report.record) || !line.may_be_withdrawn(report) {
            return Ok(());
        }
        caller.require_may_post(&claim.node, &claim.entity)?;
        if report.standing.booking.is_some()
            && report.fiscal_day().is_some_and(|day| policy.is_closed(&claim.entity, day))
        {
            closed.insert(report.record);
        } else {
            lacking.insert(report.record, (line.id.clone(), claim.node.clone()));
        }
        match lacking.len() {
            ..=MOST_WITHDRAWN => Ok(()),
            _ => Err(Error::TooLarge(
                "the later file lacks more than 50,000 reports of the earlier one; nothing was withdrawn".into(),
            )),
        }
    })
    .await?;
    // A mistyped id must not wipe out another partner's file.
    if !nodes.is_empty()
        && !lacking.is_empty()
        && !lacking.values().any(|(_, node)| node.is_empty() || nodes.contains(node))
    {
        return Err(Error::Conflict(format!(
            "upload {} has no report of the nodes of upload {id}, so it is no correction of it",
            request.by
        )));
    }

    let outcome = Replacement {
        withdrawn: lacking.len(),
        left_in_closed_periods: closed.len(),
        waiting: waiting.len(),
        act: None,
    };
    if lacking.is_empty() {
        return Ok(outcome);
    }
    let by_line = lacking.into_iter().map(|(record, (line, _))| (line, record)).into_group_map();
    let note = format!("upload {id} was replaced by upload {}", request.by);
    let command = Command::new(
        &caller.sub,
        caller.scope(),
        Action::Withdrawal { reports: by_line.into_iter().sorted().collect(), note },
    );
    let mut still_waiting = move |entries: &[Entry]| {
        for (record, entry) in
            entries.iter().filter_map(|entry| entry.record.filter(|it| kept.contains(it)).zip(Some(entry)))
        {
            _ = if entry.failure_reason.is_some() { waiting.insert(record) } else { waiting.remove(&record) };
        }
        waiting.len()
    };
    if dry_run {
        let executed = view.trial().decide(&mut view.conn, command).await?;
        return Ok(Replacement { waiting: still_waiting(&executed.draft.entries), ..outcome });
    }
    drop((view, place));
    app.write(move |tx| {
        Box::pin(async move {
            let executed = tx.decide(command).await?;
            let waiting = still_waiting(&executed.draft.entries);
            Ok(Replacement { waiting, act: Some(tx.append(executed).act), ..outcome })
        })
    })
    .await
}

fn check(earlier: &Upload, later: &Upload) -> Result<()> {
    let rules = [
        (
            earlier.stream == Stream::Inventory && later.stream == Stream::Inventory,
            "only files of inventory reports can be replaced",
        ),
        (later.upload_id > earlier.upload_id, "a file is replaced by a later one"),
        (later.complete, "not all of the later file has come"),
        (earlier.feed == later.feed, "the two files came through different feeds"),
    ];
    rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, cause)| Err(Error::Conflict((*cause).into())))
}

/// Visits the stored report behind each row: its own, or the one that it repeats, which an even earlier file brought.
async fn each_report(
    view: &mut View,
    upload: &Upload,
    mut visit: impl FnMut(&Line, &Report) -> Result<()> + Send,
) -> Result<()> {
    let rulebook = view.rulebook.clone();
    for &batch in &upload.batches {
        let acts = store::log::acts(&mut view.conn, &[batch]).await?;
        let records = acts.first().and_then(|act| act.batch()).map_or(0, |batch| u64::from(batch.records));
        let mut scan = Scan::new(PageTable::Entries, &Scope::ALL, batch.0, batch.0 + records - 1);
        while !scan.is_done() {
            let entries =
                scan.take(&mut view.conn, ROWS_AT_ONCE, |entry: &Entry| entry.kind == EntryKind::Report).await?;
            let rows = entries.iter().filter_map(|(_, entry)| entry.record_in(batch)).collect_vec();
            let mut stored = view.conn.records(&rows).await?;
            let reread =
                |row: &RecordRef| stored.reread_report(*row, Corrections::new(), &rulebook.policy, &rulebook.history);
            let rereads: Vec<_> = compute(rows.len(), || rows.iter().map(reread).try_collect())?;
            // A report is on the line that it arrived on, or on the one that a repair has moved it to.
            let arrived_on = entries.iter().map(|(_, entry)| entry.line_id().canonical());
            let ids: Vec<LineId> = arrived_on.chain(rereads.iter().map(|it| it.line.clone())).unique().collect();
            let lines = store::lines::load(&mut view.conn, ids, view.head.seq).await?;

            let present = lines.iter().flat_map(|line| line.reports.iter().map(move |report| (line, report)));
            let present = present.filter(|(_, report)| report.verdict() != Verdict::Moved);
            let own: HashMap<_, _> = present.clone().map(|it| (it.1.record, it)).collect();
            let alike = present.into_group_map_by(|(_, report)| report.claim.fingerprint);
            for (row, reread) in rows.iter().zip(&rereads) {
                // A row that repeats a report to the letter was not stored a second time.
                let twins = alike.get(&reread.claim.fingerprint).map_or(&[][..], Vec::as_slice);
                let same = twins
                    .iter()
                    .filter(|(_, it)| it.claim.extras().unread == reread.claim.extras().unread)
                    .collect_vec();
                let repeated = if same.is_empty() { twins.iter().collect() } else { same };
                for (line, report) in own.get(row).map_or(repeated, |own| vec![own]) {
                    let original = report.standing.against.filter(|_| report.verdict() == Verdict::Redelivered);
                    visit(line, original.map_or(report, |slot| line.at(slot)))?;
                }
            }
        }
    }
    Ok(())
}
