//! How a command is declared, found and called. The commands themselves are in `commands`.

mod args;
mod call;
mod context;
mod declaration;
mod error;
pub mod float;
mod key_spec;
mod leeway;
mod registry;
pub mod syntax;

pub use args::{Args, Word, integer, until_zero};
pub use call::{Call, KeptRequest};
pub use context::{Block, Condition, Context, Control, Errand, Finish, Job, Wait};
pub use declaration::{Category, Channels, Command, Docs, Family, Flags, Handler};
pub use error::{Error, Outcome};
pub use key_spec::{Extent, KeyFlags, KeySpec, Start};
pub use leeway::Leeway;
pub use registry::Registry;

/// What a file of commands needs.
pub mod prelude {
    pub use resp::{Progress, Reply};
    pub use store::{Entry, Key, Kind, Millis, Slot, Value};

    pub use super::declaration::flags::*;
    pub use super::key_spec::flags::*;
    pub use super::{
        Args, Block, Category, Command, Context, Control, Error, Family, KeySpec, Leeway, Outcome,
        Word, integer,
    };
    pub use crate::engine::{Change, Class};

    /// The flags of a command about a connection: allowed in any state of the data, but in no script.
    pub const ANY_TIME: super::Flags = NOSCRIPT.union(LOADING).union(STALE);

    /// The tips of a command that a cluster client sends to every node.
    pub const EVERY_NODE: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];
}
