//! `ringkv-server --check`: judges a configuration and this host, and changes nothing.

mod addresses;
mod host;

use std::fmt::{self, Display};
use std::path::Path;

use nix::unistd::{AccessFlags, access};

use crate::command::Registry;
use crate::config::{Config, Loaded};
use crate::persistence::Storage;
use crate::{acl, commands};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Grade {
    Fine,
    /// The server starts, and could do better.
    Advice,
    /// The server would not start.
    Error,
}

struct Finding {
    grade: Grade,
    fact: String,
    fix: Option<String>,
}

impl Finding {
    fn fine(fact: impl Display) -> Self {
        Self { grade: Grade::Fine, fact: fact.to_string(), fix: None }
    }

    fn advice(fact: impl Display, fix: impl Display) -> Self {
        Self { grade: Grade::Advice, fact: fact.to_string(), fix: Some(fix.to_string()) }
    }

    fn error(fact: impl Display, fix: impl Display) -> Self {
        Self { grade: Grade::Error, ..Self::advice(fact, fix) }
    }
}

pub struct Verdict(Vec<Finding>);

impl Verdict {
    pub fn would_start(&self) -> bool {
        self.count(Grade::Error) == 0
    }

    fn count(&self, grade: Grade) -> usize {
        self.0.iter().filter(|finding| finding.grade == grade).count()
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { grade, fact, fix } in &self.0 {
            let mark = match grade {
                Grade::Fine => "ok",
                Grade::Advice => "advice",
                Grade::Error => "ERROR",
            };
            writeln!(out, "{mark:8}{fact}")?;
            fix.iter().try_for_each(|fix| writeln!(out, "        fix: {fix}"))?;
        }
        write!(
            out,
            "\nErrors: {}. Advice: {}.",
            self.count(Grade::Error),
            self.count(Grade::Advice)
        )
    }
}

pub fn run(Loaded { config, no_effect, appendonly_is_set }: &Loaded) -> Verdict {
    let mut findings = vec![Finding::fine(match &config.file {
        Some(file) => format!("the directives of {} are valid", file.display()),
        None => "the directives are valid (no file was given)".into(),
    })];
    if !no_effect.is_empty() {
        findings
            .push(Finding::fine(format!("these have no effect here: {}", no_effect.join(", "))));
    }
    findings.extend(users(config).err());
    findings.extend(tls(config));
    let has_port = config.port != 0 || config.tls_port != 0;
    if (!has_port || config.bind.is_empty()) && config.unixsocket.is_none() {
        findings.push(Finding::error(
            "there is nowhere to listen",
            "set `port` and `bind`, or `unixsocket`",
        ));
    }
    findings.extend(addresses::examine(config));
    findings.extend(files(config, *appendonly_is_set));
    findings.extend(host::examine(config));
    Verdict(findings)
}

fn users(config: &Config) -> Result<(), Finding> {
    let registry = Registry::with_renames(commands::all(), &config.rename_command)
        .map_err(|error| Finding::error(error, "correct the `rename-command` line"))?;
    let aclfile = config.aclfile.as_ref().map(|path| config.dir.join(path));
    acl::load(&Config { aclfile, ..config.clone() }, registry)
        .map(drop)
        .map_err(|error| Finding::error(error, "correct the `user` lines or `aclfile`"))
}

fn tls(config: &Config) -> Option<Finding> {
    let mut config = config.clone();
    Some(match config.load_tls() {
        Err(problem) => Finding::error(problem.fault, problem.fix),
        Ok(()) => match &config.tls?.warning {
            Some(problem) => Finding::advice(&problem.fault, &problem.fix),
            None => Finding::fine("the TLS certificates and keys can be used"),
        },
    })
}

fn files(config: &Config, appendonly_is_set: bool) -> Vec<Finding> {
    let may_write = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
    let may_create = |path: &Path| path.parent().is_some_and(may_write);
    let fix = |name| format!("create its folder for the server's user, or change `{name}`");
    let mut findings = Vec::new();
    let finds_aof = || Storage::new(config).aof.holds_aof().unwrap_or(true);
    let keeps_data =
        !config.save.is_empty() || if appendonly_is_set { config.appendonly } else { finds_aof() };
    if keeps_data && !may_write(&config.dir) {
        let fact = format!("this user cannot save in {}", config.dir.display());
        findings.push(Finding::error(fact, "check as the server's user, or change `dir`"));
    }
    for (name, path, grade) in [
        ("logfile", &config.logfile, Grade::Error),
        ("unixsocket", &config.unixsocket, Grade::Error),
        ("pidfile", &config.pidfile, Grade::Advice),
    ] {
        let path = path.as_ref().map(|path| config.dir.join(path));
        if let Some(path) = path
            .filter(|it| if it.exists() { it.is_dir() || !may_write(it) } else { !may_create(it) })
        {
            let fact = format!("this user cannot write {}", path.display());
            findings.push(Finding { grade, ..Finding::advice(fact, fix(name)) });
        }
    }
    findings
}
