use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::decoder::DEPTH_MAX;
use super::{decode, encode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mark;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Name(String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair(char, ());

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Bare,
    One(Option<Name>),
    Two(bool, Mark),
    Named { pair: Pair },
    List(Vec<Shape>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Either {
    Map(BTreeMap<String, u8>),
    Tuple(String, Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    unsigned: Vec<u64>,
    signed: Vec<i64>,
    wide: (u128, i128),
    floats: (f32, f64),
    texts: Vec<String>,
    blobs: Vec<Bytes>,
    arrays: Vec<Vec<u8>>,
    maps: Vec<BTreeMap<usize, bool>>,
    shapes: Vec<Shape>,
    either: [Either; 2],
    library: (Duration, SocketAddr, Result<(), String>),
}

fn everything(lengths: &[usize]) -> Everything {
    let lengths = || lengths.iter().copied();
    Everything {
        unsigned: (0..64).flat_map(|bits| [1 << bits, u64::MAX >> bits]).collect(),
        signed: (0..64).flat_map(|bits| [i64::MIN >> bits, i64::MAX >> bits]).collect(),
        wide: (u128::MAX - 1, i128::MIN + 1),
        floats: (0.1, -0.1),
        texts: lengths().map(|length| "x".repeat(length)).chain(["é✓".into()]).collect(),
        blobs: lengths().map(|length| vec![0xff; length].into()).collect(),
        arrays: lengths().map(|length| vec![0xc0; length]).collect(),
        maps: lengths().map(|length| (0..length).map(|key| (key, key % 2 == 0)).collect()).collect(),
        shapes: vec![
            Shape::Bare,
            Shape::One(None),
            Shape::One(Some(Name("a".into()))),
            Shape::Two(true, Mark),
            Shape::List(vec![Shape::Named { pair: Pair('✓', ()) }]),
        ],
        either: [Either::Map([("k".into(), 1)].into()), Either::Tuple("a".into(), Name("b".into()))],
        library: (Duration::from_millis(1500), "[::1]:4647".parse().unwrap(), Ok(())),
    }
}

#[test]
fn every_shape_and_width_that_is_written_reads_back() {
    let value = everything(&[0, 15, 16, 31, 32, 255, 256, 65_535, 65_536]);
    assert_eq!(decode::<Everything>(&encode(&value).unwrap()).unwrap(), value);
}

#[test]
fn an_unknown_field_is_passed_over_and_a_missing_one_has_its_default() {
    #[derive(Serialize)]
    struct Later {
        before: Everything,
        known: u8,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Earlier {
        known: u8,
        absent: Option<u8>,
    }
    let bytes = encode(&Later { before: everything(&[0, 300]), known: 7 }).unwrap();
    assert_eq!(decode::<Earlier>(&bytes).unwrap(), Earlier { known: 7, absent: None });
}

#[test]
fn what_is_cut_short_is_refused() {
    let bytes = encode(&everything(&[0, 40])).unwrap();
    for length in 0..bytes.len() {
        let error = decode::<Everything>(&bytes[..length]).unwrap_err();
        assert_eq!(error.to_string(), "it ends in the middle of a value");
        assert!(decode::<IgnoredAny>(&bytes[..length]).is_err());
    }
}

#[test]
fn damage_is_refused_or_read_as_the_library_reads_it() {
    let bytes = encode(&everything(&[0, 3])).unwrap();
    let mut accepted = 0;
    for at in 0..bytes.len() {
        for byte in [0x00, 0x7f, 0x81, 0x90, 0xa1, 0xc0, 0xc1, 0xc4, 0xc7, 0xcf, 0xdb, 0xdd, 0xdf, 0xff] {
            let mut damaged = bytes.clone();
            damaged[at] = byte;
            if let Ok(read) = decode::<Everything>(&damaged) {
                let by_library: Everything = rmp_serde::from_slice(&damaged).unwrap();
                // As bytes, since damage makes floats that do not equal themselves.
                assert_eq!(encode(&read).unwrap(), encode(&by_library).unwrap(), "{byte:#x} at {at}");
                accepted += 1;
            }
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn a_wrong_shape_is_named_without_its_value() {
    let refusal = decode::<Everything>(&encode(&"hunter2").unwrap()).unwrap_err();
    assert_eq!(refusal.to_string(), "invalid type: a string, expected a map");
    let refusal = decode::<(u8, u8)>(&encode(&[1, 2, 3]).unwrap()).unwrap_err();
    assert_eq!(refusal.to_string(), "an array or a map has too many values");
    let refusal = decode::<Shape>(&encode(&"Two").unwrap()).unwrap_err();
    assert_eq!(refusal.to_string(), "the variant Two lacks its content");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| encode(&(0..depth).fold(Shape::Bare, |inner, _| Shape::List(vec![inner]))).unwrap();
    assert!(decode::<Shape>(&nested(DEPTH_MAX - 1)).is_ok());
    assert_eq!(decode::<Shape>(&nested(DEPTH_MAX)).unwrap_err().to_string(), "it is nested too deeply");
    assert!(decode::<Vec<Shape>>(&encode(&vec![Shape::List(vec![]); DEPTH_MAX * 2]).unwrap()).is_ok());
}
