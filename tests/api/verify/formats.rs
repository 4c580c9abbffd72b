//! Holds the bytes that are stored and hashed to `tests/fixtures/formats.txt`, so that no change to a type alters them unseen.

use std::sync::Arc;

use dateline::{
    inventory::{
        self, Booking, Circumstances, Claim, Difference, Extras, Line, Moment, Report, Reported, Ruled, Standing,
        Verdict,
    },
    log::{
        Act, Action, Carried, Change, Counter, Entry, EntryKind, Facts, Head, Page, RawRecords, SigningKey, Tag,
        Tallies,
    },
    model::{Id, LineId, Quantity, Reason, RecordRef, Status},
    telemetry::{Versions, device_of, without_sentences},
    time::{Day, Instant},
};
use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};

use crate::harness::Release;

const SAMPLES: &str = include_str!("../../fixtures/formats.txt");

fn respelled<T: Serialize + DeserializeOwned>(json: &str) -> String {
    serde_json::from_str::<T>(json).map_or_else(|error| error.to_string(), |it| serde_json::to_string(&it).unwrap())
}

/// What today's code makes of a sample.
fn written(kind: &str, sample: &str) -> String {
    let stored = match kind {
        "act" => return respelled::<Act>(sample),
        "action" => return respelled::<Action>(sample),
        "entry" => return respelled::<Entry>(sample),
        "change" => return respelled::<Change>(sample),
        "carried" => return respelled::<Carried>(sample),
        "counter" => {
            let (mut tallies, mut read) = (Tallies::default(), Tallies::default());
            tallies.sum(Day(20_458), "us", serde_json::from_str(sample).unwrap(), -1, Quantity::parse("2.5").unwrap());
            let bytes = tallies.encode().unwrap();
            read.merge_encoded(&bytes, 1).unwrap();
            assert!(read.iter().eq(tallies.iter()));
            return format!("{} => {}", respelled::<Counter>(sample), hex::encode(bytes));
        }
        "reading" => {
            let (device, mut versions, mut line) = (device_of(sample).unwrap(), Versions::default(), String::new());
            versions.add(&device.prefix(), &format!("{sample}\n"), |_| true).unwrap();
            versions.current().for_each(|reading| reading.write(&device.prefix(), &mut line));
            assert_eq!(without_sentences(&line), line.replace(",\"detail\":\"so\"", ""));
            return format!("{} => {}", line.trim_end(), device.key());
        }
        "line_id" => {
            let id: LineId = serde_json::from_str(sample).unwrap();
            format!("{} {}", id.key(), LineId::sku_key(&id.sku))
        }
        "tags" => {
            let named = [Tag::Actor, Tag::Source, Tag::Entity, Tag::EventType, Tag::Device].map(|tag| tag(sample));
            let others = [
                Tag::Kind(EntryKind::Ruling),
                Tag::Status(Status::Collapsed),
                Tag::Reason(Reason::UnknownEntity),
                Tag::Day(Day(20_458)),
                Tag::Quantity(Quantity::parse("2.5").unwrap()),
                Tag::NegativeQuantity,
            ];
            let tags = named.into_iter().chain(others).map(Tag::code).join(" ");
            format!("{tags} {}", hex::encode(Page::mark(Instant(1))))
        }
        // Each is stored as its place in a list.
        "verdicts" => {
            let line = |name: &str| {
                let standing = Standing { verdict: name.parse().unwrap(), ..Standing::default() };
                Line { reports: vec![Report { standing, ..Report::default() }], ..Line::default() }
            };
            let facts = sample.split(' ').map(|name| Facts::encode(&line(name), [0], Default::default())).collect_vec();
            let code_at = facts[0].iter().zip(&facts[1]).position(|(one, other)| one != other).unwrap();
            facts.iter().map(|bytes| bytes[code_at]).join(" ")
        }
        "raw" => RawRecords::pack(&[sample], &[2]).sha256,
        "signature" => {
            let head = Head { seq: sample.parse().unwrap(), hash: [1; 32], ..Head::default() };
            SigningKey::from_seed(&"07".repeat(32)).unwrap().sign(&head, Instant(2)).signature
        }
        "facts" => {
            let line = line_with_every_field();
            let bytes = Facts::encode(&line, [0], [38, 39].into_iter().collect());
            let mut read = Line::new(line.id.clone());
            Facts::decode(&bytes).unwrap().add_to(&mut read);
            assert_eq!(format!("{read:?}"), format!("{line:?}"));
            hex::encode(bytes)
        }
        "links" => {
            let links = [None, Some("us".into())].map(|entity| inventory::Link { sku: sample.into(), entity });
            let bytes = Facts::encode_links(&Line::new(LineId::new("S", "A")), &links);
            assert_eq!(Facts::decode(&bytes).unwrap().links, links);
            hex::encode(bytes)
        }
        _ => panic!("no format is called {kind}"),
    };
    format!("{sample} => {stored}")
}

/// No two fields have one value, so that none can take another's place unseen.
fn line_with_every_field() -> Line {
    let moment = |at: i32| Moment { instant: Instant(at.into()), fiscal_day: Day(at + 100), offset: Some(at + 200) };
    let extras = Extras {
        uom: "uom".into(),
        amount: Some(1.into()),
        currency: "currency".into(),
        second_pass: Some(moment(2)),
        fault: Some(Reason::UnknownEntity.because("fault")),
        lot: "lot".into(),
        serial: "serial".into(),
        location: "location".into(),
        place: "place".into(),
        document: "document".into(),
        next_event_id: "next".into(),
        other_skus: "other".into(),
        reported: Some(Reported { sku: "alias".into(), quantity: Some(3.into()), uom: "case".into() }),
        unread: vec![("column".into(), 4)],
        is_skipped: true,
    };
    let claim = Claim {
        sku: "s".into(),
        asn: "a".into(),
        is_in_catalog: false,
        node: "node".into(),
        event_type: "type".into(),
        event_id: "event".into(),
        entity: "entity".into(),
        names_entity: true,
        action: inventory::Action::Cancel,
        trust: 5,
        lag_s: 6,
        only_confirms: true,
        quantity: Some(7.into()),
        moment: Some(moment(8)),
        fingerprint: 9,
        extras: Some(extras.into()),
    };
    let rulings =
        [Ruled::Books, Ruled::Joins(10), Ruled::Discarded, Ruled::BooksInOpenPeriod, Ruled::Counts, Ruled::Withdrawn];
    let circumstances = Circumstances {
        upload: Some(11),
        floor: Some(Instant(12)),
        confined_to: Some(vec!["confined".into()]),
        corrections: [("field".into(), "text".into())].into(),
        corrected_in: Some(Id(13)),
        kept_out: Some(Verdict::Late),
        rulings: (14..).map(Id).zip(rulings).collect(),
        posted_on: Some(Day(20)),
        difference: Some(Difference {
            quantity: 21.into(),
            value: Some((22.into(), "EUR".into())),
            moment: moment(23),
            entity: "de".into(),
            uom: "KG".into(),
        }),
        accepted_breaks: vec![(Id(24), 25)],
        covers: vec![Id(38)],
        stays_beside: vec![Id(40)],
        told_under: Some(inventory::ToldUnder {
            sku: "told".into(),
            entity: "fr".into(),
            account: ("yard".into(), "856".into()),
        }),
        twin: inventory::Twin { columns: vec!["telling".into()], turn: 39 },
    };
    let standing = Standing {
        verdict: Verdict::NothingToConfirm,
        lead: 26,
        against: Some(27),
        listed_by: Some(28),
        follows: true,
        in_second_pass: false,
        booking: Some(Booking { movement: Id(29), change: 30, has_details: true }),
        dispute: Some(Id(31)),
    };
    let report = Report {
        record: RecordRef { batch: Id(32), index: 33 },
        arrival_day: Day(34),
        claim,
        set_aside: false,
        standing,
        counterparts: [35].into(),
        shared_value: Some((36.into(), "USD".into()).into()),
        circumstances: Some(Arc::new(circumstances)),
    };
    Line { policy_version: 37, reports: vec![report], ..Line::new(LineId::new("S", "A")) }
}

#[test]
fn every_sample_is_read_and_written_as_it_stands() {
    let samples = SAMPLES.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let changed = samples.filter_map(|line| {
        let (kind, rest) = line.split_once(' ').unwrap();
        let now = written(kind, rest.split(" => ").next().unwrap());
        (now != rest).then(|| format!("was {line}\nnow {kind} {now}"))
    });
    let changed = changed.collect_vec();
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

/// The names that serde lists when it meets none of them.
fn variants<T: DeserializeOwned>(unknown: &str) -> Vec<String> {
    let error = serde_json::from_str::<T>(unknown).err().unwrap().to_string();
    error.split('`').skip(3).step_by(2).map(String::from).collect()
}

#[test]
fn every_kind_of_act_count_and_carried_state_has_a_sample() {
    for (start, names) in [
        ("action ", variants::<Action>("\"?\"")),
        ("counter ", variants::<Counter>("\"?\"")),
        ("carried {\"carried\":", variants::<Carried>("{\"carried\":\"?\"}")),
    ] {
        let sampled = SAMPLES.lines().filter_map(|line| line.strip_prefix(start)?.split('"').nth(1)).unique();
        assert_eq!(sampled.sorted().collect_vec(), names.iter().sorted().collect_vec());
    }
}

#[test]
fn every_line_that_a_release_hashed_is_read_without_loss() {
    for release in Release::all() {
        for line in release.text("export.ndjson").lines() {
            match line.split('"').nth(1).unwrap() {
                "act" => assert_eq!(respelled::<Act>(line).replace("\"format\":1,", ""), line),
                "seq" => assert_eq!(respelled::<Entry>(line), line),
                "change" => assert_eq!(respelled::<Change>(line), line),
                "carried" => assert_eq!(respelled::<Carried>(line), line),
                _ => {}
            }
        }
    }
}
