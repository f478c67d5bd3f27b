//! Fields that are valid and have no effect, as far as the spec alone can tell.

use serde_json::Value;

use super::{App, never_comes};
use crate::api::{Notice, NoticeReason, given};
use crate::objects::{Kind, Ref, items, names};
use crate::plan::model::pod;

impl App<'_> {
    pub fn idle_fields(&self) -> Vec<Notice> {
        let mut messages = Vec::new();
        let database = self.spec.database.as_ref().and_then(|it| it.spec.as_ref());
        if let Some(spec) = database.filter(|_| self.database.is_none()) {
            let given = [
                ("backup", spec.backup.is_some()),
                ("restore", spec.restore.is_some()),
                ("template", spec.template.is_some()),
            ];
            for (field, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
                messages.push(format!("spec.database.spec.{field} has no effect, because spec.database.enable is not true"));
            }
        }
        let mut schedules = Vec::from_iter(
            self.backups
                .iter()
                .map(|it| ("database.spec.backup".into(), &it.schedule)),
        );
        let cron_jobs = self.spec.cron_jobs().iter().enumerate();
        schedules.extend(cron_jobs.map(|(index, it)| (format!("cronJobs[{index}]"), &it.schedule)));
        for (field, _) in schedules.iter().filter(|(_, it)| never_comes(it)) {
            messages.push(format!(
                "spec.{field}.schedule never comes, because none of its months has that day"
            ));
        }
        if self.has_external_database() && database.is_some_and(|it| it.parameters.is_some()) {
            messages.push("spec.database.spec.parameters has no effect on an External server, and only on the scratch server that verifies a backup".into());
        }
        if let Some(secret) = self
            .spec
            .externalsecret
            .as_ref()
            .filter(|_| self.external_secret.is_none())
        {
            let settings = [
                &secret.refresh_interval,
                &secret.headers_secret,
                &secret.path,
            ];
            if settings.into_iter().any(|it| given(it).is_some()) || secret.env == Some(true) {
                messages.push("spec.externalsecret has no effect, because it has no url".into());
            }
        }
        let template = self
            .spec
            .migrate
            .as_ref()
            .and_then(|it| it.template.as_deref());
        let shapes_the_lock = template
            .is_some_and(|it| pod::containers(it).any(|it| it["name"] == names::LOCK_CONTAINER));
        if shapes_the_lock && self.backups.is_none() {
            messages.push(format!(
                "what spec.migrate.template says of {} has no effect, because only an app with backups has that container",
                names::LOCK_CONTAINER
            ));
        }
        messages.extend(self.idle_fields_of_services());
        messages
            .into_iter()
            .map(|message| Notice::new(NoticeReason::NoEffect, message))
            .collect()
    }

    fn idle_fields_of_services(&self) -> Vec<String> {
        let spec = &self.spec;
        let mut idle: Vec<(String, &str)> = Vec::new();
        if spec.valkey.as_ref().is_some_and(|it| it.enable.is_none()) {
            idle.push(("valkey".into(), "spec.valkey.enable is not true"));
        }
        if spec.generated_secrets().is_empty()
            && self.restore.as_ref().is_some_and(|it| it.declines_keys)
        {
            idle.push((
                "database.spec.restore.newKeys".into(),
                "there are no generatedSecrets",
            ));
        }
        if spec
            .expose
            .as_ref()
            .is_some_and(|it| it.path() != "/" && it.hosts.is_empty())
        {
            idle.push(("expose.path".into(), "there are no expose.hosts"));
        }
        let variables = items(&self.template()["spec"]["containers"][0]["env"]);
        for (index, key) in spec.generated_secrets().iter().enumerate() {
            if variables.iter().any(|it| it["name"] == key.name.as_str()) {
                let cause =
                    "the template's first container has a variable of that name, which wins";
                idle.push((format!("generatedSecrets[{index}]"), cause));
            }
        }
        let is_own_address = |it: &Value| {
            let value = it["value"].as_str().unwrap_or_default();
            (it["name"] == "REDIS_URL" || it["name"] == "REDIS_HOST") && !value.contains("$(REDIS_")
        };
        if spec.valkey().is_some() && variables.iter().any(is_own_address) {
            let cause =
                "the template's first container sets REDIS_URL or REDIS_HOST itself, which wins";
            idle.push(("valkey".into(), cause));
        }
        if let Some(migrate) = &spec.migrate {
            let mut named = pod::names_in(self.template());
            named.extend(migrate.template.iter().flat_map(|it| pod::names_in(it)));
            named.extend(self.settings.iter().map(|it| it.target.clone()));
            named.insert(names::external_secret(self.name));
            for (index, name) in migrate.rehearsal_secrets.iter().flatten().enumerate() {
                if !named.contains(&Ref::new(Kind::Secret, name)) {
                    idle.push((
                        format!("migrate.rehearsalSecrets[{index}]"),
                        "the migration's pod has no Secret of that name",
                    ));
                }
            }
        }
        let sentence = |(field, cause)| format!("spec.{field} has no effect, because {cause}");
        idle.into_iter().map(sentence).collect()
    }
}
