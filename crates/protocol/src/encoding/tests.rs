use serde::{Deserialize, Serialize};

use super::{DEPTH_MAX, decode, encode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Bare,
    List(Vec<Shape>),
}

#[test]
fn an_unknown_field_is_passed_over_and_a_missing_one_has_its_default() {
    #[derive(Serialize)]
    struct Later {
        before: Shape,
        known: u8,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Earlier {
        known: u8,
        absent: Option<u8>,
    }
    let bytes = encode(&Later { before: Shape::List(vec![Shape::Bare]), known: 7 }).unwrap();
    assert_eq!(decode::<Earlier>(&bytes).unwrap(), Earlier { known: 7, absent: None });
    for length in 0..bytes.len() {
        assert_eq!(decode::<Earlier>(&bytes[..length]).unwrap_err().kind(), std::io::ErrorKind::InvalidData);
    }
}

#[test]
fn a_wrong_shape_is_named_without_its_value() {
    let refusal = decode::<u8>(&encode(&"hunter2, expected hunter3").unwrap()).unwrap_err();
    assert!(!refusal.to_string().contains("hunter"), "{refusal}");
    let refusal = decode::<Vec<Shape>>(&encode(&"hunter2").unwrap()).unwrap_err();
    assert_eq!(refusal.to_string(), "it has another value in place of a sequence");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| encode(&(0..depth).fold(Shape::Bare, |inner, _| Shape::List(vec![inner]))).unwrap();
    assert!(decode::<Shape>(&nested(DEPTH_MAX / 2 - 1)).is_ok());
    assert!(decode::<Shape>(&nested(DEPTH_MAX)).unwrap_err().to_string().contains("depth"));
    assert!(decode::<Vec<Shape>>(&encode(&vec![Shape::List(vec![]); DEPTH_MAX * 2]).unwrap()).is_ok());
}
