//! The server's settings, in the syntax of redis.conf.
//!
//! `table` declares each directive once. [`Config`], the file loader, `CONFIG GET`,
//! `CONFIG SET` and the tables in the manual all derive from it.

mod command_line;
mod cpu_list;
mod directive;
mod forms;
mod load;
mod quote;
mod rewrite;
mod runtime;
mod syntax;
mod table;
mod tls;
mod values;

#[cfg(test)]
mod tests;

pub use command_line::from_command_line;
pub use cpu_list::CpuList;
pub use directive::is_sensitive;
pub use load::{LoadError, Loaded};
pub use quote::quote;
pub use rewrite::Rewritten;
pub use runtime::SetError;
pub use syntax::EventClasses;
pub use table::Config;
pub use values::*;

/// The version of Redis whose behaviour ringkv has.
pub const REDIS_VERSION: &str = "8.8.0";
