//! Functions of lists, sets and maps.

use std::collections::BTreeSet;

use super::{Args, Function, MANY, Outcome, strings};
use crate::eval::{Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    ("chunklist", 2..=2, |args| {
        let size = Some(args[1].whole()?).filter(|size| *size > 0).unwrap_or(usize::MAX);
        Ok(Value::list(Type::unify(args[0].items()?)?.chunks(size).map(|chunk| Value::list(chunk.to_vec()))))
    }),
    ("coalesce", 1..=MANY, |args| {
        Type::unify(args.iter())?.into_iter().find(|arg| !arg.is_null()).ok_or("every argument is null".into())
    }),
    ("coalescelist", 1..=MANY, |args| {
        let filled = args.iter().find(|arg| arg.items().is_ok_and(|items| !items.is_empty()));
        filled.cloned().ok_or("every list is empty".into())
    }),
    ("compact", 1..=1, |args| {
        let present = args[0].items()?.iter().filter(|item| !item.is_null());
        Ok(Value::list(texts(present)?.into_iter().filter(|text| *text != Value::from(""))))
    }),
    ("concat", 1..=MANY, |args| Ok(Value::list(lists(args)?.concat()))),
    ("contains", 2..=2, |args| Ok(Value::Bool(args[0].items()?.contains(&args[1])))),
    ("distinct", 1..=1, |args| {
        let mut seen = BTreeSet::new();
        Ok(Value::list(Type::unify(args[0].items()?)?.into_iter().filter(|item| seen.insert(item.clone()))))
    }),
    ("element", 2..=2, |args| {
        let items = args[0].items()?;
        Ok(items[args[1].whole::<usize>()?.checked_rem(items.len()).ok_or("the list is empty")?].clone())
    }),
    ("flatten", 1..=1, |args| {
        let mut flat = Vec::new();
        flatten(args[0].items()?, &mut flat);
        Ok(Value::list(flat))
    }),
    ("index", 2..=2, |args| args[0].index(&args[1])),
    ("keys", 1..=1, |args| Ok(Value::list(args[0].fields()?.keys().map(|key| key.as_str().into())))),
    ("length", 1..=1, |args| match &args[0] {
        Value::Text(text) => Ok(text.chars().count().into()),
        Value::Object(map) => Ok(map.items.len().into()),
        other => Ok(other.items()?.len().into()),
    }),
    ("lookup", 3..=3, |args| Ok(args[0].fields()?.get(&*args[1].text()?).unwrap_or(&args[2]).clone())),
    ("merge", 0..=MANY, |args| {
        let maps: Vec<_> = args.iter().filter(|arg| !arg.is_null()).map(Value::fields).collect::<Result<_, _>>()?;
        Ok(Value::object(maps.into_iter().flat_map(Clone::clone)))
    }),
    ("reverse", 1..=1, |args| match args[0].items() {
        Ok(items) => Ok(Value::list(items.iter().rev().cloned())),
        Err(_) => strings::reverse(args),
    }),
    ("setintersection", 1..=MANY, |args| {
        let lists = lists(args)?;
        let mut members = Type::unify(lists.iter().copied().flatten())?.into_iter();
        let sets = lists.iter().map(|list| members.by_ref().take(list.len()).collect::<BTreeSet<_>>());
        Ok(Value::set(sets.reduce(|common, next| &common & &next).into_iter().flatten().collect()))
    }),
    ("setproduct", 2..=MANY, product),
    ("setunion", 1..=MANY, |args| Ok(Value::set(Type::unify(lists(args)?.into_iter().flatten())?))),
    ("slice", 3..=3, |args| {
        let part = args[0].items()?.get(args[1].whole::<usize>()?..args[2].whole()?);
        Ok(Value::list(part.ok_or("the range is not within the list")?.to_vec()))
    }),
    ("sort", 1..=1, |args| {
        let mut texts = texts(args[0].items()?.iter())?;
        texts.sort();
        Ok(Value::list(texts))
    }),
    ("values", 1..=1, |args| Ok(Value::list(args[0].fields()?.values().cloned()))),
    ("zipmap", 2..=2, |args| {
        let keys = args[0].items()?;
        let values = args[1].items()?;
        if keys.len() != values.len() {
            return Err("the lists differ in length".into());
        }
        let keys: Vec<_> = keys.iter().map(Value::text).collect::<Result<_, _>>()?;
        Ok(Value::object(keys.iter().map(ToString::to_string).zip(values.to_vec())))
    }),
];

fn lists(args: &[Value]) -> Result<Vec<&[Value]>, String> {
    args.iter().map(Value::items).collect()
}

fn texts<'a>(items: impl Iterator<Item = &'a Value>) -> Result<Vec<Value>, String> {
    items.map(|item| item.text().map(Value::Text)).collect()
}

fn flatten(items: &[Value], flat: &mut Vec<Value>) {
    for item in items {
        match item {
            Value::List(inner) | Value::Set(inner) => flatten(&inner.items, flat),
            _ => flat.push(item.clone()),
        }
    }
}

fn product(args: &Args) -> Outcome {
    let mut rows = vec![Vec::new()];
    for list in lists(args)? {
        let list = Type::unify(list)?;
        let mut longer = Vec::new();
        for row in &rows {
            for item in &list {
                let row = [row, std::slice::from_ref(item)].concat();
                args.budget.spend(row.iter().map(Value::size).sum())?;
                longer.push(row);
            }
        }
        rows = longer;
    }
    let rows = rows.into_iter().map(Value::list);
    Ok(if args.iter().any(|arg| matches!(arg, Value::Set(_))) { Value::set(rows.collect()) } else { Value::list(rows) })
}
