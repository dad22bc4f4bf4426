//! The task's environment, its files, the machine and the time.

use gotmpl::Value;
use jiff::Timestamp;

use crate::call::{ANY, Call, Function, Result};
use crate::values::map;
use crate::{Need, expand_address};

pub const FUNCTIONS: &[Function] = &[
    ("env", 1, 1, |call| Ok(env(call)?.unwrap_or_default().into())),
    ("envOrDefault", 2, 2, |call| Ok(env(call)?.unwrap_or(call.text(1)?).into())),
    ("mustEnv", 1, 1, |call| {
        let found = env(call)?.filter(|value| !value.is_empty());
        let name = if call.is_literal(0) { call.text(0)? } else { "the variable" };
        found.map(Value::from).ok_or_else(|| format!("{name} is not set"))
    }),
    ("file", 1, 1, |call| {
        let found = call.scope.recall_when(Need::File(call.text(0)?.into()), |found| !found.is_null());
        Ok(found.as_str().unwrap_or_default().into())
    }),
    ("scratch", 0, 0, |call| Ok(call.scope.with_extras(map([]), map([("IsScratch", Value::Bool(true))])))),
    ("executeTemplate", 1, 2, |call| call.scope.execute(call.text(0)?, call.arg(1)).map(Value::from)),
    ("sockaddr", 1, ANY, |call| {
        let words = (0..call.args.len()).map(|at| call.text(at)).collect::<Result<Vec<_>>>()?;
        let found = expand_address(&format!("{{{{ {} }}}}", words.join(" ")), &call.scope.facts.interfaces);
        let may_quote = (0..call.args.len()).all(|at| call.is_literal(at));
        found.map(Value::from).map_err(|error| if may_quote { error.cause } else { "it finds no address".into() })
    }),
    ("timestamp", 0, 1, timestamp),
];

fn env<'a>(call: &'a Call) -> Result<Option<&'a str>> {
    Ok(call.scope.facts.env.get(call.text(0)?).map(String::as_str))
}

/// The parts of Go's reference time, longest first where one begins another.
const LAYOUT: [(&str, &str); 22] = [
    ("January", "%B"),
    ("Monday", "%A"),
    ("Z07:00", "Z"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    ("2006", "%Y"),
    (".000000000", ".%9f"),
    (".000000", ".%6f"),
    (".000", ".%3f"),
    ("Jan", "%b"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("PM", "%p"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
];

fn timestamp(call: &Call) -> Result {
    let now = Timestamp::from_nanosecond(call.scope.facts.now.0.into()).map_err(|error| error.to_string())?;
    let mut layout = match call.text(0)? {
        "unix" => return Ok(now.as_second().to_string().into()),
        "" => "2006-01-02T15:04:05Z07:00",
        layout => layout,
    };
    let mut text = String::new();
    while let Some(first) = layout.chars().next() {
        match LAYOUT.iter().find_map(|(part, format)| Some((layout.strip_prefix(part)?, format))) {
            Some((rest, format)) => (layout, text) = (rest, text + &now.strftime(format).to_string()),
            None => {
                text.push(first);
                layout = &layout[first.len_utf8()..];
            }
        }
    }
    Ok(text.into())
}
