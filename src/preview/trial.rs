//! The rehearsal that a file would get if it were applied: the Job in its forecast, with all that
//! this Job names.

use super::dry_run::Preview;
use super::forecast;
use super::report::{Entry, Set};
use crate::api::{ConditionType, Migrate};
use crate::error::Result;
use crate::objects::{AppId, Kind, Object, Verb, names, remove};
use crate::plan::{App, Plan, Problem, View, rehearsal};
use crate::reconciler::{inputs, reader};

pub enum Trial {
    /// With the reason, like the next.
    Needless(&'static str),
    Refused(String),
    Due(Box<Due>),
}

pub struct Due {
    pub job: Object,
    /// The Secrets and ConfigMaps that it names, and that the cluster does not have in this form.
    pub settings: Vec<Object>,
    pub migrate: Migrate,
}

impl Preview<'_> {
    /// The Application has to be stored.
    pub async fn trial(&self, id: &AppId, file: Object) -> Result<Trial> {
        let mut entry = Entry::new(id.clone(), Set::Common);
        let mut view = reader::cached_view(self.cluster, id).await?;
        let mut application = self.apply_file(&view, file, &mut entry).await?;
        if !application.at("/spec/migrate").is_object() {
            return Ok(Trial::Needless("it has no migrate"));
        }
        application.json["spec"]["migrate"]["rehearse"] = true.into();
        remove(&mut application.json, "/spec/suspend");
        // The reconciler may have rehearsed this very file already.
        remove(&mut application.json, "/status/releases/0/record/rehearsed");
        view.put(names::rehearsal(&id.name), None);
        let migrate = match App::read(&application) {
            Ok(app) => app.spec.migrate.clone().expect("it was just looked at"),
            Err(message) => return Ok(Trial::Refused(message)),
        };
        view.application = Some(application);

        let mut inputs = inputs(self.flags.clone(), None);
        self.assume_settings(&mut view, &inputs, &mut entry).await?;
        self.assume_fetch(&mut view, &mut inputs, &mut entry)
            .await?;
        let mut last = reader::plan_without_guesses(self.cluster, &mut view, &inputs).await?;
        for _ in 0..forecast::MOST_STEPS {
            forecast::advance(&mut view, &mut inputs, &last);
            if let Some(job) = new_rehearsal(&last, id) {
                return self.with_its_settings(&view, job, migrate).await;
            }
            let next = self.plan_in_a_forecast(&mut view, &inputs).await?;
            let is_over = forecast::is_over(&last, &next);
            last = next;
            if is_over {
                break;
            }
        }
        let is_in_the_way =
            |it: &&Problem| it.reason.is_failure() || it.condition == ConditionType::Migrated;
        let obstacles = last.problems.iter().filter(is_in_the_way);
        Ok(match obstacles.min_by_key(|it| !it.reason.is_failure()) {
            Some(problem) => Trial::Refused(problem.message.clone()),
            None => Trial::Needless("no migration would run on the present data"),
        })
    }

    async fn with_its_settings(
        &self,
        view: &View,
        job: &Object,
        migrate: Migrate,
    ) -> Result<Trial> {
        let AppId { namespace, name } = &view.id;
        let stand_ins = rehearsal::stand_ins_of(name, job);
        let mut settings = Vec::new();
        for target in rehearsal::settings_of(job) {
            let Some(planned) = view.get(&target) else {
                continue;
            };
            // The reconciler may delete or change one of those at any moment.
            let is_fleeting = stand_ins.contains(&target) || target.kind == Kind::ConfigMap;
            if !is_fleeting {
                let live = self.cluster.client.get(namespace, &target).await?;
                if live.is_some_and(|it| it.data() == planned.data()) {
                    continue;
                }
            }
            if [names::connection(name), names::next_connection(name)].contains(&target) {
                return Ok(Trial::Refused(format!(
                    "the file gives {name} another database or login, so there is nothing to copy yet; rehearse it without that change"
                )));
            }
            settings.push(planned.clone());
        }
        let job = job.clone();
        Ok(Trial::Due(Box::new(Due {
            job,
            settings,
            migrate,
        })))
    }
}

fn new_rehearsal<'p>(plan: &'p Plan, id: &AppId) -> Option<&'p Object> {
    let target = names::rehearsal(&id.name);
    let mut actions = plan.actions.iter();
    actions
        .find(|it| it.verb == Verb::Create && it.target == target)?
        .after
        .as_ref()
}
