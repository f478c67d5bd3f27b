//! The `Application` resource: its spec and its status.

mod application;
mod backup;
mod commands;
mod expose;
mod ledger;
mod rehearsal;
mod releases;
mod services;
mod status;

pub use application::*;
pub use backup::*;
pub use commands::*;
pub use expose::*;
pub use ledger::*;
pub use rehearsal::*;
pub use releases::*;
pub use services::*;
pub use status::*;
