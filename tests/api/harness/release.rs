//! What a release stored and answered, as `tests/fixtures/releases/add.py` kept it.

use std::{
    fs::{self, File},
    io::read_to_string,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde_json::Value;

use super::{App, Database, Launch};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/releases");

pub struct Release {
    pub version: String,
}

impl Release {
    pub fn named(version: &str) -> Self {
        Self { version: version.into() }
    }

    pub fn all() -> Vec<Self> {
        let names = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let versions = names.filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
        let releases: Vec<_> = versions.map(|version| Self::named(&version)).collect();
        assert!(!releases.is_empty(), "{FOLDER} has no release");
        releases
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(FOLDER).join(&self.version).join(name)
    }

    /// The path of the checkpoint that ends its log.
    pub fn checkpoint(&self) -> String {
        self.path("checkpoint.json").to_str().unwrap().to_owned()
    }

    /// One of its files, named without `.gz`.
    pub fn text(&self, name: &str) -> String {
        read_to_string(GzDecoder::new(File::open(self.path(&format!("{name}.gz"))).unwrap())).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Its database as it left it. Today's code has not touched it yet.
    pub fn database(&self) -> Database {
        let db = Database::empty();
        db.try_sql(&self.text("database.sql")).unwrap();
        db
    }

    /// Today's service on its database. Its two running repairs are held back, so that nothing changes by itself.
    pub fn open(&self) -> App {
        let db = self.database();
        db.sql("UPDATE repairs SET status = 'held' WHERE status = 'running'");
        Self::serve(db)
    }

    /// Today's service, with the key that the release signed with.
    pub fn serve(db: Database) -> App {
        App { server: Launch::on(&db.url).env("DATELINE_SIGNING_KEY", "07".repeat(32)).serve(), db }
    }
}
