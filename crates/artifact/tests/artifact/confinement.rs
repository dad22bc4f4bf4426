//! Links that a task has left, and archives that mean harm.

use std::io::{ErrorKind, Read};
use std::path::Path;

use pannier_artifact::{Request, open_beneath, write_atomically};
use rustix::fs::OFlags;
use tar::{EntryType, Header};

use crate::site::{Site, has};

/// Each entry is a type, a name and a link's target, which the library would refuse to write. Files are empty.
fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, target) in entries {
        let mut header = Header::new_gnu();
        header.set_entry_type(*kind);
        header.set_size(0);
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_cksum();
        builder.append(&header, std::io::empty()).unwrap();
    }
    builder.into_inner().unwrap()
}

#[tokio::test]
async fn a_destination_stays_in_the_allocation() {
    let site = Site::new("echo new > f; echo old > ../victim");
    site.sh(
        "ln -s $PWD/outside a/t/abs; ln -s ../../outside a/t/rel; ln -s .. a/t/up; ln -s local a/t/in; mkfifo a/t/local/pipe",
    );
    let to = |destination: &str| Request { destination: destination.into(), ..site.request("http://HOST/f", &[]) };
    for destination in ["../../outside", "abs", "rel", "rel/new/deeper", "..", "up", "../.network", "../unborn/local"] {
        assert!(!site.failure(to(destination), "outside").await.is_retryable());
    }
    site.failure(site.request("http://HOST/f?filename=../../../outside/f", &[]), "outside").await;
    site.failure(to("local/pipe"), "Not a directory").await;
    site.fetch(&to("../alloc")).await.unwrap();
    for link in ["ln -sf", "ln -f"] {
        site.sh(&format!("{link} $PWD/victim a/t/local/f"));
        site.fetch(&to("in")).await.unwrap();
        assert_eq!(site.sh("cat victim a/t/local/f a/alloc/f"), "old\nnew\nnew");
    }
}

#[tokio::test]
async fn an_archive_stays_in_its_destination() {
    use EntryType::{Char, Link, Regular, Symlink};
    let site = Site::new("echo old > ../victim");
    let outside = site.path("outside").display().to_string();
    let packed = |entries: &[_]| {
        site.sh("rm -rf a/t/local/*");
        std::fs::write(site.path("www/a.tar"), archive(entries)).unwrap();
        site.request("http://HOST/a.tar", &[])
    };
    for entries in [
        &[(Regular, "../../../outside/f", "")][..],
        &[(Symlink, "l", &outside), (Regular, "l/f", "")],
        &[(Symlink, "l", "../../../outside"), (Regular, "l/d/f", "")],
        &[(Symlink, "here", "."), (Symlink, "up", "here/.."), (Regular, "up/f", "")],
        &[(Link, "h", "../../../victim")],
        &[(Symlink, "l", "../../.."), (Link, "h", "l/victim")],
    ] {
        assert!(!site.failure(packed(entries), "leads outside").await.is_retryable());
    }
    let entries = [(Symlink, "l", "../../../victim"), (Regular, "l", ""), (Regular, "/abs", ""), (Char, "null", "")];
    assert_eq!(site.files(packed(&entries)).await, "abs= l=");
    assert_eq!(site.sh("cat victim; stat -c %h victim"), "old\n1");
}

#[tokio::test]
async fn unpacking_is_limited() {
    if !has(&["zip"]) {
        return;
    }
    let mut site = Site::new(
        "truncate -s 2M zeros; gzip -k zeros; zip -q big.zip zeros; tar czf big.tgz zeros; tar cSf sparse.tar zeros
        mkdir -p many 1/2/3/4/5/6/7/8/9; (cd many; touch $(seq 9)); tar cf many.tar many; zip -qr many.zip many
        tar cf deep.tar 1/2/3/4/5/6/7/8/9; (cd ..; mkdir -p x; cd x; zip -q ../www/up.zip ../www/zeros.gz)",
    );
    let mut long = tar::Builder::new(Vec::new());
    long.append_data(&mut Header::new_gnu(), "n".repeat(2 << 20), std::io::empty()).unwrap();
    std::fs::write(site.path("www/long.tar"), long.into_inner().unwrap()).unwrap();
    (site.limits.unpacked_bytes_max, site.limits.unpacked_files_max) = (Some(1 << 20), Some(5));
    for (names, words) in [
        ("zeros.gz big.zip big.tgz sparse.tar big.tgz//other", "decompression_size_limit"),
        ("many.tar many.zip deep.tar", "decompression_file_count_limit"),
        ("long.tar", "header is too large"),
        ("up.zip", "leads outside"),
    ] {
        for name in names.split(' ') {
            assert!(!site.failure(site.request(&format!("http://HOST/{name}"), &[]), words).await.is_retryable());
        }
    }
    assert_eq!(site.files(site.request("http://HOST/zeros", &[])).await, "zeros=");
    site.sh("cmp www/zeros a/t/local/zeros");
}

#[test]
fn files_are_opened_and_written_only_beneath_their_root() {
    let site = Site::new("echo old > ../outside/f; cd ../a; ln -s ../outside out; ln -s ../outside/f f; ln -s t in");
    let root = site.path("a");
    let write = |path: &str, text: &str| write_atomically(&root, Path::new(path), text.as_bytes(), 0o640, (None, None));
    for path in ["out/f", "out/new/f", "../outside/f", site.path("outside/f").to_str().unwrap()] {
        assert_eq!(write(path, "new").unwrap_err().kind(), ErrorKind::PermissionDenied, "{path}");
        assert_eq!(open_beneath(&root, path.as_ref(), OFlags::RDONLY).unwrap_err().kind(), ErrorKind::PermissionDenied);
    }
    assert!(open_beneath(&root, "f".as_ref(), OFlags::RDONLY).is_err());
    assert!(write("t", "a directory").is_err() && write("..", "").is_err());
    write("f", "new").unwrap();

    write("in/new/deep/f", "first").unwrap();
    let mut earlier = open_beneath(&root, "t/new/deep/f".as_ref(), OFlags::RDONLY).unwrap();
    let mut text = String::new();
    write("in/new/deep/f", "second").unwrap();
    earlier.read_to_string(&mut text).unwrap();
    assert_eq!(text, "first");
    let script = "cat outside/*; stat -c %a a/f; cat a/t/new/deep/f; find a -name '.*'; mkfifo a/pipe";
    assert_eq!(site.sh(script), "old\n640\nsecond");
    assert!(open_beneath(&root, "pipe".as_ref(), OFlags::RDONLY).is_ok());
}
