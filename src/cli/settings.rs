//! What all commands share. Secrets that are not given are generated in the data directory.

use std::path::PathBuf;

use anyhow::Context;

use crate::{http::tokens::Tokens, log::SigningKey, store::secrets, time::ZoneRules};

const JWT_SECRET_FILE: &str = "jwt-secret";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Settings {
    /// Postgres 15 or later. Without it, the service runs a private one in the data directory
    #[arg(long, global = true, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Holds the private Postgres and generated secrets [default: dateline in the user's data directory]
    #[arg(long, global = true, env = "DATELINE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Signs and checks tokens; at least 32 bytes [default: generated]
    #[arg(long, global = true, env = "DATELINE_JWT_SECRET", hide_env_values = true, value_name = "SECRET")]
    pub jwt_secret: Option<String>,
    /// Signs audit checkpoints; 64 hex digits [default: generated]
    #[arg(long, global = true, env = "DATELINE_SIGNING_KEY", hide_env_values = true, value_name = "KEY")]
    pub signing_key: Option<String>,
    /// Compiled zone rules to use in place of the bundled ones
    #[arg(long, global = true, env = "DATELINE_TZDB_DIR", value_name = "DIR")]
    pub tzdb_dir: Option<PathBuf>,
}

impl Settings {
    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let usual = || Some(dirs::data_local_dir()?.join("dateline"));
        self.data_dir.clone().or_else(usual).context("this user has no home directory; set DATELINE_DATA_DIR")
    }

    fn secret(&self, given: &Option<String>, file_name: &str) -> anyhow::Result<String> {
        match given.clone().filter(|given| !given.is_empty()) {
            Some(given) => Ok(given),
            None => secrets::load_or_create(&self.data_dir()?, file_name),
        }
    }

    pub fn tokens(&self) -> anyhow::Result<Tokens> {
        Tokens::new(&self.secret(&self.jwt_secret, JWT_SECRET_FILE)?)
    }

    /// For a client: a secret made now would be no service's.
    pub fn has_jwt_secret(&self) -> bool {
        let is_given = self.jwt_secret.as_ref().is_some_and(|given| !given.is_empty());
        is_given || self.data_dir().is_ok_and(|dir| dir.join(JWT_SECRET_FILE).exists())
    }

    pub fn signing_key(&self) -> anyhow::Result<SigningKey> {
        SigningKey::from_seed(&self.secret(&self.signing_key, "signing-key")?)
    }

    pub fn zones(&self) -> anyhow::Result<ZoneRules> {
        self.tzdb_dir.as_deref().map_or_else(|| Ok(ZoneRules::bundled()), ZoneRules::from_dir)
    }
}
