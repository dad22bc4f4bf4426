//! What `cargo xtask dist` makes, unpacked outside the checkout.

use pannier_testbed::*;

use crate::scenario;

#[test]
fn the_package_has_a_sound_unit_examples_and_completions_and_its_demo_passes() {
    let needs = &["dpkg-deb", "dpkg-shlibdeps", "systemd-analyze", "bash"];
    scenario(Plan { servers: 0, nodes: 0, needs, ..Plan::with(Storage::Local) }, |cluster| {
        let host = cluster.add("b1");
        let packed =
            xtask::dist::pack(&cluster.root.join("shared/bin/pannier"), &host.dir, xtask::dist::Compression::Gzip)
                .unwrap();
        let [tarball, package] = packed.map(|file| file.display().to_string());
        host.boot();
        let fields = host.sh(&format!("dpkg-deb --field {package} Version Depends")).success();
        assert!(fields.contains(concat!("Version: ", env!("CARGO_PKG_VERSION"))) && fields.contains("libc6 (>="));
        let listed = host.sh(&format!("dpkg-deb --contents {package}; tar tvzf {tarball}")).success();
        let is_safe = |line: &str| {
            ["drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"].contains(&&line[..10])
                && (line.contains(" root/root ") || line.contains(" 0/0 "))
        };
        assert!(listed.lines().all(is_safe), "{listed}");
        host.sh(&format!(
            "dpkg-deb --raw-extract {package} deb; sh -n deb/DEBIAN/postinst; sh -n deb/DEBIAN/prerm
            mkdir local; tar xzf {tarball} -C local --strip-components=1; diff -r -x zsh local deb/usr
            mount --bind local /usr/local"
        ))
        .success();

        let notices = std::fs::read_to_string(host.dir.join("local/share/doc/pannier/third-party-notices")).unwrap();
        for words in ["\ntokio v", "Copyright (c) Tokio Contributors", "\nimbl v", "Mozilla Public License Version 2.0"]
        {
            assert!(notices.contains(words), "the notices lack {words:?}");
        }
        assert!(!notices.contains("\npannier-") && !notices.contains("\nprotox v"), "only others' linked crates");

        let manual = host.dir.join("local/share/doc/pannier");
        let pages = host.sh("cd local/share/doc/pannier; find . -name '*.md'").success();
        assert!(pages.contains("volumes.md"), "{pages}");
        for page in pages.lines().map(|page| manual.join(page)) {
            let text = std::fs::read_to_string(&page).unwrap();
            let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
            for target in targets.filter(|target| !target.contains("://")) {
                assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
            }
        }

        let says = |script: &str| host.sh(&format!("PATH=/usr/local/bin:$PATH; exec 2>&1; {script}")).success();
        assert_eq!(says("systemd-analyze verify --man=no --recursive-errors=no pannier.service"), "");
        for role in ["server", "client"] {
            let said = says(&format!("pannier config validate /usr/local/share/pannier/{role}.hcl"));
            assert_eq!(said, "Configuration is valid!\n");
        }
        let hook = says("bash -c '. /usr/local/share/bash-completion/completions/pannier; complete -p pannier'");
        assert!(hook.contains("-C 'pannier' pannier") && says("COMP_LINE='pannier moni' pannier") == "monitor\n");

        // With its disks in the scenario's directory, the testbed finds any loop device that it leaves.
        says("mkdir tmp; TMPDIR=$PWD/tmp deb/usr/bin/pannier demo -exit; rmdir tmp");
    });
}
