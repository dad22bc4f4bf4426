//! One call of a function. No error quotes an argument, since it may be a secret.

use gotmpl::Value;

use crate::scope::{Scope, TEXT_BYTES_MAX, VALUE_BYTES_MAX, size_of, too_long};
use crate::values::Map;

pub type Result<T = Value> = std::result::Result<T, String>;

/// Its name, its least and most arguments, and its body.
pub type Function = (&'static str, usize, usize, fn(&Call) -> Result);

pub const ANY: usize = usize::MAX;

pub struct Call<'a> {
    pub scope: &'a Scope,
    pub args: &'a [Value],
}

pub fn call(scope: &Scope, (name, least, most, body): Function, args: &[Value]) -> Result {
    let call = Call { scope, args };
    let is_hook = name.starts_with('(');
    if is_hook {
        return body(&call);
    }
    let outcome = match args.len() {
        count if count < least => Err(format!("it needs {least} arguments, not {count}")),
        count if count > most => Err(format!("it takes at most {most} arguments, not {count}")),
        _ if args.iter().map(size_of).fold(0, usize::saturating_add) > VALUE_BYTES_MAX + TEXT_BYTES_MAX => {
            Err(too_long())
        }
        _ => body(&call).and_then(|value| scope.admit(&value).map(|()| value)),
    };
    // One that is nested has said where it comes from.
    outcome.map_err(|cause| if name == "executeTemplate" { cause } else { format!("{name}: {cause}") })
}

impl Call<'_> {
    pub fn arg(&self, at: usize) -> &Value {
        self.args.get(at).unwrap_or(&Value::Nil)
    }

    fn mismatch(&self, at: usize, wanted: &str) -> String {
        format!("argument {} must be {wanted}, not {}", at + 1, self.arg(at).type_name())
    }

    /// Whether the template itself spells the argument out, so that an error may quote it.
    pub fn is_literal(&self, at: usize) -> bool {
        self.arg(at).as_str().is_some_and(|text| self.scope.literals.contains(text))
    }

    /// One that is left out is empty.
    pub fn text(&self, at: usize) -> Result<&str> {
        self.args.get(at).map_or(Some(""), Value::as_str).ok_or_else(|| self.mismatch(at, "a string"))
    }

    pub fn int(&self, at: usize) -> Result<i64> {
        match self.arg(at) {
            Value::Int(number) => Ok(*number),
            Value::Uint(number) => i64::try_from(*number).map_err(|_| self.mismatch(at, "a smaller number")),
            _ => Err(self.mismatch(at, "a whole number")),
        }
    }

    pub fn count(&self, at: usize) -> Result<usize> {
        self.int(at)?.try_into().map_err(|_| format!("argument {} must not be negative", at + 1))
    }

    pub fn float(&self, at: usize) -> Result<f64> {
        self.arg(at).as_float().ok_or_else(|| self.mismatch(at, "a number"))
    }

    pub fn list(&self, at: usize) -> Result<&[Value]> {
        match self.arg(at) {
            Value::List(items) => Ok(items),
            Value::Nil => Ok(&[]),
            _ => Err(self.mismatch(at, "a list")),
        }
    }

    pub fn map(&self, at: usize) -> Result<Map> {
        match self.arg(at) {
            Value::Map(map) => Ok(Map::clone(map)),
            Value::Nil => Ok(Map::new()),
            _ => Err(self.mismatch(at, "a map")),
        }
    }
}
