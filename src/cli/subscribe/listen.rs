//! Stays connected to the broker, and queues its messages for the forwarder.

use std::{
    sync::{Arc, mpsc::Sender},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::sleep,
};

use super::{
    broker::{Broker, Client, Event, Events, Failure, Publish},
    freshness::{Freshness, QUESTION_PERIOD},
};

/// Past this many bytes that wait for the service, the bridge stops reading and the broker holds the rest.
const QUEUED_BYTES: usize = 32 << 20;
/// What a message takes besides its topic and payload, roughly.
const MESSAGE_BYTES: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Message {
    pub publish: Publish,
    /// When it reached the broker, if that is known.
    pub arrival: Option<crate::time::Instant>,
    client: Client,
    _room: OwnedSemaphorePermit,
}

impl Message {
    pub fn acknowledge(&self) {
        self.publish.id.into_iter().for_each(|id| self.client.acknowledge(id));
    }
}

type Queue = Sender<anyhow::Result<Message>>;

/// Returns when a signal says so, or when the broker refuses the bridge.
pub async fn until_stopped(broker: &Broker, queue: &Queue) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let room = Arc::new(Semaphore::new(QUEUED_BYTES));
    let mut listener = Listener { broker, queue, room, had_session: false };
    tokio::select! {
        outcome = listener.stay_connected() => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

struct Listener<'l> {
    broker: &'l Broker,
    queue: &'l Queue,
    room: Arc<Semaphore>,
    had_session: bool,
}

impl Listener<'_> {
    async fn stay_connected(&mut self) -> anyhow::Result<()> {
        let (name, mut pause) = (&self.broker.name, FIRST_PAUSE);
        loop {
            let ((client, events), began) = (self.broker.connect()?, Instant::now());
            let failure = tokio::select! {
                Err(failure) = self.listen(&client, events) => failure,
                never = keep_asking(&client) => never,
            };
            match failure {
                Failure::Refused(cause) => return Err(cause.context(name.clone())),
                Failure::Lost(cause) => eprintln!("{name}: {cause}; trying again"),
            }
            pause = if began.elapsed() > 2 * LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
            sleep(pause).await;
        }
    }

    async fn listen(&mut self, client: &Client, mut events: Events) -> Result<(), Failure> {
        let (broker, began, mut freshness) = (self.broker, Instant::now(), Freshness::default());
        loop {
            match events.next().await? {
                Event::Connected { has_session } => {
                    if !has_session {
                        freshness = Freshness::of_new_session(began);
                    }
                    if std::mem::replace(&mut self.had_session, true) && !has_session {
                        eprintln!("{}: it has lost the session, and any messages that it held for it", broker.name);
                    }
                }
                Event::Subscribed(granted) => {
                    if let Some((filter, _)) = broker.filters().iter().zip(granted).find(|(_, granted)| !granted) {
                        return Err(Failure::Refused(anyhow!("it does not grant {filter} at QoS 1")));
                    }
                    freshness.answered();
                    eprintln!("{}: subscribed to {}", broker.name, broker.filters().join(" and "));
                }
                Event::Message(publish) => {
                    publish.id.inspect(|_| freshness.received());
                    let arrival = (!publish.is_old && freshness.is_fresh(Instant::now())).then(crate::writer::now);
                    let bytes = QUEUED_BYTES.min(MESSAGE_BYTES + publish.topic.len() + publish.payload.len());
                    let room = self.room.clone().acquire_many_owned(bytes as u32).await.expect("it is never closed");
                    // If the forwarder is gone, the process is ending.
                    _ = self.queue.send(Ok(Message { publish, arrival, client: client.clone(), _room: room }));
                }
                Event::Acknowledged => freshness.acknowledged(),
                Event::Asked => freshness.asked(Instant::now()),
                Event::Answered => freshness.answered(),
                Event::Other => {}
            }
        }
    }
}

async fn keep_asking(client: &Client) -> Failure {
    loop {
        sleep(QUESTION_PERIOD).await;
        client.ask();
    }
}
