use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    dateline::cli::run().unwrap_or_else(|error| {
        eprintln!("dateline: {error:#}");
        ExitCode::FAILURE
    })
}
