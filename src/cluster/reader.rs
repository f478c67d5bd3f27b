//! Gets a plan onto solid ground, by reading what it rests on and planning again.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};

use super::{Cluster, Query};
use crate::api::{Kind, Ref};
use crate::error::{Error, Result};
use crate::plan::{Inputs, Plan, View, plan};

const PARALLEL_READS: usize = 4;

/// A plan for which nothing was guessed: what no list shows has been read by name.
pub async fn informed(cluster: &Cluster, view: &mut View, inputs: &Inputs) -> Result<Plan> {
    loop {
        let plan = plan(view, inputs);
        let unknown: Vec<Ref> =
            plan.reads.iter().filter(|target| !view.objects.contains_key(target)).cloned().collect();
        if !read(cluster, view, &plan, &unknown).await? {
            return Ok(plan);
        }
    }
}

/// A plan that may be executed. If it has actions, everything behind them has just been read from the
/// server, so a stale list or watch can delay a write but never cause one.
pub async fn confirmed(cluster: &Cluster, view: &mut View, inputs: &Inputs) -> Result<Plan> {
    let mut fresh: BTreeSet<Ref> = BTreeSet::new();
    for _ in 0..50 {
        let plan = plan(view, inputs);
        let acts = !plan.actions.is_empty();
        let stale: BTreeSet<Ref> = match acts {
            true => {
                plan.reads.iter().chain(view.objects.keys()).filter(|target| !fresh.contains(target)).cloned().collect()
            }
            false => plan.reads.iter().filter(|target| !view.objects.contains_key(target)).cloned().collect(),
        };
        let stale = Vec::from_iter(stale);
        if read(cluster, view, &plan, &stale).await? {
            fresh.extend(stale);
        } else if !acts {
            return Ok(plan);
        } else {
            // Read last: if it is unchanged, the children were read while it stood as planned. That is what
            // tells a child being orphaned from one to take back.
            let application = cluster.read(&view.id.namespace, &view.id.to_ref()).await?;
            if application == view.application {
                return Ok(plan);
            }
            view.application = application;
            view.stateful_sets = None;
            fresh.clear();
        }
    }
    Err(Error::Message("the Application changes faster than it can be read".into()))
}

/// False if there was nothing to read.
async fn read(cluster: &Cluster, view: &mut View, plan: &Plan, targets: &[Ref]) -> Result<bool> {
    let namespace = &view.id.namespace;
    let lists = plan.reads_stateful_sets && view.stateful_sets.is_none();
    if lists {
        view.stateful_sets = Some(cluster.client.list(&Query::new(Kind::StatefulSet, namespace, String::new())).await?);
    }
    let objects: Vec<_> = stream::iter(targets)
        .map(|target| cluster.read(namespace, target))
        .buffered(PARALLEL_READS)
        .try_collect()
        .await?;
    view.objects.extend(targets.iter().cloned().zip(objects));
    Ok(lists || !targets.is_empty())
}
