//! The command line: one file for each command.

mod demo;
mod distribute;
mod memory;
mod rebuild;
mod remote;
mod serve;
mod settings;
mod submit;
mod subscribe;
mod token;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Counts every physical event once, on the right day, or holds it for a person with the evidence.
#[derive(Parser)]
#[command(name = "dateline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: settings::Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Serve five simulated weeks from a throwaway database, whatever --database-url and --data-dir say
    Demo(demo::Args),
    /// Spread the big tables over the workers of a Citus cluster
    Distribute,
    /// Derive every derived table again from the log
    Rebuild(rebuild::Args),
    /// Run the service
    Serve(serve::Args),
    /// Send files of any size
    Submit(submit::Args),
    /// Take readings from an MQTT broker to the service
    Subscribe(subscribe::Args),
    /// Print a token
    Token(token::Args),
    /// Check the audit
    #[command(subcommand)]
    Audit(Audit),
}

#[derive(Subcommand)]
enum Audit {
    /// Check the chain against a checkpoint, and decide everything again from the raw records
    Verify(verify::Args),
}

pub fn run() -> anyhow::Result<ExitCode> {
    let Cli { command, settings } = Cli::parse();
    match command {
        Command::Demo(args) => demo::run(args, settings),
        Command::Distribute => distribute::run(&settings),
        Command::Rebuild(args) => rebuild::run(args, &settings),
        Command::Serve(args) => serve::run(args, &settings),
        Command::Submit(args) => submit::run(args, &settings),
        Command::Subscribe(args) => subscribe::run(args, &settings),
        Command::Audit(Audit::Verify(args)) => verify::run(args, &settings),
        Command::Token(args) => token::run(args, &settings),
    }
}
