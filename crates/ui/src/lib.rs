//! The web UI's files, as they are in `assets/`, and the policy that a browser is told to hold them to.

mod files;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use self::files::FILES;

/// Nothing comes from elsewhere, nothing is inline, and no string can become markup.
const DIRECTIVES: [(&str, &str); 10] = [
    ("default-src", "'none'"),
    ("script-src", "'self'"),
    ("style-src", "'self'"),
    ("img-src", "'self'"),
    ("connect-src", "'self'"),
    ("base-uri", "'none'"),
    ("form-action", "'none'"),
    ("frame-ancestors", "'none'"),
    ("require-trusted-types-for", "'script'"),
    ("trusted-types", "'none'"),
];

/// It is part of each file's address, so that a browser can keep them for ever.
static EDITION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
});

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let scripts = FILES.iter().filter(|(name, _)| name.ends_with(".js"));
    let preloads = scripts.map(|(name, _)| format!("<link rel=\"modulepreload\" href=\"{{assets}}/{name}\">\n"));
    include_str!("../assets/index.html")
        .replace("<!-- preloads -->\n", &preloads.collect::<String>())
        .replace("{assets}", &format!("/ui/assets/{}", *EDITION))
});

pub struct File {
    pub media_type: &'static str,
    pub text: &'static str,
    /// Whether this address will never stand for other contents.
    pub is_final: bool,
}

/// What is served at a path below `/ui/`. All but the assets is the one page, which reads its own address.
pub fn file(path: &str) -> Option<File> {
    let Some(asset) = path.strip_prefix("assets/") else {
        return Some(File { media_type: "text/html; charset=utf-8", text: &PAGE, is_final: false });
    };
    // During an upgrade, the page may have come from an agent of another edition.
    let (edition, name) = asset.split_once('/')?;
    let media_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    let (_, text) = FILES.iter().find(|(each, _)| *each == name)?;
    Some(File { media_type, text, is_final: edition == *EDITION })
}

/// The content security policy. Each of `overrides` replaces the sources of its directive.
pub fn policy(overrides: &BTreeMap<String, Vec<String>>) -> String {
    let directive = |(name, sources): (&str, &str)| {
        format!("{name} {}", overrides.get(name).map_or_else(|| sources.into(), |sources| sources.join(" ")))
    };
    DIRECTIVES.map(directive).join("; ")
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use super::*;

    fn below(dir: &Path) -> Vec<PathBuf> {
        let paths = dir.read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
    }

    #[test]
    fn each_asset_is_served() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets");
        for path in below(&root).into_iter().filter(|path| !path.ends_with("index.html")) {
            let address = format!("assets/{}/{}", *EDITION, path.strip_prefix(&root).unwrap().display());
            assert!(file(&address).is_some_and(|file| file.is_final), "{path:?} is missing from files.rs");
        }
        assert!(!file("assets/older/main.js").unwrap().is_final);
        assert!(file("assets/older/../../Cargo.toml").is_none());
    }

    #[test]
    fn an_override_replaces_only_its_own_directive() {
        let text = policy(&[("frame-ancestors".into(), vec!["'self'".into(), "https://wall.example".into()])].into());
        assert!(text.contains("; frame-ancestors 'self' https://wall.example; "), "{text}");
        assert!(text.starts_with("default-src 'none'; script-src 'self'; "), "{text}");
    }
}
