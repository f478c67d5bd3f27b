//! The figures of `docs/performance.md`. Run with `scripts/bench`.

mod flood;
mod floor;
mod heavy;
mod kro;
mod measure;
#[path = "../../support/mod.rs"]
mod support;

fn main() {
    // Cargo adds --bench.
    let arguments = std::env::args().skip(1);
    let mut cases: Vec<String> = arguments.filter(|it| it != "--bench").collect();
    if cases.is_empty() {
        cases.push("1000".into());
    }
    for case in cases {
        match (case.as_str(), case.parse()) {
            ("features", _) => heavy::every_feature(1000),
            ("sizes", _) => heavy::sizes(300),
            ("heavy", _) => heavy::tenants(),
            (_, Ok(count @ 100..=2000)) => flood::compare(count),
            (_, Ok(count @ 2001..)) => flood::overload(count),
            _ => panic!("{case} is no case; give a number from 100, features, sizes or heavy"),
        }
    }
}
