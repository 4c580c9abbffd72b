//! One record's fields, named but not yet given meaning.

use super::Numbers;
use crate::model::{Failure, MAX_ID_BYTES, Name, Quantity, Shape, invalid, quoted};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Missing,
    Text(Name),
    /// A JSON number, with the digits that were sent.
    Number(Name),
    /// A CSV cell, which may hold text or a number.
    Cell(Name),
    /// Any other JSON: a boolean, an array or an object.
    Json(Name),
    /// A code that the feed's `values` do not list.
    Unlisted(Name),
}

impl Value {
    /// `=2.250` is a number with a decimal point, whatever the file's decimal mark.
    pub(super) fn of_cell(cell: &str) -> Self {
        let is_number =
            |text: &&str| text.contains('.') && text.trim() == *text && text.parse::<serde_json::Number>().is_ok();
        cell.strip_prefix('=')
            .filter(is_number)
            .map_or_else(|| Self::Cell(cell.into()), |number| Self::Number(number.into()))
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Missing => None,
            Self::Text(text) | Self::Number(text) | Self::Cell(text) | Self::Json(text) | Self::Unlisted(text) => {
                Some(text)
            }
        }
    }

    pub fn is_blank(&self) -> bool {
        match self {
            Self::Missing => true,
            Self::Cell(text) => means_nothing(text),
            Self::Text(text) => is_space(text),
            Self::Number(_) | Self::Json(_) | Self::Unlisted(_) => false,
        }
    }
}

/// One of a record's named fields.
#[derive(Clone, Copy)]
pub struct Field<'r> {
    pub name: &'static str,
    pub value: &'r Value,
}

pub struct Record {
    pub(super) shape: &'static Shape,
    /// In the order of the shape's fields.
    pub named: Vec<Value>,
    /// The other fields, for a stream that has signals.
    pub signals: Vec<(Name, Value)>,
    /// The name and the tags of the Telegraf metric that it is.
    pub metric: Option<Name>,
    /// The other fields of a stream without signals, each with a hash of its text.
    pub unread: Vec<(Name, u32)>,
    /// Why the record as a whole cannot be trusted. The fields that could be read are still there.
    pub flaw: Option<Failure>,
    /// Why its feed says that it is no movement or reading. The flaw then says the same.
    pub skip: Option<String>,
    pub edi: Option<super::edi::Origin>,
    pub numbers: Numbers,
}

impl Record {
    /// The named fields, in the order of the shape.
    pub fn fields<const N: usize>(&self) -> [Field<'_>; N] {
        std::array::from_fn(|at| Field { name: self.shape.fields[at], value: &self.named[at] })
    }

    /// Each field whose code the feed's `values` do not list, with that code.
    pub fn unlisted_codes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.shape.fields.iter().zip(&self.named).filter_map(|(field, value)| match value {
            Value::Unlisted(code) => Some((*field, code.as_str())),
            _ => None,
        })
    }

    /// `None` if the stream has no such field.
    pub(super) fn value(&self, field: &str) -> Option<&Value> {
        self.shape.fields.iter().position(|name| *name == field).map(|at| &self.named[at])
    }

    pub(super) fn note_unread(&mut self, column: &Name, text: &str) {
        self.unread.push((column.clone(), xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32));
    }

    pub(super) fn spoil(&mut self, detail: impl Into<String>) {
        self.flaw.get_or_insert_with(|| invalid(detail));
    }
}

impl<'r> Field<'r> {
    /// The field, unless it is empty or says `NA`.
    pub fn given(self) -> Option<Self> {
        (!self.value.is_blank()).then_some(self)
    }

    /// Exact text. A JSON number keeps its digits.
    pub fn text(self) -> Result<&'r str, Failure> {
        let name = self.name;
        match (self.value, self.value.text()) {
            (Value::Json(_), Some(json)) => Err(invalid(format!("{name} must be text, not {}", quoted(json)))),
            (Value::Unlisted(code), _) => {
                Err(invalid(format!("{name} has the code {}, which the feed's values do not list", quoted(code))))
            }
            (_, Some(text)) if text.len() > MAX_ID_BYTES => {
                Err(invalid(format!("{name} is longer than {MAX_ID_BYTES} bytes")))
            }
            (_, Some(text)) if !is_space(text) => Ok(text),
            _ => Err(invalid(format!("{name} is missing"))),
        }
    }

    pub fn id(self) -> Result<&'r str, Failure> {
        let text = self.text()?;
        let advice = match self.value {
            Value::Cell(_) if is_rounded_by_spreadsheet(text) => {
                "lost digits in a spreadsheet; format the column as text and save again"
            }
            Value::Cell(_)
                if ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "NULL", "\\N"]
                    .contains(&text) =>
            {
                "is what a spreadsheet or a database writes where it has no value"
            }
            _ => return Ok(text),
        };
        Err(invalid(format!("{} {} {advice}", self.name, quoted(text))))
    }

    pub fn quantity(self, numbers: &Numbers) -> Result<Quantity, Failure> {
        let text = self.text()?;
        let refuse = |cause: &str| invalid(format!("{} {} {cause}", self.name, quoted(text)));
        let exact = |number: &str| Quantity::parse(number).ok_or_else(|| refuse("needs more than 28 digits"));
        if matches!(self.value, Value::Number(_)) || text.bytes().all(|byte| byte.is_ascii_digit()) {
            return exact(text);
        }
        exact(&numbers.read(text).map_err(refuse)?.ok_or_else(|| refuse("is not a number"))?)
    }
}

/// Whether this is how a spreadsheet, R or a database spells "nothing here".
pub fn means_nothing(text: &str) -> bool {
    const BLANKS: [&str; 7] = ["NA", "N/A", "#N/A", "NaN", "NULL", "None", "\\N"];
    text.len() <= 4 && BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(text))
}

/// Whether it is empty or all white space.
pub fn is_space(text: &str) -> bool {
    text.chars().all(char::is_whitespace)
}

/// `1.23457E+17`: many different ids end up as that one.
fn is_rounded_by_spreadsheet(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1'..=b'9', digits @ .., b'E' | b'e', b'+', b'1'..=b'9', b'0'..=b'9']
        if digits.iter().all(|byte| byte.is_ascii_digit() || b".,".contains(byte)))
}
