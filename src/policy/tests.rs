use super::*;
use crate::time::{HOUR, SECOND, ZoneRules};

fn check(toml: &str) -> Result<Policy, String> {
    Policy::check(Document::from_toml(toml)?, 1, &ZoneRules::bundled())
}

const FULL: &str = r#"
    inventory = { default_entity = "us", watermark = 2026-01-01T00:00:00Z, conflict_alert_pct = 2 }
    nodes.memphis = { trust_rank = 30, timezone = "Central Standard Time", trust_by_event_type = { Dispatch = 10 } }
    entities.us = { fiscal_zone = "America/Chicago", closed_through = 2025-12-31, currency = "usd" }
    plants.berlin = { timezone = "Europe/Berlin", shifts = [{ name = "night", start = "22:00", end = 06:00:00 }] }
    feeds.retail = { columns = { event_ts = ["Date", "Time"] }, constants = { quantity = 1 }, decimal_mark = "," }
"#;

#[test]
fn a_policy_means_the_same_in_toml_and_json() {
    let policy = check(FULL).unwrap();
    assert_eq!(Document::from_json(&serde_json::to_string(&policy.document).unwrap()).unwrap(), policy.document);
    assert_eq!(["dispatch", "receipt"].map(|kind| policy.nodes["memphis"].trust_for(kind)), [10, 30]);
    assert_eq!(policy.entities["us"].currency.as_deref(), Some("USD"));
    assert_eq!(["2025-12-31", "2026-01-01"].map(|day| policy.is_closed("us", day.parse().unwrap())), [true, false]);
    let night = &policy.plants["berlin"].shifts[0];
    assert_eq!((night.start, night.end), (22 * HOUR, 30 * HOUR));
}

#[test]
fn a_mistake_is_named_by_its_field() {
    for (toml, start) in [
        ("\r\n", "the policy is empty"),
        ("node.erp.trust_rank = 1", "node: unknown field"),
        ("inventory.dedup_tolerance = 1", "inventory.dedup_tolerance: unknown field"),
        ("inventory.dedup_tolerance_s = 301", "inventory.dedup_tolerance_s: must be 0 to 300"),
        ("inventory.dedup_tolerance_s = -1", "inventory.dedup_tolerance_s: invalid value"),
        ("inventory.conflict_alert_pct = 0", "inventory.conflict_alert_pct: must be 0.1 to 5"),
        ("inventory.conflict_alert_pct = nan", "inventory.conflict_alert_pct: invalid type"),
        ("inventory.tie_break = 'first'", "inventory.tie_break: unknown variant"),
        ("inventory.watermark = '2026-01-01'", "inventory.watermark: expected an instant"),
        ("inventory.default_entity = 'eu'", "inventory.default_entity: \"eu\" is not under entities"),
        ("inventory.level_event_types = [\"a\\u0000\"]", "inventory.level_event_types: \"a\\0\" holds a NUL"),
        ("nodes.erp.timezone = 'UTC'", "nodes.erp: missing field `trust_rank`"),
        ("nodes.'*'.trust_rank = 1", "nodes: \"*\" is no usable name"),
        ("nodes.erp = { trust_rank = 1, timezone = 'CST' }", "nodes.erp.timezone: \"CST\" is not a zone"),
        ("nodes.erp = { trust_rank = 1, receiving_entity = 'eu' }", "nodes.erp.receiving_entity: "),
        ("nodes.erp = { trust_rank = 1, date_order = 'ymd' }", "nodes.erp.date_order: unknown variant"),
        ("nodes.erp = { trust_rank = 1, timestamp_format = 'dd/MM/yyyy' }", "nodes.erp.timestamp_format: must"),
        ("nodes.erp = { trust_rank = 1, trust_by_event_type = { a = 1, A = 2 } }", "nodes.erp.trust_by_event_type: "),
        ("entities.us.fiscal_zone = '-06:00'", "entities.us.fiscal_zone: "),
        ("entities.us = { fiscal_zone = 'UTC', currency = '$' }", "entities.us.currency: "),
        ("entities.us = { fiscal_zone = 'UTC', closed_through = '31.12.2025' }", "entities.us.closed_through: "),
        ("plants.p.sequence_modulus = 1", "plants.p.sequence_modulus: "),
        ("plants.p.shifts = [{ name = 'a', start = '6:00', end = '7:00' }]", "plants.p.timezone: "),
        (
            "plants.p = { timezone = 'UTC', shifts = [{ name = 'a', start = '6', end = '7:00' }] }",
            "plants.p.shifts[0].start",
        ),
        ("feeds.f.columns.sku = 'Item'", "feeds.f.columns.sku: no such field"),
        ("feeds.f.columns.sku_id = []", "feeds.f.columns.sku_id: names no column"),
        ("feeds.f.constants.sku_id = \"a\\u0000\"", "feeds.f.constants.sku_id: "),
        ("feeds.f.decimal_mark = ';'", "feeds.f.decimal_mark: unknown variant"),
    ] {
        let error = check(toml).err().unwrap_or_default();
        assert!(error.starts_with(start), "{toml}: {error}");
    }
    for (json, start) in [
        (r#"{"nodes": {"erp": {"trust_rank": "high"}}}"#, "nodes.erp.trust_rank: invalid type"),
        ("[]", "the policy must be a JSON object"),
    ] {
        let error = Document::from_json(json).unwrap_err();
        assert!(error.starts_with(start), "{json}: {error}");
    }
}

#[test]
fn each_version_keeps_its_line_settings() {
    let mut history = History::default();
    let toml = "inventory = { dedup_tolerance_s = 5, level_event_types = ['Stock'] }
                entities.us = { fiscal_zone = 'UTC', max_transit_days = 9 }";
    history.add(&Document::from_toml(toml).unwrap());
    let (before, after) = (history.settings(0), history.settings(1));
    assert_eq!((before.tolerance, after.tolerance), (60 * SECOND, 5 * SECOND));
    assert!(before.is_level("count") && after.is_level("stock") && !after.is_level("count"));
    assert_eq!((after.max_transit_days("us"), after.max_transit_days("eu")), (9, 60));
}

#[test]
fn a_day_is_closed_by_the_version_since_which_it_has_stayed_closed() {
    let mut rulebook = Rulebook::empty(&ZoneRules::bundled());
    for (closed_through, expected) in [
        ("closed_through = 2026-01-31", [Some(1), None, None]),
        ("closed_through = 2026-03-31", [Some(1), Some(2), Some(2)]),
        ("closed_through = 2026-02-28", [Some(1), Some(2), None]),
        ("closed_through = 2026-03-31", [Some(1), Some(2), Some(4)]),
        ("", [None, None, None]),
        ("closed_through = 2026-01-31", [Some(6), None, None]),
    ] {
        let mut revision = rulebook.revise();
        revision.replace_policy_and_closings(&with_us(closed_through));
        rulebook = revision.check(&ZoneRules::bundled()).unwrap();
        let days = ["2026-01-31", "2026-02-01", "2026-03-01"];
        assert_eq!(days.map(|day| rulebook.history.closed_by("us", day.parse().unwrap())), expected);
    }
}

fn with_us(more: &str) -> Document {
    Document::from_toml(&format!("[entities.us]\nfiscal_zone = 'UTC'\n{more}")).unwrap()
}

#[test]
fn a_policy_closes_days_and_only_a_reopening_opens_them() {
    let (zones, day) = (ZoneRules::bundled(), |text: &str| text.parse::<crate::time::Day>().unwrap());
    let mut revision = Revision::default();
    revision.replace_policy(&with_us("closed_through = 2026-01-31"));
    revision.close("us", day("2026-02-28")).unwrap();
    assert!(revision.close("us", day("2026-02-27")).is_err() && revision.close("de", day("2026-02-28")).is_err());
    for document in [with_us("closed_through = 2026-01-31"), Document::default(), with_us("")] {
        revision.replace_policy(&document);
        let rulebook = revision.check(&zones).unwrap();
        assert!(
            rulebook.policy.is_closed("us", day("2026-02-28")) && !rulebook.policy.is_closed("us", day("2026-03-01"))
        );
        revision = rulebook.revise();
    }
    assert!(revision.reopen("us", Some(day("2026-02-28"))).is_err());
    revision.reopen("us", Some(day("2026-01-15"))).unwrap();
    let policy = revision.check(&zones).unwrap().policy;
    assert_eq!((policy.version, policy.document.entities["us"].closed_through), (6, Some(day("2026-01-15"))));
}
