//! Reads an artifact's `source` and `options`, in the notation of go-getter.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::error::{Error, Result};

/// These are for us. An HTTP server gets the others.
const OWN_OPTIONS: [&str; 3] = ["archive", "checksum", "filename"];
const GIT_OPTIONS: [&str; 3] = ["ref", "depth", "sshkey"];
const GIT_HOSTS: [&str; 3] = ["github.com/", "gitlab.com/", "bitbucket.org/"];

pub(crate) struct Source {
    pub place: Place,
    /// What follows `//`.
    pub subdir: String,
    options: BTreeMap<String, String>,
}

pub(crate) enum Place {
    Http(Url),
    Git(Remote),
}

pub(crate) struct Remote {
    /// Without credentials.
    pub address: String,
    pub login: Option<Login>,
}

pub(crate) struct Login {
    pub origin: String,
    pub user: String,
    pub password: String,
}

/// Judges a `source` before interpolation, without I/O.
pub fn check_source(source: &str) -> Result<(), Error> {
    let checked = match source.split_once("${") {
        Some((known, _)) => check_kind(known.trim_start()),
        None => Source::parse(source, &BTreeMap::new()).map(drop),
    };
    checked.map_err(|error| error.within(shown(source)))
}

/// A source without its credentials and its query. It works on the text, since a bad URL holds secrets too.
pub(crate) fn shown(source: &str) -> String {
    let is_scheme = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || ":+".contains(c));
    let start = source.find("://").filter(|at| is_scheme(&source[..*at])).map_or(0, |at| at + "://".len());
    let (scheme, rest) = source.split_at(start);
    let public = rest.split(['?', '#']).next().unwrap_or_default();
    // A password that was not escaped can hold any character.
    let has_login = rest.split_once('@').is_some_and(|(before, _)| {
        let host = before.split('/').next().unwrap_or_default();
        host == before || host.contains(':')
    });
    let from = rest.rfind('@').filter(|_| has_login).map_or(0, |at| at + 1);
    format!("{scheme}{}", public.get(from..).unwrap_or("…")).replace(char::is_control, " ")
}

/// Splits off the name in `git::URL`.
fn forced(source: &str) -> (Option<&str>, &str) {
    let found = source.split_once("::").filter(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric()));
    found.map_or((None, source), |(name, rest)| (Some(name), rest))
}

fn check_kind(source: &str) -> Result<()> {
    let (getter, rest) = forced(source);
    let scheme = rest.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    let scheme = scheme.filter(|scheme| scheme.chars().all(|c| c.is_ascii_alphanumeric()));
    let host = rest.split('/').next().unwrap_or_default();
    let kind = match (getter, scheme.as_deref()) {
        (None | Some("http" | "https" | "git"), Some("http" | "https")) => return Ok(()),
        (None | Some("git"), Some("git" | "ssh")) => return Ok(()),
        (None, None) if host.ends_with(".amazonaws.com") => "s3",
        (None, None) if host.ends_with("googleapis.com") => "gcs",
        (None | Some("http" | "https" | "git"), None) => return Ok(()),
        (None | Some("http" | "https" | "git"), Some(kind)) | (Some(kind), _) => kind,
    };
    Err(Error::refused(format!("`{kind}` sources are not supported; use http, https or git")))
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Source {
    /// `given` options take the place of those in the query.
    pub fn parse(source: &str, given: &BTreeMap<String, String>) -> Result<Self> {
        check_kind(source.trim())?;
        let (getter, rest) = forced(source.trim());
        let rest = rest.split('#').next().unwrap_or_default();
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let start = address.find("://").map_or(0, |at| at + "://".len());
        let end = address[start..].find("//").map_or(address.len(), |at| start + at);
        let (address, mut subdir) = (&address[..end], decoded(address[end..].trim_matches('/')));

        let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            (decoded(name), decoded(value), pair)
        });
        let mut options: BTreeMap<_, _> = pairs.clone().map(|(name, value, _)| (name, value)).collect();
        options.extend(given.clone());

        let place = if start > 0 {
            let mut url = Url::parse(address).map_err(|error| Error::refused(format!("it is not a URL: {error}")))?;
            if getter == Some("git") || ["git", "ssh"].contains(&url.scheme()) {
                Place::Git(Remote::at(url)?)
            } else {
                // A signed URL must reach its server as it was written.
                let is_passed = |name: &String| !OWN_OPTIONS.contains(&name.as_str());
                let kept = pairs.filter(|(name, ..)| is_passed(name) && !given.contains_key(name));
                let kept = kept.map(|(.., pair)| pair).collect::<Vec<_>>().join("&");
                url.set_query(Some(kept.as_str()).filter(|kept| !kept.is_empty()));
                for (name, value) in given.iter().filter(|(name, _)| is_passed(name)) {
                    url.query_pairs_mut().append_pair(name, value);
                }
                Place::Http(url)
            }
        } else {
            Place::Git(Remote { address: shorthand(address, getter == Some("git"), &mut subdir)?, login: None })
        };
        let is_for_git = |name: &str| GIT_OPTIONS.contains(&name) || name == "archive";
        if let (Place::Git(_), Some(name)) = (&place, options.keys().find(|name| !is_for_git(name))) {
            return Err(Error::refused(format!("git has the options ref, depth and sshkey, but not {name:.20?}")));
        }
        Ok(Self { place, subdir, options })
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// `github.com/OWNER/REPOSITORY/SUBDIR` or `git@HOST:PATH`.
fn shorthand(address: &str, is_git: bool, subdir: &mut String) -> Result<String> {
    if let Some(host) = GIT_HOSTS.iter().find(|host| address.starts_with(**host)) {
        let mut parts = address[host.len()..].trim_end_matches('/').splitn(3, '/');
        let incomplete = || Error::refused(format!("expected {host}OWNER/REPOSITORY"));
        let (owner, repository) = parts.next().zip(parts.next()).ok_or_else(incomplete)?;
        if let Some(inner) = parts.next() {
            *subdir = format!("{inner}/{subdir}");
        }
        return Ok(format!("https://{host}{owner}/{}.git", repository.trim_end_matches(".git")));
    }
    let is_name = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let login = address.split_once(':').and_then(|(login, _)| login.split_once('@'));
    if login.is_some_and(|(user, host)| is_name(user) && is_name(host) && (is_git || user == "git")) {
        return Ok(address.into());
    }
    Err(Error::refused("expected a URL that begins with http://, https:// or git::, or git@HOST:PATH"))
}

impl Remote {
    fn at(mut url: Url) -> Result<Self> {
        let user = decoded(url.username());
        let password = decoded(url.password().unwrap_or_default());
        if user.contains(char::is_control) || password.contains(char::is_control) {
            return Err(Error::refused("its user or password holds a control character"));
        }
        let has_login = url.scheme().starts_with("http") && !(user.is_empty() && password.is_empty());
        let _has_host = url.set_password(None).and_then(|()| if has_login { url.set_username("") } else { Ok(()) });
        let login = has_login.then(|| Login { origin: url.origin().ascii_serialization(), user, password });
        Ok(Self { address: url.into(), login })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str) -> String {
        let Source { place, subdir, .. } = Source::parse(source, &BTreeMap::new()).unwrap();
        match place {
            Place::Http(url) => format!("http {url} {subdir}"),
            Place::Git(remote) => format!("git {} {subdir}", remote.address),
        }
    }

    #[test]
    fn each_notation_is_understood() {
        for (source, meaning) in [
            ("https://h.test/a.zip//in/side?archive=zip&s=a%2Bb+c", "http https://h.test/a.zip?s=a%2Bb+c in/side"),
            ("http://[::1]:80/a?checksum=file:http://h.test/sums", "http http://[::1]/a "),
            ("git::https://me:pw@h.test/r.git//docs?ref=v1", "git https://h.test/r.git docs"),
            ("git::ssh://git@h.test:2222/r.git", "git ssh://git@h.test:2222/r.git "),
            ("git://h.test/r", "git git://h.test/r "),
            ("git@h.test:team/r.git//docs", "git git@h.test:team/r.git docs"),
            ("git::me@h.test:r", "git me@h.test:r "),
            ("github.com/team/r", "git https://github.com/team/r.git "),
            ("git::github.com/team/r.git/a/b?depth=1", "git https://github.com/team/r.git a/b/"),
        ] {
            assert_eq!(read(source), meaning);
        }
    }

    #[test]
    fn what_cannot_be_fetched_is_refused_by_name() {
        for (source, words) in [
            ("s3::https://h.test/b/${NOMAD_JOB_ID}", "`s3`"),
            ("s3://b/k", "`s3`"),
            ("b.s3.amazonaws.com/k", "`s3`"),
            ("gcs::https://h.test/b", "`gcs`"),
            ("hg::http://h.test/r", "`hg`"),
            ("file:///etc/passwd", "`file`"),
            ("git::file:///srv/r", "`file`"),
            ("git::/srv/r", "expected a URL"),
            ("git::ext::sh -c id", "expected a URL"),
            ("git@-oProxyCommand=id:r", "expected a URL"),
            ("github.com/team", "OWNER/REPOSITORY"),
            ("git::https://h.test/r?branch=x", "\"branch\""),
            ("http://", "not a URL"),
        ] {
            let error = check_source(source).unwrap_err();
            assert!(error.to_string().contains(words) && !error.is_retryable(), "{source}: {error}");
        }
        for source in ["${meta.url}", "https://${meta.host}:${meta.port}/a", "git::${meta.url}", "git@${meta.host}:r"] {
            assert_eq!(check_source(source), Ok(()));
        }
    }

    #[test]
    fn secrets_are_not_shown() {
        for (source, expected) in [
            ("git::https://me:secret@h.test/r?sshkey=secret", "git::https://h.test/r"),
            ("https://secret@h.test/a#secret", "https://h.test/a"),
            ("https://me:sec/r@et@h.test/a", "https://h.test/a"),
            ("https://me:sec?ret@h.test/a", "https://…"),
            ("me:secret@h.test/a?next=http://b", "h.test/a"),
            ("https://h.test/@scope/a.tgz?by=a@b&token=secret", "https://h.test/@scope/a.tgz"),
        ] {
            assert_eq!(shown(source), expected);
        }
    }
}
