//! Turns one Kubernetes `Application` into a running app, with its PostgreSQL, migrations,
//! backups and secrets. `docs/architecture.md` is the map of this crate.

mod api;
mod cli;
mod cluster;
mod error;
mod fetch;
mod format;
mod manifest;
mod objects;
mod plan;
mod preview;
mod reconciler;
mod scan;
mod slots;
mod telemetry;
mod text;
mod tls;

pub use cli::main;

/// Property tests take the same cases on every run. PROPTEST_CASES and PROPTEST_RNG_SEED ask for others.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed, contextualize_config};
    contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}
