//! The Redis wire protocol: request parser and reply encoder.
