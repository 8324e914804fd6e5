//! An error reply. The texts are protocol, and match Redis'.

use std::borrow::Cow;

use super::until_zero;
use crate::config::Config;

/// What a handler returns. After an error, anything that it had replied is taken back.
pub type Outcome<T = ()> = Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

impl Error {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_AN_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_A_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DATABASE: Self = Self::new("ERR DB index is out of range");
    pub const STRING_TOO_LONG: Self =
        Self::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    pub const STALE: Self = Self::new(
        "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
    );
    pub const LOADING: Self = Self::new("LOADING Redis is loading the dataset in memory");
    pub const OUT_OF_MEMORY: Self =
        Self::new("OOM command not allowed when used memory > 'maxmemory'.");
    /// No client sees this: see [`super::Leeway::allow`].
    pub const TAKES_LONG: Self = Self::new("ELSEWHERE");

    /// `text` begins with the error code.
    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// An error that quotes a client's bytes. As in Redis, a zero byte ends the quotation, and
    /// line breaks at the very end are dropped.
    pub fn quoting(before: &str, quoted: &[u8], after: &str) -> Self {
        let quoted = until_zero(quoted);
        let mut text = [before.as_bytes(), quoted, after.as_bytes()].concat();
        while text.pop_if(|byte| b"\r\n".contains(byte)).is_some() {}
        text.into()
    }

    /// Refuses `what` in cluster mode.
    pub fn unless_standalone(config: &Config, what: &str) -> Outcome {
        if config.cluster_enabled {
            Err(format!("ERR {what} not allowed in cluster mode").into())
        } else {
            Ok(())
        }
    }

    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }

    /// A script's error may lack one, and then counts as ERR.
    pub fn code(&self) -> &[u8] {
        let end = self.0.iter().take(32).position(|&byte| byte == b' ');
        end.map_or(b"ERR", |end| &self.0[..end])
    }
}

impl From<Vec<u8>> for Error {
    fn from(text: Vec<u8>) -> Self {
        Self(text.into())
    }
}

impl From<String> for Error {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<store::WrongType> for Error {
    fn from(_: store::WrongType) -> Self {
        Self::WRONG_TYPE
    }
}
