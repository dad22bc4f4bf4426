//! Shell completion, as Nomad does it: the shell runs this program with the line in `COMP_LINE`.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use clap::{Command, CommandFactory, FromArgMatches};
use pannier_wire::{SearchRequest, endpoint};

use crate::args::Cli;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::replace;
use crate::flags::rewrite_flags;
use crate::options::General;
use crate::terminal::say;

/// Someone's finger is on the key.
const PATIENCE: Duration = Duration::from_secs(2);
/// The binary runs these before the tree of commands is looked at.
const BESIDE_THE_TREE: [(&str, &[&str]); 3] =
    [("pannier", &["agent", "config", "demo"]), ("plugin", &["local"]), ("config", &["validate"])];

pub async fn run_if_asked(args: &[OsString]) -> Option<Result> {
    if let Ok(line) = env::var("COMP_LINE") {
        let point = env::var("COMP_POINT").ok().and_then(|point| point.parse().ok()).unwrap_or(usize::MAX);
        return Some(candidates(&line.chars().take(point).collect::<String>()).await.into_iter().try_for_each(say));
    }
    match args.get(1)?.to_str()?.trim_start_matches('-') {
        "autocomplete-install" => Some(install(true)),
        "autocomplete-uninstall" => Some(install(false)),
        _ => None,
    }
}

async fn candidates(line: &str) -> Vec<String> {
    let (before, typed) = line.rsplit_once(char::is_whitespace).unwrap_or((line, ""));
    let words: Vec<_> = before.split_whitespace().collect();
    let mut root = Cli::command();
    root.build();
    let mut command = &root;
    let mut family = "";
    for word in words.iter().skip(1) {
        if let Some(inner) = command.find_subcommand(word) {
            (family, command) = (if family.is_empty() { inner.get_name() } else { family }, inner);
        }
    }
    let last = if words.len() > 1 { words[words.len() - 1] } else { "pannier" };
    let spelt = |flag: &clap::Arg| flag.get_long().map(String::from).or(flag.get_short().map(String::from));
    let flags = || command.get_arguments().filter(|flag| !flag.is_hide_set());
    let awaiting = flags().find(|flag| {
        flag.get_action().takes_values()
            && !flag.is_require_equals_set()
            && spelt(flag).is_some_and(|name| last.strip_prefix('-') == Some(&name))
    });
    let beside = BESIDE_THE_TREE.iter().filter(|(word, _)| *word == last).flat_map(|(_, names)| names.iter());
    let mut found: Vec<String> = match awaiting {
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if typed.starts_with('-') => flags().filter_map(spelt).map(|name| format!("-{name}")).collect(),
        None if family.is_empty() && words.len() > 1 => beside.map(ToString::to_string).collect(),
        None if command.has_subcommands() => {
            let names = command.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name);
            names.chain(beside.copied()).map(String::from).collect()
        }
        None => ids(&words, context(family, command), typed).await.unwrap_or_default(),
    };
    found.retain(|each| each.starts_with(typed) && !each.contains(char::is_control));
    found.sort();
    found.iter().map(|each| escaped(each)).collect()
}

/// What the command's first operand names, in the words of the search route.
fn context(family: &str, command: &Command) -> Option<&'static str> {
    let operand = command.get_positionals().next()?.get_id().as_str();
    Some(match (family, operand) {
        (_, "file" | "files" | "paths" | "addresses") => return None,
        ("status" | "explain", _) => "all",
        ("job" | "stop" | "inspect", _) => "jobs",
        ("alloc" | "exec" | "fs" | "logs", _) => "allocs",
        ("node", "node" | "id") => "nodes",
        ("node", _) if command.get_bin_name().is_some_and(|name| name.contains(" pool ")) => "node_pools",
        ("namespace", _) => "namespaces",
        ("volume", "plugin") | ("plugin", _) => "plugins",
        ("volume", _) => "volumes",
        ("deployment", _) => "deployment",
        ("eval", _) => "evals",
        ("scaling", _) => "scaling_policy",
        ("var", _) => "vars",
        _ => return None,
    })
}

async fn ids(words: &[&str], context: Option<&str>, typed: &str) -> Option<Vec<String>> {
    let context = context?;
    let lenient = Cli::command().ignore_errors(true);
    let matches =
        lenient.clone().try_get_matches_from(rewrite_flags(&lenient, words.iter().map(OsString::from))).ok()?;
    let client = Client::new(&General::from_arg_matches(&matches).ok()?).ok()?;
    let search =
        client.call(endpoint::SEARCH, []).body(&SearchRequest { prefix: typed.into(), context: context.into() }).read();
    let reply = tokio::time::timeout(PATIENCE, search).await.ok()?.ok()?;
    Some(reply.matches.into_values().flatten().collect())
}

/// The shell puts a candidate on the line as it is, and anyone may have chosen a job's ID.
fn escaped(word: &str) -> String {
    let is_plain = |each: char| each.is_alphanumeric() || "-_./:,@+".contains(each);
    word.chars().flat_map(|each| (!is_plain(each)).then_some('\\').into_iter().chain([each])).collect()
}

/// Each shell's start-up file, and the line for it.
fn hooks(home: &Path, program: &str) -> [(PathBuf, String); 3] {
    let (program, twice) = (escaped(program), escaped(&escaped(program)));
    let complete = format!("complete -o default -C {twice} pannier");
    [
        (home.join(".bashrc"), complete.clone()),
        (home.join(".zshrc"), format!("autoload -U +X bashcompinit && bashcompinit && {complete}")),
        (
            home.join(".config/fish/config.fish"),
            format!("complete -c pannier -a {}", escaped(&format!("(env COMP_LINE=(commandline -cp) {program})"))),
        ),
    ]
}

fn install(is_wanted: bool) -> Result {
    const MARK: &str = " # Completion for pannier";
    let home = env::home_dir().ok_or_else(|| Error::input("Error: HOME is not set"))?;
    let program =
        env::current_exe().map_err(|error| Error::input(format!("Error: cannot find this program: {error}")))?;
    let mut has_found = false;
    for (file, hook) in hooks(&home, &program.to_string_lossy()) {
        let cannot = |error: io::Error| Error::input(format!("Error: cannot change {}: {error}", file.display()));
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            text => text.map_err(cannot)?,
        };
        let mut changed: String = text.split_inclusive('\n').filter(|line| !line.trim_end().ends_with(MARK)).collect();
        if is_wanted {
            let gap = if changed.is_empty() || changed.ends_with('\n') { "" } else { "\n" };
            changed += &format!("{gap}{hook}{MARK}\n");
        }
        has_found = true;
        if changed != text {
            replace(&file, &changed).map_err(cannot)?;
            say(format_args!("Changed {}. It takes effect in a new shell.", file.display()))?;
        }
    }
    match has_found {
        true => Ok(()),
        false => Err(Error::input("Error: there is no ~/.bashrc, ~/.zshrc or ~/.config/fish/config.fish")),
    }
}
