//! Go's flag syntax, which Nomad's users type, on top of clap.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgAction, Command, Parser};
use pannier_model::Properties;

use crate::error::{Error, Result};
use crate::terminal;

/// Turns `-name`, `-name=value`, `-name value` and `-flag=false` into what clap reads. Values, and everything after
/// `--`, are left alone. `args` starts with the program's name.
pub fn rewrite_flags(command: &Command, args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut root = command.clone();
    root.build();
    let mut command = &root;
    let mut args = args.into_iter();
    let mut rewritten: Vec<_> = args.next().into_iter().collect();
    while let Some(arg) = args.next() {
        if arg == "--" {
            rewritten.push(arg);
            break;
        }
        let Some(flag) = arg.to_str().and_then(|text| text.strip_prefix('-')).filter(|flag| !flag.is_empty()) else {
            // What follows the first operand of `exec` belongs to the command that it runs.
            if command.get_positionals().any(clap::Arg::is_trailing_var_arg_set) {
                rewritten.extend(["--".into(), arg]);
                break;
            }
            command = command.find_subcommand(&arg).unwrap_or(command);
            rewritten.push(arg);
            continue;
        };
        let flag = flag.strip_prefix('-').unwrap_or(flag);
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_short = name.chars().count() == 1;
        let dashes = if is_short { "-" } else { "--" };
        let known = command.get_arguments().find(|each| match is_short {
            true => each.get_short() == name.chars().next(),
            false => each.get_long() == Some(name),
        });
        let is_switch = known.is_some_and(|each| matches!(each.get_action(), ArgAction::SetTrue));
        let takes_next = known.is_some_and(|each| each.get_action().takes_values() && !each.is_require_equals_set());
        let mut spelt = OsString::from(format!("{dashes}{flag}"));
        match value.map(switch) {
            Some(Ok(false)) if is_switch => continue,
            Some(Ok(true)) if is_switch => spelt = format!("{dashes}{name}").into(),
            None if takes_next => spelt.extend(args.next().into_iter().flat_map(|value| ["=".into(), value])),
            _ => {}
        }
        rewritten.push(spelt);
    }
    rewritten.extend(args);
    rewritten
}

/// Parses arguments in Go's syntax. Help and mistakes are printed, and come back as the status to exit with.
pub fn parse_args<T: Parser>(args: impl IntoIterator<Item = OsString>) -> Result<T, ExitCode> {
    T::try_parse_from(rewrite_flags(&T::command(), args)).map_err(|error| {
        let text = single_dashes(&error.render().to_string());
        if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
            return terminal::say(text.trim_end())
                .map_or_else(|error| error.exit_code().into(), |()| ExitCode::SUCCESS);
        }
        terminal::warn(text.trim_end());
        ExitCode::FAILURE
    })
}

/// The value of a flag that is set with `=true` or `=false`.
pub fn switch(text: &str) -> Result<bool, &'static str> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err("expected true or false"),
    }
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// Split here, because clap would quote a malformed value in its message.
pub fn pairs_of(flag: &str, pairs: &[String]) -> Result<Properties> {
    let pairs = pairs.iter().map(|pair| key_and_value(pair));
    pairs.collect::<Result<_, _>>().map_err(|problem| Error::input(format!("{flag}: {problem}")))
}

fn single_dashes(text: &str) -> String {
    let lines = text.lines().filter(|line| !line.contains("as a value, use '-- "));
    let line =
        |line: &str| line.replace(" --", " -").replace("'--", "'-").replace("<--", "<-").replace("|--", "|-") + "\n";
    lines.map(line).collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::args::Cli;

    fn rewritten(line: &str) -> String {
        let words = rewrite_flags(&Cli::command(), line.split(' ').map(OsString::from));
        words.iter().map(|word| word.to_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn go_s_spellings_become_clap_s() {
        for (typed, expected) in [
            ("p job run -detach -var a=-b -var=c=d -", "p job run --detach --var=a=-b --var=c=d -"),
            ("p run -detach=false -output=true --json f", "p run --output --json f"),
            ("p run -hcl2-strict f", "p run --hcl2-strict f"),
            ("p node drain -m -force -address x n", "p node drain -m=-force --address=x n"),
            ("p logs -f -n 3 -- -stderr", "p logs -f -n=3 -- -stderr"),
            ("p alloc exec -task t a ls -l", "p alloc exec --task=t -- a ls -l"),
            ("p stop -bogus x -namespace", "p stop --bogus x --namespace"),
        ] {
            assert_eq!(rewritten(typed), expected);
        }
    }

    #[test]
    fn contradicting_flags_are_refused() {
        let parses = |line: &str| Cli::try_parse_from(rewritten(line).split(' ')).is_ok();
        assert!(parses("p node drain -enable -force -yes n"));
        assert!(parses("p node drain -monitor -self"));
        for line in
            ["p node drain n", "p node drain -enable", "p node drain -disable -force n", "p run -detach=maybe f"]
        {
            assert!(!parses(line), "{line}");
        }
    }
}
