//! Runs one unit against a fresh server, in a private copy of the suite.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testkit::Launch;
use testkit::cluster::form;

use super::Options;

const HOOKS: &str = include_str!("../../suite/hooks.tcl");
/// Units whose first blocks are marked as needing a server of their own, but need only a fresh one.
const OPENED: [(&str, usize); 9] = [
    ("acl", 1),
    ("acl-v2", 1),
    ("auth", 1),
    ("client-eviction", 1),
    ("maxmemory", usize::MAX),
    ("memefficiency", 1),
    ("obuf-limits", 1),
    ("pubsubshard", 1),
    ("type/hash-field-expire", 3),
];
/// Likewise, a block that is known by the directive which it sets.
const OPENED_BY_DIRECTIVE: (&str, &str) = ("other", "cluster-compatibility-sample-ratio");
/// Enough for the longest test on an unoptimised build.
const SECONDS_WITHOUT_PROGRESS: &str = "300";

#[derive(Default)]
pub struct Outcome {
    pub passed: usize,
    pub failures: Vec<String>,
    /// For each test or block that was left out, the position of the pattern that named it.
    pub listed: Vec<usize>,
}

pub fn run(options: &Options, unit: &str, patterns: &[&str], launch: &Launch) -> Result<Outcome> {
    let copy = tempfile::Builder::new().prefix("ringkv-suite-").tempdir()?;
    prepare(&options.suite, copy.path(), unit, patterns)?;
    let launch =
        launch.clone().args(["--enable-debug-command", "yes", "--enable-protected-configs", "yes"]);
    let mut server = match options.cluster {
        true => form(&[&launch], &[]).remove(0).server,
        false => launch.try_start()?,
    };
    let output = Command::new("tclsh")
        .arg("tests/test_helper.tcl")
        .args(["--host", "127.0.0.1", "--port", &server.port().to_string()])
        .args(["--single", &format!("unit/{unit}"), "--timeout", SECONDS_WITHOUT_PROGRESS])
        .args(["--durable", "--ignore-encoding", "--ignore-digest", "--tags", "-slow"])
        .args(options.only.iter().flat_map(|test| ["--only", test]))
        .args(options.cluster.then_some("--cluster-mode"))
        .env_remove("TERM")
        .current_dir(copy.path())
        .output()
        .context("the suite needs tclsh")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut outcome = read(&text);
    if !output.status.success() && outcome.failures.is_empty() {
        outcome.failures.push(format!("{text}{}", String::from_utf8_lossy(&output.stderr)));
    }
    if let Some(status) = server.exit_status() {
        outcome.failures.push(format!("the server ended with {status}:\n{}", server.log()));
    }
    Ok(outcome)
}

fn prepare(suite: &Path, copy: &Path, unit: &str, patterns: &[&str]) -> Result<()> {
    let copied = Command::new("cp").arg("-r").arg(suite.join("tests")).arg(copy).status()?;
    ensure!(copied.success(), "cannot copy {}", suite.display());
    let edit = |file: &str, change: &dyn Fn(String) -> String| -> Result<()> {
        let path = copy.join("tests").join(file);
        let text = fs::read_to_string(&path).with_context(|| format!("no {file} in the suite"))?;
        Ok(fs::write(path, change(text))?)
    };
    edit("support/util.tcl", &|text| text + "\n" + HOOKS)?;
    if let Some(&(_, blocks)) = OPENED.iter().find(|(name, _)| *name == unit) {
        edit(&format!("unit/{unit}.tcl"), &|text| text.replacen("external:skip", "", blocks))?;
    }
    if let (name, directive) = OPENED_BY_DIRECTIVE
        && name == unit
    {
        let open = |line: &str| {
            if line.contains(directive) { line.replace("external:skip", "") } else { line.into() }
        };
        edit(&format!("unit/{unit}.tcl"), &|text| text.split_inclusive('\n').map(open).collect())?;
    }
    Ok(fs::write(copy.join("listed.txt"), patterns.join("\n"))?)
}

/// The suite prints `[status]: text`, where the text of a failure goes on over further lines.
fn read(text: &str) -> Outcome {
    let mut outcome = Outcome::default();
    let mut is_in_failure = false;
    for line in text.lines().take_while(|line| line.trim() != "The End") {
        match line.strip_prefix('[').and_then(|rest| rest.split_once("]: ")) {
            Some((status, rest)) => {
                is_in_failure = matches!(status, "err" | "exception" | "TIMEOUT");
                match status {
                    "ok" => outcome.passed += 1,
                    "listed" => outcome.listed.extend(rest.parse::<usize>()),
                    _ if is_in_failure => outcome.failures.push(rest.to_owned()),
                    _ => {}
                }
            }
            None => {
                if let Some(failure) = outcome.failures.last_mut().filter(|_| is_in_failure) {
                    failure.extend(["\n", line]);
                }
            }
        }
    }
    outcome
}
