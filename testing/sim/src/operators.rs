//! What users do to deployments, launches and the scheduler itself.

use pannier_model::{
    Allocation, DeploymentStatus, Dispatch, EvalId, Eviction, GroupRollout, JobKey, Namespace, Restart,
    SchedulerAlgorithm, SchedulerConfig, Span,
};
use pannier_node_core::Event;
use pannier_state::{Command, Occasion, Steering};

use crate::Rare;
use crate::jobs::{HOG, LAUNCHER, hog, launcher};
use crate::users::revised;
use crate::world::World;

fn key(job: &str) -> JobKey {
    JobKey::new(Namespace::standard(), job)
}

impl World {
    pub fn manage(&mut self, job: &JobKey, host: usize) {
        let state = self.servers.state.clone();
        let eval = EvalId::from_bits(self.chance.id());
        let is_running = |job| state.job(&key(job)).is_some_and(|job| !job.current.stopped);
        let active = self.chance.any(state.deployments(..).filter(|each| each.status.is_active()));
        match (self.chance.below(10), active) {
            (0..5, Some(deployment)) => {
                let unhealthy = state.allocs_of(&deployment.job).map(|alloc| alloc.id).take(1).collect();
                let judge = Steering::Judge { healthy: Vec::new(), unhealthy };
                let ways = [Steering::Promote(None), Steering::Pause, Steering::Resume, Steering::Fail, judge];
                let steering = ways[self.chance.below(ways.len())].clone();
                self.submit(Command::Steer { deployment: deployment.id, steering, eval });
            }
            (0 | 1, None) => {
                if let Some(earlier) = self.chance.any(state.job(job).into_iter().flat_map(|job| &job.earlier)) {
                    self.register(earlier.spec.clone());
                }
            }
            (2 | 3 | 5, _) => self.restart_something(host),
            (4 | 6, _) if is_running(LAUNCHER) => {
                let child = format!("{LAUNCHER}/{}", eval.short()).into();
                let is_periodic = state.job(&key(LAUNCHER)).is_some_and(|job| job.current.spec.periodic.is_some());
                let occasion = if is_periodic { Occasion::Forced } else { Occasion::Dispatch(Dispatch::default()) };
                self.submit(Command::Launch { parent: key(LAUNCHER), child, occasion, eval });
            }
            // Launches come by themselves, and each would be taken for a call without a cause.
            (4 | 6, _) if self.has_faults => {
                let job = launcher(&mut self.chance);
                self.register(job.into());
            }
            (7 | 8, _) if is_running(HOG) => self.submit(Command::StopJob { job: key(HOG), purge: false, eval }),
            (7 | 8, _) if self.has_faults => self.register(hog().into()),
            _ => {
                let algorithm = self.chance.pick(&[SchedulerAlgorithm::Binpack, SchedulerAlgorithm::Spread]);
                self.submit(Command::ConfigureScheduler(SchedulerConfig { algorithm, ..SchedulerConfig::default() }));
            }
        }
    }

    fn restart_something(&mut self, host: usize) {
        let users = self.machines[host].processes.iter().filter(|(_, process)| process.plugin.is_none());
        let Some(task) = self.chance.any(users).map(|(task, _)| task.clone()) else { return };
        let which = if self.chance.percent(50) { Restart::All } else { Restart::Task(task.task) };
        self.in_agent(host, Span::ZERO, move |world| {
            let now = world.time_on(host);
            if world.agent(host).core.restart(now, task.alloc, &which).is_ok() {
                world.tally.add(Rare::RestartedByUser);
                world.tell(host, Event::RenewNow);
            }
        });
    }

    /// Ends what would go on for ever, and answers each wait that `explain` puts down to an operator.
    pub fn tend_jobs(&mut self) {
        let state = self.servers.state.clone();
        for job in state.jobs().map(|job| &job.current).filter(|job| !job.stopped) {
            let key = job.spec.key();
            let eval = EvalId::from_bits(self.chance.id());
            if [LAUNCHER, HOG].contains(&key.id.as_str()) {
                self.submit(Command::StopJob { job: key, purge: false, eval });
                continue;
            }
            for deployment in state.deployments_of(&key).filter(|each| each.job_index == job.index) {
                let steer = |steering| Command::Steer { deployment: deployment.id, steering, eval };
                let is_unpromoted = deployment.groups.values().any(GroupRollout::awaits_promotion);
                match deployment.status {
                    DeploymentStatus::Paused => {
                        self.provider.undone.clear();
                        self.submit(steer(Steering::Resume));
                    }
                    DeploymentStatus::Running if is_unpromoted && !deployment.promotes_itself() => {
                        self.submit(steer(Steering::Promote(None)))
                    }
                    DeploymentStatus::Failed if is_unpromoted => {
                        self.provider.undone.clear();
                        self.register(revised(&job.spec, self.now));
                    }
                    _ => {}
                }
            }
            let is_gone = |alloc: &&Allocation| self.machines[self.host_of(alloc.node)].stays_dead;
            let kept = state.allocs_of(&key).filter(|alloc| alloc.is_live() && alloc.is_irreplaceable());
            let allocs: Vec<_> = kept.filter(is_gone).map(|alloc| alloc.id).collect();
            if !allocs.is_empty() {
                self.submit(Command::Evict { allocs, why: Eviction::Operator });
            }
        }
    }
}
