//! Seeded faults against three replicas and their Postgres, under traffic.
//!
//! `DATELINE_FAULT_SEED` repeats a round's faults and data. The timing between processes is never the same twice.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use dateline::store::private::PrivatePostgres;
use fastrand::Rng;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{
    clerk::{self, Clerk},
    proxy::{Commit, Flow, Proxy},
    traffic::{self, Traffic},
    volume::Volume,
};
use crate::harness::{Launch, Server, Session, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillReplica,
    KillAllReplicasAt(Commit),
    FreezeReplica,
    CrashPostgres,
    CrashPostgresAt(Commit),
    KillPostmaster,
    Cut,
    CutAt(Commit),
    Stall,
    Outage,
    HangUp,
    FillDisk,
}

const FAULTS: [Fault; 15] = [
    Fault::KillReplica,
    Fault::KillAllReplicasAt(Commit::Unsent),
    Fault::KillAllReplicasAt(Commit::Unanswered),
    Fault::FreezeReplica,
    Fault::CrashPostgres,
    Fault::CrashPostgresAt(Commit::Unsent),
    Fault::CrashPostgresAt(Commit::Unanswered),
    Fault::KillPostmaster,
    Fault::Cut,
    Fault::CutAt(Commit::Unsent),
    Fault::CutAt(Commit::Unanswered),
    Fault::Stall,
    Fault::Outage,
    Fault::HangUp,
    Fault::FillDisk,
];

#[test]
fn each_kind_of_fault_once() {
    round(FAULTS.len(), 1);
}

#[test]
#[ignore = "takes minutes: DATELINE_FAULTS=1000 cargo test --test api many_faults -- --ignored --nocapture"]
fn many_faults() {
    round(env::var("DATELINE_FAULTS").map_or(200, |count| count.parse().unwrap()), fastrand::u64(..));
}

fn round(faults: usize, default_seed: u64) {
    let seed = env::var("DATELINE_FAULT_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("DATELINE_FAULT_SEED={seed}");
    let (mut rng, traffic, finished) = (Rng::with_seed(seed), Traffic::default(), AtomicBool::new(false));
    let mut rig = Rig::start(&traffic, faults);
    let mut kinds = FAULTS.to_vec();
    if !rig.volume.can_fill {
        println!("not filling the disk: mounting a volume takes root");
        kinds.retain(|&fault| fault != Fault::FillDisk);
    }
    let started = Instant::now();
    let mut plan: Vec<_> = kinds.into_iter().cycle().take(faults).collect();
    rng.shuffle(&mut plan);

    let (sent, days, changes) = thread::scope(|scope| {
        let (traffic, finished) = (&traffic, &finished);
        let _also_on_panic = (Raise(&traffic.ending), Raise(finished));
        let senders = [true, true, false, false].map(|with_keys| {
            let rng = rng.fork();
            scope.spawn(move || traffic.send(rng, with_keys))
        });
        let (clerk_rng, consumer_rng) = (rng.fork(), rng.fork());
        let clerk = scope.spawn(move || Clerk::work(traffic, clerk_rng));
        let consumer = scope.spawn(move || traffic.consume(consumer_rng, finished));
        for (number, fault) in plan.into_iter().enumerate() {
            traffic.sticky.store(number % 16 < 8, SeqCst);
            assert!(!clerk.is_finished(), "the clerk has failed");
            await_progress(traffic);
            sleep(Duration::from_millis(rng.u64(..100)));
            println!("{:>4} {:>7.1?} {fault:?}", number + 1, started.elapsed());
            rig.inject(fault, &mut rng);
        }
        traffic.ending.store(true, SeqCst);
        let sent = senders.map(|sender| sender.join().unwrap());
        let days = clerk.join().unwrap();
        finished.store(true, SeqCst);
        (sent, days, consumer.join().unwrap())
    });
    println!(
        "{:?} batches taken, after {:?} retries; {days} days of other acts, after {:?} retries; {} changes",
        traffic.acknowledged,
        traffic.retried,
        traffic.acts_retried,
        changes.len()
    );
    assert!(traffic.retried.load(SeqCst) > 0, "no fault reached a sender");
    rig.replicas.iter().for_each(super::await_ready);
    clerk::assert_done(&rig.replicas[0], days);
    traffic::assert_intact(&rig.replicas[0], sent.into(), &changes);
}

/// The service recovers from each fault by itself before the next.
fn await_progress(traffic: &Traffic) {
    let target = traffic.acknowledged.load(SeqCst) + 8;
    eventually("batches to be taken again", || (traffic.acknowledged.load(SeqCst) >= target).then_some(()));
}

struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Dropped from top to bottom.
struct Rig<'a> {
    traffic: &'a Traffic,
    replicas: Vec<Server>,
    proxy: Proxy,
    postgres: PrivatePostgres,
    volume: Volume,
}

impl<'a> Rig<'a> {
    fn start(traffic: &'a Traffic, faults: usize) -> Self {
        let volume = Volume::of_megabytes(320 + faults as u32);
        let postgres = PrivatePostgres::start(volume.path()).unwrap();
        let mut owner = Session::open(&postgres.url());
        for setting in ["max_wal_size = '64MB'", "min_wal_size = '32MB'"] {
            owner.sql(&format!("ALTER SYSTEM SET {setting}"));
        }
        owner.sql("SELECT pg_reload_conf()");
        let proxy = Proxy::to(&postgres.url());
        let launch = Launch::on(&proxy.url);
        let replicas: Vec<_> = (0..3).map(|_| launch.clone().serve()).collect();
        replicas[0].set_policy(traffic::policy());
        *traffic.replicas.write().unwrap() = replicas.iter().map(|replica| replica.url.clone()).collect();
        Self { traffic, replicas, proxy, postgres, volume }
    }

    fn inject(&mut self, fault: Fault, rng: &mut Rng) {
        let (replica, a_while) = (rng.usize(..self.replicas.len()), Duration::from_millis(rng.u64(200..1_000)));
        if let Fault::KillAllReplicasAt(commit) | Fault::CrashPostgresAt(commit) | Fault::CutAt(commit) = fault {
            self.proxy.hold(commit, || ());
        }
        match fault {
            Fault::KillReplica => self.restart(replica),
            Fault::KillAllReplicasAt(_) => {
                self.replicas.iter_mut().for_each(Server::kill);
                self.proxy.release();
                (0..self.replicas.len()).for_each(|replica| self.restart(replica));
            }
            Fault::FreezeReplica => {
                self.replicas[replica].signal(Signal::SIGSTOP);
                sleep(a_while);
                self.replicas[replica].signal(Signal::SIGCONT);
            }
            Fault::CrashPostgres | Fault::CrashPostgresAt(_) => {
                // Postgres takes the death of one process as a crash: it drops all the others and replays its log.
                self.kill_postgres("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
                self.proxy.cut();
            }
            Fault::KillPostmaster => self.kill_postgres("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)"),
            Fault::Cut | Fault::CutAt(_) => self.proxy.cut(),
            Fault::Stall | Fault::Outage => {
                self.proxy.set(if fault == Fault::Stall { Flow::Stalled } else { Flow::Down });
                sleep(a_while);
                self.proxy.set(Flow::Open);
            }
            Fault::HangUp => {
                self.traffic.impatient.store(true, SeqCst);
                sleep(a_while);
                self.traffic.impatient.store(false, SeqCst);
            }
            Fault::FillDisk => {
                let retried = self.traffic.retried.load(SeqCst);
                eventually("a write to fail for lack of space", || {
                    self.volume.fill();
                    (self.traffic.retried.load(SeqCst) > retried).then_some(())
                });
                sleep(a_while);
                self.volume.free();
            }
        }
    }

    fn restart(&mut self, replica: usize) {
        self.replicas[replica].restart();
        self.traffic.replicas.write().unwrap()[replica] = self.replicas[replica].url.clone();
    }

    fn kill_postgres(&self, find_process: &str) {
        let pid = Session::open(&self.postgres.url()).value(find_process);
        kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
    }
}
