//! `submit --replaces`: a partner's corrected file takes the place of the one before.

use anyhow::{Context, ensure};
use serde::Deserialize;

use crate::{
    cli::remote::Remote,
    model::{Id, Stream},
    service::uploads::{
        Upload,
        replacement::{Replacement, ReplacementRequest},
    },
};

#[derive(Deserialize)]
struct Uploads {
    items: Vec<Upload>,
}

/// Takes an upload's id or its file's SHA-256. It is looked up first, so that a mistake in it stores nothing.
pub fn find(remote: &Remote, name: &str, feed: Option<&str>) -> anyhow::Result<Id> {
    let upload: Upload = if name.len() == 64 {
        let found: Uploads = remote.get("/v1/uploads", &[("sha256", name.to_lowercase().as_str()), ("limit", "1")])?;
        found.items.into_iter().next().context("--replaces: no upload has this SHA-256")?
    } else {
        let id: u64 = name.parse().context("--replaces takes an upload's number, or its file's SHA-256")?;
        remote.get(&format!("/v1/uploads/{id}"), &()).context("--replaces")?
    };
    let (id, earlier_feed) = (upload.upload_id, upload.feed.as_deref());
    ensure!(upload.stream == Stream::Inventory, "upload {id} holds readings, and only reports can be withdrawn");
    ensure!(
        earlier_feed == feed,
        "upload {id} came through {}; give the same",
        earlier_feed.map_or("no feed".into(), |feed| format!("--feed {feed}"))
    );
    Ok(id)
}

pub fn withdraw(remote: &Remote, earlier: Id, by: Id) -> anyhow::Result<Replacement> {
    let request = serde_json::to_vec(&ReplacementRequest { by })?.into();
    let outcome = remote.post(&format!("/v1/uploads/{earlier}/replacement"), &(), "application/json", &request, None);
    outcome.with_context(|| format!("the file is in as upload {by}, but nothing of upload {earlier} was withdrawn"))
}
