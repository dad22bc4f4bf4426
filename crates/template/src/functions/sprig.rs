//! The commonest of the Sprig library's functions.

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use serde_json::Value as Json;

use super::{collections, encodings, maths, text};
use crate::call::{ANY, Call, Function, Result};
use crate::values::{Map, list};

pub const FUNCTIONS: &[Function] = &[
    ("sprig_lower", 1, 1, text::lower),
    ("sprig_upper", 1, 1, text::upper),
    ("sprig_title", 1, 1, text::title),
    ("sprig_trim", 1, 1, text::trim),
    ("sprig_trimPrefix", 2, 2, text::trim_prefix),
    ("sprig_trimSuffix", 2, 2, text::trim_suffix),
    ("sprig_replace", 3, 3, text::replace),
    ("sprig_join", 2, 2, text::join),
    ("sprig_splitList", 2, 2, |call| text::split(call.text(1)?, call.text(0)?)),
    ("sprig_indent", 2, 2, |call| text::indent(call, true)),
    ("sprig_nindent", 2, 2, |call| Ok(format!("\n{}", text::indent(call, true)?).into())),
    ("sprig_quote", 1, 1, |call| Ok(Json::from(call.arg(0).to_string()).to_string().into())),
    ("sprig_squote", 1, 1, |call| Ok(format!("'{}'", call.arg(0)).into())),
    ("sprig_toString", 1, 1, |call| Ok(call.arg(0).to_string().into())),
    ("sprig_contains", 2, 2, |call| Ok(Value::Bool(call.text(1)?.contains(call.text(0)?)))),
    ("sprig_hasPrefix", 2, 2, |call| Ok(Value::Bool(call.text(1)?.starts_with(call.text(0)?)))),
    ("sprig_hasSuffix", 2, 2, |call| Ok(Value::Bool(call.text(1)?.ends_with(call.text(0)?)))),
    ("sprig_regexMatch", 2, 2, text::regex_match),
    ("sprig_regexReplaceAll", 3, 3, |call| text::regex_replace(call, call.text(1)?, call.text(2)?)),
    ("sprig_b64enc", 1, 1, |call| Ok(BASE64_STANDARD.encode(call.text(0)?).into())),
    ("sprig_b64dec", 1, 1, |call| encodings::decode(call, &BASE64_STANDARD)),
    ("sprig_sha256sum", 1, 1, encodings::sha256),
    ("sprig_toJson", 1, 1, encodings::json),
    ("sprig_toPrettyJson", 1, 1, encodings::pretty_json),
    ("sprig_fromJson", 1, 1, encodings::parse_json),
    ("sprig_default", 1, 2, |call| Ok(call.arg(usize::from(call.arg(1).is_truthy())).clone())),
    ("sprig_empty", 1, 1, |call| Ok(Value::Bool(!call.arg(0).is_truthy()))),
    ("sprig_coalesce", 0, ANY, |call| Ok(call.args.iter().find(|it| it.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("sprig_ternary", 3, 3, |call| Ok(call.arg(usize::from(!call.arg(2).is_truthy())).clone())),
    ("sprig_list", 0, ANY, |call| Ok(call.args.to_vec().into())),
    ("sprig_append", 2, 2, |call| Ok(list(call.list(0)?.iter().chain([call.arg(1)]).cloned()))),
    ("sprig_first", 1, 1, |call| Ok(call.list(0)?.first().cloned().unwrap_or(Value::Nil))),
    ("sprig_last", 1, 1, |call| Ok(call.list(0)?.last().cloned().unwrap_or(Value::Nil))),
    ("sprig_has", 2, 2, |call| Ok(Value::Bool(call.list(1)?.contains(call.arg(0))))),
    ("sprig_until", 1, 1, collections::numbers),
    ("sprig_sortAlpha", 1, 1, |call| {
        let mut texts: Vec<_> = call.list(0)?.iter().map(Value::to_string).collect();
        texts.sort_unstable();
        Ok(list(texts.into_iter().map(Value::from)))
    }),
    ("sprig_dict", 0, ANY, |call| {
        let entry = |at: usize| (call.arg(at).to_string().into(), call.arg(at + 1).clone());
        Ok((0..call.args.len()).step_by(2).map(entry).collect::<Map>().into())
    }),
    ("sprig_keys", 1, 1, |call| Ok(list(call.map(0)?.into_keys().map(Value::String)))),
    ("sprig_hasKey", 2, 2, |call| Ok(Value::Bool(call.arg(0).field(call.text(1)?).is_some()))),
    ("sprig_int", 1, 1, |call| Ok(Value::Int(number(call.arg(0))))),
    ("sprig_atoi", 1, 1, |call| Ok(Value::Int(number(call.arg(0))))),
    ("sprig_add1", 1, 1, |call| maths::whole(number(call.arg(0)).checked_add(1))),
    ("sprig_add", 1, ANY, |call| fold(call, i64::checked_add)),
    ("sprig_sub", 2, 2, |call| fold(call, i64::checked_sub)),
    ("sprig_mul", 1, ANY, |call| fold(call, i64::checked_mul)),
    ("sprig_div", 2, 2, |call| fold(call, i64::checked_div)),
    ("sprig_mod", 2, 2, |call| fold(call, i64::checked_rem)),
];

/// Sprig takes whatever is no number for zero.
fn number(value: &Value) -> i64 {
    value.as_int().or_else(|| value.as_str()?.parse().ok()).unwrap_or(0)
}

fn fold(call: &Call, step: fn(i64, i64) -> Option<i64>) -> Result {
    maths::whole(call.args[1..].iter().map(number).try_fold(number(call.arg(0)), step))
}
