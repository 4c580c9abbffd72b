//! How the console is served. What it does in a browser is tested in `tests/browser`.

use serde_json::json;

use crate::harness::App;

#[test]
fn the_console_is_served_to_anyone_under_a_strict_policy() {
    let app = App::start();
    let files = [
        ("", "text/html"),
        ("/app.js", "text/javascript"),
        ("/styles/theme.css", "text/css"),
        ("/icon.svg", "image/svg"),
    ];
    for (path, media_type) in files {
        let reply = app.anonymous().get(&format!("/console{path}"));
        assert_eq!(reply.status, 200, "{path}");
        assert!(reply.header("content-type").starts_with(media_type), "{path}");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
        assert!(policy.ends_with("connect-src 'self'") && !policy.contains("unsafe"), "{policy}");
    }
    for path in ["missing.js", "styles", "..%2Fmod.rs", "..%2F..%2F..%2Ftests%2Fbrowser%2Feslint.config.js"] {
        app.anonymous().get(&format!("/console/{path}")).problem(404);
    }
    assert_eq!(app.anonymous().get("/console/sign-in.json").ok(), json!(null));
}

#[test]
fn a_token_is_told_what_it_may_do() {
    let app = App::start();
    let confined = app.by_claims("analyst payroll", json!({"sub": "night-shift", "entities": ["de"]}));
    let identity = confined.get("/v1/identity").ok();
    let rights = ["sub", "roles", "sources", "entities"].map(|key| &identity[key]);
    assert_eq!(json!(rights), json!(["night-shift", ["analyst"], ["*"], ["de"]]));
    assert!(identity["expires_in_s"].as_u64().unwrap() > 0);
    app.anonymous().get("/v1/identity").problem(401);
}
