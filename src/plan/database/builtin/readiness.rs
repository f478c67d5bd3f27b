//! How the built-in database's instances stand.

use crate::api::{DatabaseStatus, Reason};
use crate::objects::{PodState, Rollout, names};
use crate::plan::database::DatabaseState;
use crate::plan::diagnosis::KnownCause;
use crate::plan::diagnosis::progress::{self, Lag, Pods, Readiness};
use crate::plan::model::{Impact, Observed, Problem};

const INSTANCES: Pods = Pods {
    noun: "database instances",
    good_state: "ready",
    good: |rollout| rollout.ready,
    known_causes: KNOWN_CAUSES,
};

/// What PostgreSQL, the scripts and the readiness probe print. The first that matches is shown.
const KNOWN_CAUSES: &[KnownCause] = &[
    KnownCause {
        printed: "No space left on device",
        shown: "No space left on device; raise disksize",
    },
    KnownCause {
        printed: "the data on the volume",
        shown: "its data is gone, and it makes no empty database until the app is stopped",
    },
    KnownCause {
        printed: "the data is PostgreSQL",
        shown: "the data is from another major version; set image back",
    },
    KnownCause {
        printed: "use a Debian-based PostgreSQL image",
        shown: "the image lacks what the scripts need; use a Debian-based PostgreSQL image",
    },
    KnownCause {
        printed: "set runAsUser in podSecurityContext",
        shown: "it runs as the wrong user; set runAsUser in podSecurityContext",
    },
    KnownCause {
        printed: "cannot create the extension",
        shown: "an extension cannot be created; use an image that has it, or remove it",
    },
    KnownCause {
        printed: "cannot hand the database over",
        shown: "the database cannot be handed over to the login; see the pod's log",
    },
    KnownCause {
        printed: "the collation version has changed",
        shown: "the image sorts text otherwise than the one that built the indexes, so queries may miss rows; \
                set image back, or run REINDEX DATABASE and then ALTER DATABASE ... REFRESH COLLATION VERSION (docs/database.md)",
    },
    KnownCause {
        printed: "Permission denied",
        shown: "Permission denied; the volume has to be writable for the pod's user",
    },
    refused_setting("contains errors"),
    refused_setting("parameter \""),
    refused_setting("could not access file"),
    refused_setting("shared memory"),
    KnownCause {
        printed: "not following the primary",
        shown: "it keeps data that the primary lacks (docs/replication.md)",
    },
    KnownCause {
        printed: "cannot stream from the primary",
        shown: "it cannot stream from the primary (docs/replication.md)",
    },
    KnownCause {
        printed: "waiting for the primary",
        shown: "it waits for the primary, to clone it",
    },
];

const fn refused_setting(printed: &'static str) -> KnownCause {
    KnownCause {
        printed,
        shown: "PostgreSQL refuses a setting; correct or override it in parameters",
    }
}

pub fn state(observed: &Observed) -> DatabaseState {
    let stateful_set = observed.own(&names::stateful_set(observed.name));
    let rollout = stateful_set.map(Rollout::of).unwrap_or_default();
    let readiness = if stateful_set.is_some() && rollout.wanted == 0 {
        let message = "clustersize is 0; the data is kept";
        Readiness {
            problem: Some(Problem::database(Reason::Stopped, message)),
            look_again: None,
        }
    } else {
        let selector = format!("{}={}", names::DATABASE_POD, observed.name);
        let lag = progress::lag(observed, stateful_set, selector, &INSTANCES);
        lag.map(|lag| readiness(observed.name, &rollout, &lag))
            .unwrap_or_default()
    };
    DatabaseState {
        counts: DatabaseStatus {
            replicas: rollout.existing,
            ready_replicas: rollout.ready,
            ..DatabaseStatus::default()
        },
        readiness,
        description: String::new(),
    }
}

/// With the present template. A standby that is not ready does not matter.
pub fn is_primary_ready(observed: &Observed) -> bool {
    let Some(stateful_set) = observed.own(&names::stateful_set(observed.name)) else {
        return false;
    };
    let rollout = Rollout::of(stateful_set);
    if rollout.ready == 0 || rollout.wanted == 0 || !rollout.is_up_to_date() {
        return false;
    }
    rollout.ready >= rollout.wanted || {
        let primary = observed.read(&names::database_pod(observed.name, 0));
        primary.is_some_and(|pod| PodState::of(pod).is_ready())
    }
}

fn readiness(app: &str, rollout: &Rollout, lag: &Lag) -> Readiness {
    let primary = names::database_pod(app, 0).name;
    let impact = match &lag.cause {
        None => Impact::Wait,
        Some(cause) if rollout.ready == 0 || cause.pod.as_ref() == Some(&primary) => {
            Impact::DatabaseDown
        }
        Some(_) => Impact::PodFails,
    };
    let problem = Problem::database(Reason::Progressing, lag.message());
    Readiness {
        problem: Some(problem.with_impact(impact)),
        look_again: lag.look_again,
    }
}
