//! What is hashed and stored. Every write is one act: a header line, its audit entries and its ledger changes, hashed
//! onto a chain. `docs/audit-format.md` specifies the bytes.

mod act;
mod amendment;
mod carried;
mod change;
mod checkpoint;
mod current;
mod dispute;
mod dispute_key;
mod draft;
mod entry;
mod export;
mod facts;
mod kept;
mod open_items;
mod page;
mod raw;
mod records;
mod revocation;
mod tally;
mod version;

pub use act::{
    Act, Action, BatchInfo, Counts, FileInfo, Filed, FxRate, ReadingStep, RepairStart, RuledReadings, Ruling, Undoing,
};
pub use amendment::{Closing, ProductsInfo, Reopening};
pub use carried::{AskedRepair, Carried, EdiVersion, EpcisEntry, SegmentHash, SegmentPlace};
pub use change::{Change, ChangeKind, Movement, Precision};
pub use checkpoint::{Checkpoint, SigningKey};
pub use current::{CURRENT_DAY, STRETCH_CHANGES, changes_of_stretch};
pub use dispute::{Candidate, Decided, Dispute, DisputeStatus, StoredDispute, StoredProposal};
pub use dispute_key::{DisputeKey, Heading, Side};
pub use draft::{Chain, Draft, Hash, Head, Sealed};
pub use entry::{Entry, EntryKind};
pub use export::{Part, ReadError, Transcript};
pub use facts::{Facts, LineFacts};
pub use kept::Kept;
pub use open_items::BreakPlace;
pub use page::{Page, Tag};
pub use raw::{RawPage, RawRecord, RawRecords};
pub use records::StoredRecords;
pub use revocation::Revocation;
pub use tally::{Counter, Metric, Pair, Sum, Tallies, TallyKey};
pub use version::{FORMAT, Pin, RULES_VERSION, Upgrade, release_with};
