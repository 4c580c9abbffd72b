//! Imports point down the list of folders in docs/architecture.md, and the lower ones touch no database, network or
//! clock.

use std::{fs, path::Path};

/// From the top. A folder may use those in later rows, and not its neighbours.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["console"],
    &["http"],
    &["service"],
    &["writer", "verify"],
    &["store"],
    &["engine", "simulation"],
    &["log"],
    &["inventory", "telemetry"],
    &["intake"],
    &["policy"],
    &["time"],
    &["model"],
];
const FIRST_PURE: &str = "engine";
const IMPURE: [&str; 9] =
    ["sqlx", "axum", "tokio", "reqwest", "Utc::now", "Instant::now", "Timestamp::now", "SystemTime", "std::env"];

fn layer(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&folder))
}

/// The first names of a path's rest: `log::Act` gives `log`, and `{log::{Act, Head}, time}` gives `log` and `time`.
fn first_names(rest: &str) -> Vec<&str> {
    let name_at = |at: usize| rest[at..].trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next();
    if !rest.starts_with('{') {
        return name_at(0).into_iter().collect();
    }
    let (mut depth, mut names) = (0, Vec::new());
    for (at, mark) in rest.match_indices(['{', '}', ',']) {
        depth += i32::from(mark == "{") - i32::from(mark == "}");
        match depth {
            0 => break,
            1 if mark != "}" => names.extend(name_at(at + 1).filter(|name| !name.is_empty())),
            _ => {}
        }
    }
    names
}

/// What is wrong with a file, whose `path` is relative to `src/`. Its comments and tests may name anything.
fn faults(path: &str, source: &str) -> Vec<String> {
    let folder = path.split('/').next().unwrap();
    let Some(own) = layer(folder) else { return vec![format!("{path}: give {folder} a place in LAYERS")] };
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = product.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect();
    let to_root = "super::".repeat(path.split('/').filter(|part| *part != "mod.rs").count());
    let used = ["crate::", &to_root].into_iter().flat_map(|root| code.split(root).skip(1)).flat_map(first_names);
    let upward = used.filter(|name| *name != folder && layer(name).is_some_and(|layer| layer <= own));
    let impure = IMPURE.into_iter().filter(|name| Some(own) >= layer(FIRST_PURE) && code.contains(name));
    let sql = ["sqlx::query", "sqlx::raw_sql"].into_iter().filter(|name| folder != "store" && code.contains(name));
    upward.chain(impure).chain(sql).map(|name| format!("{path} uses {name}")).collect()
}

fn files_under(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|it| if it.is_dir() { files_under(&it) } else { vec![it.to_str().unwrap().to_owned()] }).collect()
}

#[test]
fn imports_point_down_and_the_rules_are_pure() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/src/");
    let files = files_under(root.as_ref());
    let is_product = |path: &&str| {
        path.ends_with(".rs") && path.contains('/') && !path.contains("/tests/") && !path.ends_with("/tests.rs")
    };
    let paths: Vec<_> = files.iter().map(|path| &path[root.len()..]).filter(is_product).collect();
    assert!(paths.contains(&"engine/mod.rs"));
    let of_file = |path: &&str| faults(path, &fs::read_to_string(format!("{root}{path}")).unwrap());
    assert_eq!(paths.iter().flat_map(of_file).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_way_of_reaching_up_is_seen() {
    for (path, source, expected) in [
        ("log/act.rs", "use crate::{\n    model::{Id, store},\n    log, time,\n};", None),
        ("log/act.rs", "use crate::{\n    model::{Id, Name},\n    store::Conn,\n};", Some("store")),
        ("log/act.rs", "fn f() { crate::engine::execute() }", Some("engine")),
        ("log/act.rs", "use super::super::http;", Some("http")),
        ("log/mod.rs", "use super::http;", Some("http")),
        ("log/act.rs", "/// See [`crate::http`].\n#[cfg(test)]\nmod tests { use crate::http; }", None),
        ("inventory/line.rs", "use crate::telemetry::Device;", Some("telemetry")),
        ("engine/mod.rs", "let now = chrono::Utc::now();", Some("Utc::now")),
        ("service/mod.rs", "sqlx::query(\"SELECT 1\")", Some("sqlx::query")),
    ] {
        assert_eq!(
            faults(path, source),
            Vec::from_iter(expected.map(|name| format!("{path} uses {name}"))),
            "{source}"
        );
    }
}
