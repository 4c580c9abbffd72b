//! Reads a connection URL as libpq does, or refuses it by name.
//!
//! The driver ignores what it does not know, so a URL could ask for a check that is never made.

use std::{collections::HashMap, env, path::PathBuf};

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use sqlx::{ConnectOptions, postgres::PgConnectOptions};

const NOT_A_URL: &str = "DATABASE_URL is not a Postgres connection URL";
const SEVERAL_HOSTS: &str =
    "DATABASE_URL names several hosts, which is not supported; give one address that always leads to the primary";

const READ_BY_THE_DRIVER: &[&str] = &[
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "options",
    "application_name",
    "sslcert",
    "sslkey",
    "statement-cache-capacity",
];
/// They say nothing about who may be connected to, and the service has timeouts of its own.
const IGNORED: &[&str] = &[
    "connect_timeout",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "fallback_application_name",
    "client_encoding",
    "sslcompression",
    "sslsni",
    "load_balance_hosts",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
];
/// What the driver cannot do: the parameter, libpq's variable for it, and the values that ask for nothing.
const UNSUPPORTED: &[(&str, &str, &[&str])] = &[
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("passfile", "", &[]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("service", "PGSERVICE", &[]),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres"]),
    ("sslpassword", "", &[]),
    // With one host, these leave it to /readyz to say that it cannot be written.
    ("target_session_attrs", "PGTARGETSESSIONATTRS", &["any", "read-write", "primary", "prefer-standby"]),
];

pub fn options(url: &str) -> anyhow::Result<PgConnectOptions> {
    let usual_root = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|path| path.is_file());
    let url = for_the_driver(url, |name| env::var(name).ok(), usual_root)?;
    let options = PgConnectOptions::from_url(&url).context(NOT_A_URL)?;
    ensure!(!options.get_host().contains(','), SEVERAL_HOSTS);
    // PgBouncer refuses a client that sends `extra_float_digits`, which only matters to Postgres before 12.
    Ok(options.extra_float_digits(None).application_name("dateline").disable_statement_logging())
}

/// The same URL with only what the driver honours, and the TLS mode that makes it check what libpq would.
fn for_the_driver(
    text: &str,
    variable: impl Fn(&str) -> Option<String>,
    usual_root: Option<PathBuf>,
) -> anyhow::Result<Url> {
    let authority = text.split_once("://").context(NOT_A_URL)?.1.split(['/', '?']).next().unwrap_or_default();
    ensure!(!authority.rsplit('@').next().unwrap_or_default().contains(','), SEVERAL_HOSTS);
    let mut url = Url::parse(text).context(NOT_A_URL)?;
    let pairs: Vec<(String, String)> =
        url.query_pairs().map(|(name, value)| (libpq_name(&name), value.into())).collect();
    let given: HashMap<&str, &str> = pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let setting = |name: &str, fallback: &str| {
        given.get(name).map(ToString::to_string).or_else(|| variable(fallback)).filter(|value| !value.is_empty())
    };

    url.set_query(None);
    for (name, value) in &pairs {
        ensure!(!(["host", "hostaddr", "port"].contains(&name.as_str()) && value.contains(',')), SEVERAL_HOSTS);
        if READ_BY_THE_DRIVER.contains(&name.as_str()) || name.starts_with("options[") {
            url.query_pairs_mut().append_pair(name, value);
        } else {
            let mut known = UNSUPPORTED.iter().map(|(name, ..)| name).chain(IGNORED).chain(&["sslmode", "sslrootcert"]);
            ensure!(known.any(|known| known == name), "DATABASE_URL has the unknown parameter {name:?}");
        }
    }
    for (name, fallback, harmless) in UNSUPPORTED {
        if setting(name, fallback).is_some_and(|value| !harmless.contains(&value.as_str())) {
            let source = if given.contains_key(name) { "DATABASE_URL" } else { fallback };
            bail!(
                "{source} asks for {name}, which dateline cannot honour; remove it. \
                 sslmode=verify-full checks who the server is"
            );
        }
    }

    let root = setting("sslrootcert", "PGSSLROOTCERT").or(usual_root.map(|path| path.display().to_string()));
    let mode = setting("sslmode", "PGSSLMODE").map(|mode| mode.to_lowercase());
    let mode = match (mode.as_deref(), root.as_deref()) {
        (None | Some("verify-full"), Some("system")) => "verify-full",
        (Some(weak), Some("system")) => bail!("sslrootcert=system needs sslmode=verify-full, not {weak}"),
        (Some("require"), Some(_)) => "verify-ca",
        (Some("verify-ca"), None) => bail!("sslmode=verify-ca needs an sslrootcert; or use sslmode=verify-full"),
        // The driver takes `allow` for `disable`.
        (None | Some("allow"), _) => "prefer",
        (Some(mode), _) => mode,
    };
    url.query_pairs_mut().append_pair("sslmode", mode);
    if let Some(root) = root {
        // The driver adds the file to its public authorities, and must not look for one named `system`.
        url.query_pairs_mut().append_pair("sslrootcert", if root == "system" { "/dev/null" } else { &root });
    }
    Ok(url)
}

/// The driver has second names for some parameters.
fn libpq_name(name: &str) -> String {
    match name {
        "ssl-mode" | "ssl-root-cert" | "ssl-cert" | "ssl-key" => name.replace('-', ""),
        "ssl-ca" => "sslrootcert".into(),
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `environment` is written as a query, in which `HOME` stands for the usual root certificate.
    fn read(url: &str, environment: &str) -> Result<String, String> {
        let variables: HashMap<_, _> = form_urlencoded::parse(environment.as_bytes()).into_owned().collect();
        let read = for_the_driver(url, |name| variables.get(name).cloned(), variables.get("HOME").map(PathBuf::from));
        read.map(|url| url.query().unwrap().to_owned()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_root_certificate_is_checked_wherever_libpq_finds_it() {
        for (query, environment, expected) in [
            ("", "", "sslmode=prefer"),
            ("sslmode=allow", "", "sslmode=prefer"),
            ("sslmode=require", "", "sslmode=require"),
            ("sslmode=require&sslrootcert=ca", "", "sslmode=verify-ca&sslrootcert=ca"),
            ("ssl-mode=REQUIRE&ssl-ca=ca", "", "sslmode=verify-ca&sslrootcert=ca"),
            ("sslmode=require", "PGSSLROOTCERT=ca", "sslmode=verify-ca&sslrootcert=ca"),
            ("", "PGSSLMODE=require&HOME=ca", "sslmode=verify-ca&sslrootcert=ca"),
            ("sslmode=verify-full&sslrootcert=ca", "PGSSLMODE=disable", "sslmode=verify-full&sslrootcert=ca"),
            ("sslrootcert=system", "", "sslmode=verify-full&sslrootcert=%2Fdev%2Fnull"),
            ("connect_timeout=5&channel_binding=prefer&user=a%2Cb", "", "user=a%2Cb&sslmode=prefer"),
        ] {
            assert_eq!(
                read(&format!("postgres://u:p,w@db/d?{query}"), environment).as_deref(),
                Ok(expected),
                "{query}"
            );
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (rest, environment, named) in [
            ("db/d?channel_binding=require", "", "DATABASE_URL asks for channel_binding"),
            ("db/d", "PGCHANNELBINDING=require", "PGCHANNELBINDING asks for channel_binding"),
            ("db/d?gssencmode=require", "", "gssencmode"),
            ("db/d?sslpassword=hidden", "", "sslpassword"),
            ("db/d?sslmod=verify-full", "", "unknown parameter \"sslmod\""),
            ("db/d?sslmode=verify-ca", "", "needs an sslrootcert"),
            ("db/d?sslmode=require&sslrootcert=system", "", "needs sslmode=verify-full"),
            ("one,two/d", "", "several hosts"),
            ("u:hidden@one:5432,two:5432/d", "", "several hosts"),
            ("/d?host=one,two", "", "several hosts"),
        ] {
            let refusal = read(&format!("postgres://{rest}"), environment).unwrap_err();
            assert!(refusal.contains(named) && !refusal.contains("hidden"), "{rest}: {refusal}");
        }
    }
}
