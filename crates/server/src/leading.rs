//! Begins a term when this server is elected, and commits the leader's batches until it ends.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use pannier_host::{now, random_seed, uptime};
use pannier_leader::{Decision, Leader, Settings};
use pannier_model::{FeatureLevel, NodeLabel};
use pannier_server_core::Event;
use pannier_state::{Command, ReplicaStep, Step, TransferChange};
use pannier_store::{Foreseen, Tenure};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::arrivals::brief_in_turn;
use crate::locks::expire_locks;
use crate::term::{Queued, REQUESTS_QUEUED, Reply, Term};
use crate::{Error, Server};

const SLOW_COMMIT: Duration = Duration::from_secs(1);

impl Server {
    pub(crate) async fn lead_when_elected(self) {
        let mut group = self.0.store.watch_group().clone();
        while let Ok(Some(tenure)) = group.wait_for(|group| group.tenure.is_some()).await.map(|group| group.tenure) {
            let deposed = async { group.wait_for(|group| group.tenure != Some(tenure)).await.map(drop) };
            tokio::select! {
                _ = deposed => tracing::info!("no longer the leader"),
                error = self.lead(tenure) => match error {
                    Error::TermOver => tracing::info!("the term starts again"),
                    error => tracing::warn!(%error, "cannot act as the leader"),
                },
            }
            self.0.term.send_replace(None);
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn lead(&self, tenure: Tenure) -> Error {
        if let Err(error) = self.0.store.confirm(tenure).await {
            return error.into();
        }
        let level = self.level_of_all().await;
        let settings = pannier_server_core::Settings { node_lease: self.0.config.node_lease, lineage: self.lineage() };
        let (term, chores) = Term::begin(self.state(), settings, level);
        let _ends_with_this_call = term.ended.clone().drop_guard();
        term.spawn(self.clone().confirm_in_batches(tenure, chores.confirmations));
        term.spawn(self.clone().ask_quorum(tenure, term.clone(), chores.quorum_questions));
        term.spawn(self.clone().power_off_each(term.clone(), chores.power_offs));
        term.spawn(brief_in_turn(chores.arrivals));
        term.spawn(self.clone().survey_providers(term.clone()));
        term.spawn(expire_locks(term.clone()));
        term.spawn(self.clone().settle_host_volumes(term.clone()));
        term.spawn(self.clone().finish_member_changes());
        term.spawn(self.clone().withdraw_lost_services());
        term.spawn(self.clone().revoke_vault_tokens());
        term.spawn(self.clone().back_up_on_schedule());
        if level < FeatureLevel::KNOWN {
            term.spawn(self.clone().see_upgrade_through(term.clone()));
        }
        self.0.term.send_replace(Some(term.clone()));
        tracing::info!(term = tenure.term, "became the leader");
        let Err(error) = self.decide_in_batches(tenure, &term, chores.requests).await;
        error
    }

    /// A commit outlasts the loss of the quorum, and the term must not: it would take its own isolation for the nodes'.
    async fn commit(&self, tenure: Tenure, term: &Term, batch: Foreseen) -> Result<(), Error> {
        let mut commit = pin!(self.0.store.commit(tenure, batch));
        let quorum_lost = async {
            loop {
                sleep(SLOW_COMMIT).await;
                if let Err(error) = term.confirm().await {
                    return error;
                }
            }
        };
        let error = tokio::select! {
            outcome = &mut commit => return Ok(outcome?),
            error = quorum_lost => error,
        };
        term.ended.cancel();
        self.0.term.send_replace(None);
        // The next term has to start from a state that this batch can no longer change.
        commit.await?;
        Err(error)
    }

    async fn confirm_in_batches(self, tenure: Tenure, mut unconfirmed: mpsc::UnboundedReceiver<Reply<()>>) {
        let mut waiting = Vec::new();
        while unconfirmed.recv_many(&mut waiting, usize::MAX).await > 0 {
            let outcome = self.0.store.confirm(tenure).await.map_err(Error::from);
            for reply in waiting.drain(..) {
                let _gone = reply.send(outcome.clone());
            }
        }
    }

    /// For renewals. Nothing on their way waits for the log, the scheduler or a reader.
    async fn ask_quorum(self, tenure: Tenure, term: Arc<Term>, mut questions: mpsc::UnboundedReceiver<()>) {
        while questions.recv().await.is_some() {
            let is_confirmed = self.0.store.confirm(tenure).await.is_ok();
            term.handle(Event::QuorumAnswered { is_confirmed });
        }
    }

    /// One batch is in flight at a time, so each is decided from exactly the state that it is applied to.
    async fn decide_in_batches(
        &self,
        tenure: Tenure,
        term: &Arc<Term>,
        mut queued: mpsc::Receiver<Queued>,
    ) -> Result<Infallible, Error> {
        let fences = self.0.fence_policy.clone();
        let settings = Settings { fences, level: term.level, ..self.0.config.leader.clone() };
        let mut leader = Leader::new(&self.state(), settings, now(), random_seed());
        loop {
            let mut received = Vec::new();
            let idle = (leader.next_wake(uptime()) - uptime()).to_std();
            let waiting = timeout(idle, queued.recv_many(&mut received, REQUESTS_QUEUED));
            if term.ended.run_until_cancelled(waiting).await.is_none() {
                return Err(Error::TermOver);
            }
            let (requests, replies): (Vec<_>, Vec<_>) = received.into_iter().unzip();
            let state = self.state();
            let deciding = tokio::task::spawn_blocking(move || {
                let decision = leader.decide(&state, now(), requests);
                let has_commands = !decision.batch.commands.is_empty();
                let foreseen = has_commands.then(|| Foreseen::new(&state, &decision.batch, decision.state.clone()));
                (decision, foreseen, leader)
            });
            let (decision, foreseen);
            (decision, foreseen, leader) = deciding.await.map_err(|panic| Error::Failed(panic.to_string()))?;
            let Decision { batch, results, changes, to_power_off, faults, .. } = decision;
            for (subject, refusal) in faults {
                tracing::error!(subject, %refusal, "the state refused a planned step, which is a bug in Pannier");
            }
            let news: Vec<_> = batch.commands.iter().filter_map(news_of).collect();
            if let Some(foreseen) = foreseen {
                let foreseen = foreseen.map_err(|error| Error::Failed(error.to_string()))?;
                self.commit(tenure, term, foreseen).await?;
            }

            term.handle(Event::Committed { state: self.state().into(), changes, to_power_off });
            for (reply, result) in replies.into_iter().zip(results) {
                let _gone = reply.map(|reply| reply.send(result.map_err(Error::from)));
            }
            news.iter().for_each(|line| tracing::info!("{line}"));
        }
    }
}

/// What an operator would look for in the log.
fn news_of(command: &Command) -> Option<String> {
    Some(match command {
        Command::RegisterNode { facts, .. } => format!("node {} registered", NodeLabel::from(&**facts)),
        Command::LoseNode(node) => format!("node {} is lost: its lease ended", node.short()),
        Command::FenceNode { node, evidence, .. } => format!("node {} is fenced: {evidence}", node.short()),
        Command::Restore(_) => "a backup is restored; no disk is granted until every earlier lease has ended".into(),
        Command::RaiseLevel { level, .. } => format!("every server knows feature level {level}, which is now in use"),
        Command::StepReplicas { set, step: ReplicaStep::GoOnAlone(node) } => {
            format!("the copy of disk {} on node {} goes on alone", set.disk(), node.short())
        }
        Command::StepReplicas { set, step: ReplicaStep::AcceptLoss(node) } => {
            format!("an operator has chosen the copy of disk {} on node {}", set.disk(), node.short())
        }
        Command::Transfer(change) => match &**change {
            TransferChange::Begin(it) => format!("{} {} of volume {} begins", it.goal.noun(), it.id.short(), it.volume),
            TransferChange::Switch(id) => format!("transfer {} has given its volume another disk", id.short()),
            _ => return None,
        },
        Command::EndHold(_) => "every lease from before the restore has ended".into(),
        Command::FinishDrain(node) => format!("node {} is drained", node.short()),
        Command::Step { disk, step: Step::Fence(evidence), .. } => format!("disk {disk} is fenced: {evidence}"),
        Command::NoteDrift { disk, severed, .. } if !severed.is_empty() => {
            format!("disk {disk} was detached at the provider, so its tasks are restarted on a new mount")
        }
        Command::NoteDrift { disk, strangers, .. } if !strangers.is_empty() => {
            format!("disk {disk} is attached to {strangers:?}, which Pannier did not ask for")
        }
        Command::Grant { alloc, .. } => format!("allocation {} is granted its disks", alloc.short()),
        _ => return None,
    })
}
