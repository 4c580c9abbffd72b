//! `dateline subscribe`: takes readings from an MQTT broker to the service.
//!
//! A message is acknowledged only when its batch is durable. Until then the broker keeps it in a persistent session,
//! so whatever stops, it is sent again, and the service knows a reading that it already has.

mod broker;
mod forward;
mod freshness;
mod listen;
mod readings;
mod topic;

use std::{path::PathBuf, process::ExitCode, sync::mpsc, thread};

use itertools::Itertools;
use reqwest::Url;

use self::{broker::Broker, forward::Forwarder, topic::Template};
use super::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// As in mqtts://broker.example.com or mqtt://127.0.0.1:1883
    #[arg(value_name = "BROKER")]
    broker: Url,
    /// A topic filter, in which {field} stands for a level that fills that field; may be repeated
    #[arg(long = "topic", value_name = "TOPIC", required = true)]
    topics: Vec<Template>,
    /// The service
    #[arg(long, env = "DATELINE_URL", default_value = "http://127.0.0.1:8080")]
    url: Url,
    /// A token with the ingest role [default: on loopback, one made from this machine's secret]
    #[arg(long, env = "DATELINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The feed in the policy that maps the messages' own field names
    #[arg(long)]
    feed: Option<String>,
    /// Names the session that the broker keeps; each bridge needs its own [default: made from the topics]
    #[arg(long)]
    client_id: Option<String>,
    /// For the broker
    #[arg(long, env = "DATELINE_MQTT_USERNAME")]
    username: Option<String>,
    /// For the broker
    #[arg(long, env = "DATELINE_MQTT_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The PEM certificates that vouch for the broker [default: the system's]
    #[arg(long)]
    ca_file: Option<PathBuf>,
    /// A PEM certificate to show the broker
    #[arg(long, requires_all = ["key_file", "ca_file"])]
    cert_file: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// For a broker that does not speak MQTT 5
    #[arg(long)]
    mqtt3: bool,
}

impl Args {
    fn client_id(&self) -> String {
        let filters = self.topics.iter().map(Template::filter).sorted().join("\n");
        // MQTT 3 promises only 23 letters and digits.
        let of_topics = || format!("dateline{:012x}", xxhash_rust::xxh3::xxh3_64(filters.as_bytes()) >> 16);
        self.client_id.clone().unwrap_or_else(of_topics)
    }
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let broker = Broker::new(&args)?;
    let mut forwarder = Forwarder::new(&args, settings)?;
    let (queue, messages) = mpsc::channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::spawn(move || {
        let outcome = runtime.block_on(listen::until_stopped(&broker, &queue));
        // The forwarder may be waiting for the service. What it has not acknowledged stays with the broker.
        match outcome {
            Ok(()) => std::process::exit(0),
            Err(error) => _ = queue.send(Err(error)),
        }
    });
    forwarder.check()?;
    loop {
        // All that came while the last batch was stored is the next batch.
        let batch: Vec<_> = [messages.recv()?].into_iter().chain(messages.try_iter()).try_collect()?;
        forwarder.forward(&batch)?;
        batch.iter().for_each(listen::Message::acknowledge);
    }
}
