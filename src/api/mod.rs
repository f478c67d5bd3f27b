//! The `Application` resource: its spec and its status.

mod application;
mod backup;
mod commands;
mod expose;
mod status;

pub use application::*;
pub use backup::*;
pub use commands::*;
pub use expose::*;
pub use status::*;
