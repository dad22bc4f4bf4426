//! HCL's JSON syntax, as in `{"job": {"web": {...}}}`. It is rewritten in the native syntax, which means the same.

use std::ops::Range;

use pannier_hcl::Source;
use pannier_hcl::diagnostic::Fault;
use pannier_hcl::literal::{self, Data, Item, Node};

use super::schema::{self, Kind, Schema};

/// Errors in the result are shown in `source`.
pub(super) fn to_native(source: &Source) -> Result<Source, Fault> {
    let items = literal::parse(source)?;
    let mut writer = Writer::default();
    writer.body(literal::present(&items).collect(), Shape::File)?;
    Ok(source.rewritten(writer.text, writer.marks))
}

/// JSON does not tell a block from a map, so this has to.
#[derive(Clone, Copy)]
enum Shape {
    File,
    Variable,
    Block(&'static Schema),
    /// Around the `content` of a block of this schema.
    Dynamic(&'static Schema),
    Attributes,
}

impl Shape {
    /// The shape of the block that `key` starts, and whether it has a label. `None` stands for an attribute.
    fn of(self, key: &str) -> Option<(Self, bool)> {
        match (self, key) {
            (Self::File, "job") => Some((Self::Block(&schema::JOB), true)),
            (Self::File, "variable") => Some((Self::Variable, true)),
            (Self::File, "variables" | "locals") | (Self::Variable, "validation") => Some((Self::Attributes, false)),
            (Self::Dynamic(schema), "content") => Some((Self::Block(schema), false)),
            (Self::Block(_), "dynamic") => Some((self, true)),
            (Self::Block(schema), _) => match schema.fields.iter().find(|field| field.hcl == key)?.kind {
                Kind::One(inner) | Kind::Many(inner) | Kind::Keyed(inner) => {
                    Some((Self::Block(inner), inner.label().is_some()))
                }
                Kind::Free => Some((Self::Attributes, false)),
                _ => None,
            },
            _ => None,
        }
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    marks: Vec<(usize, Range<usize>)>,
}

impl Writer {
    fn write(&mut self, text: &str, from: &Range<usize>) {
        self.marks.push((self.text.len(), from.clone()));
        self.text.push_str(text);
    }

    fn body(&mut self, items: Vec<&Item>, shape: Shape) -> Result<(), Fault> {
        for item in items.into_iter().filter(|item| item.key != "//") {
            if hcl_edit::Ident::try_new(&item.key).is_err() {
                return Err(Fault::new(item.at.clone(), "this key is not a name of letters, digits, `_` and `-`"));
            }
            match shape.of(&item.key) {
                None => self.attribute(item, shape)?,
                Some((inner, false)) => self.blocks(item, item, None, inner)?,
                Some((inner, true)) => {
                    for named in item.items()? {
                        let inner = match shape.of(&named.key) {
                            _ if item.key != "dynamic" => inner,
                            Some((Shape::Block(schema), _)) => Shape::Dynamic(schema),
                            _ => return Err(Fault::new(named.at.clone(), "there is no such block to repeat here")),
                        };
                        self.blocks(item, named, Some(&named.key), inner)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn blocks(&mut self, head: &Item, holder: &Item, label: Option<&str>, shape: Shape) -> Result<(), Fault> {
        let label = label.map(|label| quoted(&label.replace("${", "$${").replace("%{", "%%{"))).unwrap_or_default();
        for body in holder.bodies()? {
            self.write(&format!("{} {label} {{\n", head.key), &head.at);
            // A long label is written again for each body.
            if self.text.len() > Source::MAX_BYTES {
                return Err(Fault::new(holder.at.clone(), "the file expands too far"));
            }
            self.body(body, shape)?;
            self.text.push_str("}\n");
        }
        Ok(())
    }

    fn attribute(&mut self, item: &Item, shape: Shape) -> Result<(), Fault> {
        self.write(&format!("{} = ", item.key), &item.at);
        let is_map = |schema: &Schema| {
            schema.fields.iter().any(|field| field.hcl == item.key && matches!(field.kind, Kind::Map(_)))
        };
        match (shape, item.key.as_str(), &item.value.data) {
            (Shape::Variable, "type", Data::Text(code)) | (Shape::Dynamic(_), "iterator", Data::Text(code)) => {
                self.write(&code.replace('\n', " "), &item.value.at);
            }
            // As a block, a map may be a list of one object.
            (Shape::Block(schema), _, Data::List(_)) if is_map(schema) => self.object(item.items()?, &item.value.at),
            _ => self.value(&item.value),
        }
        self.text.push('\n');
        Ok(())
    }

    fn value(&mut self, node: &Node) {
        match &node.data {
            Data::Null => self.write("null", &node.at),
            Data::Bool(flag) => self.write(&flag.to_string(), &node.at),
            Data::Number(number) => self.write(number, &node.at),
            Data::Text(text) => self.write(&quoted(text), &node.at),
            Data::List(nodes) => {
                self.write("[", &node.at);
                for each in nodes {
                    self.value(each);
                    self.text.push(',');
                }
                self.text.push(']');
            }
            Data::Object(items) => self.object(items.iter().collect(), &node.at),
        }
    }

    /// The parentheses keep a map in a driver's `config` from being taken for a block.
    fn object(&mut self, items: Vec<&Item>, at: &Range<usize>) {
        self.write("({", at);
        for item in items {
            self.write(&format!("{} = ", quoted(&item.key)), &item.at);
            self.value(&item.value);
            self.text.push(',');
        }
        self.text.push_str("})");
    }
}

/// Every string is a template. Its text needs escapes, and the code in it must have none.
fn quoted(template: &str) -> String {
    // For each open brace or quote in code, the character that closes it.
    let mut open = Vec::new();
    let mut out = String::from('"');
    let mut rest = template;
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        let mut escaped = None;
        match (open.last(), rest.as_bytes()) {
            (Some('}'), [b'{', ..]) => open.push('}'),
            (Some('}'), [b'"', ..]) => open.push('"'),
            (Some(&closer), _) if closer == first => drop(open.pop()),
            (Some('}'), _) => {}
            (_, [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..]) => length = 3,
            (_, [b'$' | b'%', b'{', ..]) => {
                open.push('}');
                length = 2;
            }
            (Some(_), [b'\\', b'"' | b'\\', ..]) => length = 2,
            (None, [b'"' | b'\\' | ..b' ', ..]) => escaped = Some(format!("\\u{:04x}", u32::from(first))),
            _ => {}
        }
        out.push_str(escaped.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
    }
    out + "\""
}
