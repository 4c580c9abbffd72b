use std::{io::Write, process::ExitCode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    dateline::cli::run().unwrap_or_else(|error| {
        // `eprintln!` would panic if the reader has gone.
        let _ = writeln!(std::io::stderr(), "dateline: {error:#}");
        ExitCode::FAILURE
    })
}
