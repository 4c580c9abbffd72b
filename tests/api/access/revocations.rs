use serde_json::json;

use crate::harness::{App, Server, column, token};

fn status(server: &Server, token: &str) -> u16 {
    server.by_token(token).get("/v1/inventory/movements").status
}

fn minted(app: &App, sub: &str) -> String {
    app.cli(&["token", "--role", "reader", "--sub", sub]).ok().trim().to_owned()
}

#[test]
fn a_revoked_token_is_refused_by_every_replica_once_the_admin_is_answered() {
    let mut app = App::start();
    let (other, leaked, sibling) = (app.replica(), minted(&app, "wms"), minted(&app, "wms"));
    let id = other.by_token(&leaked).get("/v1/identity").ok()["token_id"].clone();

    let revoked = app.by("admin").post("/v1/revocations", json!({"token": leaked, "note": "in a log"})).ok();
    assert_eq!((&revoked["sub"], &revoked["token_id"]), (&json!("wms"), &id));
    assert_eq!([status(&other, &leaked), status(&app, &leaked), status(&other, &sibling)], [401, 401, 200]);

    app.restart();
    assert!(app.by_token(&leaked).get("/v1/identity").problem(401).contains("revoked"));
    assert_eq!(app.by("auditor").items("/v1/revocations"), [revoked]);
    assert_eq!(column(&app.by("auditor").items("/v1/audit?kind=revocation"), "actor"), json!(["tester"]));
    let export = app.by("auditor").get("/v1/audit/export").text;
    assert!(export.contains("in a log") && leaked.split('.').all(|part| !export.contains(part)));
}

#[test]
fn revoking_a_subject_ends_the_tokens_that_it_has_and_not_its_next() {
    let app = App::start();
    let tokens = [minted(&app, "pat"), token("reader", json!({"sub": "pat"})), minted(&app, "sam")];
    app.by("admin").post("/v1/revocations", json!({"sub": "pat"})).ok();
    assert_eq!(status(&app, &minted(&app, "pat")), 200);
    assert_eq!(tokens.map(|token| status(&app, &token)), [401, 401, 200]);
}

#[test]
fn a_revocation_that_would_revoke_nothing_or_reach_too_far_is_refused() {
    let app = App::start();
    let whole = minted(&app, "pat");
    for body in [
        json!({}),
        json!({"sub": ""}),
        json!({"token": whole, "sub": "pat"}),
        json!({"token": whole[..whole.len() - 4]}),
    ] {
        app.by("admin").post("/v1/revocations", body).problem(422);
    }
    let confined = app.by_claims("admin", json!({"entities": ["us"]}));
    confined.post("/v1/revocations", json!({"sub": "pat"})).problem(403);
    confined.get("/v1/revocations").problem(403);
    assert_eq!((status(&app, &whole), app.by("admin").items("/v1/revocations").len()), (200, 0));
}
