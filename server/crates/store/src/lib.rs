//! The keyspace, its expiry and its value types.

pub mod glob;
