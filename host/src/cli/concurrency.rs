//! `--<kind>-concurrency`, for kinds that only plugins know of.

use std::collections::{BTreeMap, BTreeSet};

use clap::{Arg, ArgMatches, Args, Command, Error, FromArgMatches, value_parser};

const SUFFIX: &str = "-concurrency";
/// The help shows this one flag in place of all the kinds' flags.
const PATTERN: &str = "<kind>-concurrency";

/// The concurrency of each kind, by its name in lower case.
pub struct Concurrency(pub BTreeMap<String, usize>);

fn kind_of(flag: &str) -> Option<String> {
    let kind = flag.strip_suffix(SUFFIX)?;
    let is_kind = kind.starts_with(|c: char| c.is_ascii_alphabetic())
        && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_kind.then(|| kind.replace('-', "").to_ascii_lowercase())
}

/// Renames the pattern for completion scripts, in which its brackets would be redirections.
pub fn for_shells(command: Command) -> Command {
    command.mut_args(|flag| {
        if flag.get_id() == PATTERN {
            flag.long("KIND-concurrency")
        } else {
            flag
        }
    })
}

impl Args for Concurrency {
    /// Declares the concurrency flags that are on the command line.
    fn augment_args(command: Command) -> Command {
        let given = std::env::args_os().filter_map(|word| {
            let flag = word.to_str()?.strip_prefix("--")?.split('=').next()?;
            kind_of(flag).map(|_| flag.to_owned())
        });
        let flag = |name: &'static str| {
            let count = value_parser!(u16).range(1..);
            let flag = Arg::new(name).long(name);
            flag.value_name("COUNT").value_parser(count)
        };
        let help =
            "Run at most this many passes of one kind at once [default: the plugin's choice]";
        // clap wants names that last as long as the process.
        let given = BTreeSet::from_iter(given).into_iter();
        let given = given.map(|name| flag(name.leak()).hide(true));
        command.arg(flag(PATTERN).help(help)).args(given)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Concurrency {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let counts = matches.ids().filter_map(|flag| {
            let kind = kind_of(flag.as_str())?;
            Some((kind, usize::from(*matches.get_one::<u16>(flag.as_str())?)))
        });
        Ok(Self(counts.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
