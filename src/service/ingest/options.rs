//! What a sender says about a batch, and about the file that it is from.

use std::collections::BTreeSet;

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    intake::{Body, Format, MarkEvidence},
    log::FileInfo,
    model::{Name, Scope},
    service::{Error, Result},
};

/// A file that names more is registered under `*`, which no confined token reaches.
const MAX_LISTED_ENTITIES: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BatchOptions {
    /// A layout from the policy's `feeds`.
    pub feed: Option<String>,
    /// For a dry run: a feed that is not in the policy yet, as JSON.
    pub draft_feed: Option<String>,
    /// Answer the same, and store nothing.
    pub dry_run: bool,
    /// Any name for the file that this batch was cut from. Batches of one upload are never late for each other.
    #[param(max_length = 256)]
    pub upload: Option<String>,
    /// The number, in that file, of this body's first line, or of a JSON array's first record.
    #[param(minimum = 1, maximum = 1_000_000_000_000u64)]
    pub first_line: Option<u64>,
    /// What the numbers in the rest of that file show about its decimal mark.
    pub decimal_marks: Option<MarkEvidence>,
    /// The file's name, for the register of uploads.
    #[param(max_length = 256)]
    pub file_name: Option<String>,
    /// The SHA-256 of the whole file, in hex. Without it, the register shows that of the body.
    #[param(pattern = "^[0-9a-f]{64}$")]
    pub file_sha256: Option<String>,
    /// This batch's number in its `upload`, from 1.
    #[param(minimum = 1, maximum = 1_000_000_000)]
    pub part: Option<u32>,
    /// Further parts follow. Until one comes without this, the register shows the file as unfinished.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub more: bool,
}

impl BatchOptions {
    pub(super) fn check(&self) -> Result<()> {
        let is_name = |name: &String| name.len() <= 256 && !name.contains('\0');
        let is_hash =
            |hash: &String| hash.len() == 64 && hash.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
        let rules = [
            (self.upload.as_ref().is_none_or(|upload| upload.len() <= 256), "upload: at most 256 bytes"),
            (
                self.first_line.is_none_or(|line| (1..=1_000_000_000_000).contains(&line)),
                "first_line: must be 1 to 1,000,000,000,000",
            ),
            (self.file_name.as_ref().is_none_or(is_name), "file_name: at most 256 bytes, and no NUL"),
            (self.file_sha256.as_ref().is_none_or(is_hash), "file_sha256: must be 64 hex digits in lower case"),
            (self.part.is_none_or(|part| (1..=1_000_000_000).contains(&part)), "part: must be 1 to 1,000,000,000"),
            (self.upload.is_some() || self.part.is_none(), "part: needs upload, which tells whose part it is"),
            (
                self.dry_run || self.draft_feed.is_none(),
                "draft_feed: is only for a dry run; save the feed in the policy",
            ),
            (self.part.is_some() || !self.more, "more: needs upload and part"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, cause)| Err(Error::Malformed((*cause).into())))
    }

    /// `None` for JSON that nothing calls a file, as programs post it all day.
    pub(super) fn file(&self, body: &Body, entities: Vec<Name>) -> Option<FileInfo> {
        let is_named = self.file_name.is_some() || self.file_sha256.is_some() || self.upload.is_some();
        (is_named || !matches!(body.format, Format::Json | Format::Ndjson)).then(|| FileInfo {
            name: self.file_name.clone(),
            sha256: self
                .file_sha256
                .clone()
                .unwrap_or_else(|| hex::encode(digest::digest(&digest::SHA256, &body.bytes))),
            format: body.format,
            part: self.part,
            more: self.more,
            entities,
        })
    }
}

/// The entities or plants that a batch's records name, which decide who sees its file in the register.
#[derive(Default)]
pub(super) struct NamedEntities(BTreeSet<Name>);

impl NamedEntities {
    pub fn add(&mut self, entity: &str) {
        if !self.0.contains(entity) && self.0.len() <= MAX_LISTED_ENTITIES {
            self.0.insert(entity.into());
        }
    }

    /// A confined sender's file stays in its reach, even if it is empty or some records name no entity.
    pub fn for_sender(mut self, scope: &Scope) -> Vec<Name> {
        let is_overlong = self.0.len() > MAX_LISTED_ENTITIES;
        self.0.retain(|entity| !entity.is_empty() || scope.is_all());
        match scope.names() {
            Some(own) if is_overlong || self.0.is_empty() => own.to_vec(),
            None if is_overlong => vec![Name::const_new("*")],
            _ => self.0.into_iter().collect(),
        }
    }
}
