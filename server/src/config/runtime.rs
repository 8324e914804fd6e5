//! `CONFIG GET` and `CONFIG SET`.

use std::fmt::Display;
use std::io;
use std::net::IpAddr;

use super::Config;
use super::directive::{Directive, Flags};

/// Why `CONFIG SET` changed nothing. It displays as the reply, without the leading `-`.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetError(String);

impl SetError {
    /// The directive `name` could not take its new value.
    pub fn failed(name: &str, reason: impl Display) -> Self {
        Self::one_line(format!(
            "ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}"
        ))
    }

    fn unknown(name: &str) -> Self {
        Self::one_line(format!(
            "ERR Unknown option or number of arguments for CONFIG SET - '{name}'"
        ))
    }

    fn one_line(reply: String) -> Self {
        Self(reply.replace(['\r', '\n'], " "))
    }
}

impl Config {
    /// Where connections to other servers come from.
    pub fn source_address(&self) -> io::Result<Option<IpAddr>> {
        let text =
            Some(String::from_utf8_lossy(&self.bind_source_addr)).filter(|text| !text.is_empty());
        text.map(|text| {
            text.parse().or(Err(io::Error::other("`bind-source-addr` is not an IP address")))
        })
        .transpose()
    }

    /// The directives that any of `patterns` names or matches, with their values.
    /// As in Redis, a plain name comes back in the client's own letter case.
    pub fn get<'a>(&self, patterns: &[&'a [u8]]) -> Vec<(&'a str, Vec<u8>)> {
        let found = |(directive, name): (&Directive, &'static str)| {
            let shown = patterns.iter().find_map(|&pattern| {
                if pattern.eq_ignore_ascii_case(name.as_bytes()) {
                    return str::from_utf8(pattern).ok();
                }
                let matched = !directive.flags.contains(Flags::HIDDEN)
                    && store::glob::matches_ignoring_case(pattern, name.as_bytes())
                    && pattern.iter().any(|byte| b"*?[".contains(byte));
                matched.then_some(name)
            })?;
            Some((shown, directive.field.print(self)))
        };
        Directive::all_names()
            .filter(|(directive, _)| !directive.flags.contains(Flags::FILE_ONLY))
            .filter_map(found)
            .collect()
    }

    /// A copy with all the `(name, value)` pairs set. Applying it is the caller's job.
    pub fn with(
        &self,
        pairs: &[(&[u8], &[u8])],
        may_set_protected: bool,
    ) -> Result<Self, SetError> {
        let targets = settable(pairs, may_set_protected)?;
        let mut changed = self.clone();
        for ((directive, name), (_, value)) in targets.iter().zip(pairs) {
            let outcome = directive.field.update(&mut changed, value);
            outcome.map_err(|reason| SetError::failed(name, reason))?;
        }
        for (directive, name) in &targets {
            let outcome = directive.verify(&changed);
            outcome.map_err(|reason| SetError::failed(name, reason))?;
        }
        // Even a path that is set to what it was, which is how a certificate is renewed.
        if let Some((_, name)) = targets.iter().find(|(_, name)| name.starts_with("tls-")) {
            changed.load_tls().map_err(|problem| {
                tracing::warn!("TLS stays as it was: {problem}");
                SetError::failed(name, "Unable to update TLS configuration. Check server logs.")
            })?;
        }
        for (directive, name) in targets {
            let differs = directive.field.print(self) != directive.field.print(&changed);
            if differs && let Some(reason) = directive.why_no_effect(&changed) {
                tracing::info!("CONFIG SET {name} has no effect: {reason}");
            }
        }
        Ok(changed)
    }
}

/// Looks up every name before any value is judged, which is the order of Redis' errors.
fn settable(
    pairs: &[(&[u8], &[u8])],
    may_set_protected: bool,
) -> Result<Vec<(&'static Directive, &'static str)>, SetError> {
    let mut targets = Vec::new();
    for (typed, _) in pairs {
        let shown = String::from_utf8_lossy(typed);
        let (directive, name) = Directive::find(typed)
            .filter(|(directive, _)| !directive.flags.contains(Flags::FILE_ONLY))
            .ok_or_else(|| SetError::unknown(&shown))?;
        if directive.flags.contains(Flags::IMMUTABLE) {
            return Err(SetError::failed(&shown, "can't set immutable config"));
        }
        if directive.flags.contains(Flags::PROTECTED) && !may_set_protected {
            return Err(SetError::failed(&shown, "can't set protected config"));
        }
        if targets.iter().any(|&(_, earlier)| earlier == name) {
            return Err(SetError::failed(&shown, "duplicate parameter"));
        }
        targets.push((directive, name));
    }
    Ok(targets)
}
