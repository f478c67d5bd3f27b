//! The cluster as the features see it. Asking changes nothing, but each object that is asked for is
//! noted, so that the caller can read it afresh before it acts on the plan.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::{Failure, Inputs, Search, Unavailable, View, WriteId};
use crate::api::{ApplicationStatus, Record};
use crate::objects::{Kind, Object, Ref, Role, names};

/// What a plan rests on.
#[derive(Default)]
pub struct Reads {
    pub objects: BTreeSet<Ref>,
    pub searches: BTreeSet<Search>,
    pub data: bool,
}

pub struct Observed<'a> {
    /// The Application's name.
    pub name: &'a str,
    pub inputs: &'a Inputs,
    /// The stored status, with the records of later writes.
    pub status: ApplicationStatus,
    view: &'a View,
    leftovers: Vec<&'a Object>,
    reads: RefCell<Reads>,
}

impl<'a> Observed<'a> {
    pub fn new(view: &'a View, inputs: &'a Inputs) -> Self {
        let stored = view.application.as_ref().map(ApplicationStatus::of);
        let mut status = stored.unwrap_or_default();
        for (child, record) in &inputs.written {
            status.children.insert(child.to_string(), record.clone());
        }
        let mut observed = Self {
            name: &view.id.name,
            inputs,
            status,
            view,
            leftovers: Vec::new(),
            reads: RefCell::default(),
        };
        observed.leftovers = observed.find_leftovers();
        observed
    }

    pub fn into_reads(self) -> Reads {
        self.reads.into_inner()
    }

    pub fn namespace(&self) -> &'a str {
        &self.view.id.namespace
    }

    /// None once it is deleted.
    pub fn application(&self) -> Option<&'a Object> {
        self.view.application.as_ref()
    }

    /// The live object, whoever's it is. One that no list shows costs a request. A leftover counts
    /// as absent, because it is deleted before anything else is written.
    /// For a kind that may be hidden from us, use [`Self::find`] wherever absence decides something.
    pub fn read(&self, target: &Ref) -> Option<&'a Object> {
        self.reads.borrow_mut().objects.insert(target.clone());
        let live = self.view.get(target)?;
        let is_leftover = self.leftovers.iter().any(|it| std::ptr::eq(*it, live));
        let will_be_deleted = is_leftover && self.failure(target).is_none();
        (!will_be_deleted).then_some(live)
    }

    /// The object if a list has shown it, or it was read for another reason. It costs no request.
    pub fn known(&self, target: &Ref) -> Option<&'a Object> {
        self.view.get(target)
    }

    /// [`Self::known`], if the Application controls it.
    pub fn own(&self, target: &Ref) -> Option<&'a Object> {
        self.known(target).filter(|live| self.owns(live))
    }

    /// Every known object but the Application, in the order for deleting them.
    pub fn all_known(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        self.view.objects.values().flatten()
    }

    /// It costs a list, and finds nothing until that has been made.
    pub fn search(&self, search: Search) -> &'a [Object] {
        let found = self.view.found.get(&search);
        self.reads.borrow_mut().searches.insert(search);
        found.map_or(&[], Vec::as_slice)
    }

    /// Has the children that hold data listed afresh before the plan is acted on, so that
    /// [`Self::all_known`] lacks none of them.
    pub fn list_data(&self) {
        self.reads.borrow_mut().data = true;
    }

    /// What the status remembers of our last write to a child.
    pub fn record(&self, child: &Ref) -> Option<&Record> {
        let record = self.status.children.get(&child.to_string())?;
        (!record.is_placeholder()).then_some(record)
    }

    /// Why the objects of a kind could not be read, if they could not.
    pub fn unavailable(&self, kind: Kind) -> Option<&'a Unavailable> {
        self.view.unavailable.get(&kind)
    }

    /// Why a write to the object has just failed. It is not tried again in this plan.
    pub fn failure(&self, target: &Ref) -> Option<&'a Failure> {
        let target = target.clone();
        self.inputs.failed.get(&WriteId { target, edit: None })
    }

    /// The same for the edit with this reason.
    pub fn edit_failure(&self, target: &Ref, reason: &'static str) -> Option<&'a Failure> {
        let (target, edit) = (target.clone(), Some(reason));
        self.inputs.failed.get(&WriteId { target, edit })
    }

    /// Our children that have this role.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Object> {
        let own = self
            .all_known()
            .filter(|it| self.owns(it) && !it.is_deleting());
        own.filter(move |child| child.has_role(role))
    }

    /// The Jobs of one of our CronJobs, also those that were made from it by hand, oldest first.
    /// Those of a scheduled job are in no list, so they cost a search.
    pub fn runs_of(&self, cron_job: &Object) -> Vec<&'a Object> {
        let mut runs: Vec<&Object> = if cron_job.has_role(Role::Backup) {
            self.all_known().filter(|it| it.kind == Kind::Job).collect()
        } else {
            let selector = format!("{}={}", names::PART_OF, self.name);
            self.search(Search::Jobs(selector)).iter().collect()
        };
        runs.retain(|run| run.is_controlled_by(cron_job) && !run.is_deleting());
        runs.sort_by_key(|run| run.created());
        runs
    }

    /// [`Self::known`], or else what a search has found under that name.
    pub fn known_or_found(&self, target: &Ref) -> Option<&'a Object> {
        let is_it = |it: &&Object| it.kind == target.kind && it.name() == target.name;
        let found = self.all_found().into_iter().find(is_it);
        found.or_else(|| self.known(target))
    }

    /// What the searches so far have found, of those whose answers are fresh enough to act on.
    pub(super) fn all_found(&self) -> Vec<&'a Object> {
        let reads = self.reads.borrow();
        let searches = reads.searches.iter().filter(|it| !it.only_explains());
        let answers = searches.filter_map(|it| self.view.found.get(it));
        answers.flatten().collect()
    }

    /// How long ago that was. Zero for a time that is not known, or that another clock puts in
    /// the future.
    pub fn age(&self, time: Option<Timestamp>) -> Duration {
        let age = time.map(|time| self.inputs.now.duration_since(time));
        age.and_then(|age| age.try_into().ok()).unwrap_or_default()
    }

    pub fn owns(&self, object: &Object) -> bool {
        self.application()
            .is_some_and(|application| object.is_controlled_by(application))
    }

    /// Our two labels and no owner: a claim, or what `--cascade=orphan` leaves.
    pub fn is_labelled_orphan(&self, object: &Object) -> bool {
        object.owners().is_empty() && object.family() == Some(self.name)
    }

    /// The children of an Application of this name that no longer exists, as far as they can be
    /// deleted now.
    pub fn leftovers(&self) -> &[&'a Object] {
        &self.leftovers
    }

    fn find_leftovers(&self) -> Vec<&'a Object> {
        let leftovers = self.all_known().filter(|object| {
            object.controlling_application() == Some(self.name)
                && !self.owns(object)
                && !object.is_deleting()
                && !object.holds_data()
        });
        // Workloads come first. If one has to stay, so does what it uses.
        self.up_to_first_failure(leftovers)
    }

    /// The objects up to and including the first one whose write has just failed.
    pub fn up_to_first_failure(
        &self,
        objects: impl Iterator<Item = &'a Object>,
    ) -> Vec<&'a Object> {
        let mut taken = Vec::new();
        for object in objects {
            taken.push(object);
            if self.failure(&object.to_ref()).is_some() {
                break;
            }
        }
        taken
    }
}
