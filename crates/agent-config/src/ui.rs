//! The `ui` block.

use std::collections::BTreeMap;

use pannier_hcl::diagnostic::Fault;
use pannier_hcl::literal::Item;

use crate::read::{Outcome, Reader, set};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UiConfig {
    pub is_disabled: bool,
    pub label: UiLabel,
    /// Links to their own pages. Empty if there is none.
    pub consul_url: String,
    pub vault_url: String,
    /// Sources by directive, such as `frame-ancestors`, in place of the UI's own.
    pub content_security_policy: BTreeMap<String, Vec<String>>,
}

/// Tells one cluster's pages from another's. The colours are CSS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UiLabel {
    pub text: String,
    pub background_color: String,
    pub text_color: String,
}

impl Reader {
    pub(crate) fn ui(&mut self, ui: &mut UiConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "enabled" => ui.is_disabled = !item.flag()?,
            "consul" => self.link(&mut ui.consul_url, item)?,
            "vault" => self.link(&mut ui.vault_url, item)?,
            "label" => self.block(item, |this, item| {
                match item.name().as_str() {
                    "text" => set(&mut ui.label.text, item.text()?),
                    "background_color" => set(&mut ui.label.background_color, item.text()?),
                    "text_color" => set(&mut ui.label.text_color, item.text()?),
                    _ => this.ignore(item)?,
                }
                Ok(())
            })?,
            "content_security_policy" => self.block(item, |this, item| {
                this.check_known(item)?;
                let given = Some(sources(item)?).filter(|sources| !sources.is_empty());
                ui.content_security_policy.extend(given.map(|sources| (item.name().replace('_', "-"), sources)));
                Ok(())
            })?,
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    fn link(&mut self, url: &mut String, block: &Item) -> Outcome {
        self.block(block, |this, item| {
            this.check_known(item)?;
            let text = item.text()?;
            if !text.is_empty() && !text.starts_with("http://") && !text.starts_with("https://") {
                return Err(item.invalid("expected a URL that starts with http:// or https://"));
            }
            set(url, text);
            Ok(())
        })
    }
}

/// They go into a header, where `;` would begin another directive and `,` another policy.
fn sources(item: &Item) -> Result<Vec<String>, Fault> {
    let sources = item.texts()?;
    let is_word = |text: &String| text.bytes().all(|byte| byte.is_ascii_graphic() && !b";,".contains(&byte));
    match sources.iter().all(is_word) {
        true => Ok(sources),
        false => Err(item.invalid("expected sources such as [\"'self'\", \"https://example.com\"], each one word")),
    }
}
