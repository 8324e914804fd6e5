//! `--io-threads`, which the stalls suite declares for one value and the others read as a list.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

pub const ID: &str = "io_threads";

pub struct ThreadCounts(pub Vec<usize>);

pub fn as_list(argument: Arg) -> Arg {
    argument.action(ArgAction::Append).value_delimiter(',').help(
        "Each server's io-threads. With several, as in `1,2`, the core, types and tls suites keep \
         each server's best, and the stalls suite takes the first",
    )
}

impl FromArgMatches for ThreadCounts {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let counts = matches.get_many::<u8>(ID).into_iter().flatten();
        Ok(Self(counts.map(|&count| count.into()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|counts| *self = counts)
    }
}

impl Args for ThreadCounts {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
