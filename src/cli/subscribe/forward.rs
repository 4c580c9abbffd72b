//! Sends messages to the service as batches.

use std::time::{Duration, Instant};

use anyhow::ensure;
use foldhash::HashSet;
use indicatif::ProgressBar;
use itertools::Itertools;
use reqwest::StatusCode;

use super::{Args, listen::Message, readings};
use crate::{
    cli::{
        remote::{NoVerdict, Refused, Remote, token},
        settings::Settings,
    },
    intake::{Format, MAX_RECORDS},
    service::ingest::{BatchOptions, answers::BatchAnswer},
};

const BATCHES: &str = "/v1/telemetry/batches";
const BODY_BYTES: usize = 8 << 20;
/// A token that the bridge makes for itself lasts a day.
const TOKEN_RENEWAL: Duration = Duration::from_hours(1);
const NOTICE_PERIOD: Duration = Duration::from_mins(1);

/// A topic, and the plant that a payload on it names.
type Source<'m> = (&'m str, String);

struct Record<'m> {
    source: Source<'m>,
    json: String,
}

pub struct Forwarder<'f> {
    args: &'f Args,
    settings: &'f Settings,
    remote: Remote,
    remote_since: Instant,
    /// Those that the token may not post for.
    forbidden: HashSet<(String, String)>,
    has_posted: bool,
    last_notice: Option<Instant>,
}

fn remote(args: &Args, settings: &Settings, retries: u32) -> anyhow::Result<Remote> {
    let token = token(args.token.as_deref(), &args.url, "dateline-subscribe", settings)?;
    Remote::new(args.url.clone(), token, retries, ProgressBar::hidden())
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::FORBIDDEN)
}

impl<'f> Forwarder<'f> {
    pub fn new(args: &'f Args, settings: &'f Settings) -> anyhow::Result<Self> {
        let (remote, remote_since, forbidden) = (remote(args, settings, u32::MAX)?, Instant::now(), HashSet::default());
        Ok(Self { args, settings, remote, remote_since, forbidden, has_posted: false, last_notice: None })
    }

    /// Finds a wrong token or feed before the first message does. A service that is away is no mistake.
    pub fn check(&self) -> anyhow::Result<()> {
        let options = BatchOptions { feed: self.args.feed.clone(), dry_run: true, ..BatchOptions::default() };
        let (once, json) = (remote(self.args, self.settings, 0)?, Format::Json.media_type());
        match once.post::<BatchAnswer>(BATCHES, &options, json, &"[]".into(), None) {
            Err(error) if !matches!(error.downcast_ref(), Some(NoVerdict::Unreachable(_))) => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns once every reading is durable, however long the service is away.
    pub fn forward(&mut self, messages: &[Message]) -> anyhow::Result<()> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        for Message { publish, arrival, .. } in messages {
            let fields = self.args.topics.iter().find_map(|topic| topic.fields(&publish.topic)).unwrap_or_default();
            for reading in readings::of(&publish.topic, &publish.payload, &fields, *arrival) {
                if records.len() == MAX_RECORDS || bytes > BODY_BYTES {
                    self.send(&std::mem::take(&mut records))?;
                    bytes = 0;
                }
                bytes += reading.json.len();
                records.push(Record { source: (&publish.topic, reading.own_plant), json: reading.json });
            }
        }
        if records.is_empty() { Ok(()) } else { self.send(&records) }
    }

    /// One device on a plant that the token lacks must not stop all the others, so its readings become dead letters.
    fn send(&mut self, records: &[Record]) -> anyhow::Result<()> {
        let refusal = match self.post(records.iter(), false) {
            Err(refusal) if is_forbidden(&refusal) => refusal,
            outcome => return outcome,
        };
        let sources = records.iter().unique_by(|record| &record.source).collect_vec();
        let mut refused = Vec::new();
        for record in &sources {
            match self.post([*record].into_iter(), true) {
                Err(error) if is_forbidden(&error) => refused.push((record.source.0.into(), record.source.1.clone())),
                outcome => outcome?,
            }
        }
        // A token that is good for nothing is the operator's mistake, and the messages are best left with the broker.
        ensure!(self.has_posted || refused.len() < sources.len(), refusal);
        self.forbidden.extend(refused);
        self.post(records.iter(), false)
    }

    fn post<'r>(&mut self, records: impl Iterator<Item = &'r Record<'r>>, dry_run: bool) -> anyhow::Result<()> {
        let mut body = String::from("[");
        for Record { source: (topic, plant), json } in records {
            body += if body.len() > 1 { "," } else { "" };
            if !self.forbidden.is_empty() && self.forbidden.contains(&((*topic).into(), plant.clone())) {
                body += &readings::held(topic, json.as_bytes(), &[], "the bridge's token may not post for this plant");
            } else {
                body += json;
            }
        }
        let body = (body + "]").into();
        let options = BatchOptions { feed: self.args.feed.clone(), dry_run, ..BatchOptions::default() };
        if self.remote_since.elapsed() > TOKEN_RENEWAL {
            (self.remote, self.remote_since) = (remote(self.args, self.settings, u32::MAX)?, Instant::now());
        }
        let answer: BatchAnswer = self.remote.post(BATCHES, &options, Format::Json.media_type(), &body, None)?;
        self.has_posted |= !dry_run;
        let cause = answer.results.iter().find_map(|result| result.detail.as_deref());
        if let Some(cause) =
            cause.filter(|_| !dry_run && self.last_notice.is_none_or(|at| at.elapsed() > NOTICE_PERIOD))
        {
            eprintln!(
                "{} readings are dead-lettered; the first: {}",
                answer.counts.dead_lettered,
                cause.escape_debug()
            );
            self.last_notice = Some(Instant::now());
        }
        Ok(())
    }
}
