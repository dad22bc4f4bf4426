//! Links the functions that an idle agent runs side by side.
//!
//! The kernel maps code in runs of 64 KiB or more. Scattered, the seventh of the code that runs brings in nearly all of it.
//! `cargo xtask idle-code` records the list. A name that is missing or out of date costs only memory.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=idle-code.txt");
    let setting = |name: &str| env::var(name).unwrap_or_default();
    // gold and mold refuse such a script.
    let usual_linker = setting("RUSTC_LINKER").is_empty() && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if setting("PROFILE") != "release" || setting("TARGET") != "x86_64-unknown-linux-gnu" || !usual_linker {
        return Ok(());
    }
    let names = fs::read_to_string("idle-code.txt")?;
    let ours: String = names.lines().map(|name| format!(".text.{name}17h* .text.unlikely.{name}17h*\n")).collect();
    // The standard library's own functions are few, and have names of another form.
    let text =
        format!("SECTIONS {{ .text.idle : {{ *(\n.text._R* .text.unlikely._R*\n{ours}) }} }} INSERT BEFORE .text;\n");
    let script = PathBuf::from(setting("OUT_DIR")).join("idle-code.ld");
    fs::write(&script, text)?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
