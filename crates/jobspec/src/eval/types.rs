//! Type constraints, as in `type = list(string)`.

use hcl_edit::expr::{Expression, ObjectKey};

use super::syntax::at;
use super::value::Value;
use crate::diagnostic::Fault;

pub(crate) enum Type {
    Any,
    Text,
    Number,
    Bool,
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>),
    Tuple(Vec<Type>),
    Object(Vec<(String, Type)>),
}

impl Type {
    pub fn parse(expr: &Expression) -> Result<Self, Fault> {
        let invalid = || {
            Fault::new(at(expr), "this is not a type")
                .hint("write a type without quotes: string, number, bool, list(string), map(number), object({...})")
        };
        if let Expression::Variable(name) = expr {
            return match name.as_str() {
                "any" => Ok(Self::Any),
                "string" => Ok(Self::Text),
                "number" => Ok(Self::Number),
                "bool" => Ok(Self::Bool),
                _ => Err(invalid()),
            };
        }
        let call = expr.as_func_call().filter(|call| call.args.len() == 1).ok_or_else(invalid)?;
        Ok(match (call.name.name.as_str(), call.args.get(0).ok_or_else(invalid)?) {
            ("list", element) => Self::List(Self::parse(element)?.into()),
            ("set", element) => Self::Set(Self::parse(element)?.into()),
            ("map", element) => Self::Map(Self::parse(element)?.into()),
            ("tuple", Expression::Array(types)) => {
                Self::Tuple(types.iter().map(Self::parse).collect::<Result<_, _>>()?)
            }
            ("object", Expression::Object(fields)) => {
                let fields = fields.iter().map(|(key, value)| match key {
                    ObjectKey::Ident(name) => Ok((name.as_str().to_owned(), Self::parse(value.expr())?)),
                    ObjectKey::Expression(_) => Err(invalid()),
                });
                Self::Object(fields.collect::<Result<_, _>>()?)
            }
            _ => return Err(invalid()),
        })
    }

    /// The type of a variable that declares none, from its default. `None` leaves it open.
    pub fn of(default: &Value) -> Option<Self> {
        match default {
            Value::Null => None,
            Value::Bool(_) => Some(Self::Bool),
            Value::Number(_) => Some(Self::Number),
            Value::Text(_) => Some(Self::Text),
            Value::List(_) | Value::Set(_) => Some(Self::List(Self::Any.into())),
            Value::Object(_) => Some(Self::Map(Self::Any.into())),
        }
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let each =
            |element: &Self| value.items()?.iter().map(|item| element.convert(item)).collect::<Result<Vec<_>, _>>();
        Ok(match self {
            _ if value.is_null() => Value::Null,
            Self::Any => value.clone(),
            Self::Text => Value::Text(value.text()?),
            Self::Number => Value::Number(value.number()?),
            Self::Bool => Value::Bool(value.flag()?),
            Self::List(element) => Value::list(each(element)?),
            Self::Set(element) => Value::set(each(element)?),
            Self::Map(element) => {
                let fields = value.fields()?.iter().map(|(key, item)| Ok((key.clone(), element.convert(item)?)));
                Value::object(fields.collect::<Result<Vec<_>, String>>()?)
            }
            Self::Tuple(types) if types.len() == value.items()?.len() => {
                let items = types.iter().zip(value.items()?).map(|(each, item)| each.convert(item));
                Value::list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Self::Tuple(types) => return Err(format!("expected a list of {}", types.len())),
            Self::Object(types) => {
                let fields = types.iter().map(|(key, each)| {
                    let item = value.fields()?.get(key).ok_or_else(|| format!("the key `{key}` is missing"))?;
                    Ok((key.clone(), each.convert(item).map_err(|error| format!("`{key}`: {error}"))?))
                });
                Value::object(fields.collect::<Result<Vec<_>, String>>()?)
            }
        })
    }
}
