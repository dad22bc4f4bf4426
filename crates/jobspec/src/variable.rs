//! The file that `var put` reads, in HCL or as the API's JSON.

use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_hcl::literal::{self, Item};
use pannier_hcl::{Diagnostic, Diagnostics, Source};
use pannier_model::{Index, Items};

const KEYS: [&str; 7] = ["path", "namespace", "items", "create_index", "modify_index", "create_time", "modify_time"];

#[derive(Clone, Default, PartialEq, Eq)]
pub struct VariableFile {
    pub path: String,
    pub namespace: String,
    pub items: Items,
    /// Zero in a file that was not read from a cluster.
    pub modify_index: Index,
}

/// The file is all secrets, so an error gives its line and quotes nothing.
pub fn parse_variable(source: &Source) -> Result<VariableFile, String> {
    let unquoted = |errors: Diagnostics| errors.0.iter().map(Diagnostic::summary).collect::<Vec<_>>().join("\n");
    let items = literal::parse(source).map_err(|fault| unquoted(fault.within(source)))?;
    let mut file = VariableFile::default();
    let mut findings = Findings::default();
    literal::repeats(&items).into_iter().for_each(|fault| findings.error(fault));
    for item in literal::present(&items) {
        findings.note(read(&mut file, item));
    }
    findings.finish(source).map(|_| file).map_err(unquoted)
}

fn read(file: &mut VariableFile, item: &Item) -> Result<(), Fault> {
    match item.name().replace('_', "").as_str() {
        "path" => file.path = item.text()?,
        "namespace" => file.namespace = item.text()?,
        "items" => file.items.extend(item.map()?),
        "modifyindex" => file.modify_index = item.count()?,
        "createindex" | "createtime" | "modifytime" => {}
        _ => return Err(item.unknown(KEYS)),
    }
    Ok(())
}
