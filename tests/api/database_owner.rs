//! Managed Postgres gives nobody a superuser.

use reqwest::Url;
use serde_json::json;

use crate::harness::{Database, Launch, Session, report, usual_policy};

#[test]
fn an_ordinary_owner_is_enough_and_cannot_rewrite_the_audit_as_it_works() {
    for may_create_roles in [true, false] {
        let db = Database::empty();
        let (owner, right) = (&db.name, if may_create_roles { "CREATEROLE" } else { "" });
        db.sql(&format!(
            "CREATE ROLE {owner} LOGIN PASSWORD '{owner}' {right}; ALTER DATABASE {owner} OWNER TO {owner}"
        ));
        let mut url = Url::parse(&db.url).unwrap();
        url.set_username(owner).and(url.set_password(Some(owner))).unwrap();

        let mut server = Launch::on(url.as_str()).serve();
        server.set_policy(usual_policy());
        server.restart();
        let reports = [10, 11].map(|quantity| report("erp", "2024-07-01T10:00:00Z", json!({"quantity": quantity})));
        assert_eq!(server.ingest(json!(reports))["counts"]["received"], 2);
        assert!(server.by("analyst").get("/v1/dlq/summary").ok().is_object());
        assert_eq!(server.log().contains("works as itself"), !may_create_roles);

        let worker = "SELECT grantee FROM information_schema.table_privileges
                      WHERE table_name = 'audit_pages' AND privilege_type = 'INSERT' ORDER BY grantee = grantor";
        let mut session = Session::open(url.as_str());
        session.sql(&format!("SET ROLE {}", db.value(worker)));
        for statement in ["UPDATE audit_pages SET lines = ''", "DELETE FROM acts", "TRUNCATE raw_pages"] {
            assert!(session.try_sql(statement).unwrap_err().contains("permission denied"), "{statement}");
        }
    }
}

#[test]
fn a_database_that_cannot_serve_is_refused_with_the_cause() {
    let db = Database::empty();
    let serve = |url: &str| Launch::on(url).run(&["serve", "--listen", "127.0.0.1:0"]).failed();
    assert!(serve(&crate::harness::with_database(&db.url, "missing")).contains("\"missing\" does not exist"));
    assert!(serve("host=localhost").contains("not a Postgres connection URL"));
    assert!(Launch::on(&db.url).run(&["distribute"]).failed().contains("CREATE EXTENSION citus"));
}
