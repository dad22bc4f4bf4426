//! The one owner of the core: hands it events, saves what it says, and only then starts its effects.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use pannier_guard::Instruction;
use pannier_host::now;
use pannier_linux::Cgroup;
use pannier_model::ChoreId;
use pannier_node_core::{Effect, Event, GuardOrders, GuardedDisk, NodeCore, Output, Stop, TaskKey, WriteBehind};
use pannier_protocol::ToServer;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::journal::Journal;
use crate::questions::Questions;
use crate::services::Services;
use crate::shell::{Input, Shell, Status, blocking, task_id};
use crate::{chores, csi, cut, disk_space, replicas, tasks};

/// Makes a lost wake-up harmless, and notices soon that the machine was suspended.
const IDLE_STEP: Duration = Duration::from_secs(2);
/// After this, renewals and kills go on while the write does.
const SAVE_PATIENCE: Duration = Duration::from_millis(200);
const INPUTS_PER_STEP: usize = 1024;

pub(crate) struct Actor {
    pub shell: Arc<Shell>,
    pub core: NodeCore,
    pub journal: Journal,
    pub guard: watch::Sender<Instruction>,
    /// How to stop each task that was started or adopted.
    pub stops: BTreeMap<TaskKey, watch::Sender<Option<Stop>>>,
    /// How to stop each chore. One that has ended is cancelled.
    pub chores: BTreeMap<ChoreId, CancellationToken>,
    pub cgroups: BTreeMap<TaskKey, Option<Cgroup>>,
    pub questions: Questions,
    pub services: Services,
}

impl Actor {
    /// Returns only if the node cannot write down what it is about to do.
    pub async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) -> io::Result<Infallible> {
        let mut behind = WriteBehind::default();
        let mut slow_write = None;
        loop {
            let began = now();
            let Output { saves, effects, seeks_leader, wake_in } = self.core.step(began);
            behind.push(saves, effects);
            if let Some(saves) = behind.begin_write() {
                let journal = self.journal.clone();
                let mut begun = Box::pin(blocking(move || journal.save(&saves)));
                match timeout(SAVE_PATIENCE, &mut begun).await {
                    Ok(saved) => self.end_write(saved, &mut behind)?,
                    Err(_) => slow_write = Some(begun),
                }
            }
            let status = Status {
                lease_until: self.core.lease().map(|lease| lease.until()).unwrap_or_default(),
                enforced_until: self.core.enforced_lease().map(|lease| lease.until()).unwrap_or_default(),
                seeks_leader,
                is_calling: self.core.is_calling(),
                is_vacated: self.core.is_vacated(false),
                is_vacated_but_for_system_jobs: self.core.is_vacated(true),
            };
            self.shell.status.send_if_modified(|known| std::mem::replace(known, status) != status);
            behind.take_ready().into_iter().try_for_each(|effect| self.perform(effect))?;

            let idle = wake_in.map_or(IDLE_STEP, |wait| (began.up + wait - now().up).to_std().min(IDLE_STEP));
            let mut received = Vec::new();
            tokio::select! {
                Some(saved) = OptionFuture::from(slow_write.as_mut()) => {
                    slow_write = None;
                    self.end_write(saved, &mut behind)?;
                }
                _ = timeout(idle, inputs.recv_many(&mut received, INPUTS_PER_STEP)) => {}
            }
            for input in received {
                match input {
                    Input::Event(event) => self.core.handle(now(), event),
                    Input::Inspect(alloc, asker) => drop(asker.send(self.core.inspect(now(), alloc))),
                    Input::InspectAll(asker) => drop(asker.send(self.core.inspect_all(now()))),
                    Input::Discard(only, asker) => drop(asker.send(self.core.discard(only))),
                    Input::Ask(id, question) => self.questions.answer(&self.shell, &mut self.core, id, *question),
                }
            }
        }
    }

    fn end_write(&mut self, saved: io::Result<()>, behind: &mut WriteBehind) -> io::Result<()> {
        saved?;
        behind.end_write().into_iter().try_for_each(|effect| self.perform(effect))
    }

    fn perform(&mut self, effect: Effect) -> io::Result<()> {
        let shell = self.shell.clone();
        let latest_orders = self.guard.borrow().orders.number;
        let orders_if = |is_guarded: bool| is_guarded.then_some(latest_orders);
        match effect {
            Effect::Guard(orders) => self.order_guard(orders)?,
            Effect::Renew { sent, terms } => shell.send(ToServer::Renew { sent, terms }),
            Effect::Report(seen) => shell.send(ToServer::Observed(seen)),
            Effect::Prepare(launch) => self.shell.spawn(tasks::prepare(shell, launch)),
            Effect::Start(launch) => {
                let stop = self.stop_channel(&launch.key);
                let orders = orders_if(launch.is_guarded);
                self.shell.spawn(tasks::start(shell, launch, orders, stop));
            }
            Effect::Adopt(launch) => {
                let stop = self.stop_channel(&launch.key);
                self.shell.spawn(tasks::adopt(shell, launch, stop));
            }
            Effect::Offer { alloc, services, pauses_checks } => self.services.offer(alloc, services, pauses_checks),
            Effect::Stop { task, how } => drop(self.stops.get(&task).map(|stop| stop.send_replace(Some(how)))),
            Effect::Destroy { task, plugin, is_last } => {
                self.stops.remove(&task);
                self.cgroups.remove(&task);
                self.shell.spawn(tasks::destroy(shell, task, plugin, is_last));
            }
            Effect::RemoveAllocDir(alloc) => self.shell.spawn(disk_space::remove_dir(shell, alloc)),
            Effect::EmptyAllocDir(alloc) => self.shell.spawn(disk_space::empty_dir(shell, alloc)),
            Effect::NodeCall(call) => self.shell.spawn(async move {
                let outcome = csi::node_call(&shell, &call, latest_orders).await;
                shell.tell(Event::NodeCallEnded { disk: call.order.disk, outcome: Box::new(outcome) });
            }),
            Effect::CutOff { disk, attachment, tasks, dirs, is_guarded, is_purged } => {
                let tasks = self.cgroups_of(&tasks)?;
                let dirs = dirs.iter().map(|dir| shell.csi_path(dir)).collect();
                let stale = cut::Stale { disk, attachment, tasks, dirs, orders: orders_if(is_guarded), is_purged };
                cut::begin(shell, stale)?;
            }
            Effect::ControllerCall { order, plugin, abilities } => self.shell.spawn(async move {
                let outcome = csi::controller_call(&shell, &plugin, &order, abilities).await;
                shell.tell(Event::ControllerCallEnded { call: order.id, outcome });
            }),
            Effect::ErrandCall { order, plugin, abilities } => self.shell.spawn(async move {
                let call = order.id;
                let outcome = csi::errand_call(&shell, &plugin, *order, abilities).await;
                shell.tell(Event::ErrandCallEnded { call, outcome });
            }),
            Effect::Replica { order, action } => self.shell.spawn(replicas::act(shell, order, action)),
            Effect::ReadReplicas(number) => _ = shell.copies.reading.send_replace(number),
            Effect::Tunnels(tunnels) => _ = shell.copies.tunnels.send_replace(tunnels),
            Effect::Snapshot(order) => self.shell.spawn(replicas::snapshot(shell, order)),
            Effect::StartChore { order, mounts } => {
                let stop = CancellationToken::new();
                self.chores.retain(|_, other| !other.is_cancelled());
                self.chores.insert(order.id, stop.clone());
                self.shell.spawn(async move {
                    chores::run(shell, order, mounts, stop.clone()).await;
                    stop.cancel();
                });
            }
            Effect::StopChore(id) => self.chores.remove(&id).iter().for_each(CancellationToken::cancel),
            Effect::Probe { disk, dirs, is_last_chance } => {
                self.shell.spawn(csi::probe(shell, disk, dirs, is_last_chance))
            }
        }
        Ok(())
    }

    fn stop_channel(&mut self, task: &TaskKey) -> watch::Receiver<Option<Stop>> {
        let (sender, receiver) = watch::channel(None);
        self.stops.insert(task.clone(), sender);
        receiver
    }

    /// A task that the guard could not be told of must not run, so a failure here stops the agent.
    fn cgroups_of(&mut self, tasks: &[TaskKey]) -> io::Result<Vec<Cgroup>> {
        let mut found = Vec::new();
        for task in tasks {
            if !self.cgroups.contains_key(task) {
                self.cgroups.insert(task.clone(), self.shell.drivers.cgroup(&task_id(task)).map_err(io::Error::other)?);
            }
            found.extend(self.cgroups[task].clone());
        }
        Ok(found)
    }

    fn order_guard(&mut self, GuardOrders { number, lease, disks }: GuardOrders<TaskKey>) -> io::Result<()> {
        let mut orders = GuardOrders { number, lease, disks: Vec::new() };
        for GuardedDisk { attachment, dirs, tasks, backing, route, must_purge, release_after_frozen, is_doomed } in
            disks
        {
            let dirs = dirs.iter().map(|dir| self.shell.csi_path(dir).to_string_lossy().into_owned()).collect();
            orders.disks.push(GuardedDisk {
                attachment,
                dirs,
                tasks: self.cgroups_of(&tasks)?,
                backing,
                route,
                must_purge,
                release_after_frozen,
                is_doomed,
            });
        }
        self.guard.send_modify(|instruction| instruction.orders = orders);
        Ok(())
    }
}
