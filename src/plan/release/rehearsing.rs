//! The phase before a migration with `rehearse`. Nothing real depends on its Job, so an edit ends it at once.

use serde_json::Value;

use super::migration_job;
use super::phase::{Means, Phase, Step};
use super::standing::Standing;
use crate::api::{Reason, Rehearsed, Release};
use crate::objects::names;
use crate::plan::job::{self, Job};
use crate::plan::model::{Child, Observed, Problem, Wait, hash};
use crate::plan::rehearsal::{self, Obstacle, Outcome, Verdict, Wish};
use crate::plan::spec::App;

/// None once the migration may go on. `template` is the app's, or what has to happen before it can be had.
pub fn phase<'a, 'm>(
    now: &Standing<'a>,
    means: &Means,
    template: impl FnOnce() -> Result<&'m Value, Wait>,
) -> Option<Phase<'a>> {
    let release = now.history.newest();
    if !now.app.spec.rehearses() || release.is_just_restored() {
        return None;
    }
    let attempt = attempt(now.app, release);
    let job = now.rehearsal.as_ref().filter(|it| is_for(it, &attempt));
    if let Some(job) = job.filter(|it| !is_on_record(release, it)) {
        return Some(match outcome(now.observed, job) {
            Outcome::Failed { cause, container } => failed(job, &cause, container.as_deref()),
            _ => Phase::Rehearsing(Step::Follow(job.clone()), Vec::new()),
        });
    }
    if release
        .record
        .rehearsed
        .as_ref()
        .is_some_and(|it| it.attempt == attempt)
    {
        let problem = objection(now)?;
        // Deleting the Job asks for another look.
        if let Some(job) = job {
            return Some(Phase::Stalled(
                problem.resting_on(&job.to_ref(), Some(job.object)),
            ));
        }
    }
    Some(
        template()
            .and_then(|it| start(now, means, it, &attempt))
            .unwrap_or_else(Phase::Waiting),
    )
}

fn start<'a>(
    now: &Standing,
    means: &Means,
    template: &Value,
    attempt: &str,
) -> Result<Phase<'a>, Wait> {
    let (app, observed) = (now.app, now.observed);
    let target = names::rehearsal(app.name);
    if observed.ownership(&target).is_blocked() {
        return Err(Wait::JobName(target));
    }
    let spec = app.spec.migrate.as_ref().expect("there is a version");
    let mut pod = migration_job::pod(observed, spec, template, None);
    means.lead_to_the_next(&mut pod);
    let wish = Wish {
        app,
        pod,
        connection: means
            .stand_in()
            .map_or_else(|| names::connection(app.name), |it| it.next.clone()),
        hash_key: now.hash_key,
        attempt,
    };
    match rehearsal::set_up(observed, means.jobs.ok_or(Wait::Settings)?, wish) {
        Ok(setup) => match setup.stand_ins.iter().find(|it| !observed.can_apply(it)) {
            Some(taken) => Err(Wait::JobName(taken.target.clone())),
            None => Ok(Phase::Rehearsing(
                Step::Start(Box::new(setup.job)),
                setup.stand_ins,
            )),
        },
        Err(Obstacle::Missing(source)) => Err(Wait::Reference(source)),
        Err(Obstacle::Leak(place)) => Ok(Phase::Stalled(Problem::migration(
            Reason::RehearsalFailed,
            format!(
                "the rehearsal is refused, because its command would find a real password in {place}; \
                 have the app read DATABASE_URL, PGPASSWORD or REDIS_URL instead, or remove migrate.rehearse"
            ),
        ))),
    }
}

/// What the findings on record have against the spec as it is now.
fn objection(now: &Standing) -> Option<Problem> {
    let release = now.history.newest();
    match rehearsal::verdict(
        release.rehearsal.as_ref()?,
        now.app.spec.migrate.as_ref()?,
        release.image(),
    ) {
        Verdict::GoesOn => None,
        Verdict::Stops(reason, message) => Some(Problem::migration(reason, message)),
    }
}

fn failed<'a>(job: &Job, cause: &str, container: Option<&str>) -> Phase<'a> {
    let (namespace, name) = (job.object.namespace(), job.object.name());
    let log = container
        .map(|it| format!("; `kubectl logs -n {namespace} job/{name} -c {it}` shows its log"));
    let message = format!(
        "the rehearsal failed, and the real database is untouched: {cause}{}; {}",
        log.unwrap_or_default(),
        job.how_to_retry()
    );
    let problem = Problem::migration(Reason::RehearsalFailed, message);
    Phase::Stalled(problem.resting_on(&job.to_ref(), Some(job.object)))
}

/// A migration that has started may have changed the data, so its retry is rehearsed anew.
fn attempt(app: &App, release: &Release) -> String {
    let last = release.record.attempt.as_ref().filter(|it| it.started);
    let secrets = app.spec.migrate.as_ref().map(|it| &it.rehearsal_secrets);
    // These are what mends a copy that cannot be made.
    let for_the_copy = app.database.as_ref().map(|it| {
        let template = it.backup.as_ref().map(|backup| &backup.template);
        (
            &it.image,
            &it.resources,
            &it.parameters,
            template,
            app.spec.valkey().map(|it| (&it.image, &it.resources)),
        )
    });
    hash(
        "",
        &(
            release.number,
            &release.record.version,
            last.map(|it| &it.job),
            secrets,
            for_the_copy,
        ),
    )
}

fn is_for(job: &Job, attempt: &str) -> bool {
    job.annotation(names::ATTEMPT) == Some(attempt)
}

fn is_on_record(release: &Release, job: &Job) -> bool {
    release
        .record
        .rehearsed
        .as_ref()
        .is_some_and(|it| it.job == job.object.uid())
}

fn outcome(observed: &Observed, job: &Job) -> Outcome {
    if job.is_unfinished() {
        return Outcome::Unfinished;
    }
    rehearsal::outcome(job.object, job::pods_of(observed, job.object))
}

/// Writes a Job's findings into its release. True if they are news.
pub fn note(app: &App, observed: &Observed, release: &mut Release, job: &Job) -> bool {
    let attempt = attempt(app, release);
    if job.is_unfinished() || !is_for(job, &attempt) || is_on_record(release, job) {
        return false;
    }
    release.rehearsal = match outcome(observed, job) {
        Outcome::Found(rehearsal) => Some(rehearsal),
        Outcome::NoTables => None,
        Outcome::Unfinished | Outcome::Failed { .. } => return false,
    };
    let job = job.object.uid().into();
    release.record.rehearsed = Some(Rehearsed { attempt, job });
    true
}

/// What stays of the Job whatever the phase. One that has ended keeps its log until its name is needed.
pub fn standing(phase: &Phase, now: &Standing) -> Vec<Child> {
    let is_replaced = matches!(phase, Phase::Rehearsing(Step::Start(_), _));
    let Some(job) = now.rehearsal.as_ref().filter(|_| !is_replaced) else {
        return Vec::new();
    };
    let release = now.history.newest();
    let mut children = Vec::new();
    if job.is_unfinished() {
        if !now.migrated.is_due || !is_for(job, &attempt(now.app, release)) {
            return vec![job.delete("the release no longer waits for it")];
        }
        children.extend(
            rehearsal::stand_ins_of(now.app.name, job.object)
                .into_iter()
                .map(Child::Keep),
        );
    } else if is_on_record(release, job) {
        if release.rehearsal.is_none() {
            return vec![job.delete("the database has no tables to rehearse on")];
        }
        children.extend(job.end_sidecars().filter(|_| objection(now).is_none()));
    }
    children.push(Child::Hold(job.to_ref()));
    children
}
