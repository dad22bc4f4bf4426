//! Backups, restores and moves of volumes, and the store of backups.

use std::cmp::Reverse;

use axum::body::Bytes;
use axum::extract::Path;
use pannier_explain::Explainer;
use pannier_host::{new_id, wall_clock};
use pannier_model::{BackupStore, BucketKeys, Goal, Transfer, TransferId, VolumeId, VolumeKey};
use pannier_server::StoredBackup;
use pannier_state::{Command, Concern, State, TransferChange, TransferRefusal};
use pannier_wire as wire;

use super::volumes;
use crate::admit::transfer;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::params::uuid;
use crate::reply::Answer;

/// restic's short form of an ID.
const BACKUP_ID_CHARS_MIN: usize = 8;

fn shown(state: &State, transfer: &Transfer) -> wire::Transfer {
    Explainer::new(state, wall_clock()).transfer(transfer)
}

fn shown_store(state: &State) -> Result<wire::BackupStore> {
    let settings = state.backup_settings();
    let settings =
        settings.ok_or(Error::Status(axum::http::StatusCode::NOT_FOUND, TransferRefusal::NoStore.to_string()))?;
    let servers = Explainer::new(state, wall_clock()).backup_standing(Some(&settings.policy), &settings.history);
    Ok(wire::BackupStore { url: settings.store.url.clone(), policy: settings.policy.clone(), servers })
}

fn shown_backup(backup: &StoredBackup) -> wire::Backup {
    wire::Backup {
        id: backup.short_id(),
        taken_at: backup.taken_at().into(),
        size_bytes: backup.size(),
        is_scheduled: backup.is_scheduled(),
        is_live: backup.value("read") == Some("live"),
    }
}

fn named_volume(call: &Call) -> Result<VolumeKey> {
    Ok(VolumeKey::new(call.namespace()?, call.params.required("id")?))
}

fn find<'a>(call: &Call, state: &'a State, id: &str) -> Result<&'a Transfer> {
    let namespace = call.namespace()?;
    let found = state.transfer(uuid("transfer", id)?).filter(|transfer| transfer.volume.namespace == namespace);
    found.ok_or_else(|| Error::not_found(format_args!("transfer {id}")))
}

pub async fn store(call: Call) -> Answer<wire::BackupStore> {
    call.read(|state| Ok(View::at(None, shown_store(state)?))).await
}

pub async fn set_store(call: Call, body: Bytes) -> Answer<wire::BackupStore> {
    let wire::BackupStoreRequest { url, password, access_key, secret_key, region, policy } = decode(&body)?;
    let store =
        BackupStore::new(&url, password, BucketKeys { access_key, secret_key, region }).map_err(Error::invalid)?;
    if policy.cron.is_empty() || policy.has_actions() || policy.allow_live {
        return Err(Error::invalid("the servers' Policy needs a Cron, and takes neither actions nor AllowLive"));
    }
    policy.problem().map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
    let index = call.server.set_backup_store(store, policy).await?;
    Ok(call.reply(index, shown_store(&call.server.state())?))
}

async fn backups_of(call: &Call, volume: Option<VolumeKey>) -> Answer<Vec<wire::Backup>> {
    let found = call.server.list_backups(volume).await?;
    Ok(call.reply(call.server.state().index(), found.iter().map(shown_backup).collect()))
}

pub async fn server_backups(call: Call) -> Answer<Vec<wire::Backup>> {
    backups_of(&call, None).await
}

pub async fn backups(call: Call) -> Answer<Vec<wire::Backup>> {
    backups_of(&call, Some(named_volume(&call)?)).await
}

pub async fn delete_backup(call: Call) -> Answer<()> {
    let id = call.params.required("backup_id")?;
    if id.len() < BACKUP_ID_CHARS_MIN {
        return Err(Error::invalid(format_args!("a backup's ID has at least {BACKUP_ID_CHARS_MIN} characters")));
    }
    call.server.delete_backup(named_volume(&call)?, id.into()).await?;
    Ok(call.reply(call.server.state().index(), ()))
}

async fn begin(call: &Call, goal: Goal, onto: Option<VolumeId>) -> Answer<wire::Transfer> {
    let id = TransferId::from_bits(new_id());
    let transfer = Transfer { id, volume: named_volume(call)?, goal, onto, ..Transfer::default() };
    let index = call.server.begin_transfer(transfer).await?;
    let state = call.server.state();
    Ok(call.reply(index, shown(&state, find(call, &state, &id.to_string())?)))
}

pub async fn back_up(call: Call) -> Answer<wire::Transfer> {
    begin(&call, Goal::Backup, None).await
}

pub async fn restore(call: Call, body: Bytes) -> Answer<wire::Transfer> {
    let state = call.server.confirmed_state().await?;
    let volume = volumes::find(&call, &state, call.params.required("id")?)?;
    let (goal, onto) = transfer::restore(volume, decode(&body)?).map_err(Error::invalid)?;
    if let Goal::RestoreSnapshot(snapshot) = &goal {
        call.rights.check_snapshot(&state, &volume.disk.plugin, snapshot)?;
    }
    begin(&call, goal, onto).await
}

pub async fn relocate(call: Call, body: Bytes) -> Answer<wire::Transfer> {
    let state = call.server.confirmed_state().await?;
    let volume = volumes::find(&call, &state, call.params.required("id")?)?;
    let (goal, onto) = transfer::relocation(volume, decode(&body)?).map_err(Error::invalid)?;
    begin(&call, goal, onto).await
}

pub async fn list(call: Call) -> Answer<Vec<wire::Transfer>> {
    let call = call.about(Concern::Storage);
    let volume = call.params.text("volume_id");
    call.read(|state| {
        let is_listed = |transfer: &&Transfer| {
            call.covers(&transfer.volume.namespace)
                && volume.is_none_or(|id| id == transfer.volume.id.as_str())
                && transfer.id.to_string().starts_with(call.prefix())
        };
        let mut found: Vec<_> = state.transfers().filter(is_listed).collect();
        found.sort_by_key(|transfer| Reverse(transfer.create_index));
        Ok(View::list(found.into_iter().map(|transfer| shown(state, transfer))))
    })
    .await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::Transfer> {
    let call = call.about(Concern::Storage);
    call.read(|state| Ok(View::at(None, shown(state, find(&call, state, &id)?)))).await
}

pub async fn cancel(call: Call, Path(id): Path<String>) -> Answer<wire::Transfer> {
    let change = TransferChange::Cancel(find(&call, &call.server.confirmed_state().await?, &id)?.id);
    let index = call.server.submit(Command::Transfer(change.into())).await?;
    let state = call.server.state();
    Ok(call.reply(index, shown(&state, find(&call, &state, &id)?)))
}
