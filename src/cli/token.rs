use std::{process::ExitCode, time::Duration};

use super::settings::Settings;
use crate::{
    model::Name,
    service::access::{Caller, Role},
};

#[derive(clap::Args)]
pub struct Args {
    /// Roles add up; repeat the flag or separate them with commas
    #[arg(long = "role", required = true, value_delimiter = ',', value_name = "ROLE")]
    roles: Vec<Role>,
    /// A node or plant that it may post for, or '*' for all; repeatable
    #[arg(long = "source", value_name = "SOURCE")]
    sources: Vec<Name>,
    /// Confines it to this entity or plant; repeatable
    #[arg(long = "entity", value_name = "ENTITY")]
    entities: Vec<Name>,
    /// Who the audit names as the actor
    #[arg(long, env = "USER", default_value = "operator", hide_env = true)]
    sub: String,
    /// How long it is valid
    #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u32).range(1..))]
    hours: u32,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let Args { roles, sources, entities, sub, hours } = args;
    if roles.contains(&Role::Ingest) && sources.is_empty() {
        eprintln!("note: without --source, this token may post for no node or plant");
    }
    let caller = Caller {
        sub,
        roles,
        sources,
        entities: crate::model::Scope::of(Some(entities).filter(|entities| !entities.is_empty())),
    };
    println!("{}", settings.tokens()?.mint(&caller, Duration::from_hours(hours.into()))?);
    Ok(ExitCode::SUCCESS)
}
