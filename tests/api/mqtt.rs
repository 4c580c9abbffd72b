//! `dateline subscribe` between a real mosquitto and the service.

use std::{
    fs::{self, File},
    io::Write,
    net::{TcpListener, TcpStream},
    ops::Range,
    path::Path,
    process::{Child, Command, Stdio},
};

use itertools::Itertools;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::harness::*;

/// A process that ends with this value.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

struct Mosquitto {
    process: Process,
    port: u16,
    home: TempDir,
}

impl Mosquitto {
    /// `more` may add a listener; HOME in it stands for the broker's folder.
    fn start_in(home: TempDir, more: &str) -> Self {
        let (port, user) = (free_port(), nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name);
        let config = format!(
            "user {user}\nallow_anonymous true\npersistence true\npersistence_location HOME/\nmax_queued_messages 0\n\
             listener {port} 127.0.0.1\n{more}"
        );
        fs::write(home.path().join("conf"), config.replace("HOME", home.path().to_str().unwrap())).unwrap();
        Self { process: Self::spawn(home.path(), port), port, home }
    }

    fn start() -> Self {
        Self::start_in(scratch(), "")
    }

    fn spawn(home: &Path, port: u16) -> Process {
        // Debian puts it where only root's PATH looks.
        let program = Some("/usr/sbin/mosquitto").filter(|path| Path::new(path).exists()).unwrap_or("mosquitto");
        let child = Command::new(program).arg("-c").arg(home.join("conf")).stderr(Stdio::null()).spawn();
        let process = Process(child.expect("these tests need mosquitto and mosquitto_pub"));
        eventually("mosquitto to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
        process
    }

    /// Kills it once it has saved what it holds, since it would lose anything that it has not.
    fn crash_and_restart(&mut self) {
        kill(Pid::from_raw(self.process.0.id().cast_signed()), Signal::SIGUSR1).unwrap();
        eventually("mosquitto to save", || self.home.path().join("mosquitto.db").exists().then_some(()));
        self.process.0.kill().unwrap();
        self.process.0.wait().unwrap();
        self.process = Self::spawn(self.home.path(), self.port);
    }

    fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// Returns once the broker has each line as a message.
    fn publish(&self, topic: &str, lines: &str, options: &[&str]) {
        let mut command = Command::new("mosquitto_pub");
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-q", "1", "-l", "-t", topic]).args(options);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.take().unwrap(), "{lines}").unwrap();
        assert!(child.wait().unwrap().success());
    }

    fn publish_cycles(&self, cycles: Range<i64>) {
        self.publish("plants/berlin/press", &cycles.map(reading).join("\n"), &[]);
    }
}

/// It has no counter, so that only its stamp and signals can show a redelivery.
fn reading(cycle: i64) -> Value {
    json!({"local_ts": 1_750_000_000 + cycle, "cycle": cycle})
}

struct Bridge {
    process: Process,
    log: NamedTempFile,
}

impl Bridge {
    fn spawn(app: &Server, broker: &str, options: &[&str]) -> Self {
        let (mut command, log) = (app.launch.command(), NamedTempFile::new().unwrap());
        command
            .args(["subscribe", broker, "--topic", "plants/{plant_id}/{device_id}", "--url", &app.url])
            .args(options);
        Self { process: Process(command.stderr(File::create(&log).unwrap()).spawn().unwrap()), log }
    }

    fn start(app: &Server, broker: &str, options: &[&str]) -> Self {
        let mut bridge = Self::spawn(app, broker, options);
        bridge.await_line("subscribed to plants/+/+");
        bridge
    }

    fn await_line(&mut self, part: &str) {
        eventually(part, || {
            let (status, log) = (self.process.0.try_wait().unwrap(), fs::read_to_string(&self.log).unwrap());
            assert!(log.contains(part) || status.is_none(), "{log}");
            log.contains(part).then_some(())
        });
    }
}

fn await_readings(app: &Server, count: usize) -> Vec<Value> {
    let path = "/v1/telemetry/readings?plant_id=berlin&device_id=press";
    eventually("the readings", || (app.by("reader").get(path).status == 200).then_some(()));
    eventually("the readings", || Some(app.by("reader").items(path)).filter(|readings| readings.len() >= count))
}

#[test]
#[ignore = "needs mosquitto"]
fn nothing_is_lost_or_doubled_when_the_bridge_the_broker_and_the_service_are_killed() {
    for options in [&[][..], &["--mqtt3"]] {
        let (mut app, mut broker) = (App::with_usual_policy(), Mosquitto::start());
        let mut bridge = Bridge::start(&app, &broker.url(), options);
        broker.publish_cycles(0..400);
        drop(bridge);
        broker.publish_cycles(400..600);
        bridge = Bridge::start(&app, &broker.url(), options);

        // While the service stands still, the bridge holds messages that it has not acknowledged.
        app.signal(Signal::SIGSTOP);
        broker.publish_cycles(600..800);
        broker.crash_and_restart();
        app.signal(Signal::SIGCONT);
        await_readings(&app, 800);

        app.kill();
        broker.publish_cycles(800..1000);
        bridge.await_line(&format!("{}: ", app.url));
        let address = app.url.trim_start_matches("http://");
        let mut command = app.launch.command();
        let _service = Process(
            command.args(["serve", "--listen", address]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        eventually("the service to listen again", || TcpStream::connect(address).ok());

        let cycles = await_readings(&app, 1000).iter().map(|reading| reading["signals"]["cycle"].clone()).collect_vec();
        assert_eq!(cycles, (0..1000).map(Value::from).collect_vec());
        assert!(app.by("analyst").items("/v1/dlq").is_empty());
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn only_a_live_message_gets_an_arrival() {
    let (app, broker) = (App::with_usual_policy(), Mosquitto::start());
    broker.publish("plants/berlin/press", &reading(0).to_string(), &["-r"]);
    let bridge = Bridge::start(&app, &broker.url(), &[]);
    await_readings(&app, 1);
    drop(bridge);
    broker.publish_cycles(1..100);
    let _bridge = Bridge::start(&app, &broker.url(), &[]);
    assert!(await_readings(&app, 100).iter().all(|reading| reading["arrival_ts"].is_null()));
    // The bridge takes a moment to learn that the backlog is over.
    let mut cycles = 100..;
    eventually("a reading with an arrival", || {
        let cycle = cycles.next()?;
        broker.publish_cycles(cycle..cycle + 1);
        await_readings(&app, cycle as usize + 1).pop()?["arrival_ts"].as_str().map(drop)
    });
}

#[test]
#[ignore = "needs mosquitto"]
fn a_message_that_cannot_go_in_is_a_dead_letter_and_stops_no_other() {
    let (app, broker) = (App::with_usual_policy(), Mosquitto::start());
    let token = token("ingest", json!({"sources": ["berlin"]}));
    let mut bridge = Bridge::start(&app, &broker.url(), &["--token", &token]);
    broker.publish("plants/berlin/press", &format!("21.5\n[{}, {}]", reading(0), reading(1)), &[]);
    await_readings(&app, 2);
    broker.publish("plants/chicago/press", &reading(0).to_string(), &[]);
    broker.publish_cycles(2..3);
    await_readings(&app, 3);
    bridge.await_line("dead-lettered");
    let dead_letters = Value::from(app.by("analyst").items("/v1/dlq")).to_string();
    assert!(
        dead_letters.contains("not a JSON object") && dead_letters.contains("may not post for this plant"),
        "{dead_letters}"
    );
}

#[test]
#[ignore = "needs mosquitto"]
fn a_wrong_token_or_feed_stops_the_bridge_before_any_message() {
    let (app, broker, reader) = (App::with_usual_policy(), Mosquitto::start(), token("reader", json!({})));
    for (options, cause) in [
        (["--token", "abc"], "check the URL and the token"),
        (["--token", &reader], "needs the role ingest"),
        (["--feed", "abc"], "is not under feeds"),
    ] {
        let mut bridge = Bridge::spawn(&app, &broker.url(), &options);
        bridge.await_line(cause);
        assert_eq!(bridge.process.0.wait().unwrap().code(), Some(1));
    }
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn a_broker_is_trusted_only_with_its_certificate() {
    let (app, home, port) = (App::with_usual_policy(), scratch(), free_port());
    let openssl = |arguments: &str| {
        let common =
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 ".to_owned() + arguments;
        let made = Command::new("openssl").args(common.split(' ')).current_dir(&home).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    };
    openssl("-subj /CN=ca -keyout ca.key -out ca.pem");
    openssl("-subj /CN=other -keyout other.key -out other.pem");
    openssl(
        "-subj /CN=broker -keyout key -out pem -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let [ca, other] = ["ca.pem", "other.pem"].map(|name| home.path().join(name).to_str().unwrap().to_owned());
    let broker =
        Mosquitto::start_in(home, &format!("listener {port} 127.0.0.1\ncertfile HOME/pem\nkeyfile HOME/key\n"));
    let url = format!("mqtts://127.0.0.1:{port}");

    let mut refused = Bridge::spawn(&app, &url, &["--ca-file", &other]);
    refused.await_line("check --ca-file");
    assert!(!refused.process.0.wait().unwrap().success());
    let _bridge = Bridge::start(&app, &url, &["--ca-file", &ca]);
    broker.publish_cycles(0..1);
    assert_eq!(await_readings(&app, 1)[0]["signals"]["cycle"], 0);
}
