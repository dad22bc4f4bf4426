//! Carrying out the chores of backups, restores and moves.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use pannier_copier::{BackupKind, Control, Data, Error, Repository};
use pannier_host::wall_clock;
use pannier_linux::mounts::{self, Restrictions};
use pannier_model::{
    AllocId, AttachmentMode, BackupStore, ChoreNews, ChoreOrder, ChoreResult, ChoreWork, Span, TaskName,
};
use pannier_node_core::{Event, LentMount, TaskKey};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::shell::{Input, Shell};
use crate::{commands, csi, sub_paths};

/// Each report is a commit.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
const ACTION_PATIENCE: Span = Span::minutes(5);
/// For a restarted agent to find the task.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn run(shell: Arc<Shell>, order: Box<ChoreOrder>, mounts: Vec<LentMount>, stop: CancellationToken) {
    let began_at = wall_clock();
    let outcome = match &order.work {
        ChoreWork::Action { alloc, task, name } => {
            stop.run_until_cancelled(act(&shell, *alloc, task, name)).await.unwrap_or(Err(Error::Stopped))
        }
        _ => copy(&shell, &order, mounts, &stop).await,
    };
    let node = &shell.config.facts.name;
    let news = match outcome {
        Ok(result) => ChoreNews::Done(ChoreResult { began_at, ..result }),
        Err(Error::Stopped) => ChoreNews::Interrupted,
        Err(error @ (Error::Refused(_) | Error::NotInstalled { .. })) => {
            ChoreNews::Refused(format!("on node {node}, {error}"))
        }
        Err(error) => ChoreNews::Failed(format!("on node {node}, {error}")),
    };
    shell.tell(Event::Chore(order.id, news));
}

/// Its output is left out, since whoever may read the volume's status may not read the task's.
async fn act(shell: &Shell, alloc: AllocId, task: &TaskName, name: &str) -> Result<ChoreResult, Error> {
    let failed = |why: &str| Error::Refused(format!("the action {name:?} of task {task:?} {why}"));
    let (asker, answer) = oneshot::channel();
    let _stopped = shell.inputs.send(Input::Inspect(alloc, asker));
    let inspection = answer.await.ok().flatten().ok_or(Error::Stopped)?;
    let spec = inspection.job.spec.group(&inspection.record.order.group).and_then(|group| group.task(task));
    let action = spec.and_then(|spec| spec.actions.iter().find(|action| action.name == name));
    let action = action.ok_or_else(|| failed("does not exist"))?;

    let key = TaskKey { alloc, task: task.clone() };
    let mut running = shell.running.subscribe();
    let found = timeout(ADOPTION_PATIENCE, running.wait_for(|running| running.contains_key(&key))).await;
    let task = found.ok().and_then(Result::ok).map(|running| running[&key].clone());
    let task = task.ok_or_else(|| failed("cannot run, since the task does not"))?;
    match commands::run(&task, &action.command, &action.args, ACTION_PATIENCE).await {
        Ok((0, _)) => Ok(ChoreResult::default()),
        Ok((code, _)) => Err(failed(&format!("ended with exit code {code}; `pannier job action` shows its output"))),
        Err(why) => Err(failed(&format!("failed: {why}"))),
    }
}

async fn copy(
    shell: &Shell,
    order: &ChoreOrder,
    lent: Vec<LentMount>,
    stop: &CancellationToken,
) -> Result<ChoreResult, Error> {
    let mut store = order.store.clone().unwrap_or_default();
    store.secrets = csi::secrets(shell, &store.secrets.into()).await.map_err(io::Error::other)?.0;
    let control = Arc::new(Control::default());
    let copying = Copying {
        order: order.clone(),
        store,
        cache: shell.config.state_dir.join("backup-cache"),
        control: control.clone(),
    };
    let targets: Vec<_> = lent.into_iter().map(|mount| (shell.csi_path(&mount.dir), mount.attachment)).collect();
    // A program dies with the thread that has started it, so this one is no pool's. Nor does the agent's end await it.
    let (worker, mut outcome) = oneshot::channel();
    std::thread::Builder::new().name("chore".into()).spawn(move || worker.send(copying.on(&targets)))?;
    loop {
        tokio::select! {
            outcome = &mut outcome => return outcome.map_err(io::Error::other)?,
            () = stop.cancelled() => break,
            () = sleep(PROGRESS_INTERVAL) => shell.tell(Event::Chore(order.id, ChoreNews::Running(control.progress()))),
        }
    }
    control.stop();
    outcome.await.map_err(io::Error::other)?
}

struct Copying {
    order: ChoreOrder,
    store: BackupStore,
    cache: PathBuf,
    control: Arc<Control>,
}

/// Where a chore sees a target. Like a sub-path, the guard counts it among the disk's own mounts.
fn pin_of(target: &Path) -> PathBuf {
    sub_paths::pins_in(target).join("transfer")
}

/// The programs run as root, and a task could put a link to the host's files in their way.
fn borrow(target: &Path, attachment: AttachmentMode, is_written: bool) -> io::Result<Data> {
    let mount = target.join(csi::MOUNT_NAME);
    if !mounts::is_mount_point(&mount)? {
        return Err(io::Error::other("the volume is not mounted where it was published"));
    }
    if attachment == AttachmentMode::BlockDevice {
        return Ok(Data::Device(mount));
    }
    let pin = pin_of(target);
    sub_paths::unpin(&pin)?;
    fs::create_dir_all(&pin)?;
    let mut restrictions = Restrictions::MOUNT_ATTR_NOSYMFOLLOW | Restrictions::MOUNT_ATTR_NODEV;
    restrictions.set(Restrictions::MOUNT_ATTR_RDONLY, !is_written);
    mounts::bind(&mount, &pin, restrictions).map(|()| Data::Files(pin))
}

impl Copying {
    fn on(&self, targets: &[(PathBuf, AttachmentMode)]) -> Result<ChoreResult, Error> {
        let only_reads = matches!(self.order.work, ChoreWork::Backup { .. } | ChoreWork::RequireEmpty(_));
        let borrowed = targets
            .iter()
            .enumerate()
            .map(|(at, (target, attachment))| borrow(target, *attachment, !only_reads && at + 1 == targets.len()));
        let outcome = borrowed.collect::<io::Result<Vec<_>>>().map_err(Error::from).and_then(|data| self.work(&data));
        for (target, _) in targets {
            let _left_to_the_unpublish = sub_paths::unpin(&pin_of(target));
        }
        outcome
    }

    fn work(&self, data: &[Data]) -> Result<ChoreResult, Error> {
        let control = &*self.control;
        let repository = |volume| Repository::new(&self.store, Some(volume), self.cache.clone(), control);
        let done = |()| ChoreResult::default();
        match (&self.order.work, data) {
            (ChoreWork::Backup { volume, reading, retention, .. }, [from]) => {
                let kind =
                    BackupKind { labels: vec![format!("transfer={}", self.order.id.transfer)], retention: *retention };
                pannier_copier::back_up(&repository(volume), from, *reading, &kind)
            }
            (ChoreWork::Restore { volume, backup, .. }, [into]) => {
                pannier_copier::restore(&repository(volume), backup.as_deref(), into)
            }
            (ChoreWork::RequireEmpty(_), [target]) => pannier_copier::require_empty(target).map(done),
            (ChoreWork::FirstCopy { .. }, [from, into]) => pannier_copier::copy_first(from, into, control).map(done),
            (ChoreWork::LastCopy { doubted_from, .. }, [from, into]) => {
                pannier_copier::copy_last(from, into, *doubted_from, control).map(done)
            }
            _ => Err(Error::Refused("the work does not fit its mounts".into())),
        }
    }
}
