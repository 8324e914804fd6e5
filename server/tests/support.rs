//! What the tests share.

use testkit::Launch;

pub fn ringkv() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_ringkv-server"))
}
