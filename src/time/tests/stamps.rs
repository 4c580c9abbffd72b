use super::*;

const UNPARSEABLE: &str = "UNPARSEABLE_TIMESTAMP";

fn amsterdam() -> Clock {
    Clock { zone: Some(zone("Europe/Amsterdam")), ..Clock::default() }
}

fn outcome(text: &str, own_zone: Option<&str>, clock: &Clock) -> String {
    match place(text, own_zone.map(zone).as_ref(), clock, &ZoneRules::bundled()) {
        Ok(Placed::At { instant, .. }) => instant.to_string(),
        Ok(Placed::Repeated { first, second, .. }) => format!("{first} or {second}"),
        Ok(Placed::Date(day)) => day.to_string(),
        Err(failure) => failure.reason.to_string(),
    }
}

/// Reports every wrong row, not only the first.
fn check<'t>(clock: &Clock, table: impl IntoIterator<Item = (&'t str, &'t str)>) {
    let rows = table.into_iter().map(|(text, expected)| (text, expected, outcome(text, None, clock)));
    let wrong: Vec<_> = rows.filter(|(_, expected, got)| expected != got).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn one_instant_in_every_spelling() {
    let spellings = [
        "2024-06-30T23:00:00Z",
        "2024-06-30t23:00:00z",
        "2024-06-30 23:00:00+00",
        "2024-06-30T23:00:00-00:00",
        "2024-07-01T01:00:00+02:00",
        "2024-07-01T04:30:00+0530",
        "2024-06-30 18:00:00.000 -05:00",
        "2024-07-01T01:00:00+02:00[Europe/Berlin]",
        "2024-07-01T01:00:00+02:00[!Europe/Berlin][u-ca=iso8601]",
        "2024-07-01T01:00:00+02:00[+02:00]",
        "2024-06-30T23:00:00Z[Asia/Tokyo]",
        "2024-07-01T08:00:00[Asia/Tokyo]",
        "2024-07-01 08:00:00 Asia/Tokyo",
        "2024-07-01T01:00:00",
        " 2024-07-01 01:00:00\t",
        "2024-07-01  01:00",
        "2024-7-1 1:00",
        "2024-07-01_01:00:00",
        "2024/07/01 01:00:00",
        "2024/7/1 1:00",
        "2024.07.01 01:00",
        "2024 7 1 1",
        "2024-07-01 01:00:00,000",
        "2024-07-01 01:00:00.000000000000",
        "2024-06-30T24:00:00+01:00",
        "2024-06-30 23:00:00 UTC",
        "2024-06-30 23:00:00 GMT",
        "2024-07-01 01:00 UTC+2",
        "2024-07-01 01:00:00 CEST",
        "2024-07-01 01:00:00 +0200 CEST",
        "2024-07-01 1:00 AM",
        "2024-07-01 1am",
        "2024-07-01 01:00:00 a.m.",
        "2024-06-30 11:00:00 PM Z",
        "July 1, 2024 1:00 AM",
        "Jul 1, 2024, 1:00:00\u{202f}AM",
        "Monday, July 1, 2024 at 1:00 AM",
        "Jul  1 2024  1:00AM",
        "1 July 2024 01:00",
        "01-JUL-2024 01:00:00",
        "01JUL2024:01:00:00",
        "01/Jul/2024:01:00:00 +0200",
        "2024-Jul-01 01:00",
        "Sun, 30 Jun 2024 23:00:00 GMT",
        "Mon Jul 01 2024 01:00:00 GMT+0200 (Central European Summer Time)",
        "Mon Jul  1 01:00:00 CEST 2024",
        "20240701010000",
        "202407010100",
        "20240701 0100",
        "20240701 010000",
        "20240701T010000",
        "20240701 01:00:00",
        "20240630T230000Z",
        "20240630230000Z",
        "20240701010000.0000000",
        "01.07.2024 01:00",
        "1.7.2024 1:00:00",
        "1. 7. 2024, 01:00",
        "1719788400",
        "1719788400.0",
        "1719788400000",
        "1719788400000000",
        "1719788400000000000",
        "/Date(1719788400000)/",
        "/Date(1719788400000+0060)/",
    ];
    check(&amsterdam(), spellings.map(|text| (text, "2024-06-30T23:00:00Z")));
}

#[test]
fn edges_of_the_day_and_of_the_second() {
    let table = [
        ("2026-06-30 24:00", "2026-06-30T22:00:00Z"),
        ("20261231240000", "2026-12-31T23:00:00Z"),
        ("2026-01-15 12:00 AM", "2026-01-14T23:00:00Z"),
        ("2026-01-15 12:30 PM", "2026-01-15T11:30:00Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
        ("2026-01-15T23:59:59.9999999Z", "2026-01-15T23:59:59.999999Z"),
        ("2026/01/15 13:00:00,25", "2026-01-15T12:00:00.250000Z"),
        ("1767225600.25000000000000000000", "2026-01-01T00:00:00.250000Z"),
        ("1767225600123.5", "2026-01-01T00:00:00.123500Z"),
        ("1767225600123456789", "2026-01-01T00:00:00.123456Z"),
    ];
    check(&amsterdam(), table);
}

#[test]
fn a_date_alone_stays_that_date_and_needs_no_zone() {
    let spellings =
        ["2026-09-01", "2026/9/1", "20260901", "01.09.2026", "1 Sept 2026", "September 1, 2026", "01-Sep-2026"];
    check(&Clock::default(), spellings.map(|text| (text, "2026-09-01")));
}

#[test]
fn what_could_be_misread_is_refused() {
    let spellings = [
        "",
        "yesterday",
        "45474",
        "45474.5",
        "240701",
        "171978840",
        "17197884000",
        "-1719788400",
        "1.71979e+09",
        "00000000",
        "0000-00-00 00:00:00",
        "2026-02-30 10:00",
        "2026-01",
        "2026 115",
        "May 2026",
        "10:00",
        "05/04/2026 08:00",
        "13/04/2026",
        "04-13-2026",
        "05.04.26",
        "2026-01-15 25:00",
        "2026-01-15 24:01",
        "2026-01-15 13:00 PM",
        "2026-01-15 130",
        "2026-01-15 12.30",
        "2026-01-15 01:00 +01:00 PM",
        "2026-01-15 12:00 +01:00 +02:00",
        "2026-01-15 12:00-13:00",
        "2026-01-15T12:00:00+01:00[+02:00]",
        "2026-01-15 12:00 CST",
        "2026-01-15 12:00 CEST",
        "2026-01-15 00:00:00 08:30",
        "/Date()/",
        "２０２６-01-15",
    ];
    check(&amsterdam(), spellings.map(|text| (text, UNPARSEABLE)));
}

#[test]
fn a_refusal_says_what_to_set() {
    for (text, advice) in [("13/04/2026", "date_order"), ("15|01|2026", "timestamp_format"), ("45474", "day number")] {
        let detail = place(text, None, &amsterdam(), &ZoneRules::bundled()).unwrap_err().detail;
        assert!(detail.contains(text) && detail.contains(advice), "{detail}");
    }
}

#[test]
fn the_declared_order_of_day_and_month_holds_for_every_row() {
    let table = [
        ("05/04/2026 08:00", "2026-04-05T06:00:00Z", "2026-05-04T06:00:00Z"),
        ("5-4-26 8:00 PM", "2026-04-05T18:00:00Z", "2026-05-04T18:00:00Z"),
        ("05.04.2026", "2026-04-05", "2026-05-04"),
        ("13/04/2026", "2026-04-13", UNPARSEABLE),
        ("04/13/2026", UNPARSEABLE, "2026-04-13"),
        ("2026-04-05", "2026-04-05", "2026-04-05"),
        ("5 Apr 2026", "2026-04-05", "2026-04-05"),
        ("5/4/6", UNPARSEABLE, UNPARSEABLE),
        ("5 Jan 12:00", UNPARSEABLE, UNPARSEABLE),
    ];
    check(&Clock { date_order: Some(DateOrder::Dmy), ..amsterdam() }, table.map(|(text, dmy, _)| (text, dmy)));
    check(&Clock { date_order: Some(DateOrder::Mdy), ..amsterdam() }, table.map(|(text, _, mdy)| (text, mdy)));
}

#[test]
fn a_declared_format_is_the_only_spelling_beside_iso() {
    for (format, text, expected) in [
        ("%d-%b-%y", "05-APR-26", "2026-04-05"),
        ("%d-%b-%y", "2026-04-05T06:00:00Z", "2026-04-05T06:00:00Z"),
        ("%d-%b-%y", "05.04.2026", UNPARSEABLE),
        ("%d-%b-%y %I.%M.%S%.f %p", "05-APR-26 08.00.00.500000 PM", "2026-04-05T18:00:00.500000Z"),
        ("%Y %m %d %H %M", "2026 4 5 8 5", "2026-04-05T06:05:00Z"),
        ("%Y-%d-%m", "2026-05-04", "2026-04-05"),
        ("%Y-%d-%m", "2026-05-13", UNPARSEABLE),
        ("%d%m%Y", "20260405", UNPARSEABLE),
        ("%d%m%y", "10126", UNPARSEABLE),
        ("%Y%m%d %H%M", "20260405 130", UNPARSEABLE),
        ("%d/%m/%Y", "05/04/26", UNPARSEABLE),
        ("%y%m%d%H%M", "2604050800", "2026-04-05T06:00:00Z"),
        ("%Y%j", "2026095", "2026-04-05"),
        ("%d/%m/%Y %T%.f%z", "05/04/2026 08:00:00.000+0100", "2026-04-05T07:00:00Z"),
        ("%d/%m/%Y %R %Q", "05/04/2026 08:00 Asia/Tokyo", "2026-04-04T23:00:00Z"),
        ("%s", "999999999", "2001-09-09T01:46:39Z"),
    ] {
        assert_eq!(check_format(format), Ok(()), "{format}");
        check(&Clock { format: Some(format.into()), ..amsterdam() }, [(text, expected)]);
    }
    for format in ["", "dd/MM/yyyy", "%d/%m", "%H:%M", "%F %I:%M", "%F %M", "%Y-%M-%d", "%F %T %Z", "%F %", "%F %E"] {
        assert!(check_format(format).is_err(), "{format}");
    }
}

#[test]
fn zones_and_offsets_must_agree() {
    let chicago = Some("America/Chicago");
    for (text, own_zone, expected) in [
        ("2026-01-15 12:00", chicago, "2026-01-15T18:00:00Z"),
        ("2026-01-15 12:00 CST", chicago, "2026-01-15T18:00:00Z"),
        ("2026-01-15 12:00 CST", Some("Asia/Shanghai"), "2026-01-15T04:00:00Z"),
        ("2026-01-15T12:00-06:00", chicago, "2026-01-15T18:00:00Z"),
        ("2026-01-15T12:00Z", chicago, "2026-01-15T12:00:00Z"),
        ("2026-01-15T12:00+00:00", chicago, "2026-01-15T12:00:00Z"),
        ("2026-01-15T12:00-05:00", None, "2026-01-15T17:00:00Z"),
        ("2026-01-15T12:00-05:00", chicago, "OFFSET_ZONE_MISMATCH"),
        ("2026-01-15T12:00+02:00[Europe/Berlin]", None, "OFFSET_ZONE_MISMATCH"),
        ("2026-07-15T12:00:00Z[GMT]", None, "2026-07-15T12:00:00Z"),
        ("2026-07-15T12:00:00+02:00[CET]", None, "2026-07-15T10:00:00Z"),
        ("2026-01-15T12:00:00+02:00[CET]", None, "OFFSET_ZONE_MISMATCH"),
        ("2026-07-15T12:00:00[EST]", None, "UNKNOWN_TIMEZONE"),
        ("2026-07-15T12:00:00+00:00[!Europe/London]", None, "OFFSET_ZONE_MISMATCH"),
        ("2026-07-15T12:00:00+00:00[Europe/London]", None, "OFFSET_ZONE_MISMATCH"),
        ("2026-01-15T12:00:00+00:00[!Europe/London]", None, "2026-01-15T12:00:00Z"),
        ("2026-07-15T12:00:00Z[!Europe/London]", None, "2026-07-15T12:00:00Z"),
        ("2026-07-15T12:00:00-00:00[!Europe/London]", None, "2026-07-15T12:00:00Z"),
        ("2026-12-15 12:00", Some("British Columbia Standard Time"), "2026-12-15T19:00:00Z"),
        ("2026-12-15 12:00", Some("Alberta Standard Time"), "2026-12-15T18:00:00Z"),
        ("2026-01-15T12:00[Mars/Olympus]", None, "UNKNOWN_TIMEZONE"),
        ("2026-03-08 02:30", chicago, "NONEXISTENT_LOCAL_TIME"),
        ("2026-03-29 02:00", None, "NONEXISTENT_LOCAL_TIME"),
        ("2026-03-29 03:00", None, "2026-03-29T01:00:00Z"),
        ("2025-10-26 02:30", None, "2025-10-26T00:30:00Z or 2025-10-26T01:30:00Z"),
        ("2025-10-26 02:30 CEST", None, "2025-10-26T00:30:00Z"),
        ("2025-10-26 02:30 CET", None, "2025-10-26T01:30:00Z"),
        ("2025-04-06 01:45", Some("Australia/Lord_Howe"), "2025-04-05T14:45:00Z or 2025-04-05T15:15:00Z"),
    ] {
        assert_eq!(outcome(text, own_zone, &amsterdam()), expected, "{text} {own_zone:?}");
    }
    check(&Clock::default(), [("2026-01-15 12:00", "UNKNOWN_TIMEZONE")]);
}

#[test]
fn what_chrono_writes_is_read_back() {
    let formats = [
        "%FT%T%.f%:z",
        "%F %T%.6f",
        "%Y/%-m/%-d %-H:%M:%S%.f %Z",
        "%d.%m.%Y %T%.9f",
        "%A, %B %-d, %Y %-I:%M:%S%.f %p",
        "%a, %d %b %Y %T%.f %z",
        "%Y%m%d%H%M%S%.f",
        "%s%.6f",
    ];
    let (mut random, clock) = (fastrand::Rng::with_seed(7), amsterdam());
    for _ in 0..5000 {
        let moment = Instant(random.i64(instant("2002-01-01T00:00:00Z").0..instant("2025-12-31T00:00:00Z").0));
        let local = moment.to_chrono().with_timezone(&chrono_tz::Europe::Amsterdam);
        let text = local.format(random.choice(formats).unwrap()).to_string();
        assert!(outcome(&text, None, &clock).contains(&moment.to_string()), "{text}");
    }
}

#[test]
fn declaring_day_first_never_changes_a_stamp_that_was_read_without_it() {
    let parts =
        ["2026", "01", "5", "24", "00", "-", "/", ".", ":", " ", ",", "T", "Z", "+", "Jan", "pm", "é", "[", "("];
    let (mut random, clock) = (fastrand::Rng::with_seed(8), amsterdam());
    let day_first = Clock { date_order: Some(DateOrder::Dmy), ..amsterdam() };
    for _ in 0..20_000 {
        let mut text = String::from(random.choice(["", "2026-01-05 ", "5.1.2026", "Jan 5"]).unwrap());
        text.extend((0..random.usize(..8)).map(|_| random.choice(parts).unwrap()));
        let (plain, declared) = (outcome(&text, None, &clock), outcome(&text, None, &day_first));
        assert!(plain == UNPARSEABLE || plain == declared, "{text}");
    }
}

#[test]
fn an_epoch_may_be_a_float_unless_it_was_rounded() {
    check(
        &amsterdam(),
        [
            ("1.76722560025e9", "2026-01-01T00:00:00.250000Z"),
            ("1.7672256E9", "2026-01-01T00:00:00Z"),
            ("1.7672256e+09", "2026-01-01T00:00:00Z"),
            ("1.76722560025E+12", "2026-01-01T00:00:00.250000Z"),
            ("1,767225601e18", "2026-01-01T00:00:01Z"),
            ("1.76723E+09", UNPARSEABLE),
            ("1.767226e+09", UNPARSEABLE),
            ("2.0240701e7", UNPARSEABLE),
            ("1.é5e9", UNPARSEABLE),
        ],
    );
}

#[test]
fn day_numbers_are_read_where_the_source_declares_them() {
    let declaring = |format: &str| Clock { format: Some(format.into()), ..amsterdam() };
    check(
        &declaring("spreadsheet"),
        [
            ("45474", "2024-07-01"),
            ("45474.0", "2024-06-30T22:00:00Z"),
            ("45474,04167", "2024-06-30T23:00:00Z"),
            ("45474.041666666664", "2024-06-30T23:00:00Z"),
            ("45474.999999999993", "2024-07-01T22:00:00Z"),
            ("45474.500002893521", "2024-07-01T10:00:00.250000Z"),
            ("45474 0.5", "2024-07-01T10:00:00Z"),
            ("45474 12:00", "2024-07-01T10:00:00Z"),
            ("2024-07-01 12:00", "2024-07-01T10:00:00Z"),
            ("45474.5 0.5", UNPARSEABLE),
            ("454", UNPARSEABLE),
        ],
    );
    check(&declaring("spreadsheet-1904"), [("44012.5", "2024-07-01T10:00:00Z")]);
    let failure = place("45474.5", None, &amsterdam(), &ZoneRules::bundled()).unwrap_err();
    assert!(failure.detail.contains("set timestamp_format to \"spreadsheet\""), "{failure:?}");
}
