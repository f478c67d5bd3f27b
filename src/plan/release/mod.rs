//! A release: stop, restore, rehearse, back up, migrate and roll, as one state machine.
//!
//! It is planned in four steps, and each uses only those before it:
//!
//! 1. [`Standing`] gathers the facts: about the data, the migration and the history.
//! 2. [`Standing::holds`] says what the database must not change under what is running. The
//!    services are then planned, and give their bindings.
//! 3. [`phase()`] names the one thing that the release is doing or waiting for.
//! 4. All else follows from the phase by `match`: [`pods`], and the Jobs and conditions of [`act`].

mod act;
mod attempt;
mod backups;
mod data;
mod files;
mod filling;
mod history;
mod keys;
pub mod logins;
mod migrating;
mod migration_job;
mod phase;
mod rehearsing;
pub mod rollback;
mod schema;
mod standing;
mod version;

pub use act::act;
pub use history::Summary;
pub use phase::{Means, Phase, phase, pods};
pub use standing::Standing;
