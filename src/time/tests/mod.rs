mod stamps;
mod zones;

use super::*;

fn zone(name: &str) -> Zone {
    ZoneRules::bundled().zone(name).unwrap()
}

fn instant(text: &str) -> Instant {
    text.parse().unwrap()
}

#[test]
fn instants_and_days_are_spelled_the_iso_way() {
    for text in ["2024-06-30T23:00:00Z", "2024-02-29T00:00:00.000001Z", "1969-12-31T23:59:59.500000Z"] {
        assert_eq!(instant(text).to_string(), text);
    }
    assert_eq!(instant("2024-07-01T01:00:00+02:00").utc_day().to_string(), "2024-06-30");
    assert_eq!(instant("1969-12-31T23:59:59Z").floor(MINUTE), instant("1969-12-31T23:59:00Z"));
    for text in ["2026-1-5", "2026-02-30", "20260105", "+026-01-05", " 2026-1-05", "2026-01-05T00:00:00Z", ""] {
        assert!(text.parse::<Day>().is_err(), "{text}");
    }
}

#[test]
fn spans_show_their_two_largest_units() {
    for (span, words) in
        [(-HOUR, "1 h"), (59 * HOUR + MINUTE, "2 d 11 h"), (61 * SECOND, "1 min 1 s"), (5, "under 1 s")]
    {
        assert_eq!(span_in_words(span), words);
    }
}

#[test]
fn an_instant_lies_between_1990_and_an_hour_after_its_arrival() {
    let arrival = instant("2026-01-01T00:00:00Z");
    let reason = |text| instant(text).plausible(arrival).err().map(|failure| failure.reason.to_string());
    assert_eq!(reason("1989-12-31T23:59:59.999999Z").unwrap(), "INVALID_RECORD");
    assert_eq!(reason("1990-01-01T00:00:00Z"), None);
    assert_eq!(reason("2026-01-01T01:00:00Z"), None);
    assert_eq!(reason("2026-01-01T01:00:00.000001Z").unwrap(), "FUTURE_TIMESTAMP");
}
