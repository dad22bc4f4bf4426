//! Adds to a parse tree what the engine lacks: methods, lines for errors, and a check of functions' names.

use std::collections::{BTreeMap, BTreeSet};

use gotmpl::Value;
use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, SmolStr};

use crate::call::{ANY, Function};
use crate::{Error, functions, methods};

const BUILT_IN: &str = "and call eq ge gt html index js le len lt ne not or slice urlquery";

/// No template can spell these names.
const STEP: &str = "(step)";
const MEMBER: &str = "(member)";
const WEIGH: &str = "(weigh)";
const SHOW: &str = "(show)";

pub const HOOKS: &[Function] = &[
    (STEP, 1, 1, |call| call.scope.step(call.count(0)?).map(|()| "".into())),
    (MEMBER, 2, ANY, methods::member),
    (WEIGH, 1, 1, |call| {
        let value = call.arg(0);
        if value.as_str().is_some() { call.scope.weigh(value, 0).map(|()| value.clone()) } else { Ok(value.clone()) }
    }),
    (SHOW, 1, 1, |call| Ok(call.scope.extra(call.arg(0), "String").unwrap_or_else(|| Value::clone(call.arg(0))))),
];

pub struct Rewriter<'a> {
    pub tables: &'a [&'a [Function]],
    pub denied: &'a [String],
    pub used: BTreeMap<&'static str, Function>,
    pub literals: BTreeSet<String>,
}

fn hook(pos: Pos, name: &'static str, args: impl IntoIterator<Item = Expr>) -> CommandNode {
    CommandNode { pos, args: [Expr::Identifier(pos, SmolStr::new_static(name))].into_iter().chain(args).collect() }
}

fn pipe_of(command: CommandNode) -> PipeNode {
    PipeNode { pos: command.pos, decl: Vec::new(), commands: vec![command], is_assign: false }
}

impl Rewriter<'_> {
    pub fn list(&mut self, list: &mut ListNode) -> Result<(), Error> {
        let step = |pos: Pos| {
            let line = Expr::Number(pos, Number::Int(pos.line as i64));
            Node::Action(ActionNode { pos, pipe: pipe_of(hook(pos, STEP, [line])) })
        };
        // Even an empty body counts.
        let nodes = std::mem::replace(&mut list.nodes, vec![step(list.pos)]);
        for mut node in nodes {
            match &mut node {
                Node::Action(ActionNode { pos, pipe }) => {
                    list.nodes.push(step(*pos));
                    self.pipe(pipe)?;
                    pipe.commands.extend(pipe.decl.is_empty().then(|| hook(*pos, SHOW, [])));
                }
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    list.nodes.push(step(branch.pos));
                    self.pipe(&mut branch.pipe)?;
                    self.list(&mut branch.body)?;
                    branch.else_body.iter_mut().try_for_each(|body| self.list(body))?;
                }
                Node::Template(call) => {
                    list.nodes.push(step(call.pos));
                    call.pipe.iter_mut().try_for_each(|pipe| self.pipe(pipe))?;
                }
                Node::List(inner) => self.list(inner)?,
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
            }
            list.nodes.push(node);
        }
        Ok(())
    }

    fn pipe(&mut self, pipe: &mut PipeNode) -> Result<(), Error> {
        for mut command in std::mem::take(&mut pipe.commands) {
            let is_member = command.args.first().is_some_and(|first| !fields(first).is_empty());
            command.args.iter_mut().try_for_each(|arg| self.expr(arg))?;
            // The arguments are a method's.
            if let (true, Some(Expr::Pipe(_, member))) = (is_member, command.args.first_mut()) {
                let call: Vec<_> = member.commands.drain(..).flat_map(|only| only.args).collect();
                command.args.splice(..1, call);
            }
            let weigh = hook(command.pos, WEIGH, []);
            pipe.commands.extend([command, weigh]);
        }
        Ok(())
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<(), Error> {
        let pos = expr.pos();
        let path = fields(expr).join(".");
        let receiver = match expr {
            Expr::Identifier(_, name) => return self.function(name).map_err(|cause| Error { line: pos.line, cause }),
            Expr::Pipe(_, pipe) => return self.pipe(pipe),
            Expr::String(_, text) => {
                self.literals.insert(text.to_string());
                return Ok(());
            }
            Expr::Chain(_, inner, _) => self.expr(inner).map(|()| Expr::clone(inner))?,
            Expr::Field(..) => Expr::Dot(pos),
            Expr::Variable(_, name, _) if !path.is_empty() => Expr::Variable(pos, name.clone(), Vec::new()),
            _ => return Ok(()),
        };
        *expr = Expr::Pipe(pos, pipe_of(hook(pos, MEMBER, [receiver, Expr::String(pos, path.into())])));
        Ok(())
    }

    fn function(&mut self, name: &str) -> Result<(), String> {
        match self.tables.iter().copied().flatten().chain(functions::PRINTING).find(|function| function.0 == name) {
            _ if self.denied.iter().any(|denied| denied == name) => {
                Err(format!("the function {name:?} is in the agent's function_denylist"))
            }
            Some(function) => {
                self.used.insert(function.0, *function);
                Ok(())
            }
            None if BUILT_IN.split(' ').any(|known| known == name) => Ok(()),
            None if functions::is_left_out(name) => Err(format!("the function {name:?} is not supported")),
            None => Err(format!("there is no function {name:?}")),
        }
    }
}

fn fields(expr: &Expr) -> &[SmolStr] {
    match expr {
        Expr::Field(_, fields) | Expr::Variable(_, _, fields) | Expr::Chain(_, _, fields) => fields,
        _ => &[],
    }
}
