//! Tells users how a sync went, in the log and in an Event, without saying the same thing twice.

use crate::api::{ApplicationStatus, Notice};
use crate::cluster::{Client, Event, EventType};
use crate::error::{Error, Result};
use crate::objects::{AppId, Object};
use crate::plan::{Plan, Problem};

/// What has been said about one Application.
#[derive(Default)]
pub struct Announcer {
    logged: Vec<String>,
    last_event: Option<Published>,
    is_namespace_going: bool,
}

#[derive(PartialEq)]
struct Published {
    /// After an edit, the same Event is worth publishing again.
    generation: i64,
    event: Event,
}

/// How a sync went.
pub struct Report<'a> {
    pub id: &'a AppId,
    pub application: Option<&'a Object>,
    pub status_before: &'a ApplicationStatus,
    pub result: &'a Result<Plan>,
    pub status_error: Option<&'a Error>,
    /// What the status says if `result` is an error.
    pub interruption: &'a [Problem],
    /// What was written, in words.
    pub done: &'a [String],
}

impl Report<'_> {
    fn problems(&self) -> &[Problem] {
        match self.result {
            Ok(plan) => &plan.problems,
            Err(_) => self.interruption,
        }
    }

    fn notices(&self) -> &[Notice] {
        let status = self
            .result
            .as_ref()
            .ok()
            .and_then(|plan| plan.status.as_ref());
        status.map_or(&[], |status| &status.notices)
    }

    /// One line for each thing that failed.
    fn warnings(&self) -> Vec<String> {
        let planned = self.result.iter().flat_map(|plan| &plan.problems);
        let failures = planned.filter(|it| it.is_warning());
        let mut lines: Vec<String> = failures
            .map(|problem| format!("{}: {}", problem.reason, problem.message))
            .collect();
        match self.result {
            // These only mean that the Application is now another instance's to sync.
            Ok(_) | Err(Error::NotSelected | Error::NotLeader) => {}
            Err(error) => lines.push(error.to_string()),
        }
        if let Some(error) = self.status_error {
            lines.push(format!("cannot store the status: {error}"));
        }
        lines
    }
}

impl Announcer {
    /// Logs each failure when it appears, and not again while it lasts, and publishes an Event.
    ///
    /// While a namespace is deleted, its objects vanish in any order, which looks like many
    /// failures and is none. We may not read namespaces, and learn of it from a refused create.
    /// That is why the Event comes before the log.
    pub async fn tell(&mut self, client: &Client, report: &Report<'_>) {
        let id = report.id;
        if matches!(report.result, Err(Error::NamespaceTerminating)) {
            self.is_namespace_going = true;
        } else if let Err(error) = self.publish(client, report).await {
            self.is_namespace_going |= error == Error::NamespaceTerminating;
            tracing::debug!(application = %id, "cannot record an event: {error}");
        }
        let warnings = report.warnings();
        for line in warnings.iter().filter(|line| !self.logged.contains(line)) {
            if self.is_namespace_going {
                tracing::debug!(application = %id, "{line}");
            } else {
                tracing::warn!(application = %id, "{line}");
            }
        }
        self.logged = warnings;
    }

    /// Publishes the sync's Events, but for one that repeats the last.
    async fn publish(&mut self, client: &Client, report: &Report<'_>) -> Result<()> {
        let Some(about) = report.application.filter(|it| !it.is_deleting()) else {
            return Ok(());
        };
        for event in events(report) {
            self.publish_one(client, about, event).await?;
        }
        Ok(())
    }

    async fn publish_one(&mut self, client: &Client, about: &Object, event: Event) -> Result<()> {
        let published = Published {
            generation: about.generation(),
            event,
        };
        if self.last_event.as_ref() == Some(&published) {
            return Ok(());
        }
        let published = self.last_event.insert(published);
        client.publish(about, &published.event).await?;
        // The namespace takes new objects, so it is a new one of the same name.
        self.is_namespace_going = false;
        Ok(())
    }
}

/// The warnings that the stored status did not know of, or else what was done.
fn events(report: &Report) -> Vec<Event> {
    let (before, problems) = (report.status_before, report.problems());
    let warning = |reason: String, message: &String| Event {
        type_: EventType::Warning,
        reason,
        message: message.clone(),
    };
    let is_shown =
        |problem: &&Problem| Problem::shown_in(problem.condition, problems) == Some(problem);
    let new_problems = problems
        .iter()
        .filter(|it| it.is_warning() && !was_reported(it, before))
        .filter(is_shown);
    let new_notices = report
        .notices()
        .iter()
        .filter(|it| it.is_warning() && !before.notices.contains(it));

    let mut events = Vec::new();
    // A second failure mostly repeats the first, and the state of the schema is news of its own.
    let (failures, others): (Vec<&Problem>, Vec<&Problem>) =
        new_problems.partition(|it| it.reason.is_failure());
    for problem in failures.into_iter().take(1).chain(others) {
        events.push(warning(problem.reason.to_string(), &problem.message));
    }
    events.extend(new_notices.map(|notice| warning(notice.reason.clone(), &notice.message)));
    if events.is_empty() && !report.done.is_empty() {
        events.push(Event {
            type_: EventType::Normal,
            reason: "Synced".into(),
            message: report.done.join(", "),
        });
    }
    events
}

fn was_reported(problem: &Problem, status: &ApplicationStatus) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|condition| condition.message == problem.message)
}
