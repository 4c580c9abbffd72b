//! A network between the service and Postgres that can be cut, stalled, and stopped at a commit.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use reqwest::Url;
use sqlx::postgres::PgConnectOptions;

use crate::harness::eventually;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    #[default]
    Open,
    /// Connections stay up and nothing moves on them.
    Stalled,
    /// Connections are closed, new ones too.
    Down,
}

/// Where a commit is stopped: on its way to Postgres, or with only its answer outstanding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Commit {
    Unsent,
    Unanswered,
}

pub struct Proxy {
    /// The database's URL, through this proxy.
    pub url: String,
    address: SocketAddr,
    switch: Arc<Switch>,
}

#[derive(Default)]
struct Switch {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    flow: Flow,
    links: Vec<Arc<Link>>,
    trap: Option<Commit>,
    closed: bool,
}

struct Link {
    service: TcpStream,
    /// Possibly a Unix socket: reading, writing and shutting down are the same calls on both.
    postgres: TcpStream,
    held: AtomicBool,
}

impl Proxy {
    pub fn to(database_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, switch) = (listener.local_addr().unwrap(), Arc::<Switch>::default());
        let (target, shared): (PgConnectOptions, _) = (database_url.parse().unwrap(), switch.clone());
        thread::spawn(move || {
            for service in listener.incoming().flatten().take_while(|_| !shared.state.lock().unwrap().closed) {
                if let Ok(postgres) = dial(&target) {
                    shared.join(service, postgres);
                }
            }
        });
        let mut url = Url::parse(database_url).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(address.port())).unwrap();
        url.set_query(Some("sslmode=disable"));
        Self { url: url.into(), address, switch }
    }

    pub fn set(&self, flow: Flow) {
        self.switch.update(|state| state.flow = flow);
        if flow == Flow::Down {
            self.cut();
        }
    }

    /// Closes the connections that are open now.
    pub fn cut(&self) {
        self.switch.update(|state| state.links.drain(..).for_each(|link| link.close()));
    }

    /// Stalls the connections that are open now until `release`, as when the other machine has vanished.
    pub fn strand(&self) {
        self.switch.update(|state| state.links.iter().for_each(|link| link.held.store(true, SeqCst)));
    }

    /// Runs `provoke`, then waits until a writer commits. That connection stands still until `release`.
    pub fn hold<T>(&self, commit: Commit, provoke: impl FnOnce() -> T) -> T {
        self.switch.update(|state| state.trap = Some(commit));
        let provoked = provoke();
        eventually("a commit", || self.switch.state.lock().unwrap().trap.is_none().then_some(()));
        provoked
    }

    pub fn release(&self) {
        self.switch.update(|state| state.links.iter().for_each(|link| link.held.store(false, SeqCst)));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.switch.update(|state| state.closed = true);
        self.set(Flow::Down);
        // Wakes the accepting thread, so that it ends.
        let _ = TcpStream::connect(self.address);
    }
}

fn dial(target: &PgConnectOptions) -> std::io::Result<TcpStream> {
    match target.get_socket() {
        Some(folder) => {
            let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{}", target.get_port())))?;
            Ok(OwnedFd::from(socket).into())
        }
        None => TcpStream::connect((target.get_host(), target.get_port())),
    }
}

impl Link {
    fn close(&self) {
        let _ = self.service.shutdown(Shutdown::Both);
        let _ = self.postgres.shutdown(Shutdown::Both);
        self.held.store(false, SeqCst);
    }
}

impl Switch {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
        result
    }

    fn join(self: &Arc<Self>, service: TcpStream, postgres: TcpStream) {
        let _ = (service.set_nodelay(true), postgres.set_nodelay(true));
        let link = Arc::new(Link { service, postgres, held: AtomicBool::new(false) });
        let mut state = self.state.lock().unwrap();
        if state.flow == Flow::Down {
            return;
        }
        state.links.push(link.clone());
        for outbound in [true, false] {
            let (switch, link) = (self.clone(), link.clone());
            thread::spawn(move || switch.pump(&link, outbound));
        }
    }

    fn pump(&self, link: &Arc<Link>, outbound: bool) {
        let (mut from, mut to) =
            if outbound { (&link.service, &link.postgres) } else { (&link.postgres, &link.service) };
        let (mut buffer, mut is_writer) = (vec![0; 1 << 16], false);
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let mut state = self.state.lock().unwrap();
            let says = |text: &str| outbound && memchr::memmem::find(&buffer[..length], text.as_bytes()).is_some();
            is_writer |= says("FROM head FOR UPDATE");
            let commits = is_writer && says("COMMIT");
            let sprung = state.trap.take_if(|_| commits);
            link.held.fetch_or(sprung.is_some(), SeqCst);
            let must_wait = |state: &mut State| {
                sprung != Some(Commit::Unanswered) && (state.flow == Flow::Stalled || link.held.load(SeqCst))
            };
            drop(self.changed.wait_while(state, must_wait).unwrap());
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        link.close();
        self.update(|state| state.links.retain(|other| !Arc::ptr_eq(other, link)));
    }
}
