//! The published description is the one that the types give.

use std::{env, fs};

const PUBLISHED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");

#[test]
fn the_published_description_is_up_to_date() {
    let description = format!("{:#}\n", pannier_wire::openapi());
    if env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(PUBLISHED, &description).unwrap();
    }
    let is_current = fs::read_to_string(PUBLISHED).unwrap() == description;
    assert!(is_current, "run `UPDATE_OPENAPI=1 cargo test -p pannier-wire`");
}
