//! The Kubernetes objects around an Application, and what is known about each kind.

mod assigned;
pub mod backup_file;
pub mod cloudnativepg;
mod field_path;
mod hidden;
mod id;
mod json;
mod kind;
pub mod names;
mod object;
pub mod quantity;
mod role;
mod route;
mod summary;
mod verb;
mod views;

pub use field_path::FieldPath;
pub use hidden::Hidden;
pub use id::{AppId, Ref};
pub use json::{entries, includes, items, remove, set};
pub use kind::{Kind, Listing, Rewrite};
pub use object::{Data, Object};
pub use role::Role;
pub use route::{CHALLENGES, Route};
pub use verb::Verb;
pub use views::{Claim, JobFailure, JobState, PodState, Rollout, Warning};
