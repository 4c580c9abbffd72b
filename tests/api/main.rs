//! The real binary, over real HTTP, on real Postgres. `harness` starts all three.

mod access;
mod citus;
mod connections;
mod console;
mod database_owner;
mod demo;
mod edi;
mod epcis;
mod faults;
mod feeds;
mod files;
mod harness;
mod inventory;
mod layers;
mod matching;
mod mqtt;
mod oidc;
mod openapi;
mod private_postgres;
mod releases;
mod slow_reads;
mod submit;
mod telemetry;
mod telemetry_plant;
mod telemetry_triage;
mod verify;
