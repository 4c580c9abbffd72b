//! A record's signals as one canonical JSON object.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{
    line::write_text,
    row::{members, text_of},
};
use crate::{
    intake::{Numbers, Record, Value},
    model::{Failure, Name, Quantity, invalid, quoted},
};

/// Signals with no value are left out. `json` is scratch space.
pub fn canonical(record: &Record, json: &mut String) -> Result<Box<str>, Failure> {
    let is_given = |value: &Value| matches!(value, Value::Text(_)) || !value.is_blank();
    let mut signals: SmallVec<[&(Name, Value); 16]> = record.signals.iter().filter(|it| is_given(&it.1)).collect();
    signals.sort_by(|one, other| one.0.cmp(&other.0));
    signals.dedup();
    if let Some(twice) = signals.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(invalid(format!("signal {} is given twice", quoted(&twice[0].0))));
    }
    json.clear();
    json.push('{');
    for (name, value) in signals {
        if json.len() > 1 {
            json.push(',');
        }
        write_text(name, json);
        json.push(':');
        write_value(value, &record.numbers, json).map_err(|cause| {
            invalid(format!("signal {} {} {cause}", quoted(name), quoted(value.text().unwrap_or_default())))
        })?;
    }
    json.push('}');
    Ok(json.as_str().into())
}

fn write_value(value: &Value, numbers: &Numbers, json: &mut String) -> Result<(), &'static str> {
    match value {
        Value::Missing => {}
        Value::Text(text) => match number_in_text(text, numbers)? {
            Some(number) => json.push_str(&number),
            None => write_text(text, json),
        },
        Value::Unlisted(text) => write_text(text, json),
        Value::Number(digits) => json.push_str(&one_spelling(digits)?),
        Value::Cell(cell) if cell.eq_ignore_ascii_case("true") => json.push_str("true"),
        Value::Cell(cell) if cell.eq_ignore_ascii_case("false") => json.push_str("false"),
        Value::Cell(cell) => match numbers.read(cell)? {
            Some(digits) if !has_leading_zero(&digits) => json.push_str(&one_spelling(&digits)?),

            _ => write_text(cell, json),
        },
        Value::Json(text) => {
            let mut nested: serde_json::Value =
                serde_json::from_str(text).or(Err("holds a lone surrogate or a number out of range"))?;
            if text.contains("\\u0000") {
                return Err("holds a NUL character");
            }
            nested.sort_all_objects();
            json.push_str(&nested.to_string());
        }
    }
    Ok(())
}

/// Text with an exponent that is out of range is an id, such as `12E4567`.
fn number_in_text(text: &str, numbers: &Numbers) -> Result<Option<Name>, &'static str> {
    if text.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        return Ok(None);
    }
    let digits = numbers.read(text)?.filter(|digits| !has_leading_zero(digits));
    Ok(digits.and_then(|digits| Some(one_spelling(&digits).ok()?.into())))
}

/// The number in a stored value that is text. Release 0.1 stored such text as it came.
pub fn as_number(json: &str) -> Option<Name> {
    let numbers = Numbers { point_is_usual: true, ..Numbers::default() };
    json.starts_with('"').then(|| number_in_text(&text_of(json), &numbers).ok().flatten()).flatten()
}

/// The value of a stored signal that is a number.
pub fn number_in(json: &str) -> Option<f64> {
    let padded = || padded_number_in(json).filter(|_| json.contains(['.', ',']));
    if json.starts_with('"') {
        as_number(json).and_then(|it| it.parse().ok()).or_else(padded)
    } else {
        json.parse().ok()
    }
}

/// The value of text such as `0950`, which is a number if its signal is a total or has other numbers.
pub fn padded_number_in(json: &str) -> Option<f64> {
    let text = json.strip_prefix('"')?.strip_suffix('"').filter(|text| has_leading_zero(text))?;
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || b"-.,".contains(&byte))
        .then(|| text.replace(',', ".").parse().ok())?
}

/// Stored signals as they would be written today, so that a redelivery is equal to them.
pub fn respelled(signals: &str) -> Box<str> {
    if !members(signals).any(|(_, value)| as_number(value).is_some()) {
        return signals.into();
    }
    let written =
        members(signals).map(|(name, value)| format!("{name}:{}", as_number(value).as_deref().unwrap_or(value)));
    format!("{{{}}}", written.collect::<Vec<_>>().join(",")).into()
}

/// `007` is a code, not a measurement.
fn has_leading_zero(digits: &str) -> bool {
    matches!(digits.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Keeps every digit that matters, so 64-bit totals survive.
fn one_spelling(digits: &str) -> Result<Cow<'_, str>, &'static str> {
    let has_exponent = digits.bytes().any(|byte| byte | 0x20 == b'e');
    if has_exponent || digits.len() > 40 {
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite()).ok_or("is out of range")?;
        return Ok(Quantity::parse(digits).map_or_else(|| format!("{number:e}"), |exact| exact.to_string()).into());
    }
    let trimmed = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits };
    Ok(if trimmed == "-0" { "0" } else { trimmed }.into())
}
