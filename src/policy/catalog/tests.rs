use serde_json::{Value, json};

use super::*;

fn product(sku_id: &str, more: Value) -> Product {
    let mut fields = json!({"sku_id": sku_id, "uom": "EA", "units": {}, "aliases": {}});
    fields.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    serde_json::from_value(fields).unwrap()
}

fn aliased(sku_id: &str, aliases: &[&str]) -> Product {
    product(sku_id, json!({"aliases": {"memphis": aliases}}))
}

#[test]
fn an_exact_spelling_wins_and_an_alias_comes_before_an_id() {
    let products = [
        aliased("BOLT", &["M-77", "NUT", "055", "0088", "088"]),
        aliased("NUT", &["0055", "099"]),
        aliased("0417", &[]),
        aliased("417", &[]),
        aliased("99", &[]),
        aliased("Caf\u{e9}", &[]),
    ];
    let catalog = Catalog::default().with(&products).unwrap();
    for (node, sku, found) in [
        ("memphis", "M-77", Some("BOLT")),
        ("memphis", "m-77", Some("BOLT")),
        ("erp", "M-77", None),
        ("memphis", "NUT", Some("BOLT")),
        ("erp", "NUT", Some("NUT")),
        ("erp", "00bolt", Some("BOLT")),
        ("erp", "BOL", None),
        ("erp", "0417", Some("0417")),
        ("erp", "417", Some("417")),
        ("erp", "00417", None),
        ("memphis", "0055", Some("NUT")),
        ("memphis", "55", None),
        ("memphis", "88", Some("BOLT")),
        ("memphis", "99", Some("99")),
        ("memphis", "0099", Some("NUT")),
        ("erp", "CAFE\u{301}", Some("Caf\u{e9}")),
        ("erp", "", None),
    ] {
        assert_eq!(catalog.find(node, sku).map(|it| it.sku_id()), found, "{node} {sku}");
    }
    assert_eq!(catalog.get("BOLT").unwrap().to_product(), products[0]);
    assert_eq!(
        catalog.after(Some("417")).map(|it| it.sku_id()).collect_vec(),
        ["0417", "99", "BOLT", "Caf\u{e9}", "NUT"]
    );
}

#[test]
fn a_unit_converts_under_any_of_its_names() {
    let catalog = Catalog::default().with(&[product("BOLT", json!({"units": {"case": "12", "g": "0.25"}}))]).unwrap();
    let factor = |unit| catalog.get("BOLT").unwrap().factor(unit).map_or("none".into(), |it| it.to_string());
    assert_eq!(["EA", "pce", "CS", "GRM", "KG", ""].map(factor), ["1", "1", "12", "0.25", "none", "none"]);
}

#[test]
fn an_alias_that_moves_remembers_its_product_and_the_old_version_stays() {
    let first = Catalog::default().with(&[aliased("BOLT", &["M-77", "M-78"])]).unwrap();
    let second = first.with(&[aliased("NUT", &["M-77"]), aliased("BOLT", &["M-78"])]).unwrap();
    let third = second.with(&[product("NUT", json!({"removed": true}))]).unwrap();
    let versions = [&first, &second, &third];
    assert_eq!(versions.map(|it| it.find("memphis", "M-77").map(|it| it.sku_id())), [Some("BOLT"), Some("NUT"), None]);
    assert_eq!(versions.map(|it| it.former_ids("memphis", "m-77").join(" ")), ["", "BOLT", "BOLT NUT"]);
    assert_eq!((third.former_ids("memphis", "M-78").count(), third.len()), (0, 1));
}

#[test]
fn a_bad_product_is_refused_with_its_place_and_cause() {
    let catalog = Catalog::default().with(&[aliased("BOLT", &["M-77"])]).unwrap();
    for (bad, cause) in [
        (product("NUT", json!({"units": {"CS": "0"}})), r#"the factor of "CS" is 0"#),
        (product("NUT", json!({"units": {"CS": "-2"}})), "must be above 0"),
        (product("NUT", json!({"units": {"PCE": "2"}})), r#"same unit as "EA", at 1"#),
        (product("NUT", json!({"units": {"CA": "2", "CS": "3"}})), r#"same unit as "CA", at 2"#),
        (product("NUT", json!({"uom": "", "units": {"CS": "3"}})), "no uom"),
        (aliased("NUT", &["M-77"]), r#"also stands for the product "BOLT""#),
        (aliased("NUT", &["W-1"]), r#"also stands for the product "WASHER""#),
        (aliased("NUT", &["a\u{1}b"]), "control character"),
        (aliased("", &[]), "sku_id is empty"),
        (aliased("WASHER", &[]), "listed twice"),
    ] {
        let refusal = catalog.with(&[aliased("WASHER", &["W-1"]), bad]).err().unwrap();
        assert!(refusal.index == 1 && refusal.cause.contains(cause), "{refusal:?}");
    }
}
