//! Walks a document's shipment, order, pack and item levels, and finds the lines whose quantities count.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    documents::Document,
    facts::{Facts, Kind},
    segments::Segment,
};
use crate::intake::{MAX_DEPTH, MAX_RECORDS, Refusal};

/// Leaves room for a pack and an order above each line.
const MAX_LEVELS: usize = 3 * MAX_RECORDS;

pub(super) struct Level<'s> {
    pub facts: Facts<'s>,
    /// The place in the document of the segment that opens it, from 0.
    pub position: usize,
    /// The segments of this level that its facts come from.
    sources: SmallVec<[&'s Segment<'s>; 6]>,
    parent: usize,
    /// An item above it already gives the quantity, of which this is a part or a package.
    is_part_of_item: bool,
    is_line: bool,
}

/// The first level is the document's header.
pub(super) struct Levels<'s>(Vec<Level<'s>>);

impl<'s> Levels<'s> {
    pub fn of(document: &'s Document<'s>) -> Result<Self, Refusal> {
        let (facts, sources) = Default::default();
        let mut levels =
            Self(vec![Level { facts, position: 0, sources, parent: 0, is_part_of_item: false, is_line: false }]);
        let mut structure = Structure::default();
        document.envelope.iter().for_each(|envelope| levels.take(envelope));
        for (position, segment) in document.segments.iter().take_while(|it| !starts_summary(it)).enumerate() {
            if let Some(parent) = structure.parent_of(segment, &levels.0) {
                levels.open(parent, position)?;
                // A second LIN under one HL is a level like the first.
                structure.level_start.filter(|_| segment.tag() == "LIN").inspect(|start| levels.take(start));
            }
            levels.take(segment);
        }
        levels.mark_lines();
        Ok(levels)
    }

    fn open(&mut self, parent: usize, position: usize) -> Result<(), Refusal> {
        let above = &self.0[parent];
        if self.0.len() > MAX_LEVELS || usize::from(above.facts.depth) >= MAX_DEPTH {
            return Err(Refusal::TooLarge("a document holds at most 150,000 levels, nested at most 32 deep".into()));
        }
        let own = &above.facts.own;
        let is_part_of_item = above.is_part_of_item || (own.is_item && own.quantity.value.is_some());
        let facts = above.facts.inherited();
        self.0.push(Level { facts, position, sources: SmallVec::new(), parent, is_part_of_item, is_line: false });
        Ok(())
    }

    fn take(&mut self, segment: &'s Segment<'s>) {
        let level = self.0.last_mut().expect("the header is a level");
        if level.facts.take(segment) {
            level.sources.push(segment);
        }
    }

    /// A pack that states its cases gives way to the items in it, so that no goods are counted at two levels.
    fn mark_lines(&mut self) {
        let mut has_line_below = vec![false; self.0.len()];
        for (at, level) in self.0.iter_mut().enumerate().rev() {
            let own = &level.facts.own;
            let states_goods = own.is_item || own.quantity.value.is_some();
            level.is_line = states_goods && !level.is_part_of_item && !has_line_below[at];
            has_line_below[level.parent] |= level.is_line || has_line_below[at];
        }
    }

    pub fn header(&self) -> &Level<'s> {
        &self.0[0]
    }

    pub fn lines(&self) -> impl Iterator<Item = &Level<'s>> {
        self.0.iter().filter(|level| level.is_line)
    }

    /// Calls `each` with the segments that give a level's facts, from the envelope down.
    pub fn each_source(&self, level: &Level<'s>, each: &mut impl FnMut(&Segment)) {
        if !std::ptr::eq(level, self.header()) {
            self.each_source(&self.0[level.parent], each);
        }
        level.sources.iter().for_each(|segment| each(segment));
    }
}

/// Totals follow, whose amounts belong to no line.
fn starts_summary(segment: &Segment) -> bool {
    match segment.tag() {
        "CTT" | "TDS" | "W03" | "W14" | "CNT" => true,
        "UNS" => segment.first::<2>()[1] != "D",
        _ => false,
    }
}

/// What is needed to tell where the next level hangs.
#[derive(Default)]
struct Structure<'s> {
    /// An 856's levels by their HL ids.
    by_id: HashMap<&'s str, usize>,
    /// The latest HL.
    level_start: Option<&'s Segment<'s>>,
    /// The latest level that groups lines: an LX, a CPS, or an 856's shipment.
    group: usize,
    /// The latest EDIFACT line that is no sub-line.
    main_line: usize,
    /// An 861's lines start with RCD, but some senders put LIN first.
    line_tag: Option<&'s str>,
}

impl<'s> Structure<'s> {
    /// The level under which this segment opens a new one, if it does.
    fn parent_of(&mut self, segment: &'s Segment<'s>, levels: &[Level]) -> Option<usize> {
        let (current, new) = (levels.last()?, levels.len());
        match (segment.tag(), current.facts.kind?) {
            ("HL", Kind::ShipNotice) => {
                let [_, id, parent, code] = segment.first();
                let unnamed = if code == "S" { 0 } else { self.group };
                let parent = self.by_id.get(parent).filter(|_| !parent.is_empty()).copied().unwrap_or(unnamed);
                self.by_id.insert(id, new);
                (self.level_start, self.group) = (Some(segment), if code == "S" { new } else { self.group });
                Some(parent)
            }
            ("LIN", Kind::ShipNotice) => {
                let is_second = current.sources.iter().any(|source| source.tag() == "LIN");
                (is_second || self.level_start.is_none()).then_some(current.parent)
            }
            (tag @ ("RCD" | "LIN"), Kind::ReceivingAdvice) => (*self.line_tag.get_or_insert(tag) == tag).then_some(0),
            ("LX", Kind::WarehouseShipment | Kind::WarehouseReceipt)
            | ("CPS", Kind::Desadv | Kind::Recadv | Kind::Invoic) => {
                self.group = new;
                Some(0)
            }
            ("W12", Kind::WarehouseShipment) | ("W07", Kind::WarehouseReceipt) | ("IT1", Kind::Invoice) => {
                Some(self.group)
            }
            ("LIN", Kind::Desadv | Kind::Recadv | Kind::Invoic) => {
                let [indicator, of_line] = segment.components(segment.first::<5>()[4]);
                if indicator == "1" && !of_line.is_empty() && self.main_line > self.group {
                    return Some(self.main_line);
                }
                self.main_line = new;
                Some(self.group)
            }
            _ => None,
        }
    }
}
