use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use ringkv_server::command::Registry;
use ringkv_server::persistence::{aof, check_rdb};
use ringkv_server::{check, commands, config, process, server};

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
    match &arguments[..] {
        [tool, file] if tool == "--check-rdb" => return report(check_rdb::check(file.as_ref())),
        [tool, ..] if tool == "--check-rdb" => {
            return report(Err("Usage: ringkv-server --check-rdb FILE".into()));
        }
        [tool, file] if tool == "--check-aof" => return check_aof(file.as_ref(), false),
        [tool, fix, file] | [tool, file, fix] if tool == "--check-aof" && fix == "--fix" => {
            return check_aof(file.as_ref(), true);
        }
        [tool, ..] if tool == "--check-aof" => {
            return report(Err("Usage: ringkv-server --check-aof [--fix] FILE".into()));
        }
        _ => {}
    }
    let only_checks = arguments.extract_if(.., |word| word == "--check").count() > 0;
    let loaded = match config::from_command_line(arguments) {
        Ok(loaded) => loaded,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    if only_checks {
        let verdict = check::run(&loaded);
        let is_shown = writeln!(io::stdout(), "{verdict}").is_ok();
        return u8::from(!(is_shown && verdict.would_start())).into();
    }
    process::install_panic_hook();
    match server::run(loaded) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("ringkv-server cannot start: {error}");
            ExitCode::FAILURE
        }
    }
}

fn check_aof(file: &Path, fix: bool) -> ExitCode {
    match aof::check(file, fix, Registry::new(commands::all()), &mut io::stdout()) {
        Ok(is_valid) => u8::from(!is_valid).into(),
        Err(error) => report(Err(error.to_string())),
    }
}

fn report(verdict: Result<String, String>) -> ExitCode {
    match verdict {
        Ok(text) => u8::from(writeln!(io::stdout(), "{text}").is_err()).into(),
        Err(text) => {
            eprintln!("{text}");
            ExitCode::FAILURE
        }
    }
}
