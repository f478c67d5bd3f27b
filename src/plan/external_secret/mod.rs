//! The fetched Secret: when a fetch is due, and what becomes of its result.

mod binding;
mod content;
mod headers;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::spec::ExternalSecret;
use crate::api::{ConditionType, Reason};
use crate::objects::{Data, Object, names};
use crate::plan::model::{
    Binding, Child, Dependency, Fetch, FetchReason, Fetched, Impact, Intent, Keys, Observed,
    Problem, Request, Source, hash,
};
use crate::plan::spec::App;
use content::Content;

#[derive(Default)]
pub struct SecretPlan {
    pub intent: Intent,
    pub binding: Dependency<Binding>,
    pub fetch: Fetch,
    pub last_fetch: Option<MicroTime>,
    /// How long until a refresh is due, unless it is due now or never.
    pub next_refresh: Option<Duration>,
}

pub fn plan(app: &App, observed: &Observed, keys: &Dependency<Keys>) -> SecretPlan {
    let Some(spec) = &app.external_secret else {
        return SecretPlan::default();
    };
    let target = names::external_secret(app.name);
    let ownership = observed.ownership(&target);
    let Some(keys) = keys.ready().filter(|_| !ownership.is_blocked()) else {
        return unwritable(observed, Child::Hold(target), Fetch::NotNeeded);
    };
    let secret = Secret {
        app,
        observed,
        spec,
        live: ownership.live(),
        hash_key: &keys.hash_key,
    };
    let mut plan = match secret.request() {
        Ok(request) => secret.plan_with(request),
        Err(problem) => secret.plan_without_source(problem),
    };
    if plan.binding.ready().is_some() {
        for problem in &mut plan.intent.problems {
            problem.impact = Impact::StaleSecret;
        }
    }
    plan
}

/// The Secret cannot be written now, so pods may not be given it.
fn unwritable(observed: &Observed, child: Child, fetch: Fetch) -> SecretPlan {
    let message = "waiting until its Secret can be written";
    SecretPlan {
        intent: Intent::of([child])
            .with_problems([Problem::external_secret(Reason::Fetching, message)]),
        binding: Dependency::Blocked,
        fetch,
        last_fetch: observed.status.last_fetch_time.clone(),
        next_refresh: None,
    }
}

/// An external secret whose Secret is ours, or absent.
struct Secret<'a> {
    app: &'a App<'a>,
    observed: &'a Observed<'a>,
    spec: &'a ExternalSecret,
    live: Option<&'a Object>,
    hash_key: &'a str,
}

impl Secret<'_> {
    /// What a fetch would ask for now.
    fn request(&self) -> Result<Request, Problem> {
        let headers = match &self.spec.headers {
            Some(target) => headers::read(self.observed, target)?,
            None => Data::default(),
        };
        Ok(Request {
            uid: self.app.object.uid().into(),
            source: Source {
                url: self.spec.url.clone(),
                path: self.spec.path.clone(),
                headers,
                base64_keys: self.spec.base64_keys.clone(),
            },
            reload: self.spec.reload.then(|| self.app.object.generation()),
        })
    }

    /// Nothing can be fetched, and the last good Secret stays.
    fn plan_without_source(&self, problem: Problem) -> SecretPlan {
        let content = self.stored_content();
        let mut plan = if self.can_store(&content) {
            self.store(content)
        } else {
            unwritable(self.observed, content.child, Fetch::KeepResult)
        };
        plan.intent.problems.insert(0, problem);
        plan
    }

    /// Stores a result that has come in, or else keeps the Secret. Then says whether to fetch.
    fn plan_with(&self, request: Request) -> SecretPlan {
        // A result for other settings, or for an earlier Application of this name, is dropped here.
        let latest = self.observed.inputs.fetched.as_ref().filter(|fetched| {
            fetched.request.uid == request.uid && fetched.request.source == request.source
        });
        let succeeded = latest.filter(|fetched| fetched.result.is_ok());
        let content = match latest.map(|fetched| &fetched.result) {
            Some(Ok(data)) => content::fetched(self.app.name, &request.source, data, self.hash_key),
            _ => self.stored_content(),
        };
        if !self.can_store(&content) {
            let fetch = self.fetch_after_refusal(request, succeeded);
            return unwritable(self.observed, content.child, fetch);
        }

        let outdated = self.why_outdated(&content, &request, succeeded);
        let mut plan = self.store(content);
        if let Some(succeeded) = succeeded {
            plan.last_fetch = Some(MicroTime(succeeded.at));
        }
        let is_reloaded = self.spec.reload && succeeded.is_some_and(|it| it.request == request);
        if is_reloaded {
            plan.intent.children.push(self.reset_reload());
            if self.observed.failure(&self.app.object.to_ref()).is_some() {
                plan.fetch = Fetch::KeepResult;
                return plan;
            }
        }

        let last_fetch = plan.last_fetch.as_ref();
        plan.next_refresh = last_fetch.and_then(|last| self.until_refresh(last.0));
        if let Some(reason) = outdated.or(self.why_due(is_reloaded, plan.next_refresh)) {
            plan.fetch = Fetch::Due(Box::new(request), reason);
            let problem = self.problem_while_due(reason, latest);
            plan.intent.problems.extend(problem);
        }
        plan
    }

    /// Why a Secret that matches its source's settings is to be fetched again.
    fn why_due(&self, is_reloaded: bool, next_refresh: Option<Duration>) -> Option<FetchReason> {
        if self.spec.reload && !is_reloaded {
            Some(FetchReason::Reload)
        } else if self.spec.refresh.is_some() && next_refresh.is_none() {
            Some(FetchReason::Refresh)
        } else {
            None
        }
    }

    fn stored_content(&self) -> Content {
        match self.live {
            Some(live) => content::stored(self.observed, live, self.hash_key),
            None => content::absent(self.app.name),
        }
    }

    fn can_store(&self, content: &Content) -> bool {
        match &content.child {
            Child::Apply(desired) => self.observed.can_apply(desired),
            _ => true,
        }
    }

    /// Pods are given the Secret only while it is as it was fetched.
    fn store(&self, content: Content) -> SecretPlan {
        SecretPlan {
            intent: Intent::of([content.child]),
            binding: match content.intact {
                Some(hash) => Dependency::Ready(binding::of(self.app, hash, &content.decoded_keys)),
                None => Dependency::Blocked,
            },
            last_fetch: self.observed.status.last_fetch_time.clone(),
            ..SecretPlan::default()
        }
    }

    fn why_outdated(
        &self,
        content: &Content,
        request: &Request,
        succeeded: Option<&Fetched>,
    ) -> Option<FetchReason> {
        if self.live.is_none() && succeeded.is_none() {
            Some(FetchReason::Missing)
        } else if content.intact.is_none() {
            Some(FetchReason::Altered)
        } else if !content.is_from(&request.source, self.hash_key) {
            Some(FetchReason::Settings)
        } else {
            None
        }
    }

    /// The content may be why the server refused it, so a reload or a refresh still replaces it.
    fn fetch_after_refusal(&self, request: Request, succeeded: Option<&Fetched>) -> Fetch {
        let Some(succeeded) = succeeded else {
            return Fetch::KeepResult;
        };
        if succeeded.request != request {
            Fetch::Due(Box::new(request), FetchReason::Reload)
        } else if self.spec.refresh.is_some() && self.until_refresh(succeeded.at).is_none() {
            Fetch::Due(Box::new(request), FetchReason::Refresh)
        } else {
            Fetch::KeepResult
        }
    }

    fn reset_reload(&self) -> Child {
        Child::Edit {
            target: self.app.object.to_ref(),
            patch: json!({"spec": {"externalsecret": {"reload": false}}}),
            reason: "the reload is done",
        }
    }

    /// None once the refresh is due, and if there is no interval.
    fn until_refresh(&self, last: Timestamp) -> Option<Duration> {
        let interval = self.spec.refresh?;
        let age = self.observed.inputs.now.duration_since(last);
        // A fetch in the future means that the clock was set back, which must not put off a refresh.
        if age.as_secs() < -60 {
            return None;
        }
        // Up to a tenth later, by UID, so that Applications made together do not fetch together.
        let uid_hash = hash("", &self.app.object.uid());
        let share_of_256 = u32::from_str_radix(&uid_hash[..2], 16).unwrap_or_default();
        let delay = interval / 10 / 256 * share_of_256;
        let left = (interval + delay).checked_sub(age.try_into().unwrap_or_default())?;
        (!left.is_zero()).then_some(left)
    }

    /// The last failure, or else that we wait. A refresh that has not failed is no problem.
    fn problem_while_due(&self, reason: FetchReason, latest: Option<&Fetched>) -> Option<Problem> {
        let failure = match latest {
            Some(fetched) => fetched.result.as_ref().err().cloned(),
            None => self.stored_failure(),
        };
        if failure.is_some() || reason == FetchReason::Refresh {
            return failure;
        }
        let message = format!("fetching, because {reason}");
        Some(Problem::external_secret(Reason::Fetching, message))
    }

    /// After a restart a failed fetch stands until the next result, rather than turning into
    /// `Fetching` and back.
    fn stored_failure(&self) -> Option<Problem> {
        let status = &self.observed.status;
        let condition = status.condition(ConditionType::ExternalSecretReady)?;
        if condition.observed_generation != Some(self.app.object.generation()) {
            return None;
        }
        let reason = condition
            .reason
            .parse()
            .ok()
            .filter(|it: &Reason| it.is_failure())?;
        let stored = Problem::external_secret(reason, &condition.message);
        // The headers can be read now, so a problem with reading them is over.
        let mut solved = self
            .spec
            .headers
            .iter()
            .flat_map(headers::possible_problems);
        let is_solved = solved.any(|problem| problem == stored);
        (!is_solved).then_some(stored)
    }
}
