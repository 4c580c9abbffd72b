use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::App;

const ROLES: [&str; 5] = ["ingest", "reader", "analyst", "auditor", "admin"];
const OPEN: &str = "";
const READERS: &str = "reader analyst auditor";
const TRIAGE: &str = "analyst auditor";

/// Written out here, and not read from the document, so that a new operation fails until it has a rule.
const RULES: &[(&str, &str)] = &[
    ("GET /healthz", OPEN),
    ("GET /readyz", OPEN),
    ("GET /metrics", READERS),
    ("GET /v1/identity", "ingest reader analyst auditor admin"),
    ("GET /v1/revocations", "auditor admin"),
    ("POST /v1/revocations", "admin"),
    ("POST /v1/inventory/batches", "ingest"),
    ("POST /v1/telemetry/batches", "ingest"),
    ("GET /v1/batches/{id}", "ingest"),
    ("GET /v1/batches/{id}/skipped", "ingest analyst auditor"),
    ("GET /v1/batches/{id}/document", "ingest analyst auditor"),
    ("GET /v1/uploads", "ingest reader analyst auditor"),
    ("GET /v1/uploads/{id}", "ingest reader analyst auditor"),
    ("GET /v1/uploads/{id}/rows", TRIAGE),
    ("GET /v1/feeds", "ingest reader analyst auditor"),
    ("POST /v1/uploads/{id}/replacement", "ingest"),
    ("POST /v1/layouts/preview", "ingest"),
    ("POST /v1/batches/{id}/skipped", "ingest"),
    ("POST /v1/layouts", "ingest"),
    ("POST /v1/epcis/capture", "ingest"),
    ("OPTIONS /v1/epcis/capture", "ingest"),
    ("GET /v1/epcis/capture/{id}", "ingest"),
    ("GET /v1/inventory/movements", READERS),
    ("GET /v1/inventory/movements/sums", READERS),
    ("GET /v1/inventory/changes", READERS),
    ("GET /v1/inventory/totals", READERS),
    ("GET /v1/inventory/in-transit", READERS),
    ("GET /v1/inventory/breaks", READERS),
    ("GET /v1/inventory/breaks/summary", READERS),
    ("POST /v1/inventory/breaks/acceptances", "analyst"),
    ("GET /v1/inventory/cut-off", TRIAGE),
    ("GET /v1/inventory/tie-out", TRIAGE),
    ("GET /v1/inventory/tie-out/items", TRIAGE),
    ("GET /v1/inventory/outcomes", READERS),
    ("GET /v1/signals", READERS),
    ("GET /v1/signals/evidence", READERS),
    ("GET /v1/telemetry/devices", READERS),
    ("GET /v1/telemetry/readings", READERS),
    ("GET /v1/telemetry/series", READERS),
    ("GET /v1/telemetry/intervals", READERS),
    ("GET /v1/telemetry/shifts", READERS),
    ("GET /v1/telemetry/drift", READERS),
    ("GET /v1/inventory/lines", TRIAGE),
    ("GET /v1/dlq", TRIAGE),
    ("GET /v1/dlq/summary", TRIAGE),
    ("GET /v1/dlq/{id}", TRIAGE),
    ("POST /v1/dlq/{id}/resolution", "analyst"),
    ("POST /v1/dlq/{id}/approval", "analyst"),
    ("POST /v1/dlq/resolutions", "analyst"),
    ("GET /v1/dlq/count", TRIAGE),
    ("GET /v1/dlq/proposals", TRIAGE),
    ("POST /v1/dlq/{id}/reopening", "analyst"),
    ("POST /v1/dlq/approvals", "analyst"),
    ("POST /v1/dlq/rejections", "analyst"),
    ("GET /v1/repairs", TRIAGE),
    ("GET /v1/repairs/{id}", TRIAGE),
    ("POST /v1/repairs", "analyst"),
    ("POST /v1/repairs/{id}/cancel", "analyst"),
    ("GET /v1/audit", "auditor"),
    ("GET /v1/audit/checkpoint", "auditor"),
    ("GET /v1/audit/export", "auditor"),
    ("GET /v1/audit/explain", "auditor"),
    ("GET /v1/audit/completeness", "auditor"),
    ("GET /v1/audit/sample", "auditor"),
    ("GET /v1/audit/epcis-events/{id}", "auditor"),
    ("GET /v1/policy", "analyst auditor admin"),
    ("PUT /v1/policy", "admin"),
    ("GET /v1/policy/versions", "auditor admin"),
    ("GET /v1/fx-rates", "auditor admin"),
    ("POST /v1/fx-rates", "admin"),
    ("POST /v1/inventory/closings", "admin"),
    ("GET /v1/inventory/closings", "analyst auditor admin"),
    ("GET /v1/inventory/closings/preview", "analyst auditor admin"),
    ("POST /v1/inventory/reopenings", "admin"),
    ("POST /v1/inventory/reopenings/{id}/approval", "admin"),
    ("POST /v1/repairs/{id}/approval", "analyst"),
    ("GET /v1/products", "analyst auditor admin"),
    ("POST /v1/products", "admin"),
];

/// By method and path.
pub fn operations(app: &App) -> BTreeMap<(String, String), Value> {
    let document = app.anonymous().get("/openapi.json").ok();
    let all = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().iter().map(|(method, it)| ((method.to_uppercase(), path.clone()), it.clone()))
    });
    all.collect()
}

#[test]
fn every_operation_admits_exactly_its_roles() {
    let app = App::with_usual_policy();
    let mut rules: BTreeMap<_, _> = RULES.iter().copied().collect();
    for ((method, path), operation) in operations(&app) {
        let name = format!("{method} {path}");
        let allowed: Vec<_> = rules.remove(name.as_str()).expect(&name).split_whitespace().collect();
        let status = |client: crate::harness::Client| client.request(&method, &path.replace("{id}", "1")).send().status;
        if allowed.is_empty() {
            assert!(status(app.anonymous()) == 200 && !path.starts_with("/v1"), "{name}");
            continue;
        }
        assert_eq!(operation["security"], json!([{"token": allowed}]), "{name}");
        assert_eq!(status(app.anonymous()), 401, "{name}");
        let others = ROLES.into_iter().filter(|role| !allowed.contains(role)).collect::<Vec<_>>().join(" ");
        assert_eq!(status(app.by(&others)), 403, "{name} as {others}");
        for role in allowed {
            assert!(!matches!(status(app.by(role)), 401 | 403 | 405 | 500..), "{name} as {role}");
        }
    }
    assert!(rules.is_empty(), "these are not in the document: {rules:?}");
}

#[test]
fn no_operation_ignores_an_unknown_parameter() {
    let app = App::with_usual_policy();
    for (method, path) in operations(&app).into_keys().filter(|(_, path)| path.starts_with("/v1")) {
        let reply = app.by(&ROLES.join(" ")).request(&method, &(path.replace("{id}", "1") + "?colour=red")).send();
        assert!(reply.problem(400).contains("colour"), "{method} {path}: {}", reply.text);
    }
}

#[test]
fn the_api_browser_is_open_and_loads_nothing_from_elsewhere() {
    let app = App::start();
    let page = app.anonymous().get("/docs");
    let links =
        ["src=\"", "href=\""].map(|mark| page.text.split(mark).skip(1).filter_map(|rest| rest.split('"').next()));
    let files: Vec<_> = links.into_iter().flatten().filter(|link| *link != "/docs/").collect();
    assert!(files.len() > 3, "{}", page.text);
    for file in files {
        assert!(!file.contains("//"), "{file}");
        assert_eq!(app.anonymous().get(&format!("/docs/{}", file.trim_start_matches("./"))).status, 200, "{file}");
    }
}
