//! Gets a plan onto solid ground, by reading what it rests on and planning again.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

use super::guard::plan;
use crate::cluster::{Cluster, Query};
use crate::error::{Error, Result};
use crate::objects::{AppId, Kind, Object, Ref, Verb};
use crate::plan::{Inputs, Plan, Search, Unavailable, View};

/// Enough to read a usual app with its database in one round trip.
const PARALLEL_READS: usize = 10;
const MOST_ROUNDS: usize = 50;

/// Whether a sync has tried to write yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    First,
    Later,
}

/// How what was read compares with what the plan saw.
#[derive(PartialEq)]
enum Found {
    AsPlanned,
    Different,
}

/// One Application and its children, as cached.
pub async fn cached_view(cluster: &Cluster, id: &AppId) -> Result<View> {
    let mut view = View::empty(id.clone());
    for (member, object) in cluster.members(id).await? {
        view.put(member, object);
    }
    Ok(view)
}

/// A plan that may be shown. What no list shows has been read by name, and the rest is as cached.
pub async fn plan_without_guesses(
    cluster: &Cluster,
    view: &mut View,
    inputs: &Inputs,
) -> Result<Plan> {
    loop {
        let plan = plan(view, inputs);
        let guessed = guessed(&plan, view);
        if read_into_view(cluster, view, &plan, &guessed).await? == Found::AsPlanned {
            return Ok(plan);
        }
    }
}

/// A plan that may be executed. If it has actions, everything behind them has just been read from
/// the server, so a stale list or watch can delay a write but never cause one. The exception is in
/// [`left_to_the_create`].
pub async fn plan_with_fresh_reads(
    cluster: &Cluster,
    view: &mut View,
    inputs: &Inputs,
    attempt: Attempt,
) -> Result<Plan> {
    // The read still checks this guess. If it holds, the first plan need not be made again.
    for kind in cluster.not_served.borrow().iter() {
        if view.objects.keys().all(|target| target.kind != *kind) {
            view.unavailable.insert(*kind, Unavailable::NotServed);
        }
    }
    let mut fresh: BTreeSet<Ref> = BTreeSet::new();
    for _ in 0..MOST_ROUNDS {
        let plan = plan(view, inputs);
        let mut to_read = if plan.actions.is_empty() {
            guessed(&plan, view)
        } else {
            not_yet_fresh(&plan, view, &fresh)
        };
        if attempt == Attempt::First && is_brand_new(view) {
            for target in left_to_the_create(&plan) {
                to_read.remove(target);
            }
        }
        let found = read_into_view(cluster, view, &plan, &to_read).await?;
        fresh.extend(to_read);
        if found == Found::Different {
            continue;
        }
        if plan.actions.is_empty() {
            // This plan's status is the one to be stored, so now it is worth explaining.
            if search_for_causes(cluster, view, &plan).await == Found::Different {
                continue;
            }
            return Ok(plan);
        }

        if plan.lists_data && add_unseen_data(cluster, view).await? == Found::Different {
            continue;
        }

        // The Application is read last: if it is unchanged, the children were read while it stood
        // as planned. That is what tells a child being orphaned from one to take back.
        let application = cluster.read(&view.id.namespace, &view.id.to_ref()).await?;
        if application == view.application {
            return Ok(plan);
        }
        view.application = application;
        view.found.clear();
        fresh.clear();
    }
    Err(Error::Message(
        "the Application changes faster than it can be read".into(),
    ))
}

/// The objects that the plan took to be absent only because the view says nothing of them.
fn guessed(plan: &Plan, view: &View) -> BTreeSet<Ref> {
    plan.reads
        .iter()
        .filter(|target| !view.objects.contains_key(target))
        .cloned()
        .collect()
}

fn not_yet_fresh(plan: &Plan, view: &View, fresh: &BTreeSet<Ref>) -> BTreeSet<Ref> {
    let behind_the_plan = plan.reads.iter().chain(view.objects.keys());
    behind_the_plan
        .filter(|target| !fresh.contains(target))
        .cloned()
        .collect()
}

/// Whether nobody has edited the Application or reported on it, and nothing that could be a child
/// of it is known. The Go controller edited those that it gave a database.
fn is_brand_new(view: &View) -> bool {
    let is_untouched = |app: &Object| app.generation() == 1 && !app.was_ever_observed();
    let is_a_reference =
        |object: &Object| object.kind.holds_settings() && object.family().is_none();
    view.application.as_ref().is_some_and(is_untouched)
        && view.objects.values().flatten().all(is_a_reference)
}

/// The new children whose names need no read. If one is taken, its create is answered with a 409,
/// and the next attempt reads everything.
///
/// A StatefulSet is read, since one that is not ours has to stop the writes that come before it.
/// So is an optional kind, which the cluster may not serve.
fn left_to_the_create(plan: &Plan) -> impl Iterator<Item = &Ref> {
    let creates = plan.actions.iter().filter(|it| it.verb == Verb::Create);
    creates
        .map(|action| &action.target)
        .filter(|target| target.kind != Kind::StatefulSet && !target.kind.is_listed_when_used())
}

/// Reads `targets`, and makes the searches that the plan's actions rest on.
async fn read_into_view(
    cluster: &Cluster,
    view: &mut View,
    plan: &Plan,
    targets: &BTreeSet<Ref>,
) -> Result<Found> {
    let namespace = &view.id.namespace.clone();
    let mut found = Found::AsPlanned;
    for search in &plan.searches {
        if !search.only_explains() && !view.found.contains_key(search) {
            let objects = list(cluster, namespace, search).await?;
            view.found.insert(search.clone(), objects);
            found = Found::Different;
        }
    }
    let reads = stream::iter(targets).map(|target| cluster.read(namespace, target));
    let replies: Vec<_> = reads.buffered(PARALLEL_READS).collect().await;
    for (target, reply) in targets.iter().zip(replies) {
        let (object, unavailable) = match reply {
            Ok(object) => (object, None),
            Err(error) => (
                None,
                Some(why_unavailable(cluster, target.kind, error).await?),
            ),
        };
        if view.get(target) != object.as_ref()
            || view.unavailable.get(&target.kind) != unavailable.as_ref()
        {
            found = Found::Different;
        }
        view.put(target.clone(), object);
        if unavailable == Some(Unavailable::NotServed) {
            cluster.not_served.borrow_mut().insert(target.kind);
        } else {
            cluster.not_served.borrow_mut().remove(&target.kind);
        }
        match unavailable {
            Some(cause) => view.unavailable.insert(target.kind, cause),
            None => view.unavailable.remove(&target.kind),
        };
    }
    Ok(found)
}

/// Lists the children that hold data, and adds those that are newer than the cache.
async fn add_unseen_data(cluster: &Cluster, view: &mut View) -> Result<Found> {
    let AppId { namespace, name } = view.id.clone();
    let mut found = Found::AsPlanned;
    for kind in Kind::all().filter(|kind| kind.holds_data()) {
        let query = Query::children(kind, &namespace, &name);
        let listed = match cluster.client.list(&query).await {
            Ok(listed) => listed,
            Err(error) => {
                why_unavailable(cluster, kind, error).await?;
                continue;
            }
        };
        for object in listed {
            if view.get(&object.to_ref()).is_none() {
                view.put(object.to_ref(), Some(object));
                found = Found::Different;
            }
        }
    }
    Ok(found)
}

/// A kind that is listed only when used may be missing or forbidden, and the rest of the plan goes
/// on without it. Any other error ends the sync.
async fn why_unavailable(cluster: &Cluster, kind: Kind, error: Error) -> Result<Unavailable> {
    if !kind.is_listed_when_used() || !error.hides_a_kind() {
        return Err(error);
    }
    Ok(match error {
        // The server checks permissions first, also for a kind that it has never heard of.
        Error::Forbidden(_) if cluster.client.may_serve(kind).await => {
            Unavailable::Forbidden(error.to_string())
        }
        _ => Unavailable::NotServed,
    })
}

/// Makes the searches that say why pods are not ready. One that fails finds nothing, and the status
/// only says less.
async fn search_for_causes(cluster: &Cluster, view: &mut View, plan: &Plan) -> Found {
    let mut found = Found::AsPlanned;
    for search in &plan.searches {
        if view.found.contains_key(search) {
            continue;
        }
        let objects = list(cluster, &view.id.namespace, search).await;
        let objects = objects.unwrap_or_else(|error| {
            tracing::debug!(application = %view.id, "cannot look for a cause: {error}");
            Vec::new()
        });
        if !objects.is_empty() {
            found = Found::Different;
        }
        view.found.insert(search.clone(), objects);
    }
    found
}

async fn list(cluster: &Cluster, namespace: &str, search: &Search) -> Result<Vec<Object>> {
    let query = match search {
        Search::StatefulSets => Query::new(Kind::StatefulSet, namespace, String::new()),
        Search::Jobs(selector) => Query::new(Kind::Job, namespace, selector.clone()),
        Search::Pods(selector) | Search::PodsToActOn(selector) => {
            Query::new(Kind::Pod, namespace, selector.clone())
        }
        Search::Warnings(Ref { kind, name }) => {
            let mut query = Query::warnings(namespace);
            query.fields += &format!(",involvedObject.kind={kind},involvedObject.name={name}");
            query
        }
    };
    cluster.client.list(&query).await
}
