use std::collections::BTreeMap;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

const LAYOUT: Layout = Layout { file: "test.redb", format: 3, create_tables: |_| Ok(()) };
const VALUE: &str = "a value that can be found in the file";

fn open(dir: &Path) -> io::Result<Database> {
    Database::open(dir, &LAYOUT, |_| Ok(()))
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| !file.ends_with("reserve")).map(|file| (file.clone(), fs::read(file).unwrap())).collect()
}

/// They are expected and caught, and dozens of them would bury a real failure in the tests' output.
fn hide_panics_of_redb() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_none_or(|place| !place.file().contains("redb")) {
            print(panic);
        }
    }));
}

fn filled() -> TempDir {
    let dir = TempDir::new().unwrap();
    let database = open(dir.path()).unwrap();
    database.set("first", &VALUE).unwrap();
    (0..200).for_each(|number| database.set(&format!("key {number}"), &"x".repeat(number * 5)).unwrap());
    dir
}

#[test]
fn a_damaged_or_later_directory_is_refused_by_name_and_left_alone() {
    let flip = |bytes: &mut Vec<u8>| {
        let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(VALUE.as_bytes())).collect();
        places.into_iter().for_each(|at| bytes[at] ^= 1);
    };
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let cases: [(&str, Damage, &str); 6] = [
        ("format", &|bytes| *bytes = b"4\n".into(), "its format is 4, and this release reads format 3"),
        ("format", &|bytes| bytes.clear(), "its file `format` is damaged"),
        ("test.redb", &flip, "test.redb is damaged"),
        ("test.redb", &|bytes| bytes.clear(), "test.redb is damaged: it is empty"),
        ("test.redb", &|bytes| bytes.truncate(8192), "test.redb is damaged"),
        ("test.redb", &|bytes| bytes[..512].fill(0xa5), "test.redb is damaged"),
    ];
    for (file, damage, expected) in cases {
        let dir = filled();
        let mut bytes = fs::read(dir.path().join(file)).unwrap();
        damage(&mut bytes);
        fs::write(dir.path().join(file), bytes).unwrap();
        let before = contents(dir.path());
        let refusal = open(dir.path()).err().unwrap().to_string();
        assert!(refusal.starts_with(expected), "{refusal}");
        assert!(contents(dir.path()) == before, "{expected}");
    }
}

#[test]
fn a_missing_file_is_not_taken_for_a_new_directory() {
    let dir = filled();
    fs::remove_file(dir.path().join("test.redb")).unwrap();
    assert!(open(dir.path()).err().unwrap().to_string().starts_with("test.redb is damaged"));
}

#[test]
fn whichever_page_is_damaged_the_records_are_whole_or_refused() {
    hide_panics_of_redb();
    let dir = filled();
    let path = dir.path().join("test.redb");
    let whole = fs::read(&path).unwrap();
    let mut refused = 0;
    for page in (0..whole.len() / 4096).filter(|page| whole[page * 4096..][..4096].iter().any(|byte| *byte != 0)) {
        let mut damaged = whole.clone();
        damaged[page * 4096..][..64].iter_mut().for_each(|byte| *byte ^= 0x5a);
        fs::write(&path, damaged).unwrap();
        match open(dir.path()) {
            Ok(database) => (0..200).for_each(|number| {
                assert_eq!(
                    database.get(&format!("key {number}")).unwrap(),
                    Some("x".repeat(number * 5)),
                    "page {page}"
                );
            }),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 20, "{refused}");
}

#[test]
fn a_file_that_was_never_closed_opens_with_its_last_write() {
    let dir = filled();
    let copy = TempDir::new().unwrap();
    let database = open(dir.path()).unwrap();
    database.set("last", &7).unwrap();
    for (file, bytes) in contents(dir.path()) {
        fs::write(copy.path().join(file.file_name().unwrap()), bytes).unwrap();
    }
    assert_eq!(open(copy.path()).unwrap().get("last").unwrap(), Some(7));
}
