//! An act while it is being decided, and the same act sealed onto the chain.

use aws_lc_rs::digest;
use foldhash::HashSet;

use super::{
    Act, Action, BatchInfo, Carried, Change, Dispute, Entry, EntryKind, FORMAT, LineFacts, Page, RULES_VERSION,
    Tallies, current,
};
use crate::{
    inventory::Line,
    model::{Id, LineId, PAGE_LINES, Status},
    time::{Instant, MINUTE},
};

pub type Hash = [u8; 32];

/// The end of the log, and the last number given out of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
    pub changes: u64,
    pub disputes: u64,
    pub policy_version: u32,
    pub at: Instant,
    /// That of the last act. 0 while the log is empty.
    pub rules_version: u32,
}

impl Head {
    pub fn needs_upgrade(&self) -> bool {
        self.seq > 0 && self.rules_version < RULES_VERSION
    }
}

/// The hash of one act: SHA-256 of the previous hash and the act's lines.
pub struct Chain(digest::Context);

impl Chain {
    pub fn after(previous: &Hash) -> Self {
        let mut chain = Self(digest::Context::new(&digest::SHA256));
        chain.add(previous);
        chain
    }

    pub fn add(&mut self, lines: &[u8]) {
        self.0.update(lines);
    }

    /// Each page is written, hashed and done with while it is still in the processor's cache.
    fn add_pages<T>(&mut self, items: Vec<T>, page_of: impl Fn(&[T]) -> Page) -> Vec<Page> {
        let (mut items, mut pages) = (items.into_iter(), Vec::new());
        while items.len() > 0 {
            let count = items.len().min(PAGE_LINES);
            let page = page_of(&items.as_slice()[..count]);
            self.add(page.lines.as_bytes());
            pages.push(page);
            items.nth(count - 1);
        }
        pages
    }

    pub fn finish(self) -> Hash {
        self.0.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes")
    }
}

/// Replicas' clocks differ a little, and the log's time does not run backwards for that. A larger gap means that a clock
/// was wrong, and keeping its reading would misdate every later act.
fn time_after(last: Instant, now: Instant) -> Instant {
    if last - now <= 5 * MINUTE { now.max(last) } else { now }
}

pub struct Draft {
    pub act: Id,
    pub actor: String,
    pub entries: Vec<Entry>,
    pub changes: Vec<Change>,
    pub disputes: Vec<Dispute>,
    pub facts: Vec<LineFacts>,
    pub tallies: Tallies,
    pub carried: Vec<Carried>,
    carried_lines: HashSet<LineId>,
    head: Head,
    /// How many dead letters there were before this act.
    known_disputes: u64,
}

/// All that one act stores.
pub struct Sealed {
    pub act: Act,
    /// The act as JSON, with its line end.
    pub header: String,
    pub entries: Vec<Page>,
    pub changes: Vec<Page>,
    /// Pages of what it carried over from older rules.
    pub carried: Vec<Vec<u8>>,
    /// Each outdated change, and the change that outdates it.
    pub superseded: Vec<(u64, u64)>,
    pub disputes: Vec<Dispute>,
    pub facts: Vec<LineFacts>,
    pub tallies: Tallies,
    /// The head after this act.
    pub head: Head,
}

impl Sealed {
    /// An act that is not decided again, with what follows from its entries and changes alone. The caller has its
    /// header and hash.
    pub fn as_logged(act: Act, entries: Vec<Entry>, changes: Vec<Change>, before: &Head) -> Self {
        let draft = Draft { entries, changes, ..Draft::new(&Head { at: act.at, ..*before }, &act.actor, act.at) };
        let head = Head { policy_version: act.policy_version, rules_version: act.rules_version, ..draft.head_after() };
        Self { act, head, ..draft.seal(Action::Note, "") }
    }
}

impl Draft {
    pub fn new(head: &Head, actor: &str, now: Instant) -> Self {
        Self {
            act: Id(head.seq + 1),
            actor: actor.into(),
            entries: Vec::new(),
            changes: Vec::new(),
            disputes: Vec::new(),
            facts: Vec::new(),
            tallies: Tallies::default(),
            carried: Vec::new(),
            carried_lines: HashSet::default(),
            known_disputes: head.disputes,
            head: Head { at: time_after(head.at, now), rules_version: RULES_VERSION, ..*head },
        }
    }

    /// Returns the entry's place in the act.
    pub fn add_entry(&mut self, entry: Entry) -> u32 {
        let place = self.entries.len();
        self.entries.push(Entry { seq: self.act.0 + place as u64, ..entry });
        place as u32
    }

    /// Logs a line that older rules decided last, as the act found it. Only the first call for a line counts.
    pub fn carry_over(&mut self, line: &Line) {
        if self.carried_lines.insert(line.id.clone()) {
            self.carried.push(Carried::line(line));
        }
    }

    /// Whether the act opens with reports that arrive.
    pub fn is_batch(&self) -> bool {
        self.entries.first().is_some_and(|entry| entry.kind == EntryKind::Report)
    }

    /// Every entity or plant whose records the act changes.
    pub fn entities(&self) -> impl Iterator<Item = &str> {
        let of_records = self.entries.iter().filter(|entry| entry.record.is_some()).map(|entry| entry.entity.as_str());
        let previous = self.changes.iter().filter_map(|change| change.previous.as_deref());
        let movements = self.changes.iter().map(|change| &change.movement).chain(previous);
        of_records.chain(movements.map(|movement| movement.receiving_entity.as_str()))
    }

    pub fn next_change(&self) -> u64 {
        self.head.changes + self.changes.len() as u64 + 1
    }

    pub fn new_dispute_id(&mut self) -> Id {
        self.head.disputes += 1;
        Id(self.head.disputes)
    }

    /// Opens, updates or closes a dead letter. `earlier` is its state before this act.
    pub fn put_dispute(&mut self, earlier: Option<&Dispute>, dispute: Dispute) {
        earlier.inspect(|earlier| earlier.count_in(&mut self.tallies, -1));
        dispute.count_in(&mut self.tallies, 1);
        self.disputes.push(dispute);
    }

    /// Counts an inventory batch's outcomes, and notes where its dead letters stand in their file.
    pub fn close_inventory_batch(&mut self, batch: &mut BatchInfo, lines: &[u64]) {
        let reports = &mut self.entries[..batch.records as usize];
        batch.counts = reports.iter().filter_map(|entry| entry.resolve_status).collect();
        for (entry, line) in reports.iter_mut().zip(lines) {
            entry.line = Some(*line).filter(|line| *line > 0 && entry.resolve_status == Some(Status::DeadLettered));
        }
        if self.entries.is_empty() {
            self.add_entry(Entry::note(EntryKind::Batch, "a batch with no records"));
        }
    }

    /// The numbers given out once this act is in the log.
    pub fn head_after(&self) -> Head {
        let Head { seq, changes, .. } = self.head;
        Head { seq: seq + self.entries.len() as u64, changes: changes + self.changes.len() as u64, ..self.head }
    }

    pub fn opens(&self, dispute: &Dispute) -> bool {
        dispute.id.0 > self.known_disputes
    }

    pub fn seal(mut self, action: Action, tzdb_version: &str) -> Sealed {
        assert!(!self.entries.is_empty(), "an act is numbered by its first entry");
        let mut head = self.head_after();
        head.policy_version += u32::from(action.amends_rulebook());

        let act = Act {
            act: self.act,
            entries: self.entries.len() as u64,
            changes: self.changes.len() as u64,
            at: head.at,
            actor: self.actor,
            policy_version: head.policy_version,
            tzdb_version: tzdb_version.into(),
            rules_version: head.rules_version,
            format: FORMAT,
            action,
        };
        let header = serde_json::to_string(&act).expect("acts always serialize") + "\n";
        current::count_current(&self.changes, &mut self.tallies);
        let superseded = self.changes.iter().filter_map(|change| Some((change.supersedes?, change.change))).collect();
        let mut chain = Chain::after(&head.hash);
        chain.add(header.as_bytes());
        let entries = chain.add_pages(self.entries, |entries| Page::of_entries(entries, &act.actor, act.at));
        let changes = chain.add_pages(self.changes, Page::of_changes);
        let carried = Carried::pages(&self.carried);
        carried.iter().for_each(|page| chain.add(page));
        head.hash = chain.finish();
        Sealed {
            act,
            header,
            entries,
            changes,
            carried,
            superseded,
            disputes: self.disputes,
            facts: self.facts,
            tallies: self.tallies,
            head,
        }
    }
}
