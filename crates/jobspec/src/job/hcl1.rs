//! Job files in HCL1, which has no expressions, converts freely between types, and takes `a = {}` for `a {}`.

use std::mem;

use pannier_hcl::Source;
use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::literal::{self, Data, Item, Node};
use serde_json::{Map, Value as Json};

use super::decode::convert;
use super::outline::Outline;
use super::schema::{self, Field, Kind, Scalar, Schema};
use super::{Decoded, no_job, second_job, wrong_labels};
use crate::eval::{Budget, Number, STEP, Value};
use crate::json::push;

type Object = Map<String, Json>;

pub(super) fn job(source: &Source, findings: &mut Findings) -> Result<Decoded, Fault> {
    let items = literal::parse(source)?;
    literal::repeats(&items).into_iter().for_each(|fault| findings.warn(fault.hint("the last one counts")));
    let mut decoder = Decoder { findings, budget: Budget::default(), outline: Vec::new() };
    let mut job = Json::Null;
    for item in literal::present(&items) {
        if item.key != "job" {
            let fault = Fault::new(item.at.clone(), format!("unknown top-level key `{}`", item.key));
            decoder.findings.error(fault.hint("an HCL1 file holds one `job` block, and has no variables"));
        } else if job.is_null() {
            decoder.item(item, &schema::TOP, &mut job)?;
        } else {
            decoder.findings.error(second_job(item.at.clone()));
        }
    }
    Ok(Decoded { job, outline: decoder.outline.pop().ok_or_else(no_job)? })
}

struct Decoder<'a> {
    findings: &'a mut Findings,
    budget: Budget,
    /// What has been read of the innermost block.
    outline: Vec<Outline>,
}

impl Decoder<'_> {
    fn item(&mut self, item: &Item, field: &'static Field, slot: &mut Json) -> Result<(), Fault> {
        let schema = match field.kind {
            Kind::One(schema) | Kind::Many(schema) | Kind::Keyed(schema) => schema,
            _ => {
                self.outline.push(Outline::key(field, item.at.clone()));
                return value(item, field.kind, slot);
            }
        };
        let mut blocks = Vec::new();
        if schema.label().is_some() {
            for named in item.items()? {
                let bodies = named.bodies().map_err(|_| wrong_labels(item.at.clone(), field.hcl, 1))?;
                blocks.extend(bodies.into_iter().map(|body| (named, body)));
            }
            if blocks.is_empty() {
                return Err(wrong_labels(item.at.clone(), field.hcl, 1));
            }
        } else {
            blocks.extend(item.bodies()?.into_iter().map(|body| (item, body)));
        }
        for (head, body) in blocks {
            if matches!(field.kind, Kind::One(_)) && !slot.is_null() {
                return Err(Fault::new(item.at.clone(), format!("`{}` is given twice", item.key)).hint("merge the two"));
            }
            let outer = mem::take(&mut self.outline);
            let object = self.object(head, &body, field, schema);
            let inner = mem::replace(&mut self.outline, outer);
            let mut object = object?;
            self.outline.push(Outline::block(field, item.at.clone(), head.value.at.clone(), &object, inner));
            match field.kind {
                _ if !adjust(field.hcl, &mut object, &body) => {}
                Kind::Many(_) => push(slot, object),
                Kind::Keyed(_) => slot[&head.key] = object,
                _ => *slot = object,
            }
        }
        Ok(())
    }

    fn object(&mut self, head: &Item, body: &[&Item], own: &Field, schema: &'static Schema) -> Result<Json, Fault> {
        let placed = |message| Fault::new(head.at.clone(), message);
        self.budget.spend((schema.fields.len() + body.len()) * STEP).map_err(placed)?;
        let mut object = schema.zero();
        object.extend(schema.label().map(|key| (key.to_owned(), head.key.as_str().into())));
        let mut complete = true;
        for item in body {
            let field = schema.find(&item.key, item.at.clone(), own.hcl);
            let result = field.and_then(|field| self.item(item, field, object.entry(field.json).or_insert(Json::Null)));
            if self.budget.is_spent() || self.findings.is_full() {
                result?;
            } else {
                complete &= self.findings.note(result).is_some();
            }
        }
        let mut object = Json::Object(object);
        if complete {
            (schema.finish)(&mut object, &self.budget).map_err(placed)?;
        }
        Ok(object)
    }
}

/// Where Nomad's two parsers give different JSON for a block. Returns whether the block is kept.
fn adjust(name: &str, object: &mut Json, body: &[&Item]) -> bool {
    let is_written = |key: &str| body.iter().any(|item| item.key == key);
    match name {
        "constraint" if is_written("distinct_hosts") && object["Operand"] == "distinct_hosts" => {
            return mem::replace(&mut object["RTarget"], "".into()) == "true";
        }
        "template" => {
            for key in ["Uid", "Gid"] {
                if object[key].is_null() {
                    object[key] = (-1).into();
                }
            }
        }
        "change_script" => {
            for (key, json) in [("args", "Args"), ("timeout", "Timeout"), ("fail_on_error", "FailOnError")] {
                if !is_written(key) {
                    object[json] = Json::Null;
                }
            }
        }
        "proxy" => unwrap_blocks(&mut object["Config"]),
        _ => {}
    }
    true
}

fn unwrap_blocks(config: &mut Json) {
    for value in config.as_object_mut().into_iter().flat_map(Object::values_mut) {
        if let Some([only @ Json::Object(_)]) = value.as_array_mut().map(Vec::as_mut_slice) {
            *value = only.take();
            unwrap_blocks(value);
        }
    }
}

/// A repeated key replaces the earlier one, and a repeated map is merged into it.
fn value(item: &Item, kind: Kind, slot: &mut Json) -> Result<(), Fault> {
    let entries = match kind {
        Kind::Plain(wanted) | Kind::Optional(wanted) => {
            *slot = scalar(&item.value, wanted).map_err(|hint| item.invalid(hint))?;
            return Ok(());
        }
        Kind::Map(wanted) => {
            let entry =
                |each: &Item| Ok((each.key.clone(), scalar(&each.value, wanted).map_err(|hint| each.invalid(hint))?));
            item.items()?.into_iter().map(entry).collect::<Result<Vec<_>, _>>()?
        }
        _ => free(item.items()?).into_iter().collect(),
    };
    if slot.is_null() {
        *slot = Object::new().into();
    }
    for (key, value) in entries {
        match (kind, &mut slot[key], value) {
            (Kind::Map(_), Json::Array(earlier), Json::Array(more)) => earlier.extend(more),
            (_, entry, value) => *entry = value,
        }
    }
    Ok(())
}

fn scalar(node: &Node, wanted: Scalar) -> Result<Json, String> {
    let value = match (wanted, &node.data) {
        (Scalar::Texts, Data::List(nodes)) => return nodes.iter().map(|each| scalar(each, Scalar::Text)).collect(),
        (Scalar::Texts, _) => return Ok(vec![scalar(node, Scalar::Text)?].into()),
        (Scalar::Flag, Data::Text(text)) if text.is_empty() => Value::Bool(false),
        (Scalar::Flag, Data::Text(text)) => Value::Bool(literal::parse_flag(text).ok_or("expected true or false")?),
        (Scalar::Flag, Data::Number(number)) => Value::Bool(number != "0"),
        (Scalar::Flag, Data::Bool(flag)) => Value::Bool(*flag),
        (_, Data::Bool(flag)) => usize::from(*flag).into(),
        (Scalar::Text, _) => Value::from_json(&plain(node)),
        (_, Data::Number(number)) => Value::Number(match Number::parse(number) {
            Some(whole @ Number::Whole(_)) => whole,
            other => Number::from_f64(other.map_or(f64::NAN, Number::to_f64).trunc())?,
        }),
        _ => Value::from_json(&plain(node)),
    };
    convert(&value, wanted)
}

/// A body without a schema. Each block in it becomes an entry of a list.
fn free<'a>(items: impl IntoIterator<Item = &'a Item>) -> Object {
    let mut object = Object::new();
    for item in items {
        let slot = object.entry(&item.key).or_insert(Json::Null);
        match item.value.data {
            Data::Object(_) => push(slot, plain(&item.value)),
            _ => *slot = plain(&item.value),
        }
    }
    object
}

fn plain(node: &Node) -> Json {
    match &node.data {
        Data::Null => Json::Null,
        Data::Bool(flag) => (*flag).into(),
        Data::Number(number) => Number::parse(number).map_or(Json::Null, |number| Value::Number(number).to_json()),
        Data::Text(text) => text.as_str().into(),
        Data::List(nodes) => nodes.iter().map(plain).collect(),
        Data::Object(items) => free(items).into(),
    }
}
