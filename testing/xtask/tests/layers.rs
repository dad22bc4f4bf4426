//! Holds the source to the layers that `docs/architecture.md` claims.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Graph = BTreeMap<String, BTreeSet<String>>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

/// The crates of each row of the table under this heading.
fn rows(heading: &str) -> Vec<Vec<String>> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let section = page.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let first_cells =
        section.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('|').nth(1).unwrap());
    first_cells.map(|cell| cell.split('`').skip(1).step_by(2).map(String::from).collect()).collect()
}

/// What each crate of the product depends on, with Pannier's own crates by their directories' names.
fn dependencies() -> Graph {
    let of = |dir: &PathBuf| {
        let manifest = fs::read_to_string(dir.join("Cargo.toml")).unwrap();
        let section = manifest.split_once("\n[dependencies]").map_or("", |(_, rest)| rest.split("\n[").next().unwrap());
        let names = section.lines().filter_map(|line| line.split(['.', ' ']).next());
        let names = names.filter(|name| !name.is_empty() && !name.starts_with('#'));
        (stem(dir), names.map(|name| name.trim_start_matches("pannier-").into()).collect())
    };
    entries(&root().join("crates")).iter().map(of).collect()
}

fn reachable(graph: &Graph, start: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut left = vec![start];
    while let Some(next) = left.pop() {
        left.extend(
            graph.get(next).into_iter().flatten().filter(|&each| found.insert(each.clone())).map(String::as_str),
        );
    }
    found
}

/// The code in a file or below a directory, without its tests and comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).iter().filter(|each| stem(each) != "tests").map(|each| code(each)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn each_crate_has_a_row_and_depends_only_on_rows_above_it() {
    let graph = dependencies();
    let mut above = BTreeSet::new();
    for row in [rows("### Without I/O"), rows("### With I/O")].concat() {
        for name in &row {
            let own = graph[name].iter().filter(|each| graph.contains_key(*each));
            let below: Vec<_> = own.filter(|each| !above.contains(*each)).collect();
            assert!(below.is_empty(), "{name} depends on {below:?}");
        }
        above.extend(row);
    }
    assert_eq!(above, graph.into_keys().collect());
}

#[test]
fn the_crates_without_io_have_no_clock_file_socket_or_background_thread() {
    let graph = dependencies();
    let forbidden = [
        "std::fs",
        "std::env",
        "std::process",
        "thread::sleep",
        "thread::spawn",
        "TcpStream",
        "UdpSocket",
        "::now(",
        "new_v4(",
        "println!",
    ];
    for name in rows("### Without I/O").concat() {
        for library in ["tokio", "libc", "rustix", "reqwest", "tracing"] {
            assert!(!graph[&name].contains(library), "{name} depends on {library}");
        }
        let code = code(&root().join("crates").join(&name).join("src"));
        assert_eq!(forbidden.into_iter().find(|word| code.contains(word)), None, "in {name}");
    }
}

#[test]
fn the_guard_has_no_client_of_anything_and_the_command_line_no_part_of_an_agent() {
    let graph = dependencies();
    let cases = [("guard", ["bollard", "driver", "hyper", "reqwest"]), ("cli", ["state", "server", "node", "api"])];
    for (name, forbidden) in cases {
        let linked = reachable(&graph, name);
        assert!(linked.contains("model"));
        assert_eq!(forbidden.into_iter().find(|each| linked.contains(*each)), None, "in {name}");
    }
}

/// The first word of each path in `rest`, which follows a `crate::`.
fn modules_named(rest: &str) -> Vec<&str> {
    let paths = rest.strip_prefix('{').map_or(vec![rest], |list| list.split(';').next().unwrap().split(',').collect());
    paths
        .into_iter()
        .filter_map(|path| path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next())
        .collect()
}

#[test]
fn no_modules_of_the_outer_crates_depend_on_each_other_in_a_circle() {
    for name in ["api", "cli", "client", "wire", "drivers", "driver", "driver-docker", "driver-process", "network"] {
        let uses = |module: &PathBuf| {
            let code = code(module);
            let named = code.split("crate::").skip(1).flat_map(modules_named);
            (stem(module), named.map(String::from).filter(|other| *other != stem(module)).collect())
        };
        let graph: Graph = entries(&root().join("crates").join(name).join("src")).iter().map(uses).collect();
        let circle: Vec<_> = graph.keys().filter(|module| reachable(&graph, module).contains(*module)).collect();
        assert!(circle.is_empty(), "in {name}: {circle:?}");
    }
}
