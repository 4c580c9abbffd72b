use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use crate::{
    harness::{App, JWT_SECRET, token},
    inventory::{at, miscount},
};

const MOVEMENTS: &str = "/v1/inventory/movements";
const BATCHES: &str = "/v1/inventory/batches";

#[test]
fn a_token_must_be_whole_current_and_ours() {
    let (app, now) = (App::start(), get_current_timestamp());
    let claims = json!({"sub": "x", "aud": "dateline", "exp": now + 600, "roles": ["reader"]});
    let signed = |algorithm, secret: &str| {
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &key).unwrap()
    };
    assert_eq!(app.by_token(&signed(Algorithm::HS256, JWT_SECRET)).get(MOVEMENTS).status, 200);
    let unsigned =
        [json!({"alg": "none"}), claims.clone()].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let changes = [
        json!({"exp": now - 5}),
        json!({"exp": null}),
        json!({"nbf": now + 600}),
        json!({"aud": "another"}),
        json!({"aud": null}),
        json!({"sub": null}),
        json!({"sub": ""}),
        json!({"entities": "us"}),
    ];
    let others = [unsigned + ".", signed(Algorithm::HS256, &JWT_SECRET.repeat(2)), "nonsense".into()];
    for bad in changes.map(|change| token("reader", change)).into_iter().chain(others) {
        let reply = app.by_token(&bad).get(MOVEMENTS);
        reply.problem(401);
        assert!(reply.header("www-authenticate").starts_with("Bearer") && !app.log().contains(&bad));
    }
    app.by("Reader superuser").get(MOVEMENTS).problem(403);
}

#[test]
fn a_batch_that_names_another_source_is_refused_whole() {
    let app = App::with_usual_policy();
    for sources in [json!(["erp"]), json!(["ERP", "Memphis"]), json!([]), Value::Null] {
        for path in [BATCHES, "/v1/inventory/batches?dry_run=true"] {
            app.by_claims("ingest", json!({"sources": sources})).post(path, json!(miscount("S1"))).problem(403);
        }
    }
    app.by_claims("ingest", json!({"sources": null})).post(BATCHES, json!([{"sku_id": "S1"}])).problem(403);
    assert_eq!(app.by("auditor").items("/v1/audit?kind=report").len(), 0);
}

#[test]
fn a_sender_is_shown_nothing_of_another_sources_report() {
    let app = App::with_usual_policy();
    let secret = json!({"quantity": 7391, "event_id": "pallet-of-memphis"});
    app.ingest(json!(["S1", "S2", "S3"].map(|sku| at("memphis", "10:00:47", sku, secret.clone()))));
    let printed = app.cli(&["token", "--role", "ingest", "--source", "erp"]).ok();
    let sender = app.by_token(printed.trim());
    let reports =
        [("10:00:00", "S1"), ("11:00:00", "S2"), ("08:00:00", "S3")].map(|(time, sku)| at("erp", time, sku, json!({})));
    let answer = sender.post(BATCHES, json!(reports)).ok();
    assert_eq!(answer["counts"]["dead_lettered"], 3);
    assert!(["7391", "memphis", ":47"].iter().all(|secret| !answer.to_string().contains(secret)), "{answer}");
    sender.get(MOVEMENTS).problem(403);
}
