//! The values that all parts of the planner share. Nothing here imports another part.

mod binding;
mod fetch;
pub mod go_controller;
mod hash;
mod intent;
mod keys;
mod observed;
mod ownership;
pub mod pod;
mod problem;
pub mod shape;
mod view;
mod wait;

pub use binding::{Access, Binding, Holds, Mount, ServicePlan, StandIn, Tools};
pub use fetch::{Fetch, FetchReason, Fetched, Request, Source};
pub use hash::{derive, hash, hex, tag};
pub use intent::{Child, Dependency, Desired, Intent};
pub use keys::Keys;
pub use observed::Observed;
pub use ownership::Ownership;
pub use problem::{Impact, Problem};
pub use view::{Contest, Failure, Flags, Inputs, Search, Unavailable, View, WriteId};
pub use wait::Wait;
