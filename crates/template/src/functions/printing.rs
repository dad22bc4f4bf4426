//! Go's own functions that put their arguments together. The engine's have no limit, so they are called through these.

use gotmpl::Value;

use crate::call::{ANY, Call, Function, Result};
use crate::scope::{TEXT_BYTES_MAX, size_of, too_long};

pub const FUNCTIONS: &[Function] = &[
    ("print", 0, ANY, |call| built_in("print", call)),
    ("println", 0, ANY, |call| built_in("println", call)),
    ("printf", 1, ANY, printf),
];

/// The engine pads to no more.
const WIDTH_MAX: usize = u16::MAX as usize;

fn built_in(name: &str, call: &Call) -> Result {
    let arguments: String = (0..call.args.len()).map(|at| format!(" (index . {at})")).collect();
    let template = gotmpl::Template::new(name).parse(&format!("{{{{ {name}{arguments} }}}}"));
    let text = template.and_then(|template| template.execute_to_string(&call.args.to_vec().into()));
    text.map(Value::from).map_err(|_| "its arguments cannot be printed".into())
}

fn printf(call: &Call) -> Result {
    let largest = call.args.iter().skip(1).map(size_of).max().unwrap_or(0);
    let most = call.text(0)?.split('%').skip(1).map(|verb| most_added_by(verb, largest));
    if most.fold(0, usize::saturating_add) > TEXT_BYTES_MAX { Err(too_long()) } else { built_in("printf", call) }
}

/// Beyond each argument once: a verb may pad, and may name an argument again.
fn most_added_by(verb: &str, largest_argument: usize) -> usize {
    let settings = verb.split(char::is_alphabetic).next().unwrap_or_default();
    let numbers = settings.split(|each: char| !each.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let widths = numbers.map(|digits| digits.parse().unwrap_or(WIDTH_MAX).min(WIDTH_MAX));
    let repeated = if settings.contains('[') { largest_argument } else { 0 };
    widths.sum::<usize>() + settings.matches('*').count() * WIDTH_MAX + repeated
}
