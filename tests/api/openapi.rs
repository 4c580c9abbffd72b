//! The committed OpenAPI document is the one that the code generates.

use std::{env, fs, path::Path};

use serde_json::Value;

fn references<'v>(value: &'v Value, found: &mut Vec<&'v str>) {
    match value {
        Value::Object(members) => {
            found.extend(members.get("$ref").and_then(Value::as_str));
            members.values().for_each(|member| references(member, found));
        }
        Value::Array(items) => items.iter().for_each(|item| references(item, found)),
        _ => {}
    }
}

#[test]
fn the_committed_document_is_current() {
    let generated = dateline::http::document().to_pretty_json().unwrap() + "\n";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("openapi/openapi.json");
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "run `UPDATE_OPENAPI=1 cargo test openapi`");
}

#[test]
fn every_reference_resolves_and_every_error_is_a_problem() {
    let document = serde_json::to_value(dateline::http::document()).unwrap();
    let mut found = Vec::new();
    references(&document, &mut found);
    found.retain(|reference| document.pointer(&reference[1..]).is_none());
    assert_eq!(found, [""; 0]);

    for (path, operations) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1"))
    {
        for operation in operations.as_object().unwrap().values() {
            for status in ["400", "401", "403", "503"] {
                let content = &operation["responses"][status]["content"];
                assert!(content["application/problem+json"].is_object(), "{path} {status}");
            }
        }
    }
}
