//! Walks a job's blocks by the schema, expanding `dynamic` blocks on the way.

use std::mem;

use hcl_edit::expr::Expression;
use hcl_edit::structure::{Attribute, Block, Body, Structure};
use hcl_edit::{Decorated, Ident};
use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::units::{parse_capacity, parse_duration};
use pannier_model::{FileMode, NotAFileMode};
use serde_json::{Map, Value as Json, json};

use super::outline::Outline;
use super::schema::{self, Field, Kind, Scalar, Schema};
use super::{Decoded, check_labels};
use crate::eval::syntax::at;
use crate::eval::{Evaluator, Locate, STEP, Value};
use crate::json::push;

type Object = Map<String, Json>;

/// The job's JSON, which is incomplete if `findings` gains errors.
pub(super) fn job(block: &Block, evaluator: &mut Evaluator, findings: &mut Findings) -> Option<Decoded> {
    let mut decoder = Decoder { evaluator, findings, outline: Vec::new() };
    let mut job = Json::Null;
    let result = decoder.block(&Instance::written(block), &schema::TOP, &mut job);
    decoder.findings.note(result)?;
    Some(Decoded { job, outline: decoder.outline.pop()? })
}

/// A block as written, or as one turn of a `dynamic` block makes it.
struct Instance<'a> {
    block: &'a Block,
    name: &'a str,
    labels: Vec<String>,
    body: &'a Body,
}

impl<'a> Instance<'a> {
    fn written(block: &'a Block) -> Self {
        let labels = block.labels.iter().map(|label| label.as_str().to_owned()).collect();
        Self { block, name: block.ident.as_str(), labels, body: &block.body }
    }

    fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(at(&self.block.ident), message)
    }

    fn check_labels(&self, wanted: usize) -> Result<(), Fault> {
        check_labels(self.block, self.name, self.labels.len(), wanted)
    }
}

struct Decoder<'a, 'e> {
    evaluator: &'a mut Evaluator<'e>,
    findings: &'a mut Findings,
    /// What has been read of the innermost block.
    outline: Vec<Outline>,
}

impl Decoder<'_, '_> {
    fn outlined(&mut self, instance: &Instance, field: &'static Field, schema: &'static Schema) -> Result<Json, Fault> {
        let outer = mem::take(&mut self.outline);
        let object = self.object(instance, schema);
        let inner = mem::replace(&mut self.outline, outer);
        let head = at(&instance.block.ident);
        let whole = at(instance.block);
        object.inspect(|object| self.outline.push(Outline::block(field, head, whole, object, inner)))
    }

    fn object(&mut self, instance: &Instance, schema: &'static Schema) -> Result<Json, Fault> {
        let label = schema.label();
        instance.check_labels(label.iter().count())?;
        self.evaluator.budget.spend(schema.fields.len() * STEP).at(&instance.block.ident)?;
        let mut object = schema.zero();
        object.extend(label.map(|key| (key.to_owned(), instance.labels[0].as_str().into())));
        let mut complete = true;
        for structure in instance.body.iter() {
            let result = match structure {
                Structure::Attribute(attribute) => self.attribute(attribute, instance.name, schema, &mut object),
                Structure::Block(block) => self.expand(block, &mut |this, inner| {
                    let field = schema.find(inner.name, at(&block.ident), instance.name)?;
                    this.block(inner, field, object.entry(field.json).or_insert(Json::Null))
                }),
            };
            complete &= self.note(result)?.is_some();
        }
        let mut object = Json::Object(object);
        if complete {
            (schema.finish)(&mut object, self.evaluator.budget).map_err(|message| instance.fault(message))?;
        }
        Ok(object)
    }

    fn attribute(
        &mut self,
        attribute: &Attribute,
        parent: &str,
        schema: &'static Schema,
        object: &mut Object,
    ) -> Result<(), Fault> {
        let key = attribute.key.as_str();
        let field = schema.find(key, at(&attribute.key), parent)?;
        self.outline.push(Outline::key(field, at(&attribute.key)));
        let value = self.evaluator.eval_in_full(&attribute.value)?;
        let converted = match field.kind {
            Kind::Plain(_) | Kind::Optional(_) | Kind::Map(_) if value.is_null() => return Ok(()),
            Kind::Plain(scalar) | Kind::Optional(scalar) => convert(&value, scalar),
            Kind::Map(_) if object.get(field.json).is_some_and(|map| !map.is_null()) => {
                return Err(twice(&attribute.key, key));
            }
            Kind::Map(scalar) => value.fields().and_then(|fields| {
                let entry = |(key, value): (&String, _)| {
                    Ok((key.clone(), convert(value, scalar).map_err(|error| format!("`{key}`: {error}"))?))
                };
                fields.iter().map(entry).collect()
            }),
            _ => {
                let fault = Fault::new(at(&attribute.key), format!("`{key}` is a block"));
                return Err(fault.hint(format!("write `{key} {{ ... }}`, without `=`")));
            }
        };
        object.insert(field.json.to_owned(), converted.map_err(|hint| invalid(attribute, hint))?);
        Ok(())
    }

    fn block(&mut self, instance: &Instance, field: &'static Field, slot: &mut Json) -> Result<(), Fault> {
        let name = instance.name;
        match field.kind {
            Kind::One(_) | Kind::Map(_) | Kind::Free if !slot.is_null() => {
                return Err(twice(&instance.block.ident, name));
            }
            Kind::One(schema) => *slot = self.outlined(instance, field, schema)?,
            Kind::Many(schema) => push(slot, self.outlined(instance, field, schema)?),
            Kind::Keyed(schema) => {
                let object = self.outlined(instance, field, schema)?;
                slot[&instance.labels[0]] = object;
            }
            Kind::Map(scalar) => {
                instance.check_labels(0)?;
                *slot = self.map(instance, scalar)?;
            }
            Kind::Free => {
                instance.check_labels(0)?;
                let mut object = self.free(instance.body)?;
                object.retain(|_, value| !value.is_null());
                *slot = object.into();
            }
            _ => return Err(instance.fault(format!("`{name}` is not a block")).hint(format!("write `{name} = ...`"))),
        }
        Ok(())
    }

    fn map(&mut self, instance: &Instance, scalar: Scalar) -> Result<Json, Fault> {
        if let Some(inner) = instance.body.blocks().next() {
            let fault = Fault::new(at(&inner.ident), format!("`{}` holds no blocks", instance.name));
            return Err(fault.hint(format!("to compute its keys, assign a map: `{} = {{ for ... }}`", instance.name)));
        }
        let entry =
            |attribute: &Attribute, value: Value| convert(&value, scalar).map_err(|hint| invalid(attribute, hint));
        self.attributes(instance.body, entry).map(Json::Object)
    }

    /// The attributes of a body with any keys. An error in one does not hide the next.
    fn attributes(
        &mut self,
        body: &Body,
        to_json: impl Fn(&Attribute, Value) -> Result<Json, Fault>,
    ) -> Result<Object, Fault> {
        let mut object = Object::new();
        for attribute in body.attributes() {
            let key = self.key(&attribute.key)?;
            let json = self.evaluator.eval_in_full(&attribute.value).and_then(|value| to_json(attribute, value));
            object.extend(self.note(json)?.map(|json| (key, json)));
        }
        Ok(object)
    }

    /// Records an error and goes on, unless nothing more should be tried.
    fn note<T>(&mut self, result: Result<T, Fault>) -> Result<Option<T>, Fault> {
        if self.evaluator.budget.is_spent() || self.findings.is_full() {
            return result.map(Some);
        }
        Ok(self.findings.note(result))
    }

    fn key(&self, key: &Decorated<Ident>) -> Result<String, Fault> {
        self.evaluator.budget.spend(key.len()).map(|()| key.as_str().to_owned()).at(key)
    }

    /// A body without a schema, such as a driver's. Blocks and literal maps become lists of maps, as drivers expect.
    fn free(&mut self, body: &Body) -> Result<Object, Fault> {
        let mut object = self.attributes(body, |attribute, value| {
            Ok(if attribute.value.is_object() { json!([value.to_json()]) } else { value.to_json() })
        })?;
        let mut blocks = Object::new();
        for block in body.blocks() {
            self.expand(block, &mut |this, inner| {
                if inner.labels.len() > 8 {
                    return Err(inner.fault("a block has at most 8 labels"));
                }
                let nest = |json, label: &String| Json::from_iter([(label.clone(), Json::Array(vec![json]))]);
                let json = inner.labels.iter().rev().fold(this.free(inner.body)?.into(), nest);
                push(blocks.entry(inner.name).or_insert(Json::Null), json);
                Ok(())
            })?;
        }
        object.extend(blocks);
        Ok(object)
    }

    /// Calls `each` with a plain block, or with every block that a `dynamic` one stands for.
    fn expand(
        &mut self,
        block: &Block,
        each: &mut dyn FnMut(&mut Self, &Instance) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let head = STEP + block.ident.len() + block.labels.iter().map(|label| label.as_str().len()).sum::<usize>();
        self.evaluator.budget.spend(head).at(&block.ident)?;
        if !block.has_ident("dynamic") {
            return each(self, &Instance::written(block));
        }
        let dynamic = Dynamic::parse(block)?;
        for (key, value) in self.evaluator.entries(dynamic.for_each)? {
            self.evaluator.budget.spend(head).at(&block.ident)?;
            self.evaluator
                .bind(dynamic.iterator, Value::object([("key".to_owned(), key), ("value".to_owned(), value)]));
            let result = self
                .labels(dynamic.labels)
                .and_then(|labels| each(self, &Instance { block, name: dynamic.name, labels, body: dynamic.content }));
            self.evaluator.unbind();
            result?;
        }
        Ok(())
    }

    fn labels(&mut self, labels: Option<&Expression>) -> Result<Vec<String>, Fault> {
        let Some(expr) = labels else { return Ok(Vec::new()) };
        let list = self.evaluator.eval_in_full(expr)?;
        list.items().at(expr)?.iter().map(|label| Ok(label.text().at(expr)?.to_string())).collect()
    }
}

struct Dynamic<'a> {
    name: &'a str,
    for_each: &'a Expression,
    iterator: &'a str,
    labels: Option<&'a Expression>,
    content: &'a Body,
}

impl<'a> Dynamic<'a> {
    fn parse(block: &'a Block) -> Result<Self, Fault> {
        check_labels(block, "dynamic", block.labels.len(), 1)?;
        let name = block.labels[0].as_str();
        let mut for_each = None;
        let mut iterator = name;
        let mut labels = None;
        let mut content = None;
        let malformed = |key: &Decorated<Ident>| {
            Fault::new(at(key), "malformed `dynamic` block")
                .hint("it needs `for_each = ...` and one `content { ... }`, and may have `labels` and `iterator`")
        };
        for structure in block.body.iter() {
            match structure {
                Structure::Block(inner) if inner.has_ident("content") && content.is_none() => {
                    content = Some(&inner.body)
                }
                Structure::Block(inner) => return Err(malformed(&inner.ident)),
                Structure::Attribute(attribute) => match (attribute.key.as_str(), &attribute.value) {
                    ("for_each", value) => for_each = Some(value),
                    ("labels", value) => labels = Some(value),
                    ("iterator", Expression::Variable(name)) => iterator = name.as_str(),
                    _ => return Err(malformed(&attribute.key)),
                },
            }
        }
        let (for_each, content) = for_each.zip(content).ok_or_else(|| malformed(&block.ident))?;
        Ok(Self { name, for_each, iterator, labels, content })
    }
}

fn twice(key: &Decorated<Ident>, name: &str) -> Fault {
    Fault::new(at(key), format!("`{name}` is given twice")).hint("merge the two")
}

fn invalid(attribute: &Attribute, hint: String) -> Fault {
    Fault::new(at(&attribute.value), format!("invalid value for `{}`", attribute.key.as_str())).hint(hint)
}

/// A smaller number was meant as seconds or milliseconds.
const BARE_NANOSECONDS_MIN: i64 = 100_000_000;

pub(super) fn convert(value: &Value, scalar: Scalar) -> Result<Json, String> {
    Ok(match (scalar, value) {
        (Scalar::Text, _) => Json::from(&*value.text()?),
        (Scalar::Texts, _) => {
            value.items()?.iter().map(|item| convert(item, Scalar::Text)).collect::<Result<_, _>>()?
        }
        (Scalar::Ints, _) => value.items()?.iter().map(|item| convert(item, Scalar::Int)).collect::<Result<_, _>>()?,
        (Scalar::Flag, _) => value.flag()?.into(),
        (Scalar::Int, _) => value.whole::<i64>()?.into(),
        (Scalar::Duration, Value::Number(_)) => match value.whole::<i64>()? {
            number @ 1..BARE_NANOSECONDS_MIN => {
                return Err(format!("a duration needs a unit, as in \"{number}s\"; a bare number counts nanoseconds"));
            }
            number => number.into(),
        },
        (Scalar::Count, _) => value.whole::<u64>()?.into(),
        (Scalar::Weight, _) => value.whole::<i8>()?.into(),
        (Scalar::Percent, _) => value.whole::<u8>()?.into(),
        (Scalar::Size, _) => parse_capacity(&value.text()?).map_err(|error| error.to_string())?.into(),
        (Scalar::Mode, Value::Text(text)) => text.parse::<FileMode>().map_err(|it| it.to_string())?.to_string().into(),
        (Scalar::Mode, _) => return Err(NotAFileMode.to_string()),
        (Scalar::Duration, _) => parse_duration(&value.text()?).map_err(|error| error.to_string())?.0.into(),
    })
}
