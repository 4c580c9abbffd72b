//! An interchange's bytes as text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use itertools::Itertools;

use crate::intake::{Refusal, line_ends, undecodable};

/// A byte order mark or a charset other than UTF-8 that the sender `named` comes first. Then valid UTF-8 is UTF-8,
/// which many senders write whatever their envelope says. Else each interchange is read as its UNB declares.
pub fn decode<'b>(bytes: &'b [u8], named: &'static Encoding) -> Result<Cow<'b, str>, Refusal> {
    let (text, used, is_invalid) = named.decode(bytes);
    if !is_invalid {
        return Ok(text);
    }
    if used != UTF_8 {
        return Err(refusal(&text, used));
    }
    let declarations = memchr::memmem::find_iter(bytes, b"UNB").filter(|at| declared(&bytes[*at..]).is_some());
    let mut text = String::with_capacity(bytes.len() + bytes.len() / 8);
    for (start, end) in [0].into_iter().chain(declarations).chain([bytes.len()]).tuple_windows() {
        let interchange = &bytes[start..end];
        let encoding = match str::from_utf8(interchange) {
            Ok(_) => UTF_8,
            // X12 declares no character set.
            Err(_) => declared(interchange).unwrap_or(WINDOWS_1252),
        };
        let (decoded, is_invalid) = encoding.decode_without_bom_handling(interchange);
        text += &decoded;
        if is_invalid {
            return Err(refusal(&text, encoding));
        }
    }
    Ok(text.into())
}

fn declared(interchange: &[u8]) -> Option<&'static Encoding> {
    let [b'U', b'N', b'B', _, b'U', b'N', b'O', level, ..] = *interchange else { return None };
    Some(match level {
        b'D' => encoding_rs::ISO_8859_2,
        b'E' => encoding_rs::ISO_8859_5,
        b'F' => encoding_rs::ISO_8859_7,
        b'G' => encoding_rs::ISO_8859_3,
        b'H' => encoding_rs::ISO_8859_4,
        b'I' => encoding_rs::ISO_8859_6,
        b'J' => encoding_rs::ISO_8859_8,
        b'K' => encoding_rs::WINDOWS_1254,
        b'W' | b'Y' => UTF_8,
        _ => WINDOWS_1252,
    })
}

fn refusal(text: &str, encoding: &'static Encoding) -> Refusal {
    let cause = undecodable(1 + line_ends(text.split('\u{fffd}').next().unwrap_or_default()), encoding);
    Refusal::Malformed(format!("{cause}, which the file is declared to be; name its true charset"))
}
