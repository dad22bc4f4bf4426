//! Quoted strings and heredocs, with their interpolations and directives.

use std::collections::HashMap;

use hcl_edit::expr::Expression;
use hcl_edit::template::{Directive, Element, HeredocTemplate, Strip, Template};
use pannier_hcl::diagnostic::Fault;

use super::syntax::at;
use super::{Evaluator, Locate, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Quoted,
    Heredoc,
    /// `<<-`, which removes the indentation that the lines share.
    FlushHeredoc,
}

/// A template in the order of its source, which is what `~` and indentation act on.
enum Piece {
    /// At most one line of the literal that starts at `literal`.
    Text {
        literal: usize,
        text: String,
    },
    Marker(Strip),
}

/// The finished text of each literal, by where it starts.
type Literals = HashMap<usize, String>;

impl Evaluator<'_> {
    pub(super) fn quoted(&mut self, template: &Template) -> Result<Value, Fault> {
        // "${x}" is x itself, whatever its type.
        match template.as_single_element() {
            Some(Element::Interpolation(only)) if !self.is_runtime_reference(&only.expr) => self.eval(&only.expr),
            _ => self.template(template, Form::Quoted),
        }
    }

    pub(super) fn heredoc(&mut self, heredoc: &HeredocTemplate, expr: &Expression) -> Result<Value, Fault> {
        // `prepare` may have moved the marker along its line.
        let line_end = at(expr).start + "<<".len() + heredoc.delimiter.len();
        let marker = self.text[..self.text.floor_char_boundary(line_end)].rsplit_once("<<");
        let flush = marker.is_some_and(|(_, after)| after.starts_with('-'));
        self.template(&heredoc.template, if flush { Form::FlushHeredoc } else { Form::Heredoc })
    }

    fn template(&mut self, template: &Template, form: Form) -> Result<Value, Fault> {
        let mut pieces = Vec::new();
        self.flatten(template, form, &mut pieces)?;
        strip(&mut pieces);
        if form == Form::FlushHeredoc {
            dedent(&mut pieces);
        }
        let mut literals = Literals::new();
        for piece in pieces {
            if let Piece::Text { literal, text } = piece {
                literals.entry(literal).or_default().push_str(&text);
            }
        }
        let mut out = String::new();
        self.render(template, &literals, &mut out)?;
        Ok(out.into())
    }

    fn flatten(&self, template: &Template, form: Form, pieces: &mut Vec<Piece>) -> Result<(), Fault> {
        for element in template.iter() {
            let before = pieces.len();
            match element {
                Element::Literal(parsed) => {
                    let literal = at(element).start;
                    self.budget.spend(at(element).len()).at(element)?;
                    if form == Form::Quoted {
                        pieces.push(Piece::Text { literal, text: parsed.to_string() });
                    } else {
                        // The parser has already removed indentation, by other rules than Nomad's.
                        let raw =
                            self.text.get(at(element)).unwrap_or_default().replace("$${", "${").replace("%%{", "%{");
                        pieces.extend(raw.split_inclusive('\n').map(|line| Piece::Text { literal, text: line.into() }));
                    }
                }
                Element::Interpolation(interpolation) => pieces.push(Piece::Marker(interpolation.strip)),
                Element::Directive(directive) => match &**directive {
                    Directive::If(branch) => {
                        pieces.push(Piece::Marker(branch.if_expr.strip));
                        self.flatten(&branch.if_expr.template, form, pieces)?;
                        if let Some(otherwise) = &branch.else_expr {
                            pieces.push(Piece::Marker(otherwise.strip));
                            self.flatten(&otherwise.template, form, pieces)?;
                        }
                        pieces.push(Piece::Marker(branch.endif_expr.strip));
                    }
                    Directive::For(repeat) => {
                        pieces.push(Piece::Marker(repeat.for_expr.strip));
                        self.flatten(&repeat.for_expr.template, form, pieces)?;
                        pieces.push(Piece::Marker(repeat.endfor_expr.strip));
                    }
                },
            }
            self.budget.spend((pieces.len() - before) * super::STEP).at(element)?;
        }
        Ok(())
    }

    fn render(&mut self, template: &Template, literals: &Literals, out: &mut String) -> Result<(), Fault> {
        for element in template.iter() {
            match element {
                Element::Literal(_) => {
                    let text = literals.get(&at(element).start).map_or("", String::as_str);
                    self.budget.spend(text.len() + 1).at(element)?;
                    out.push_str(text);
                }
                Element::Interpolation(part) if part.strip == Strip::None && self.is_runtime_reference(&part.expr) => {
                    self.budget.spend(at(element).len()).at(element)?;
                    out.push_str(self.text.get(at(element)).unwrap_or_default());
                }
                Element::Interpolation(part) => out.push_str(&self.eval_in_full(&part.expr)?.text().at(&part.expr)?),
                Element::Directive(directive) => {
                    self.depth += 1;
                    let result = self.directive(directive, literals, out);
                    self.depth -= 1;
                    result?;
                }
            }
        }
        Ok(())
    }

    fn directive(&mut self, directive: &Directive, literals: &Literals, out: &mut String) -> Result<(), Fault> {
        match directive {
            Directive::If(branch) if self.condition(&branch.if_expr.cond_expr)? => {
                self.render(&branch.if_expr.template, literals, out)
            }
            Directive::If(branch) => {
                branch.else_expr.as_ref().map_or(Ok(()), |otherwise| self.render(&otherwise.template, literals, out))
            }
            Directive::For(repeat) => {
                let head = &repeat.for_expr;
                self.for_each(head.key_var.as_ref(), &head.value_var, &head.collection_expr, |this| {
                    this.render(&head.template, literals, out)
                })
            }
        }
    }
}

/// Applies `~`, which in a heredoc reaches no further than one line.
fn strip(pieces: &mut [Piece]) {
    for next in 1..pieces.len() {
        match &mut pieces[next - 1..=next] {
            [Piece::Text { text, .. }, Piece::Marker(marker)] if marker.strip_start() => {
                text.truncate(text.trim_end().len());
            }
            [Piece::Marker(marker), Piece::Text { text, .. }] if marker.strip_end() => *text = text.trim_start().into(),
            _ => {}
        }
    }
}

/// Removes the smallest indentation from every line. Blank lines neither count nor change.
fn dedent(pieces: &mut [Piece]) {
    let mut line_starts = Vec::new();
    let mut at_line_start = true;
    for piece in pieces {
        match piece {
            Piece::Marker(_) if at_line_start => return,
            Piece::Marker(_) => {}
            Piece::Text { text, .. } => {
                let ends_line = text.ends_with('\n');
                if at_line_start && !(ends_line && text.trim().is_empty()) {
                    line_starts.push(text);
                }
                at_line_start = ends_line;
            }
        }
    }
    let indent = line_starts.iter().map(|text| text.chars().take_while(|c| c.is_whitespace()).count()).min();
    for text in line_starts {
        *text = text.chars().skip(indent.unwrap_or(0)).collect();
    }
}
