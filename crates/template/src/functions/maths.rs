//! Numbers. As in consul-template, the last argument comes first in the sum, so that `5 | subtract 2` is 3.

use gotmpl::Value;

use crate::call::{Call, Function, Result};

pub const FUNCTIONS: &[Function] = &[
    ("add", 2, 2, |call| combine(call, i64::checked_add, |a, b| a + b)),
    ("subtract", 2, 2, |call| combine(call, i64::checked_sub, |a, b| a - b)),
    ("multiply", 2, 2, |call| combine(call, i64::checked_mul, |a, b| a * b)),
    ("divide", 2, 2, |call| combine(call, i64::checked_div, |a, b| a / b)),
    ("modulo", 2, 2, |call| whole(call.int(1)?.checked_rem(call.int(0)?))),
    ("minimum", 2, 2, |call| combine(call, |a, b| Some(a.min(b)), f64::min)),
    ("maximum", 2, 2, |call| combine(call, |a, b| Some(a.max(b)), f64::max)),
    ("parseInt", 1, 1, |call| parse(call).map(Value::Int)),
    ("parseUint", 1, 1, |call| parse(call).map(Value::Uint)),
    ("parseFloat", 1, 1, |call| parse(call).map(Value::Float)),
    ("parseBool", 1, 1, |call| match call.text(0)? {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
        "" | "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
        _ => Err("the text is neither true nor false".into()),
    }),
];

pub fn whole(result: Option<i64>) -> Result {
    result.map(Value::Int).ok_or_else(|| "a division by zero, or a result that is too large".into())
}

fn combine(call: &Call, of_whole: fn(i64, i64) -> Option<i64>, of_floats: fn(f64, f64) -> f64) -> Result {
    match (call.int(1), call.int(0)) {
        (Ok(a), Ok(b)) => whole(of_whole(a, b)),
        _ => Ok(Value::Float(of_floats(call.float(1)?, call.float(0)?))),
    }
}

/// An empty text is zero.
fn parse<T: std::str::FromStr + Default>(call: &Call) -> Result<T> {
    match call.text(0)? {
        "" => Ok(T::default()),
        text => text.parse().map_err(|_| "the text is not such a number".into()),
    }
}
