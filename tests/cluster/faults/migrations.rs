//! The scenarios with a migration. Their steps also play the Job controller.

use super::harness::Scenario;
use super::interference::Fault;
use super::shop;
use crate::migrations::whole_app;
use crate::support::*;

const JOB: &str = "jobs/shop-migrate";

/// These scenarios are long, so `scripts/test` tries only the faults that leave us in doubt.
pub const SAMPLED_FAULTS: &[Fault] = &[Fault::Kill, Fault::LostReply];

fn succeed(ns: &Ns, _: &str) {
    ns.end_job(JOB, 0);
}

fn fail(ns: &Ns, _: &str) {
    ns.end_job(JOB, 1);
}

fn move_to<const VERSION: u32>(ns: &Ns, _: &str) {
    ns.edit("shop", image(&format!("web:{VERSION}")));
}

#[test]
fn first_install() {
    Scenario::from_nothing(|ns, _| {
        ns.app("shop", merged(shop(json!({})), whole_app()));
    })
    .then(|ns, _| ns.roll_out("statefulsets/shop-statefulset"))
    .then(succeed)
    // Once the database is ready, its claim notes the image.
    .allowing_claim_writes(&["PUT"])
    .sampling(SAMPLED_FAULTS)
    .check();
}

#[test]
fn upgrade() {
    Scenario::new(whole_app(), move_to::<2>)
        .after(&[succeed])
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}

#[test]
fn failure_and_retry() {
    Scenario::new(whole_app(), move_to::<2>)
        .after(&[succeed])
        .then(fail)
        .then(|ns, _| ns.delete(&format!("{JOB}?propagationPolicy=Background")))
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}

#[test]
fn a_correction_before_the_start() {
    Scenario::new(whole_app(), move_to::<3>)
        .after(&[succeed, move_to::<2>])
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}

#[test]
fn stop_first() {
    fn stop(ns: &Ns, _: &str) {
        ns.roll_out("deployments/shop-deployment");
    }
    let spec = json!({"replicas": null, "migrate": {"command": ["migrate"], "stopFirst": true}});
    Scenario::new(spec, move_to::<2>)
        .after(&[succeed])
        .then(stop)
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}

#[test]
fn rollback() {
    Scenario::new(whole_app(), move_to::<1>)
        .after(&[succeed, move_to::<2>, succeed])
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}

#[test]
fn three_edits_during_one_migration() {
    Scenario::new(whole_app(), move_to::<3>)
        .after(&[succeed, move_to::<2>, |ns, _| ns.start_job(JOB)])
        .then(move_to::<4>)
        .then(move_to::<5>)
        .then(succeed)
        .then(succeed)
        .sampling(SAMPLED_FAULTS)
        .check();
}
