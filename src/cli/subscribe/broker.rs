//! One connection to the broker, in MQTT 5 or 3.1.1. rumqttc has separate types for the two.

use std::{path::Path, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use rumqttc::{
    self as v3, Outgoing, TlsConfiguration, Transport,
    tokio_rustls::rustls,
    v5::{self, mqttbytes::v5 as packets},
};

use super::Args;

/// How many messages an MQTT 5 broker may send ahead of their acknowledgements. It bounds the size of a batch.
const WINDOW: u16 = 30_000;
/// Room for the acknowledgements of any window, so that sending one never has to wait.
const REQUESTS: usize = 1 << 17;
/// The most that MQTT allows. A broker would drop a message that is over a lower limit.
const MAX_PACKET_BYTES: u32 = (1 << 28) - 1;
const KEEP_ALIVE: Duration = Duration::from_secs(30);

pub struct Broker {
    /// Without a password, for messages.
    pub name: String,
    options: Options,
    filters: Vec<String>,
}

#[expect(clippy::large_enum_variant, reason = "there is only one")]
enum Options {
    V3(v3::MqttOptions),
    V5(v5::MqttOptions),
}

#[derive(Clone)]
pub enum Client {
    V3(v3::AsyncClient),
    V5(v5::AsyncClient),
}

pub enum Events {
    V3(Box<v3::EventLoop>),
    V5(Box<v5::EventLoop>),
}

pub struct Publish {
    pub topic: String,
    pub payload: Bytes,
    /// By which it is acknowledged. A message at QoS 0 has none.
    pub id: Option<u16>,
    /// It is retained, or is sent a second time.
    pub is_old: bool,
}

pub enum Event {
    Connected {
        has_session: bool,
    },
    /// For each filter, whether it was granted at QoS 1.
    Subscribed(Vec<bool>),
    Message(Publish),
    Acknowledged,
    Asked,
    Answered,
    Other,
}

pub enum Failure {
    /// Trying again would not help.
    Refused(anyhow::Error),
    Lost(String),
}

impl Broker {
    pub fn new(args: &Args) -> anyhow::Result<Self> {
        let (url, id) = (&args.broker, args.client_id());
        let (transport, usual_port) = match url.scheme() {
            "mqtt" | "tcp" => (Transport::Tcp, 1883),
            "mqtts" | "ssl" => (Transport::Tls(tls(args)?), 8883),
            other => bail!("the broker's address must start with mqtts:// or mqtt://, not {other}:"),
        };
        ensure!(usual_port == 8883 || args.ca_file.is_none(), "--ca-file needs an address that starts with mqtts://");
        ensure!(url.username().is_empty(), "give the broker's user as --username, and set DATELINE_MQTT_PASSWORD");
        ensure!(args.username.is_some() || args.password.is_none(), "a password for the broker needs --username");
        ensure!(!id.trim().is_empty(), "--client-id must not be empty");
        let (host, port) =
            (url.host_str().context("the broker's address has no host")?, url.port().unwrap_or(usual_port));
        let login = args.username.clone().map(|name| (name, args.password.clone().unwrap_or_default()));
        let options = if args.mqtt3 {
            let mut options = v3::MqttOptions::new(id, host, port);
            options.set_transport(transport).set_keep_alive(KEEP_ALIVE).set_manual_acks(true).set_clean_session(false);
            options.set_max_packet_size(MAX_PACKET_BYTES as usize, MAX_PACKET_BYTES as usize);
            login.into_iter().for_each(|(name, password)| _ = options.set_credentials(name, password));
            Options::V3(options)
        } else {
            let mut options = v5::MqttOptions::new(id, host, port);
            options.set_transport(transport).set_keep_alive(KEEP_ALIVE).set_manual_acks(true).set_clean_start(false);
            options.set_session_expiry_interval(Some(u32::MAX)).set_receive_maximum(Some(WINDOW));
            options.set_max_packet_size(Some(MAX_PACKET_BYTES)).set_network_options(without_delay());
            login.into_iter().for_each(|(name, password)| _ = options.set_credentials(name, password));
            Options::V5(options)
        };
        let filters = args.topics.iter().map(|topic| topic.filter()).collect();
        Ok(Self { name: format!("{}://{host}:{port}", url.scheme()), options, filters })
    }

    pub fn filters(&self) -> &[String] {
        &self.filters
    }

    /// Each connection has a client of its own, so that an acknowledgement cannot reach a later connection, where its
    /// number may be that of another message.
    pub fn connect(&self) -> anyhow::Result<(Client, Events)> {
        Ok(match self.options {
            Options::V3(ref options) => {
                let (client, mut events) = v3::AsyncClient::new(options.clone(), REQUESTS);
                events.set_network_options(without_delay());
                let filter = |path: &String| v3::SubscribeFilter::new(path.clone(), v3::QoS::AtLeastOnce);
                client.try_subscribe_many(self.filters.iter().map(filter))?;
                (Client::V3(client), Events::V3(events.into()))
            }
            Options::V5(ref options) => {
                let (client, events) = v5::AsyncClient::new(options.clone(), REQUESTS);
                client.try_subscribe_many(self.filters.iter().map(|path| packets::Filter {
                    retain_forward_rule: packets::RetainForwardRule::OnNewSubscribe,
                    ..packets::Filter::new(path, v5::mqttbytes::QoS::AtLeastOnce)
                }))?;
                (Client::V5(client), Events::V5(events.into()))
            }
        })
    }
}

/// Else a small acknowledgement waits for the one before it to be confirmed.
fn without_delay() -> v3::NetworkOptions {
    let mut options = v3::NetworkOptions::new();
    options.set_tcp_nodelay(true);
    options
}

fn tls(args: &Args) -> anyhow::Result<TlsConfiguration> {
    // It fails only if there is one already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let Some(ca) = args.ca_file.as_deref().map(read).transpose()? else { return Ok(TlsConfiguration::default()) };
    let [certificate, key] = [&args.cert_file, &args.key_file].map(|path| path.as_deref().map(read).transpose());
    Ok(TlsConfiguration::Simple { ca, alpn: None, client_auth: certificate?.zip(key?) })
}

impl Client {
    /// Does nothing once the connection is gone. The broker then sends the message again.
    pub fn acknowledge(&self, pkid: u16) {
        match self {
            Self::V3(client) => {
                _ = client.try_ack(&v3::Publish { pkid, ..v3::Publish::new("", v3::QoS::AtLeastOnce, []) })
            }
            Self::V5(client) => {
                let qos = v5::mqttbytes::QoS::AtLeastOnce;
                _ = client.try_ack(&packets::Publish { pkid, qos, ..packets::Publish::default() });
            }
        }
    }

    /// Has the broker answer something, which takes no permission and changes nothing.
    pub fn ask(&self) {
        const NEVER_SUBSCRIBED: &str = "dateline/unused";
        match self {
            Self::V3(client) => _ = client.try_unsubscribe(NEVER_SUBSCRIBED),
            Self::V5(client) => _ = client.try_unsubscribe(NEVER_SUBSCRIBED),
        }
    }
}

impl Events {
    pub async fn next(&mut self) -> Result<Event, Failure> {
        match self {
            Self::V3(events) => Ok(match events.poll().await.map_err(v3_failure)? {
                v3::Event::Outgoing(sent) => of_outgoing(&sent),
                v3::Event::Incoming(v3::Packet::ConnAck(it)) => Event::Connected { has_session: it.session_present },
                v3::Event::Incoming(v3::Packet::SubAck(it)) => {
                    let granted = v3::SubscribeReasonCode::Success(v3::QoS::AtLeastOnce);
                    Event::Subscribed(it.return_codes.iter().map(|code| *code == granted).collect())
                }
                v3::Event::Incoming(v3::Packet::UnsubAck(_)) => Event::Answered,
                v3::Event::Incoming(v3::Packet::Publish(v3::Publish { topic, payload, pkid, dup, retain, .. })) => {
                    Event::Message(Publish { topic, payload, id: (pkid > 0).then_some(pkid), is_old: dup || retain })
                }
                v3::Event::Incoming(_) => Event::Other,
            }),
            Self::V5(events) => Ok(match events.poll().await.map_err(v5_failure)? {
                v5::Event::Outgoing(sent) => of_outgoing(&sent),
                v5::Event::Incoming(packets::Packet::ConnAck(it)) => {
                    Event::Connected { has_session: it.session_present }
                }
                v5::Event::Incoming(packets::Packet::SubAck(it)) => {
                    let granted = packets::SubscribeReasonCode::Success(v5::mqttbytes::QoS::AtLeastOnce);
                    Event::Subscribed(it.return_codes.iter().map(|code| *code == granted).collect())
                }
                v5::Event::Incoming(packets::Packet::UnsubAck(_)) => Event::Answered,
                v5::Event::Incoming(packets::Packet::Publish(it)) => Event::Message(Publish {
                    topic: String::from_utf8_lossy(&it.topic).into(),
                    payload: it.payload,
                    id: (it.pkid > 0).then_some(it.pkid),
                    is_old: it.dup || it.retain,
                }),
                v5::Event::Incoming(_) => Event::Other,
            }),
        }
    }
}

fn of_outgoing(sent: &Outgoing) -> Event {
    match sent {
        Outgoing::PubAck(_) => Event::Acknowledged,
        Outgoing::Subscribe(_) | Outgoing::Unsubscribe(_) => Event::Asked,
        _ => Event::Other,
    }
}

fn v3_failure(error: v3::ConnectionError) -> Failure {
    match error {
        v3::ConnectionError::Tls(error) => tls_failure(&error),
        v3::ConnectionError::ConnectionRefused(code) if code != v3::ConnectReturnCode::ServiceUnavailable => {
            Failure::Refused(anyhow!("it refuses the connection: {code:?}"))
        }
        error => Failure::Lost(error.to_string()),
    }
}

fn v5_failure(error: v5::ConnectionError) -> Failure {
    use packets::ConnectReturnCode::{BadUserNamePassword, Banned, ClientIdentifierNotValid, NotAuthorized};
    match error {
        v5::ConnectionError::Tls(error) => tls_failure(&error),
        v5::ConnectionError::ConnectionRefused(
            code @ (BadUserNamePassword | NotAuthorized | Banned | ClientIdentifierNotValid),
        ) => Failure::Refused(anyhow!("it refuses the connection: {code:?}")),
        error => Failure::Lost(error.to_string()),
    }
}

/// A handshake that was cut off is worth trying again. A certificate that is not trusted is not.
fn tls_failure(error: &v3::TlsError) -> Failure {
    match error {
        v3::TlsError::Io(cause) if cause.kind() != std::io::ErrorKind::InvalidData => Failure::Lost(error.to_string()),
        _ => Failure::Refused(anyhow!("{error}; check --ca-file, and the name in the broker's certificate")),
    }
}
