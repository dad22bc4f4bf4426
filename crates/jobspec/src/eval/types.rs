//! Type constraints, as in `type = list(string)`.

use hcl_edit::expr::{Expression, ObjectKey};
use pannier_hcl::diagnostic::Fault;

use super::syntax::at;
use super::value::Value;

pub(crate) enum Type {
    /// In a collection, the members come to share one type.
    Any,
    /// Anything, unchanged.
    AsIs,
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
            Value::List(_) | Value::Set(_) => Some(Self::List(Self::AsIs.into())),
            Value::Object(_) => Some(Self::Map(Self::AsIs.into())),
        }
    }

    /// The type that values share when they must have one: a number or a bool beside a string becomes a string.
    pub fn common(values: &[&Value]) -> Self {
        let present = || values.iter().filter(|value| !value.is_null());
        let lists: Result<Vec<_>, _> = present().map(|value| value.items()).collect();
        let maps: Result<Vec<_>, _> = present().map(|value| value.fields()).collect();
        match (lists.as_deref(), maps.as_deref()) {
            _ if present().nth(1).is_none() => Self::AsIs,
            _ if present().all(|value| matches!(value, Value::Set(_))) => Self::Set(Self::AsIs.into()),
            (Ok(lists @ [first, ..]), _) if lists.iter().all(|list| list.len() == first.len()) => {
                let column = |index| Self::common(&lists.iter().map(|list| &list[index]).collect::<Vec<_>>());
                Self::Tuple((0..first.len()).map(column).collect())
            }
            (Ok(lists @ [_, ..]), _) => {
                Self::List(Self::common(&lists.iter().copied().flatten().collect::<Vec<_>>()).into())
            }
            (_, Ok(maps @ [first, ..])) if maps.iter().all(|map| map.keys().eq(first.keys())) => {
                let column = |key| Self::common(&maps.iter().map(|map| &map[key]).collect::<Vec<_>>());
                Self::Object(first.keys().map(|key| (key.clone(), column(key))).collect())
            }
            (_, Ok(maps @ [_, ..])) => {
                Self::Map(Self::common(&maps.iter().flat_map(|map| map.values()).collect::<Vec<_>>()).into())
            }
            _ if present().all(|value| value.depth() == 0)
                && present().any(|value| matches!(value, Value::Text(_))) =>
            {
                Self::Text
            }
            _ => Self::AsIs,
        }
    }

    /// The values, converted to the type that they share.
    pub fn unify<'a>(values: impl IntoIterator<Item = &'a Value>) -> Result<Vec<Value>, String> {
        let values: Vec<_> = values.into_iter().collect();
        let common = Self::common(&values);
        values.into_iter().map(|value| common.convert(value)).collect()
    }

    pub fn convert(&self, value: &Value) -> Result<Value, String> {
        let each = |element: &Self| match element {
            Self::Any => Self::unify(value.items()?),
            _ => value.items()?.iter().map(|item| element.convert(item)).collect(),
        };
        Ok(match self {
            _ if value.is_null() => Value::Null,
            Self::Any | Self::AsIs => value.clone(),
            Self::Text => Value::Text(value.text()?),
            Self::Number => Value::Number(value.number()?),
            Self::Bool => Value::Bool(value.flag()?),
            Self::List(element) => Value::list(each(element)?),
            Self::Set(element) => Value::set(each(element)?),
            Self::Map(element) if matches!(**element, Self::Any) => {
                Value::object(value.fields()?.keys().cloned().zip(Self::unify(value.fields()?.values())?))
            }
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
