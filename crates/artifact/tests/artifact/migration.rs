use pannier_artifact::{Limits, unpack_tar};

use crate::site::{Site, has};

#[test]
fn a_copy_is_the_same_as_its_original() {
    if !has(&["root"]) {
        return;
    }
    let site = Site::new(
        "mkdir -p local/db/empty; cd local; seq 50000 > db/rows; ln db/rows twin; ln -s /etc/passwd link; : > $(seq -s- 60)
        truncate -s 8M sparse; chown -hR 70:71 db link; chmod 2500 db; chmod 4750 twin
        find . -exec touch -h -d 2001-02-03 {} +; tar cf ../a.tar -C .. local",
    );
    let archive = std::fs::read(site.path("www/a.tar")).unwrap();
    unpack_tar(&archive[..], &site.path("a/t"), &Limits::NONE).unwrap();
    let facts = |dir| site.sh(&format!("cd {dir}; find local -printf '%p %y %m %U:%G %T@ %n %l\\n' | sort"));
    assert_eq!(facts("a/t"), facts("www"));
    assert_eq!(site.sh("diff -r www/local a/t/local; stat -c %b a/t/local/sparse"), "0");
}

#[test]
fn a_copy_that_was_cut_short_is_an_error() {
    let site = Site::new("echo one > 1; echo two > 2; tar cf a.tar 1 2");
    let archive = std::fs::read(site.path("www/a.tar")).unwrap();
    for length in [0, 1024, 1536 + 2] {
        let error = unpack_tar(&archive[..length], &site.path("a/t/local"), &Limits::NONE).unwrap_err();
        assert!(error.to_string().contains("cut short") && error.is_retryable(), "{error}");
    }
    assert_eq!(site.listing(), "1=one");
}
