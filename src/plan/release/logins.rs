//! The logins that the app has had before its present one.
//!
//! One that we made loses its password once no pod uses it. One that an earlier release of ours left
//! behind is only named, since its owner was told that it would go on working.

use std::time::Duration;

use serde_json::Value;

use super::data;
use super::phase::Means;
use super::standing::Standing;
use crate::api::{Ledger, Notice, NoticeReason};
use crate::objects::{Rollout, names};
use crate::plan::app::{self, Pods, pause};
use crate::plan::backup::outcome::Report;
use crate::plan::backup::restore_spec;
use crate::plan::database::{self, ledger};
use crate::plan::job::{Job, State, once};
use crate::plan::model::{Child, Intent, Observed, tag};

const MOST_NAMES: usize = 20;

/// Updates the ledger. `workloads` is the app's own intent.
pub fn plan(
    now: &Standing,
    means: &Means,
    pods: Pods,
    workloads: &Intent,
    ledger: &mut Ledger,
) -> Intent {
    if !now.wanted.provider.is_ours() {
        return Intent::default();
    }
    let template = match pods {
        Pods::Run(template) if means.wait_for_database().is_none() => Some(template),
        _ => None,
    };
    let mut intent = Intent::default();
    if let Some(template) = template.filter(|_| ledger.logins.len() > 1) {
        if has_only_new_pods(now.observed, template, workloads) {
            ledger::close_earlier_logins(ledger, now.observed);
        } else {
            intent.look_again = Some(Duration::from_secs(5));
        }
    }
    if ledger.may_lack_logins {
        intent.append(ask_the_server(now, means, template.is_some(), ledger));
    }
    let fix = "add each to cloudNativePG.managed.roles with disablePassword: true";
    intent.notices.extend(notice(
        &database::old_logins_of_cluster(now.observed, ledger),
        fix,
    ));
    intent
}

/// A backup's pod does not say which login it has, so any that runs counts as an old one.
fn has_only_new_pods(observed: &Observed, template: &Value, workloads: &Intent) -> bool {
    let content = template["metadata"]["annotations"][names::CONTENT].as_str();
    app::has_its_pods(observed, workloads)
        && app::deployments(observed).all(|live| Rollout::of(live).is_up_to_date())
        && pause::pods(observed).all(|pod| pod.annotation(names::CONTENT) == content)
}

/// The Job stays for as long as it has names to show, and deleting it asks again.
fn ask_the_server(now: &Standing, means: &Means, is_at_rest: bool, ledger: &mut Ledger) -> Intent {
    let observed = now.observed;
    let target = names::logins(observed.name);
    let again = format!(
        "`kubectl delete job -n {} {}` looks again",
        observed.namespace(),
        target.name
    );
    let mut intent = Intent::of([Child::Hold(target.clone())]);
    let start = means
        .jobs
        .filter(|_| is_at_rest)
        .map(|jobs| Child::Run(once(target.clone(), restore_spec(), jobs.logins(), &[])));
    let Some(job) = Job::find(observed, &target) else {
        intent.children.extend(start);
        return intent;
    };
    match (&job.state, data::report(observed, &job)) {
        (_, Some(Report::Logins(mut logins))) => {
            let is_known = |name: &String| {
                ledger
                    .logins
                    .iter()
                    .chain(&ledger.closed_logins)
                    .any(|it| *it == tag(name))
            };
            logins.retain(|name| !is_known(name));
            if logins.is_empty() {
                ledger.may_lack_logins = false;
                return Intent::default();
            }
            let fix = format!(
                "run ALTER ROLE ... NOLOGIN for each, or PASSWORD NULL for postgres; then {again}"
            );
            intent.notices.extend(notice(&logins, &fix));
        }
        (State::Succeeded, _) => intent.children.extend(start),
        (State::Failed(_), _) => {
            let message = format!(
                "{target} could not look for logins that an earlier release has left; {again}"
            );
            intent
                .notices
                .push(Notice::new(NoticeReason::OldLogins, message));
        }
        (State::NotStarted | State::Running, _) => {}
    }
    intent
}

fn notice(logins: &[String], fix: &str) -> Option<Notice> {
    let quoted: Vec<String> = logins
        .iter()
        .take(MOST_NAMES)
        .map(|name| format!("{name:?}"))
        .collect();
    let message = format!(
        "these logins may be the app's earlier ones, and still have their passwords: {}; unless \
         someone needs them, {fix}",
        quoted.join(", ")
    );
    (!quoted.is_empty()).then(|| Notice::new(NoticeReason::OldLogins, message))
}
