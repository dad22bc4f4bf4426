//! Renders a task's templates before it starts, and again whenever what they read changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pannier_host::{random_seed, wall_clock};
use pannier_model::{ChangeMode, Dice, Span, TaskEventKind};
use pannier_node_core::Setback;
use pannier_template::{Facts, Need, Outcome, Syntax, Template, as_bytes, parse_env};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::site::Confined;
use super::watches::Watches;
use super::{Change, Site, setback};
use crate::shell::blocking;

/// A reply that is merely slow is reported after this long.
const SILENCE_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Templates {
    site: Arc<Site>,
    all: Vec<Planned>,
    watches: Watches,
}

struct Planned {
    block: pannier_model::Template,
    parsed: Arc<Template>,
    destination: Confined,
    /// The latest whole rendering.
    text: Option<String>,
    /// When it first and last differed from the file.
    unwritten: Option<(Instant, Instant)>,
}

/// A template's `source`, or what its `file` reads.
pub(super) fn readable(site: &Site, written: &str) -> Result<Confined, String> {
    let path = site.task_dir.join(site.expand_path(written));
    match path.strip_prefix("/") {
        Ok(relative) if site.shell.config.templates.reads_host_files && path.exists() => Ok(Confined {
            root: "/".into(),
            relative: path.canonicalize().map_or(relative.into(), |it| it.iter().skip(1).collect()),
        }),
        _ => site.confine(written),
    }
}

fn failure(block: &pannier_model::Template, why: impl std::fmt::Display) -> String {
    format!("Template {:?} failed: {why}", block.dest_path)
}

impl Planned {
    fn load(site: &Site, block: &pannier_model::Template) -> Result<Self, String> {
        let text = match &*block.source_path {
            "" => block.embedded_tmpl.clone(),
            source => {
                readable(site, source)?.read_saved().map_err(|error| format!("cannot read {source:?}: {error}"))?
            }
        };
        let delimiters = (&*block.left_delim, &*block.right_delim);
        let denied = &site.shell.config.templates.denied;
        let syntax = Syntax { delimiters, refuses_missing_keys: block.err_missing_key, denied };
        let parsed = Template::parse(&text, syntax).map_err(|error| error.to_string())?.into();
        Ok(Self {
            block: block.clone(),
            parsed,
            destination: site.confine(&block.dest_path)?,
            text: None,
            unwritten: None,
        })
    }

    /// `wait` lets changes settle, for at least its `min` and at most its `max`.
    fn due(&self, site: &Site) -> Option<Instant> {
        let (first, last) = self.unwritten?;
        let usual = &site.shell.config.templates.wait;
        let wait = self.block.wait.as_ref().unwrap_or(usual);
        let least = wait.min.unwrap_or_default().min(Span::hours(24));
        let most = wait.max.filter(|most| *most > Span::ZERO).unwrap_or(least.times(4)).min(Span::hours(96));
        Some((last + least.to_std()).min(first + most.to_std()))
    }

    async fn differs(&self) -> bool {
        let destination = self.destination.clone();
        let present = blocking(move || destination.read()).await.ok();
        present.as_deref().map(as_bytes) != self.text.as_deref().map(as_bytes)
    }

    fn change(&self) -> Change {
        let block = &self.block;
        Change {
            mode: block.change_mode,
            is_rolling: block.rolling,
            signal: block.change_signal.clone(),
            script: block.change_script.clone(),
            why: format!("Template {:?} was rendered again", block.dest_path),
        }
    }

    /// Returns whether the file changed.
    async fn write(&mut self) -> Result<bool, String> {
        let (Some(text), Some(_)) = (self.text.clone(), self.unwritten.take()) else { return Ok(false) };
        if self.block.envvars {
            if str::from_utf8(&as_bytes(&text)).is_err() {
                return Err(failure(&self.block, "its output is binary, and the environment holds only text"));
            }
            parse_env(&text).map_err(|error| failure(&self.block, format_args!("in its output, {error}")))?;
        }
        let id = |id: Option<i64>| id.and_then(|id| id.try_into().ok());
        let mode = u32::from_str_radix(&self.block.perms, 8).unwrap_or(0o644);
        let owner = (id(self.block.uid), id(self.block.gid));
        self.destination.write(text, mode, owner).await.map_err(|why| failure(&self.block, why))
    }
}

/// What kept a round from rendering everything.
enum Hitch {
    Awaits(Need),
    Failed(String),
}

impl Templates {
    pub async fn load(site: &Arc<Site>) -> Result<Option<Self>, Setback> {
        if site.placed().task.templates.is_empty() {
            return Ok(None);
        }
        let own = site.clone();
        let load = move || {
            let blocks = own.placed().task.templates.iter();
            let load = |block| Planned::load(&own, block).map_err(|why| std::io::Error::other(failure(block, why)));
            blocks.map(load).collect()
        };
        let all = blocking(load).await.map_err(|why| setback(TaskEventKind::SetupFailure, why, false))?;
        Ok(Some(Self { site: site.clone(), all, watches: Watches::new(site.clone()) }))
    }

    async fn round(&mut self) -> Vec<Hitch> {
        let known = {
            let findings = self.watches.findings.borrow();
            findings.iter().filter_map(|(need, finding)| Some((need.clone(), finding.reply.clone()?))).collect()
        };
        let uses_addresses = self.all.iter().any(|each| each.parsed.calls("sockaddr"));
        let interfaces = uses_addresses.then(pannier_host::interfaces).and_then(Result::ok).unwrap_or_default();
        let facts = Facts { known, env: self.site.template_variables(), now: wall_clock(), interfaces };
        let mut needs = BTreeSet::new();
        let mut hitches = Vec::new();
        for each in &mut self.all {
            let parsed = each.parsed.clone();
            let facts = facts.clone();
            let Ok(mut rendering) = blocking(move || Ok(parsed.render(facts))).await else { continue };
            needs.append(&mut rendering.needs);
            match rendering.outcome {
                Outcome::Text(text) if each.text.as_ref() == Some(&text) => {}
                Outcome::Text(text) => {
                    let now = Instant::now();
                    (each.text, each.unwritten) =
                        (Some(text), Some((each.unwritten.map_or(now, |(first, _)| first), now)));
                }
                Outcome::Awaits(need) => hitches.push(Hitch::Awaits(need)),
                Outcome::Failed(error) => hitches.push(Hitch::Failed(failure(&each.block, error))),
            }
        }
        self.watches.add(&needs);
        // One that is incomplete has not named all that it needs.
        if hitches.is_empty() {
            self.watches.keep_only(&needs);
        }
        hitches
    }

    /// Whether the source has answered, and its error if it failed.
    fn standing(&self, need: &Need) -> (bool, Option<String>) {
        let finding = self.watches.findings.borrow().get(need).cloned().unwrap_or_default();
        (finding.reply.is_some() || finding.error.is_some(), finding.error)
    }

    /// Returns once every file is written.
    pub async fn render_all(&mut self) -> Result<(), Setback> {
        let mut news = self.watches.findings.subscribe();
        let began = Instant::now();
        loop {
            news.mark_unchanged();
            let hitches = self.round().await;
            let fail = |why| setback(TaskEventKind::SetupFailure, why, false);
            if let Some(Hitch::Failed(why)) = hitches.iter().find(|hitch| matches!(hitch, Hitch::Failed(_))) {
                return Err(fail(why.clone()));
            }
            // One may read the file of another.
            for each in &mut self.all {
                each.write().await.map_err(fail)?;
            }
            let Some(Hitch::Awaits(need)) = hitches.first() else { return Ok(()) };
            let (has_answered, error) = self.standing(need);
            if has_answered || began.elapsed() >= SILENCE_PATIENCE {
                let ends_when = if has_answered && error.is_none() { "it exists" } else { "it can be read" };
                self.site.awaits(TaskEventKind::Template, format!("{need}, which a template reads"), ends_when, error);
            }
            let _perhaps_silent = timeout(SILENCE_PATIENCE, news.changed()).await;
        }
    }

    /// The scripts that are also to run once the task has started.
    pub fn first_changes(&self) -> impl Iterator<Item = Change> {
        let asks = |each: &&Planned| each.block.change_script.as_ref().is_some_and(|script| script.run_on_first_render);
        self.all.iter().filter(asks).map(Planned::change).filter(|change| change.mode == ChangeMode::Script)
    }

    /// Whatever goes wrong now is noted, and the task keeps the files that it has.
    pub async fn follow(mut self, changes: mpsc::UnboundedSender<Change>) {
        let mut news = self.watches.findings.subscribe();
        let mut dice = Dice::new(random_seed());
        self.all.retain(|each| !each.block.once);
        loop {
            news.mark_unchanged();
            let hitches = self.round().await;
            let away = self.watches.findings.borrow().iter().find_map(|(need, finding)| {
                Some(format!("Cannot read {need}, so a template stays as it is: {}", finding.error.as_ref()?))
            });
            let complaint = hitches.into_iter().find_map(|hitch| match hitch {
                Hitch::Failed(why) => Some(why),
                Hitch::Awaits(need) => {
                    self.standing(&need).0.then(|| format!("Missing {need}, so a template stays as it is"))
                }
            });
            away.or(complaint).into_iter().for_each(|message| self.site.note(TaskEventKind::Template, message));

            let mut changed = Vec::new();
            let mut splay = Span::ZERO;
            for each in self.all.iter_mut().filter(|each| each.due(&self.site).is_some_and(|due| due <= Instant::now()))
            {
                // It is owed before the file changes, so that no death of the agent can come between the two.
                let change = each.differs().await.then(|| each.change().owed(&self.site));
                match (each.write().await, change) {
                    (Ok(_), None) => {}
                    (Ok(_), Some(change)) => {
                        if change.mode != ChangeMode::Noop {
                            splay = splay.max(each.block.splay);
                        }
                        changed.push(change);
                    }
                    (Err(why), change) => {
                        change.inspect(|change| change.settle(&self.site));
                        self.site.note(TaskEventKind::Template, why);
                    }
                }
            }
            // So that the instances of a service do not all restart at once.
            if splay > Span::ZERO {
                sleep(Duration::from_nanos(dice.below(splay.0.unsigned_abs()))).await;
            }
            changed.into_iter().for_each(|change| drop(changes.send(change)));
            match self.all.iter().filter_map(|each| each.due(&self.site)).min() {
                Some(due) => drop(timeout_at(due, news.changed()).await),
                None => drop(news.changed().await),
            }
        }
    }
}
