//! `--dry-run`: the same reads and the same planner as a run, with each write sent to the server's own dry run.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::process::ExitCode;

use futures::{StreamExt, TryStreamExt, stream};

use super::args::{Cli, Format};
use super::files::{self, Files};
use super::report::{Entry, Report, Step};
use super::{diff, output, tidy::tidy};
use crate::api::{AppId, Hidden, Kind, Object, Reason, Ref, names, remove};
use crate::cluster::{Cluster, Feed, executor::lost_race, reader};
use crate::error::{Error, Result};
use crate::plan::{Action, Failure, Fetch, Fetched, Inputs, Plan, Problem, Verb, View};
use crate::reconciler::inputs;

/// Stands in for the UID of an Application that is only a file.
const UNSTORED_UID: &str = "00000000-0000-0000-0000-000000000000";

pub async fn run(cli: &Cli) -> Result<ExitCode> {
    let files = (!cli.run.filename.is_empty()).then(|| files::read(&cli.run.filename)).transpose()?;
    let mut cluster = super::cluster(cli).await?;
    let mut report = Report::default();
    let mut proposed = None;
    if let Some(files) = files {
        report.notes = files.notes.clone();
        proposed = Some(place(files, cli, &mut cluster)?);
    }

    let feed = Feed::new(&cluster);
    feed.list_once().await;
    let subjects: Vec<(AppId, Option<Object>)> = match proposed {
        Some(proposed) => proposed.into_iter().map(|(id, file)| (id, Some(file))).collect(),
        None => {
            let visible = cluster
                .snapshot()
                .into_iter()
                .filter(|(_, family)| family.application().is_some() || cluster.scope.selector.is_none());
            visible.map(|(id, _)| (id, None)).collect()
        }
    };
    let readable = |id: &AppId| cluster.scope.part_of(&id.namespace).is_some_and(|part| feed.is_current(part));
    let preview = Preview { cluster: &cluster, adopt: cli.run.adopt, created: RefCell::default() };
    let entries =
        stream::iter(subjects.into_iter().filter(|(id, _)| readable(id))).map(|(id, file)| preview.entry(id, file));
    report.entries = entries.buffered(cli.run.concurrency.into()).try_collect().await?;
    report.entries.retain(|entry| entry.set != "deleted" || !entry.steps.is_empty());

    if feed.parts().any(|part| feed.is_current(part)) || feed.check().is_ok() {
        output::print(&if cli.run.output == Format::Json { output::json(&report.json()) } else { report.text() })?;
    }
    feed.check()?;
    Ok(match (report.failures(), report.steps().next()) {
        (1.., _) => ExitCode::FAILURE,
        (_, Some(_)) if cli.run.exit_code => ExitCode::from(3),
        _ => ExitCode::SUCCESS,
    })
}

/// Gives each file its namespace as kubectl would, and narrows the scope to those namespaces.
fn place(files: Files, cli: &Cli, cluster: &mut Cluster) -> Result<BTreeMap<AppId, Object>> {
    let mut proposed = files.place(&cli.target.namespace, cluster.client.namespace())?;
    proposed.retain(|id, file| !cluster.scope.excluded.contains(&id.namespace) && cluster.scope.selects(file));
    cluster.scope.parts = proposed.keys().map(|id| Some(id.namespace.clone())).collect();
    cluster.scope.parts.dedup();
    cluster.scope.selector = None;
    Ok(proposed)
}

struct Preview<'a> {
    cluster: &'a Cluster,
    adopt: bool,
    /// ConfigMaps, Secrets and Services that the plan makes, since a second Application may want the same name.
    created: RefCell<HashMap<(String, Ref), Object>>,
}

impl Preview<'_> {
    async fn entry(&self, id: AppId, file: Option<Object>) -> Result<Entry> {
        let mut view = self.cluster.view(&id);
        let set = match &view.application {
            Some(stored) if stored.is_deleting() => "deleted",
            Some(stored) if !stored.at("/status").is_null() => "common",
            None if file.is_none() => "deleted",
            _ => "added",
        };
        let mut entry =
            Entry { id, set, steps: Vec::new(), problems: Vec::new(), notes: Vec::new(), unchecked: Vec::new() };
        if let Some(file) = file
            && !self.propose(&mut view, file, &mut entry).await?
        {
            return Ok(entry);
        }

        let mut inputs = inputs(self.adopt, None);
        let unchecked = entry.unchecked.clone();
        // As in a run, a refusal changes the rest of the plan.
        'plan: loop {
            (entry.steps, entry.unchecked) = (Vec::new(), unchecked.clone());
            let (plan, content_known) = self.plan(&mut view, &mut inputs, &mut entry.notes).await?;
            for (index, action) in plan.actions.iter().enumerate() {
                let follows = plan.actions[..index].iter().any(|earlier| earlier.target == action.target);
                let mut after = action.after.clone();
                // The server has not seen an earlier step on the same object, nor an Application that is only a file.
                if !follows && action.target.kind != Kind::Application {
                    let version = action.before.as_ref().map(Object::version).unwrap_or_default();
                    match self.cluster.client.write(&entry.id.namespace, action, version, true).await {
                        Ok(stored) if action.verb == Verb::Update => after = stored,
                        Ok(_) => {}
                        Err(error) => match why_unchecked(&error, action.verb) {
                            Some(why) => entry.unchecked.push(why),
                            None if matches!(error, Error::Server { .. }) => {
                                inputs.failed.insert(
                                    action.target.clone(),
                                    Failure { message: error.to_string(), refused: true },
                                );
                                continue 'plan;
                            }
                            None => return Err(error),
                        },
                    }
                }
                if content_known || !only_rolls(action, after.as_ref()) {
                    entry.steps.push(step(&entry.id.name, action, after.as_ref()));
                }
            }
            entry.problems = plan.problems;
            return Ok(entry);
        }
    }

    /// Replaces the stored spec with the file's. False if the server would refuse the file.
    async fn propose(&self, view: &mut View, file: Object, entry: &mut Entry) -> Result<bool> {
        let (mut application, verb) = match view.application.clone() {
            Some(stored) => (stored, Verb::Update),
            None => (file.clone(), Verb::Create),
        };
        application.json["spec"] = file.at("/spec").clone();
        match self.cluster.client.store(&application, verb, true).await {
            Ok(stored) => application = stored,
            Err(error) => match why_unchecked(&error, verb) {
                Some(why) => {
                    entry.unchecked.push(why);
                    let changed = view.application.as_ref().is_none_or(|stored| stored.at("/spec") != file.at("/spec"));
                    application.json["metadata"]["generation"] = (application.generation() + i64::from(changed)).into();
                }
                None if error.is_refusal() => {
                    entry.problems.push(Problem { reason: Reason::InvalidSpec, message: error.to_string() });
                    return Ok(false);
                }
                None => return Err(error),
            },
        }
        if verb == Verb::Create {
            application.json["metadata"]["uid"] = UNSTORED_UID.into();
        }
        view.application = Some(application);
        Ok(true)
    }

    /// The plan, as it will be once a due fetch has worked. False if that fetch's content cannot be guessed.
    async fn plan(&self, view: &mut View, inputs: &mut Inputs, notes: &mut Vec<String>) -> Result<(Plan, bool)> {
        let target = names::external_secret(&view.id.name);
        loop {
            let plan = reader::informed(self.cluster, view, inputs).await?;
            let live = view.get(&target).filter(|live| live.annotation(names::CONTENT).is_some());
            if let (Fetch::Due(request, why), None) = (&plan.fetch, &inputs.fetched) {
                notes.push(format!("a fetch is due, because {why}. This plan assumes that it works; if it brings new content, pods restart."));
                let data = live
                    .map_or_else(|| Hidden([("keys-known-after-the-fetch".into(), Vec::new())].into()), Object::data);
                inputs.fetched = Some(Fetched { request: (**request).clone(), at: inputs.now, result: Ok(data) });
                continue;
            }
            let mut created = self.created.borrow_mut();
            let creates = || {
                plan.actions.iter().filter(|action| action.verb == Verb::Create && !action.target.kind.is_workload())
            };
            let key = |action: &Action| (view.id.namespace.clone(), action.target.clone());
            let taken = creates()
                .find_map(|action| created.get(&key(action)).filter(|first| first.family() != Some(&view.id.name)));
            if let Some(first) = taken.filter(|first| view.get(&first.to_ref()) != Some(first)) {
                view.put(first.to_ref(), Some(first.clone()));
                continue;
            }
            created.extend(creates().filter_map(|action| Some((key(action), without_content(action.after.clone()?)))));
            let guessed =
                inputs.fetched.is_some() && live.is_none() && view.get(&names::internal(&view.id.name)).is_some();
            return Ok((plan, !guessed));
        }
    }
}

fn without_content(mut object: Object) -> Object {
    remove(&mut object.json, "/data");
    object
}

fn why_unchecked(error: &Error, verb: Verb) -> Option<&'static str> {
    match error {
        Error::Forbidden(_) => Some("these credentials may not write"),
        _ if lost_race(error, verb) => Some("the objects changed while the plan was made"),
        _ if error.is_missing() => Some("the namespace does not exist yet"),
        Error::Server { message, .. } if message.contains("does not support dry run") => {
            Some("a webhook does not support dry runs")
        }
        _ => None,
    }
}

/// Whether an update changes nothing but the mark that rolls pods.
fn only_rolls(action: &Action, after: Option<&Object>) -> bool {
    let unmarked = |object: &Object| {
        let mut tidy = tidy(object);
        *tidy.pointer_mut("/spec/template/metadata/annotations")?.get_mut(names::CONTENT)? = ().into();
        Some(tidy)
    };
    action.target.kind == Kind::Deployment
        && action.before.as_ref().and_then(unmarked).is_some_and(|before| Some(before) == after.and_then(unmarked))
}

fn step(app: &str, action: &Action, after: Option<&Object>) -> Step {
    let template = |object: Option<&Object>| object.map(|object| tidy(object)["spec"]["template"].take());
    let replicas = |object: Option<&Object>| object.map_or(0, |object| object.number("/spec/replicas"));
    let before = action.before.as_ref();
    let rolls = template(before) != template(after);
    let warning = match (action.verb, action.target.kind) {
        (Verb::Delete, Kind::PersistentVolumeClaim) => Some("this destroys the data on the volume"),
        (Verb::Delete, Kind::Deployment) => Some("this stops the app"),
        (Verb::Delete, Kind::StatefulSet) => Some("this stops the database"),
        (Verb::Delete, Kind::Pod) => Some("this restarts a database instance"),
        (Verb::Update, Kind::StatefulSet) if replicas(before) > 0 && replicas(after) == 0 => {
            Some("this stops the database")
        }
        (Verb::Update, Kind::StatefulSet) if rolls => Some("this restarts the database"),
        (Verb::Update, Kind::Deployment) if rolls => Some("this restarts the app's pods"),
        (Verb::Update, Kind::Application)
            if after.is_some_and(|after| after.finalizers().contains(&names::FINALIZER))
                && before.is_some_and(|before| !before.finalizers().contains(&names::FINALIZER)) =>
        {
            Some("from now on, deleting the Application destroys its data")
        }
        _ => None,
    };
    Step {
        verb: action.verb,
        target: action.target.clone(),
        reason: action.reason.clone(),
        warning,
        diff: diff::unified(app, before, after),
    }
}
