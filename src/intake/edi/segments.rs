//! Cuts X12 and EDIFACT text into segments, with the separators that each interchange declares.

use std::borrow::Cow;

use itertools::Itertools;

use crate::model::Name;

const LINE_ENDS: [char; 2] = ['\r', '\n'];
/// How far into an envelope its separators are looked for.
const ENVELOPE_REACH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Separators {
    pub element: char,
    pub component: char,
    /// Makes the next character plain text. Only EDIFACT has one.
    pub release: Option<char>,
    /// `\n` stands for any line end.
    pub terminator: char,
}

const EDIFACT: Separators = Separators { element: '+', component: ':', release: Some('?'), terminator: '\'' };
/// EDIFACT's level B may use ASCII's information separators without declaring them.
const EDIFACT_B: Separators = Separators { element: '\x1d', component: '\x1f', release: None, terminator: '\x1c' };

impl Separators {
    /// The text as its sender meant it, without release characters.
    pub fn plain(&self, text: &str) -> Name {
        let Some(release) = self.release.filter(|release| text.contains(*release)) else { return text.into() };
        let mut chars = text.chars();
        std::iter::from_fn(|| chars.next().and_then(|c| if c == release { chars.next() } else { Some(c) })).collect()
    }

    fn split(self, text: &str, separator: char) -> impl Iterator<Item = &str> {
        let mut is_released = false;
        let parts = text.split(move |c| {
            let was_released = is_released;
            is_released = !was_released && Some(c) == self.release;
            c == separator && !was_released
        });
        parts.map(str::trim)
    }

    /// Those of an interchange or a bare document that starts here.
    fn declared_at(text: &str) -> Option<Self> {
        let head = || text.chars().take(ENVELOPE_REACH);
        let mut unwrapped = head().filter(|c| !LINE_ENDS.contains(c));
        let start: Name = unwrapped.by_ref().take(4).collect();
        let (tag, mark) = start.split_at(start.find(|c: char| !c.is_ascii_uppercase())?);
        let element = mark.chars().next().filter(|c| !c.is_alphanumeric() && *c != ' ')?;
        let or_line_end = |terminator| if head().any(|c| c == terminator) { terminator } else { '\n' };
        match tag {
            "ISA" => Self::of_isa(head(), element),
            "GS" | "ST" => Some(Self { element, component: '>', release: None, terminator: or_line_end('~') }),
            "UNA" => {
                let (own_element, _decimal_mark, release, _repetition, next) = unwrapped.next_tuple()?;
                // If the next segment follows at once, a line end was the terminator.
                let terminator = if next.is_ascii_alphanumeric() { '\n' } else { next };
                let release = Some(release).filter(|release| *release != ' ');
                Some(Self { element: own_element, component: element, release, terminator })
            }
            "UNB" | "UNH" if element == EDIFACT_B.element => Some(EDIFACT_B),
            "UNB" | "UNH" if element == '+' => Some(Self { terminator: or_line_end('\''), ..EDIFACT }),
            _ => None,
        }
    }

    /// Counts elements instead of columns, since many senders trim the padding that makes ISA 106 bytes long.
    fn of_isa(mut chars: impl Iterator<Item = char>, element: char) -> Option<Self> {
        chars.by_ref().filter(|c| *c == element).nth(15)?;
        let (mut marks, mut is_broken) = (Vec::new(), false);
        for c in chars.take_while(|c| !c.is_ascii_alphanumeric()).filter(|c| *c != ' ') {
            if LINE_ENDS.contains(&c) {
                is_broken = true;
            } else {
                marks.push(c);
            }
        }
        let (component, terminator) = match marks[..] {
            [component, terminator, ..] => (component, terminator),
            // ISA16 was left empty.
            [only] if only == '~' || !is_broken => ('>', only),
            [component] => (component, '\n'),
            [] => ('>', '\n'),
        };
        Some(Self { element, component, release: None, terminator })
    }

    fn end_of_segment(&self, text: &str) -> Option<usize> {
        if self.terminator == '\n' {
            return memchr::memchr2(b'\r', b'\n', text.as_bytes());
        }
        let is_released = |at: usize| {
            let before = text[..at].chars().rev().filter(|c| !LINE_ENDS.contains(c));
            before.take_while(|c| Some(*c) == self.release).count() % 2 == 1
        };
        text.match_indices(self.terminator).map(|(at, _)| at).find(|at| !is_released(*at))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Segment<'t> {
    /// Without its terminator and the line ends that wrapped it.
    pub text: Cow<'t, str>,
    pub separators: Separators,
}

impl Segment<'_> {
    pub fn tag(&self) -> &str {
        &self.text[..self.text.bytes().take_while(u8::is_ascii_alphanumeric).count()]
    }

    /// The tag comes first, so that the standards' numbers are the indexes.
    pub fn elements(&self) -> impl Iterator<Item = &str> {
        self.separators.split(&self.text, self.separators.element)
    }

    /// Those that are left out are empty.
    pub fn first<const N: usize>(&self) -> [&str; N] {
        first(self.elements())
    }

    pub fn components<'e, const N: usize>(&self, element: &'e str) -> [&'e str; N] {
        first(self.separators.split(element, self.separators.component))
    }
}

fn first<'t, const N: usize>(mut parts: impl Iterator<Item = &'t str>) -> [&'t str; N] {
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

/// The segments of a file, which may hold interchanges with different separators.
pub(super) struct Segments<'t> {
    text: &'t str,
    /// In bytes: where the next segment is looked for.
    pub offset: usize,
    separators: Separators,
    follows_una: bool,
    /// Where the last search for an envelope in the middle of a segment found one.
    next_envelope: usize,
}

impl<'t> Segments<'t> {
    /// `None` if the text holds nothing like an envelope. What a mailbox put in front of the first is passed over.
    pub fn of(text: &'t str) -> Option<Self> {
        let start = text.len() - text.trim_start_matches(is_padding).len();
        let offset = Some(start).filter(|start| Separators::declared_at(&text[*start..]).is_some());
        let offset = offset.unwrap_or_else(|| find_envelope(text, 0));
        let separators = Separators::declared_at(&text[offset..])?;
        Some(Self { text, offset, separators, follows_una: false, next_envelope: 0 })
    }

    fn read_envelope(&mut self, rest: &str) -> bool {
        let mut letters = rest.bytes().filter(|byte| !b"\r\n".contains(byte));
        let tag = [letters.next(), letters.next(), letters.next()].map(Option::unwrap_or_default);
        let follows_una = std::mem::replace(&mut self.follows_una, &tag == b"UNA");
        let declares = matches!(&tag, b"ISA" | b"UNA") || (&tag == b"UNB" && !follows_una);
        let declared = declares.then(|| Separators::declared_at(rest)).flatten();
        self.separators = declared.unwrap_or(self.separators);
        declared.is_some()
    }
}

impl<'t> Iterator for Segments<'t> {
    type Item = Segment<'t>;

    fn next(&mut self) -> Option<Segment<'t>> {
        let terminator = self.separators.terminator;
        let rest = self.text[self.offset..].trim_start_matches(|c| is_padding(c) || c == terminator);
        let start = self.text.len() - rest.len();
        self.offset = start;
        if rest.is_empty() {
            return None;
        }
        let is_envelope = self.read_envelope(rest);
        // A file that was cut short may have the next one joined to it in the middle of a segment.
        if self.next_envelope <= start {
            self.next_envelope = find_envelope(self.text, self.text.ceil_char_boundary(start + 1));
        }
        let (rest, separators) = (&self.text[start..self.next_envelope], self.separators);
        let end = match is_envelope && self.follows_una {
            // UNA lists the release character, so nothing in it is released.
            true => Separators { release: None, ..separators }.end_of_segment(rest),
            false => separators.end_of_segment(rest),
        };
        self.offset += end.map_or(rest.len(), |end| end + separators.terminator.len_utf8());
        let text = rest[..end.unwrap_or(rest.len())].trim_end_matches(is_padding);
        let is_wrapped = memchr::memchr2(b'\r', b'\n', text.as_bytes()).is_some();
        Some(Segment { text: if is_wrapped { text.replace(LINE_ENDS, "").into() } else { text.into() }, separators })
    }
}

fn is_padding(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n' | '\0' | '\x1a' | '\u{feff}')
}

/// The next place that can only be the start of an interchange, or the end of the text.
fn find_envelope(text: &str, from: usize) -> usize {
    let bytes = text.as_bytes();
    let is_envelope = |at: &usize| match bytes[*at..] {
        [b'I', b'S', b'A', mark, b'0', b'0' | b'3', again, ..] => {
            let marks = bytes[*at..].iter().take(110).filter(|byte| **byte == mark);
            mark == again && !mark.is_ascii_alphanumeric() && marks.count() >= 16
        }
        [b'U', b'N', b'A', b':', b'+', b'.' | b',', ..] | [b'U', b'N', b'B', b'+', b'U', b'N', b'O', ..] => true,
        _ => false,
    };
    memchr::memchr2_iter(b'I', b'U', &bytes[from..]).map(|at| from + at).find(is_envelope).unwrap_or(text.len())
}
