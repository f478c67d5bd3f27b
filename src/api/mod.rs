//! The `Application` resource, and the vocabulary for the objects around it.

mod application;
mod hidden;
pub mod names;
mod object;
pub mod quantity;
mod status;

pub use application::*;
pub use hidden::Hidden;
pub use object::*;
pub use status::*;
