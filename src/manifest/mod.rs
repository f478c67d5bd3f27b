//! Reading and checking users' files. No message from here quotes a value.

mod files;
mod place;
mod schema;
mod settings;
mod sources;
mod suggest;
mod written;
mod yaml;

pub use files::{Files, Reading, read};
pub use place::Placed;
pub use settings::Settings;
pub use sources::Depth;
