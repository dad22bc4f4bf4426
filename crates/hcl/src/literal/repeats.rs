//! Keys that a file sets twice. Blocks may repeat; of two values only one could count.

use std::collections::BTreeMap;

use super::{Data, Item, Node, present};
use crate::diagnostic::Fault;

/// Each key that is given another value than earlier in its block.
pub fn repeats(file: &[Item]) -> Vec<Fault> {
    let mut found = Vec::new();
    // Further down there are maps, whose keys may differ only in case.
    search(file, Item::name, &mut found);
    found
}

fn search(items: &[Item], name_of: fn(&Item) -> String, found: &mut Vec<Fault>) {
    let mut values = BTreeMap::new();
    for item in present(items) {
        let Some(value) = plain_value(&item.value) else {
            descend(&item.value, found);
            continue;
        };
        if values.insert(name_of(item), value.clone()).is_some_and(|earlier| earlier != value) {
            found.push(item.repeated());
        }
    }
}

fn descend(node: &Node, found: &mut Vec<Fault>) {
    match &node.data {
        Data::Object(items) => search(items, |item| item.key.clone(), found),
        Data::List(nodes) => nodes.iter().for_each(|node| descend(node, found)),
        _ => {}
    }
}

/// `None` for a block, or a list of them.
fn plain_value(node: &Node) -> Option<Vec<String>> {
    match &node.data {
        Data::List(nodes) => nodes.iter().map(Node::text).collect(),
        _ => node.text().map(|text| vec![text]),
    }
}
