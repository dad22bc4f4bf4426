//! Packs a binary, with the files in `dist/` and the manual, as a tarball and as a Debian package.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use crate::{notices, output_of, workspace};

/// Each file or directory of the source, and its place below `/usr` or `/usr/local`.
const CONTENTS: [(&str, &str); 14] = [
    ("dist/pannier.service", "lib/systemd/system/pannier.service"),
    ("dist/completions/pannier.bash", "share/bash-completion/completions/pannier"),
    ("dist/completions/pannier.fish", "share/fish/vendor_completions.d/pannier.fish"),
    ("dist/completions/pannier.zsh", "share/zsh/site-functions/_pannier"),
    ("dist/server.hcl", "share/pannier/server.hcl"),
    ("dist/client.hcl", "share/pannier/client.hcl"),
    ("dist/alerts.yml", "share/pannier/alerts.yml"),
    ("examples", "share/pannier/examples"),
    // The manual links to them.
    ("examples", "share/doc/pannier/examples"),
    ("docs", "share/doc/pannier/docs"),
    ("README.md", "share/doc/pannier/README.md"),
    ("CONTRIBUTING.md", "share/doc/pannier/CONTRIBUTING.md"),
    ("SECURITY.md", "share/doc/pannier/SECURITY.md"),
    ("LICENSE", "share/doc/pannier/copyright"),
];
const NOTICES: &str = "share/doc/pannier/third-party-notices";
const PROGRAM: u32 = 0o755;
const TEXT: u32 = 0o644;

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Gzip,
    /// For emulated machines, which would take most of a minute to unpack a debug build.
    None,
}

/// Returns the tarball and the package, which it writes to `out`.
pub fn pack(binary: &Path, out: &Path, compression: Compression) -> io::Result<[PathBuf; 2]> {
    let binary = &std::path::absolute(binary)?;
    let out = &std::path::absolute(out)?;
    let said = output_of(Command::new(binary).arg("version"))?;
    let not_ours = || io::Error::other(format!("{} is not Pannier: its version is {said:?}", binary.display()));
    let version = said.strip_prefix("Pannier v").ok_or_else(not_ours)?;
    let name = format!("pannier-{version}-linux-{}", env::consts::ARCH);
    let scratch = out.join("pannier.staging");
    if scratch.exists() {
        fs::remove_dir_all(&scratch)?;
    }
    let packed = (|| {
        let tree = scratch.join(&name);
        let tarball = out.join(format!("{name}.{}", if compression == Compression::Gzip { "tar.gz" } else { "tar" }));
        copy(binary, &tree.join("bin/pannier"), PROGRAM)?;
        CONTENTS.iter().try_for_each(|(from, to)| copy(&workspace().join(from), &tree.join(to), TEXT))?;
        fs::write(tree.join(NOTICES), notices::text()?)?;
        fs::set_permissions(tree.join(NOTICES), Permissions::from_mode(TEXT))?;
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--auto-compress", "-cf"]).arg(&tarball);
        output_of(tar.arg(&name).current_dir(&scratch))?;
        Ok([tarball, debian_package(&tree, &scratch, version, out, compression)?])
    })();
    let removed = fs::remove_dir_all(&scratch);
    packed.and_then(|files| removed.map(|()| files))
}

/// It moves `tree` into the package.
fn debian_package(
    tree: &Path,
    scratch: &Path,
    version: &str,
    out: &Path,
    compression: Compression,
) -> io::Result<PathBuf> {
    let root = scratch.join("root");
    let source = workspace().join("dist/debian");
    make_dir(&root.join("etc/pannier"))?;
    fs::rename(tree, root.join("usr"))?;
    // Debian's zsh looks in the usual place only below `/usr/local`.
    fs::rename(root.join("usr/share/zsh/site-functions"), root.join("usr/share/zsh/vendor-completions"))?;
    let kibibytes = output_of(Command::new("du").args(["-sk", "--apparent-size", "."]).current_dir(&root))?;
    for (file, mode) in [("control", TEXT), ("postinst", PROGRAM), ("prerm", PROGRAM)] {
        copy(&source.join(file), &root.join("DEBIAN").join(file), mode)?;
    }
    // It insists on a source package's file, although it needs nothing from it.
    make_dir(&scratch.join("debian"))?;
    fs::write(scratch.join("debian/control"), "")?;
    let needs = output_of(Command::new("dpkg-shlibdeps").args(["-O", "root/usr/bin/pannier"]).current_dir(scratch))?;
    let architecture = output_of(Command::new("dpkg").arg("--print-architecture"))?;
    // In Debian it is a tilde that sorts before the release.
    let version = version.replace('-', "~");
    let control = format!(
        "{}Version: {version}\nArchitecture: {architecture}\nDepends: {}\nInstalled-Size: {}\n",
        fs::read_to_string(source.join("control"))?,
        needs.trim_start_matches("shlibs:Depends="),
        kibibytes.trim_end_matches(['\t', '.']),
    );
    fs::write(root.join("DEBIAN/control"), control)?;
    let package = out.join(format!("pannier_{version}_{architecture}.deb"));
    let method = if compression == Compression::Gzip { "-Zgzip" } else { "-Znone" };
    output_of(Command::new("dpkg-deb").args(["--root-owner-group", method, "-z6", "--build"]).args([&root, &package]))?;
    Ok(package)
}

/// Modes are set outright, so that the builder's umask does not go into the package.
fn make_dir(dir: &Path) -> io::Result<()> {
    if dir.exists() {
        return Ok(());
    }
    dir.parent().map_or(Ok(()), make_dir)?;
    fs::create_dir(dir).and_then(|()| fs::set_permissions(dir, Permissions::from_mode(PROGRAM))).map_err(at(dir))
}

fn copy(from: &Path, to: &Path, mode: u32) -> io::Result<()> {
    if from.is_dir() {
        let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        return names.iter().try_for_each(|name| copy(&from.join(name), &to.join(name), mode));
    }
    to.parent().map_or(Ok(()), make_dir)?;
    fs::copy(from, to).map_err(at(from))?;
    fs::set_permissions(to, Permissions::from_mode(mode))
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}
