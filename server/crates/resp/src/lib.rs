//! The Redis wire protocol: request parser and reply encoder.

mod words;

pub use words::split_arguments;
