//! A person accepts breaks. No booking changes, and no line is decided again.

use itertools::Itertools;

use super::Posting;
use crate::{
    engine::{Result, State},
    log::{Entry, EntryKind},
    model::{LineId, Objection, Scope, plain},
};

impl Posting<'_> {
    /// Each break is named by its line and its digest. It is refused whole if one is no longer there.
    pub async fn accept_breaks(
        mut self,
        breaks: &[(LineId, u64)],
        note: &str,
        scope: &Scope,
        state: &mut impl State,
    ) -> Result<()> {
        let by_line = breaks.iter().map(|(line, digest)| (line, *digest)).into_group_map();
        let mut lines = self.copy_lines(state, by_line.keys().copied().sorted().collect()).await?;
        if !lines
            .iter()
            .flat_map(|line| &line.reports)
            .all(|it| it.standing.booking.is_none() || scope.sees(it.entity()))
        {
            return Err(Objection::OutOfReach.into());
        }
        for line in &mut lines {
            let before = line.clone();
            let open = before.breaks(self.settings(&before)).into_iter().filter(|it| before.accepted_in(it).is_none());
            let mut open: foldhash::HashMap<_, _> = open.map(|found| (found.digest(), found)).collect();
            for digest in &by_line[&line.id] {
                let found = open.remove(digest).ok_or(Objection::Changed)?;
                let (claim, kind) = (&found.booking.claim, <&str>::from(found.kind));
                let quantity = plain(&found.quantity());
                let place = self.draft.add_entry(Entry {
                    sku_id: claim.sku.clone(),
                    asn_id: claim.asn.clone(),
                    event_type: claim.event_type.clone(),
                    entity: found.booking.entity().clone(),
                    source: found.node.clone(),
                    fiscal_day: Some(found.day()),
                    rule: kind.into(),
                    ..Entry::note(EntryKind::Acceptance, format!("the break {kind} of {quantity} is accepted: {note}"))
                });
                self.line_entries.push(place);
                line.at_mut(found.slot).circumstances_mut().accepted_breaks.push((self.draft.act, *digest));
            }
            // It is stored in today's form from here on, and stands as older rules left it until a report touches it.
            line.carried = None;
            self.record(&before, line, &[]);
        }
        self.replace_lines(state, lines, scope).await
    }
}
