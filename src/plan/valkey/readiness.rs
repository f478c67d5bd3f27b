//! How Valkey stands.

use crate::api::Reason;
use crate::objects::{Kind, Rollout, names};
use crate::plan::diagnosis::KnownCause;
use crate::plan::diagnosis::progress::{self, Pods, Readiness};
use crate::plan::model::{Impact, Observed, Problem, pod};

const SERVERS: Pods = Pods {
    noun: "Valkey servers",
    good_state: "ready",
    good: |rollout| rollout.ready,
    known_causes: KNOWN_CAUSES,
};

/// What the server and its readiness probe print. The first that matches is shown.
const KNOWN_CAUSES: &[KnownCause] = &[
    KnownCause {
        printed: "No space left on device",
        shown: "No space left on device; raise spec.valkey.disksize",
    },
    KnownCause {
        printed: "FATAL CONFIG FILE ERROR",
        shown: "Valkey refuses a setting; correct spec.valkey.parameters",
    },
    KnownCause {
        printed: "Module Configuration detected",
        shown: "Valkey refuses a setting; correct spec.valkey.parameters",
    },
    KnownCause {
        printed: "Can't handle RDB format version",
        shown: "the data is from a later version; set spec.valkey.image back",
    },
    KnownCause {
        printed: "valkey-server: not found",
        shown: "the image has no valkey-server; correct spec.valkey.image",
    },
    KnownCause {
        printed: "MISCONF",
        shown: "it cannot write to its volume; raise spec.valkey.disksize if that is full",
    },
    KnownCause {
        printed: "Permission denied",
        shown: "Permission denied; the volume has to be writable for the pod's user",
    },
    KnownCause {
        printed: "LOADING",
        shown: "it is loading its data",
    },
];

pub fn is_ready(observed: &Observed) -> bool {
    let server = observed.own(&names::valkey(observed.name, Kind::StatefulSet));
    server
        .map(Rollout::of)
        .is_some_and(|it| it.ready > 0 && it.is_up_to_date())
}

pub fn readiness(observed: &Observed) -> Readiness {
    let server = observed.own(&names::valkey(observed.name, Kind::StatefulSet));
    let selector = pod::role_selector(observed.name, names::VALKEY_ROLE);
    let Some(lag) = progress::lag(observed, server, selector, &SERVERS) else {
        return Readiness::default();
    };
    let impact = if lag.cause.is_some() {
        Impact::DatabaseDown
    } else {
        Impact::Wait
    };
    Readiness {
        problem: Some(Problem::valkey(Reason::Progressing, lag.message()).with_impact(impact)),
        look_again: lag.look_again,
    }
}
