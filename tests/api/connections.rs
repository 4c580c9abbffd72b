//! What stands between the service and Postgres: a pooler, and TLS. Both are a real PgBouncer.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use reqwest::Url;
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Database, Launch, eventually, report, scratch, usual_policy};

struct PgBouncer {
    process: Child,
    url: String,
    home: TempDir,
}

impl PgBouncer {
    /// It offers TLS with a certificate for `localhost` from `ca.pem`. `other.pem` is another authority.
    fn start(db: &Database, pool_mode: &str) -> Self {
        let (home, target) = (scratch(), Url::parse(&db.url).unwrap());
        make_certificates(home.path());
        let socket = target.query_pairs().find(|(name, _)| name == "host").map(|(_, folder)| folder.into_owned());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = {pool_mode}\n\
             client_tls_sslmode = allow\nclient_tls_key_file = server.key\nclient_tls_cert_file = server.pem\n",
            socket.as_deref().or(target.host_str()).unwrap(),
            target.port().unwrap_or(5432),
        );
        fs::write(home.path().join("pgbouncer.ini"), settings).unwrap();
        let user = target.username();
        fs::write(home.path().join("users"), format!("\"{user}\" \"{}\"\n", target.password().unwrap_or_default()))
            .unwrap();
        let installed = ["/usr/sbin/pgbouncer"].into_iter().find(|path| Path::new(path).exists());
        let mut command = Command::new(installed.unwrap_or("pgbouncer"));
        if nix::unistd::geteuid().is_root() {
            // It refuses to run as root, and has to reach the socket in the private Postgres's folder.
            command.args(["--user", "postgres"]);
            for folder in socket.iter().flat_map(|socket| Path::new(socket).ancestors().skip(1).take(1)) {
                fs::set_permissions(folder, PermissionsExt::from_mode(0o711)).unwrap();
            }
            for path in [home.path(), &home.path().join("server.key")] {
                fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
            }
        }
        command.arg("pgbouncer.ini").current_dir(home.path()).stderr(Stdio::null());
        let process = command.spawn().expect("these tests need pgbouncer");
        let mut bouncer = Self { process, url: format!("postgres://{user}@localhost:{port}/{}", db.name), home };
        eventually("PgBouncer to listen", || {
            assert_eq!(bouncer.process.try_wait().unwrap(), None, "PgBouncer ended while starting");
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        bouncer
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn make_certificates(folder: &Path) {
    let server = "-CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    for (name, more) in [("ca", ""), ("other", ""), ("server", server)] {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        );
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
}

fn refusal(url: &str) -> String {
    Launch::on(url).run(&["serve", "--listen", "127.0.0.1:0"]).failed()
}

#[test]
#[ignore = "needs pgbouncer and openssl"]
fn the_service_works_behind_pgbouncer_in_session_mode() {
    let db = Database::fresh();
    let bouncer = PgBouncer::start(&db, "session");
    let mut server = Launch::on(&bouncer.url).serve();
    server.set_policy(usual_policy());
    server.ingest(json!([report("erp", "2024-07-01T10:00:00Z", json!({}))]));
    // The second process gets the sessions that the first one used.
    server.restart();
    server.ingest(json!([report("erp", "2024-07-01T10:00:00Z", json!({"sku_id": "S2"}))]));
    assert_eq!((server.movements().len(), server.anonymous().get("/readyz").status), (2, 200));
    let checkpoint = server.launch.file("checkpoint.json", server.by("auditor").get("/v1/audit/checkpoint").text);
    server.cli(&["audit", "verify", "--checkpoint", &checkpoint, "--database-url", &bouncer.url]).ok();
}

#[test]
#[ignore = "needs pgbouncer and openssl"]
fn a_pooler_in_transaction_mode_is_refused_by_name() {
    let db = Database::empty();
    assert!(refusal(&PgBouncer::start(&db, "transaction").url).contains("pool_mode"));
}

#[test]
#[ignore = "needs pgbouncer and openssl"]
fn sslmode_require_checks_the_root_certificate_that_it_is_given() {
    let db = Database::empty();
    let bouncer = PgBouncer::start(&db, "session");
    let trusting = |name: &str| {
        format!("{}?sslmode=require&sslrootcert={}", bouncer.url, bouncer.home.path().join(name).display())
    };
    assert!(refusal(&trusting("other.pem")).contains("certificate"));
    assert!(refusal(&(trusting("ca.pem") + "&channel_binding=require")).contains("channel_binding"));
    // As in libpq, it checks the authority and not the name.
    Launch::on(&trusting("ca.pem").replace("localhost", "127.0.0.1")).serve();
}
