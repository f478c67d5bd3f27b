//! The dump of a backup whose pod cannot start.
//!
//! A pod that takes the files too needs their node and one more image. If it lacks either, it would
//! cost its own dump, and keep every later run waiting. So it gives way to a Job that only dumps.

use serde_json::Value;

use super::backup_spec;
use crate::objects::{JobState, Object, names};
use crate::plan::job::{Job, State, once};
use crate::plan::model::{Child, Intent, Observed};

/// `pods` is the template of a backup with no files. With none, no backup may start now.
pub fn plan(observed: &Observed, cron_job: &Object, pods: Option<Value>) -> Intent {
    let target = names::dump_only_backup(observed.name);
    let earlier = observed.own(&target).map(|it| Job::of(observed, it));
    let mut intent = Intent::of(earlier.as_ref().map(|it| Child::Keep(it.to_ref())));
    let Some(pods) = pods else {
        let waiting = earlier.filter(|it| it.state == State::NotStarted);
        return waiting.map_or(intent, |it| {
            Intent::of([it.delete("it has not started, and is out of date")])
        });
    };
    intent
        .children
        .extend(earlier.as_ref().and_then(Job::end_sidecars));
    if earlier.is_some_and(|it| it.state == State::Running || it.lingering_pod().is_some()) {
        return intent;
    }

    let runs = observed
        .runs_of(cron_job)
        .into_iter()
        .filter(|run| JobState::of(run) == JobState::Running);
    let mut with_files = runs
        .map(|run| Job::of(observed, run))
        .filter(|run| run.main_container() == names::FILES_CONTAINER);
    let stuck = with_files.find_map(|run| Some((run.stuck_cause(observed)?, run)));
    if let Some((cause, run)) = stuck.filter(|(_, run)| run.has_had_its_time(observed)) {
        let job = once(
            target,
            backup_spec(),
            pods,
            &[(names::WITHOUT_FILES, &cause)],
        );
        intent.children.extend([
            run.delete("it cannot start, so the dump is taken without the files"),
            Child::Run(job),
        ]);
    }
    intent
}
