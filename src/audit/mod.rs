//! The log. Every write is one act: a header line, its audit entries and its ledger changes, hashed onto a chain.
//! `docs/audit-format.md` specifies the bytes.

mod act;
mod checkpoint;
mod dispute;
mod draft;
mod entry;
mod export;
mod filing;
mod page;
mod raw;
mod recall;
mod shown;
mod standing;
mod tally;

pub use act::{Act, Action, BatchInfo, Counts, Decision, FxRate, Objection, Ruling};
pub use checkpoint::{Checkpoint, SigningKey};
pub use dispute::{Candidate, Dispute, DisputeStatus};
pub use draft::{Chain, Draft, Hash, Head, Sealed};
pub use entry::{Entry, EntryKind, Status};
pub use export::{Part, ReadError, Transcript};
pub use filing::{Filing, Heading, Side};
pub use page::{PAGE_LINES, Page, Tag};
pub use raw::{RawPage, RawRecord, RawRecords, RecordRef};
pub use recall::Recall;
pub use shown::Shown;
pub use standing::{STANDING_DAY, STRETCH_CHANGES, changes_of_stretch};
pub use tally::{Counter, Metric, Pair, Sum, Tallies, TallyKey};

pub use crate::intake::Stream;
