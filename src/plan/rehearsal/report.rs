//! How a rehearsal's Job has ended, by the termination messages of our own containers.

use super::command_container;
use crate::api::{Finding, Rehearsal};
use crate::objects::{Object, PodState, names};
use crate::plan::backup::outcome::{cause, was_evicted_for_disk};
use crate::plan::job::{Ending, Job, State};
use crate::plan::model::pod;

/// These two are from `exit-codes.sh`.
const NO_SCRATCH_SPACE: i32 = 13;
const NO_TABLES: i32 = 40;
const KILLED: i32 = 137;
const TERMINATED: i32 = 143;
pub const TOO_LONG: &str = "the copy and the command took more than twice migrate.timeout";
const NO_SPACE: &str = "the copy does not fit on the node's disk; free some, or give \
                        spec.database.spec.backup.template an ephemeral volume named work";
const NO_MEMORY: &str =
    "the copy's server was killed, perhaps for memory; raise spec.database.spec.resources";

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Unfinished,
    NoTables,
    Found(Rehearsal),
    Failed {
        cause: String,
        /// The container whose log says more.
        container: Option<String>,
    },
}

pub fn outcome(job: &Object, pods: &[Object]) -> Outcome {
    let pod = pods.iter().max_by_key(|it| it.created()).map(PodState::of);
    let message_of = |container: &str| pod.as_ref()?.end_of(container)?.message.clone();
    let job = Job::with_pods(job, pods);
    let command = command_container(job.object);
    let failed = |cause: String, container: Option<&str>| Outcome::Failed {
        cause,
        container: container.filter(|_| job.has_log()).map(String::from),
    };
    let (container, code) = match &job.state {
        State::NotStarted | State::Running => return Outcome::Unfinished,
        State::Succeeded => {
            let message = message_of(names::FINDINGS_CONTAINER).unwrap_or_default();
            let seconds = pod.as_ref().and_then(|it| seconds_of(it, command));
            return match read(&message, seconds.unwrap_or_default()) {
                Some(rehearsal) => Outcome::Found(rehearsal),
                None if message.trim() == "never-connected" => {
                    let cause = "the command never connected to the copy; have it read DATABASE_URL or the PG* variables";
                    failed(format!("{cause}{}", withheld(&job)), Some(command))
                }
                None => failed("its pod is gone with its findings".into(), None),
            };
        }
        State::Failed(Ending::Exit { container, code }) => {
            let step = pod.as_ref().and_then(|it| failed_step(job.object, it));
            step.unwrap_or((container.as_str(), *code))
        }
        State::Failed(ending) => return failed(interruption(&job, ending), None),
    };

    let trouble = message_of(names::COPY_SERVER_CONTAINER).unwrap_or_default();
    let says = |word: &str| trouble.lines().any(|it| it == word);
    match (container, code) {
        _ if pod.as_ref().is_some_and(PodState::was_evicted) => {
            failed(interruption(&job, &Ending::Evicted), None)
        }
        (_, KILLED | TERMINATED) if !job.has_log() => {
            failed(interruption(&job, &Ending::Evicted), None)
        }
        (names::COPY_CONTAINER, NO_TABLES) => Outcome::NoTables,
        (names::COPY_CONTAINER, NO_SCRATCH_SPACE) => failed(NO_SPACE.into(), None),
        (names::COPY_CONTAINER, code) => {
            let cause = cause(code, &message_of(container).unwrap_or_default());
            failed(format!("the copy cannot be made: {cause}"), Some(container))
        }
        _ if says("disk-full") => failed(NO_SPACE.into(), None),
        _ if says("killed") || container == names::COPY_SERVER_CONTAINER => {
            failed(NO_MEMORY.into(), None)
        }
        (names::FINDINGS_CONTAINER, _) => failed(
            "the copy cannot be read after the command".into(),
            Some(container),
        ),
        (_, KILLED) => failed(
            format!("the container {container} was killed, perhaps for memory"),
            Some(container),
        ),
        _ => {
            let who = if container == command {
                "the command".into()
            } else {
                format!("the container {container}")
            };
            let error = last_error(&trouble)
                .map(|it| format!(", after PostgreSQL's error {it}"))
                .unwrap_or_default();
            failed(
                format!(
                    "{who} failed on the copy with exit code {code}{error}{}",
                    withheld(&job)
                ),
                Some(container),
            )
        }
    }
}

/// The Job may name a sidecar, which was only killed because the pod had failed.
fn failed_step<'a>(job: &'a Object, pod: &PodState) -> Option<(&'a str, i32)> {
    let mut steps =
        pod::containers(job.pod_template()).filter(|it| it["restartPolicy"] != "Always");
    steps.find_map(|step| {
        let name = step["name"].as_str()?;
        let code = pod.end_of(name)?.exit_code;
        (code != 0).then_some((name, code))
    })
}

fn interruption(job: &Job, ending: &Ending) -> String {
    match ending {
        Ending::TimedOut => TOO_LONG.into(),
        _ if job.pods().iter().any(was_evicted_for_disk) => NO_SPACE.into(),
        Ending::Evicted => "its pod was evicted or deleted".into(),
        _ => "its pod was killed".into(),
    }
}

fn withheld(job: &Job) -> String {
    match job.annotation(names::WITHHELD).filter(|it| !it.is_empty()) {
        Some(secrets) => format!(
            "; it had placeholders for the Secrets {}, so name any that it needs in migrate.rehearsalSecrets",
            secrets.replace(',', ", ")
        ),
        None => String::new(),
    }
}

fn last_error(trouble: &str) -> Option<&str> {
    let code = trouble.lines().find_map(|it| it.strip_prefix("error "))?;
    (code.len() == 5 && code.chars().all(|c| c.is_ascii_alphanumeric())).then_some(code)
}

fn seconds_of(pod: &PodState, container: &str) -> Option<u64> {
    let end = pod.end_of(container)?;
    let span = end
        .finished_at
        .as_ref()?
        .0
        .duration_since(end.started_at.as_ref()?.0);
    span.as_secs().try_into().ok()
}

/// The kubelet may cut the report anywhere, so its first line says how many findings there are.
fn read(message: &str, seconds: u64) -> Option<Rehearsal> {
    let mut lines = message
        .split_inclusive('\n')
        .filter_map(|it| it.strip_suffix('\n'));
    let (breaking, all) = lines.next()?.strip_prefix("rehearsed ")?.split_once(' ')?;
    let (breaking, all): (usize, usize) = (breaking.parse().ok()?, all.parse().ok()?);
    let findings: Vec<Finding> = lines.filter_map(finding).collect();
    Some(Rehearsal {
        seconds,
        unlisted: all.checked_sub(findings.len()).filter(|it| *it > 0),
        unlisted_breaks: breaking > findings.iter().filter(|it| it.change.breaks()).count(),
        findings,
    })
}

fn finding(line: &str) -> Option<Finding> {
    let [change, name, rows, total, seconds, becomes] = line.split('\t').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    Some(Finding {
        change: change.parse().ok()?,
        name: name.into(),
        rows: rows.parse().ok(),
        total: total.parse().ok(),
        seconds: seconds.parse().ok(),
        becomes: (!becomes.is_empty()).then(|| becomes.into()),
    })
}
