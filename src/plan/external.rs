//! The fetched Secret: when a fetch is due, and what becomes of its result.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::json;
use url::Url;

use super::{Keys, Planner, Problem, Wanted, hash::hash, wanted::External};
use crate::api::{Data, EXTERNAL_SECRET_READY, Hidden, Object, Reason, names};

/// Everything that decides what a fetch returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub url: Hidden<Url>,
    pub path: String,
    pub headers: Data,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The Application's UID.
    pub uid: String,
    pub source: Source,
    /// The generation whose `reload: true` this fetch answers.
    pub reload: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub request: Request,
    pub at: Timestamp,
    pub result: Result<Data, Problem>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fetch {
    #[default]
    NotNeeded,
    /// With the reason.
    Due(Box<Request>, &'static str),
    /// A result is in hand and could not be stored yet.
    Unsaved,
}

/// What the Deployment needs to know.
#[derive(Default)]
pub struct Mount {
    /// A keyed hash of the Secret's content. None when there is no external secret.
    pub content: Option<String>,
}

/// None while there is no Secret that pods may be given.
pub fn plan(planner: &mut Planner, application: &Object, wanted: &Wanted, keys: Option<&Keys>) -> Option<Mount> {
    let Some(spec) = &wanted.external else { return Some(Mount::default()) };
    planner.last_fetch = planner.previous.last_fetch_time.clone();
    let target = names::external_secret(planner.app);
    let standing = planner.standing(&target);
    let Some(key) = keys.map(|keys| keys.hash_key.as_str()).filter(|_| !standing.is_blocked()) else {
        planner.problem(Reason::Fetching, "waiting until its Secret can be written");
        return None;
    };

    let live = standing.live();
    let mut data = live.map(Object::data);
    let [mut content, mut origin] =
        [names::CONTENT, names::SOURCE].map(|mark| live?.annotation(mark).map(String::from));
    let request = source(planner, spec).map(|source| Request {
        uid: application.uid().into(),
        source,
        reload: spec.reload.then(|| application.generation()),
    });
    let wanted_origin =
        request.as_ref().map(|Request { source, .. }| hash(key, &(source.url.as_str(), &source.path, &source.headers)));
    // A result for other settings, or for an earlier Application of this name, is dropped here.
    let fetched = planner.inputs.fetched.as_ref().filter(|fetched| {
        request
            .as_ref()
            .is_some_and(|request| (&request.uid, &request.source) == (&fetched.request.uid, &fetched.request.source))
    });
    let arrived = fetched.filter(|fetched| fetched.result.is_ok());
    if let Some(Fetched { result: Ok(new), .. }) = arrived {
        (data, content, origin) = (Some(new.clone()), Some(hash(key, new)), wanted_origin.clone());
    }

    let mut intact = false;
    if let Some(data) = &data {
        let mut body = json!({});
        for (mark, value) in [(names::CONTENT, &content), (names::SOURCE, &origin)] {
            value.iter().for_each(|value| body["metadata"]["annotations"][mark] = value.as_str().into());
        }
        if !planner.ensure_data(&target, data, body) {
            planner.plan.fetch = Fetch::Unsaved;
            planner.problem(Reason::Fetching, "waiting until its Secret can be written");
            return None;
        }
        intact = content == Some(hash(key, data));
    }
    let mount = intact.then_some(Mount { content });
    let Some(request) = request else { return mount };

    let mut reload = spec.reload;
    if let Some(arrived) = arrived {
        planner.last_fetch = Some(MicroTime(arrived.at));
        if reload && arrived.request.reload == request.reload {
            reload = false;
            if !planner.edit(application, "the reload is done", |object| {
                object["spec"]["externalsecret"]["reload"] = false.into()
            }) {
                planner.plan.fetch = Fetch::Unsaved;
                return mount;
            }
        }
    }

    let outdated = [
        (data.is_none(), "the Secret does not exist"),
        (!intact, "the Secret is not as it was fetched"),
        (origin != wanted_origin, "the source's settings changed"),
        (reload, "reload is true"),
    ];
    let outdated = outdated.into_iter().find_map(|(holds, why)| holds.then_some(why));
    planner.plan.expires = spec.refresh.and_then(|interval| until_refresh(planner, application, interval));
    let refresh = (spec.refresh.is_some() && planner.plan.expires.is_none()).then_some("refreshInterval has passed");
    if let Some(why) = outdated.or(refresh) {
        planner.plan.fetch = Fetch::Due(Box::new(request), why);
        let failure =
            fetched.map_or_else(|| stored_failure(planner, application), |fetched| fetched.result.clone().err());
        match (failure, outdated) {
            (Some(failure), _) => planner.problem(failure.reason, failure.message),
            (None, Some(why)) => planner.problem(Reason::Fetching, format!("fetching, because {why}")),
            (None, None) => {}
        }
    }
    mount
}

fn source(planner: &mut Planner, spec: &External) -> Option<Source> {
    let mut headers = Data::default();
    if let Some(target) = &spec.headers {
        let Some(secret) = planner.look(target) else {
            planner.problem(Reason::FetchFailed, format!("headersSecret: {target} does not exist; create it"));
            return None;
        };
        // Otherwise anyone who may write an Application could send any Secret to a URL of their choice.
        if secret.label(names::SECRET_HEADERS) != Some("true") {
            let fix = format!("kubectl label secret {} {}=true", target.name, names::SECRET_HEADERS);
            planner.problem(
                Reason::NotAllowed,
                format!("headersSecret: {target} is not marked for this use; run `{fix}`"),
            );
            return None;
        }
        headers = secret.data();
    }
    Some(Source { url: spec.url.clone(), path: spec.path.clone(), headers })
}

/// None once the refresh is due.
fn until_refresh(planner: &Planner, application: &Object, interval: Duration) -> Option<Duration> {
    let age = planner.inputs.now.duration_since(planner.last_fetch.as_ref()?.0);
    // A fetch in the future means that the clock was set back, and would otherwise put the refresh off.
    if age.as_secs() < -60 {
        return None;
    }
    // Up to a tenth later, by UID, so that Applications made together do not fetch together.
    let share = u32::from_str_radix(&hash("", &application.uid())[..2], 16).unwrap_or_default();
    let interval = interval + interval / 2560 * share;
    interval.checked_sub(age.try_into().unwrap_or_default()).filter(|left| !left.is_zero())
}

/// After a restart a failure stands until the next result, rather than turning into `Fetching` and back.
fn stored_failure(planner: &Planner, application: &Object) -> Option<Problem> {
    let condition = planner.previous.condition(EXTERNAL_SECRET_READY)?;
    let reason =
        [Reason::FetchFailed, Reason::NotAllowed].into_iter().find(|reason| reason.to_string() == condition.reason)?;
    let current = condition.observed_generation == Some(application.generation());
    (current && !condition.message.starts_with("headersSecret"))
        .then(|| Problem { reason, message: condition.message.clone() })
}
