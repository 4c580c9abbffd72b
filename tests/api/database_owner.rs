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

/// The role that the service works as.
fn worker(db: &Database) -> String {
    db.value("SELECT 'dateline_' || left(md5(current_database() || '/' || session_user), 16)")
}

#[test]
fn default_grants_are_taken_back_and_inherited_ones_stop_the_start() {
    let db = Database::empty();
    db.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC");
    let server = Launch::on(&db.url).serve();
    server.set_policy(usual_policy());
    let (worker, group) = (worker(&db), &db.name);
    for statement in ["UPDATE audit_pages SET lines = ''", "DELETE FROM acts", "TRUNCATE raw_pages"] {
        let refusal = db.try_sql(&format!("SET ROLE {worker}; {statement}")).unwrap_err();
        assert!(refusal.contains("permission denied"), "{statement}");
    }

    db.sql(&format!("CREATE ROLE {group}; GRANT UPDATE (lines) ON audit_pages TO {group}; GRANT {group} TO {worker}"));
    let refusal = server.cli(&["serve", "--listen", "127.0.0.1:0"]).failed();
    assert!(refusal.contains("audit_pages") && refusal.contains(group), "{refusal}");
}

#[test]
fn a_schema_of_the_users_own_name_holds_a_new_log_and_never_hides_an_old_one() {
    for is_there_first in [true, false] {
        let db = Database::empty();
        let create = || db.sql("CREATE SCHEMA IF NOT EXISTS AUTHORIZATION SESSION_USER");
        is_there_first.then(create);
        let mut server = Launch::on(&db.url).serve();
        server.set_policy(usual_policy());
        server.ingest(json!([report("erp", "2024-07-01T10:00:00Z", json!({}))]));
        create();
        server.restart();
        assert_eq!(server.movements().len(), 1);
        let schemas = db.sql("SELECT schemaname = 'public' FROM pg_tables WHERE tablename = 'audit_pages'");
        assert_eq!(schemas, [[if is_there_first { "f" } else { "t" }]]);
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
