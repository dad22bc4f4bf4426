use std::time::Duration;

use pannier_artifact::Request;
use pannier_model::{ArtifactMode, Secret};

use crate::server::{LOGIN, Server};
use crate::site::{Site, has};

const GIT: &str = "export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=/dev/null
    commit() { git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm change; }";

/// The repository `git/r` has the tag `v1`, the branch `next`, and `main` in between.
fn site() -> Site {
    Site::new(&format!(
        "{GIT}; git init -qb main git/r; cd git/r; mkdir docs; echo guide > docs/guide; chmod +x docs/guide
        echo 1 > version; commit; git tag v1; echo 2 > version; commit
        git checkout -qb next; echo 3 > version; commit; git checkout -q main"
    ))
}

#[tokio::test]
async fn a_repository_is_cloned_at_a_ref_and_a_depth() {
    if !has(&["git"]) {
        return;
    }
    let site = site();
    let commit = site.sh("git -C www/git/r rev-parse v1");
    for (query, version, commits) in [
        ("", 2, "2"),
        ("ref=v1", 1, "1"),
        ("ref=next", 3, "3"),
        ("depth=1", 2, "1"),
        ("ref=next&depth=2", 3, "2"),
        (&format!("ref={commit}&depth=1"), 1, "1"),
    ] {
        let request = site.request(&format!("git::http://HOST/git/r?{query}"), &[]);
        assert_eq!(site.files(request).await, format!("docs/guide=guide version={version}"), "{query}");
        assert_eq!(site.sh("cd a/t/local; git status --porcelain; git rev-list --count HEAD"), commits, "{query}");
    }
    site.fetch(&site.request("git::http://HOST/git/r", &[("ref", "next")])).await.unwrap();
    assert_eq!(site.sh("cat a/t/local/version; ls -A a"), "3\nalloc\nt");

    assert_eq!(site.files(site.request("git::http://HOST/git/r//docs", &[])).await, "guide=guide");
    for source in ["git::http://HOST/git/r/version", "git::http://HOST/git/r//version"] {
        let request = Request { mode: ArtifactMode::File, destination: "local/v".into(), ..site.request(source, &[]) };
        assert_eq!(site.files(request).await, "v=2");
    }
}

#[tokio::test]
async fn a_password_reaches_submodules_and_stays_nowhere() {
    if !has(&["git", "openssl"]) {
        return;
    }
    let mut site = site();
    site.server = Server::start(&site.path("www"), true);
    site.sh(&format!(
        "{GIT}; git init -q www/git/outer; cd www/git/outer; git -c protocol.file.allow=always submodule -q add ../r; commit
        git checkout -qb local; git config -f .gitmodules submodule.r.url $PWD/../r; commit; git checkout -q -"
    ));
    let request = |login: &str, options| {
        let source = format!("git::https://{login}@HOST/private/git/outer");
        Request { is_insecure: true, ..site.request(&source, options) }
    };
    assert!(site.files(request(LOGIN, &[])).await.ends_with("r/version=2"));
    assert_eq!(site.sh("grep -rlE 'pass(/|%2F)word' a || true"), "");
    assert!(!site.failure(request("me:sesame", &[]), "Authentication failed").await.to_string().contains("sesame"));
    site.failure(request(LOGIN, &[("ref", "local")]), "transport 'file' not allowed").await;
    site.failure(Request { is_insecure: false, ..request(LOGIN, &[]) }, "certificate").await;
}

#[tokio::test]
async fn ssh_is_given_the_key() {
    if !has(&["git", "ssh-keygen"]) {
        return;
    }
    let mut site = site();
    // In place of the connection: OpenSSH reads the key as its client would, and git serves if it is the right one.
    let ssh = r#"cd "${0%/*}"; while [ "$1" != git@host.invalid ]; do [ "$1" = -i ] && key=$2; shift; done
        [ "$(ssh-keygen -yf "$key")" = "$(cat right.pub)" ] || { echo Permission denied >&2; exit 255; }
        cd www; eval git "${2#git-}""#;
    std::fs::write(site.path("ssh"), ssh).unwrap();
    site.sh("for name in right wrong; do ssh-keygen -qt ed25519 -N '' -C test -f $name; done");
    let command = format!("sh {}", site.path("ssh").display());
    site.limits.git_environment =
        vec![("GIT_SSH_COMMAND".into(), Secret(command)), ("GIT_SSH_VARIANT".into(), Secret("ssh".into()))];
    let request = |key| site.request("git@host.invalid:git/r//docs", &[("sshkey", &site.sh(&format!("base64 {key}")))]);
    assert_eq!(site.files(request("right")).await, "guide=guide");
    site.failure(request("wrong"), "host.invalid:git/r//docs: git clone failed: Permission denied").await;
}

#[tokio::test]
async fn a_clone_that_cannot_work_says_why_and_leaves_nothing() {
    if !has(&["git"]) {
        return;
    }
    let mut site = site();
    for (rest, words) in [
        ("absent", "not found"),
        ("r?ref=absent", "absent"),
        ("r?ref=--orphan=x", "`ref`"),
        ("r?depth=deep", "`depth`"),
        ("r?sshkey=!", "`sshkey`"),
        ("r//absent", "nothing matches"),
        ("r//../..", "outside"),
    ] {
        site.failure(site.request(&format!("git::http://HOST/git/{rest}"), &[]), words).await;
    }
    site.limits.download_bytes_max = Some(100);
    site.failure(site.request("git::http://HOST/git/r", &[]), "http_max_size").await;

    site.limits.git_timeout = Some(Duration::from_millis(500));
    site.failure(site.request("git::http://HOST/stalled", &[]), "git_timeout").await;
    let running = format!("grep -ls '{}/stalle[d]' /proc/[0-9]*/cmdline", site.server.address);
    site.sh(&format!("for _ in $(seq 100); do [ -z \"$({running})\" ] && exit 0; sleep 0.1; done; exit 1"));
    assert_eq!(site.listing(), "");
}
