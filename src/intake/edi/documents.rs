//! Finds the documents in a file: X12's transaction sets and EDIFACT's messages.

use std::ops::Range;

use super::segments::{Segment, Segments};
use crate::model::quoted;

/// A document, or a stretch of segments that stands outside any.
pub(super) struct Document<'t> {
    /// The ISA or UNB that names its sender, or a GS that has no ISA.
    pub envelope: Option<Segment<'t>>,
    pub segments: Vec<Segment<'t>>,
    /// The number in the file of its first segment, from 0.
    pub position: u64,
    /// Its bytes in the file.
    pub span: Range<usize>,
    /// The bytes of its envelope, from the UNA on.
    envelope_span: Range<usize>,
    /// The file ends or another starts after it, without the trailer of its interchange.
    pub lacks_interchange_trailer: bool,
}

fn is_header(tag: &str) -> bool {
    matches!(tag, "ST" | "UNH")
}

fn is_trailer(tag: &str) -> bool {
    matches!(tag, "SE" | "UNT")
}

fn is_envelope(tag: &str) -> bool {
    matches!(tag, "ISA" | "GS" | "GE" | "IEA" | "TA1" | "UNA" | "UNB" | "UNG" | "UNE" | "UNZ")
}

impl Document<'_> {
    pub fn has_header(&self) -> bool {
        is_header(self.segments[0].tag())
    }

    pub fn most_lines(&self) -> usize {
        let may_start_line = |segment: &&Segment| matches!(segment.tag(), "HL" | "LIN" | "RCD" | "W12" | "W07" | "IT1");
        self.segments.iter().filter(may_start_line).count()
    }

    /// Why it cannot be whole. Senders often count too few segments, which shows no loss.
    pub fn sign_of_cut(&self) -> Option<String> {
        let (header, last, found) = (&self.segments[0], self.segments.last()?, self.segments.len());
        if !self.has_header() {
            return Some(format!("{found} segments follow no ST or UNH, so the start of their document is missing"));
        }
        if !is_trailer(last.tag()) {
            return Some(format!("the document ends after {found} segments without its trailer, so the file was cut"));
        }
        let ([tag, count, closes], [_, first, second]) = (last.first(), header.first());
        let (count, opened) = (count.parse::<usize>().ok()?, if tag == "SE" { second } else { first });
        if count > found {
            Some(format!("the {tag} trailer counts {count} segments and the document has {found}, so it was cut"))
        } else if count < found
            && !closes.is_empty()
            && closes.trim_start_matches('0') != opened.trim_start_matches('0')
        {
            Some(format!(
                "the {tag} trailer is that of {}, not of {}, so a part was cut",
                quoted(closes),
                quoted(opened)
            ))
        } else {
            None
        }
    }
}

pub(super) struct Documents<'t> {
    segments: Segments<'t>,
    /// The next segment, with its bytes in the file.
    ahead: Option<(Segment<'t>, Range<usize>)>,
    position: u64,
    envelope: Option<Segment<'t>>,
    envelope_span: Range<usize>,
    follows_una: bool,
}

impl<'t> Documents<'t> {
    pub fn of(text: &'t str) -> Option<Self> {
        let segments = Segments::of(text)?;
        let mut documents =
            Self { segments, ahead: None, position: 0, envelope: None, envelope_span: 0..0, follows_una: false };
        documents.advance();
        documents.pass_envelopes();
        Some(documents)
    }

    fn advance(&mut self) -> Option<(Segment<'t>, Range<usize>)> {
        let start = self.segments.offset;
        let next = self.segments.next().map(|segment| (segment, start..self.segments.offset));
        std::mem::replace(&mut self.ahead, next).inspect(|_| self.position += 1)
    }

    fn advance_if(&mut self, wanted: impl Fn(&str) -> bool) -> Option<(Segment<'t>, Range<usize>)> {
        self.ahead.as_ref().is_some_and(|(segment, _)| wanted(segment.tag())).then(|| self.advance())?
    }

    /// Returns whether the interchange that was open has ended without its trailer.
    fn pass_envelopes(&mut self) -> bool {
        let is_interchange = |envelope: &Option<Segment>| envelope.as_ref().is_some_and(|it| it.tag() != "GS");
        let (mut is_open, mut was_left) = (is_interchange(&self.envelope), false);
        while let Some((segment, span)) = self.advance_if(is_envelope) {
            let follows_una = std::mem::replace(&mut self.follows_una, segment.tag() == "UNA");
            match segment.tag() {
                "IEA" | "UNZ" => (self.envelope, self.envelope_span, is_open) = (None, 0..0, was_left),
                "UNB" if follows_una => (self.envelope, self.envelope_span.end) = (Some(segment), span.end),
                "UNA" => (self.envelope, self.envelope_span, was_left) = (None, span, is_open),
                "ISA" | "UNB" => (self.envelope, self.envelope_span, was_left) = (Some(segment), span, is_open),
                "GS" if !is_interchange(&self.envelope) => (self.envelope, self.envelope_span) = (Some(segment), span),
                _ => {}
            }
        }
        was_left || (is_open && self.ahead.is_none())
    }
}

impl<'t> Iterator for Documents<'t> {
    type Item = Document<'t>;

    fn next(&mut self) -> Option<Document<'t>> {
        let (position, envelope, envelope_span) = (self.position, self.envelope.clone(), self.envelope_span.clone());
        let (first, mut span) = self.advance()?;
        let mut segments = Vec::with_capacity(16);
        segments.push(first);
        while !segments.last().is_some_and(|last| is_trailer(last.tag()))
            && let Some((segment, bytes)) = self.advance_if(|tag| !is_header(tag) && !is_envelope(tag))
        {
            span.end = bytes.end;
            segments.push(segment);
        }
        let lacks_interchange_trailer = self.pass_envelopes();
        Some(Document { envelope, segments, position, span, envelope_span, lacks_interchange_trailer })
    }
}

/// A stretch of a file that can be sent on its own.
pub struct Part {
    pub text: String,
    /// What its first segment's number would be in the file.
    pub first_segment: u64,
}

/// Cuts a file between documents, and gives each part the envelope that it starts in. A part is over a limit only
/// if its one document is.
pub fn cut(text: &str, max_bytes: usize, max_records: usize) -> impl Iterator<Item = Part> {
    // One more for a note about the document, and one for a note about its envelope.
    let most_records = |document: &Document| document.most_lines() + 2;
    let mut documents = Documents::of(text).into_iter().flatten().peekable();
    std::iter::from_fn(move || {
        let mut last = documents.next()?;
        let (envelope, start, mut records) = (&text[last.envelope_span.clone()], last.span.start, most_records(&last));
        let added = Segments::of(envelope).map_or(0, Iterator::count) as u64;
        let first_segment = 1 + last.position.saturating_sub(added);
        while let Some(next) = documents.next_if(|next| {
            records += most_records(next);
            next.span.end - start <= max_bytes && records <= max_records
        }) {
            last = next;
        }
        let mut part = [envelope, &text[start..last.span.end]].concat();
        if let Some(envelope) = last.envelope.filter(|_| !last.lacks_interchange_trailer) {
            part.push(envelope.separators.terminator);
            part += if envelope.tag() == "UNB" { "UNZ" } else { "IEA" };
        }
        Some(Part { text: part, first_segment })
    })
}
