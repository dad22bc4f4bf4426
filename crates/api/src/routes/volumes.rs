//! CSI volumes and plugins.

use std::collections::{BTreeMap, BTreeSet};

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use pannier_explain::Explainer;
use pannier_model::{Attachment, Namespace, NodeId, NodeLabel, PluginId, Secrets, Volume, VolumeKey};
use pannier_server::Purpose;
use pannier_state::{Command, Concern, Refusal, State};
use pannier_wire as wire;
use pannier_wire::Cause;

use crate::admit::volume;
use crate::body::decode;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::paging::Position;
use crate::params::uuid;
use crate::render::csi;
use crate::reply::{Answer, Reply};
use crate::rules::{LIST_VOLUMES, READ_HOST_VOLUME, READ_JOB, READ_VOLUME};

pub fn find<'a>(call: &Call, state: &'a State, id: &str) -> Result<&'a Volume> {
    let key = VolumeKey::new(call.namespace()?, id);
    Ok(state.volume(&key).ok_or(Refusal::UnknownVolume(key))?)
}

/// By ID, so that an exact match comes first, which is where Nomad's command line looks for it.
pub fn matching<'a>(call: &Call, state: &'a State, prefix: &str) -> Vec<&'a Volume> {
    let is_listed = |volume: &&Volume| call.covers(&volume.key.namespace) && volume.key.id.starts_with(prefix);
    let mut volumes: Vec<_> = state.volumes().filter(is_listed).collect();
    volumes.sort_by_key(|volume| &volume.key.id);
    volumes
}

fn wants_csi(call: &Call) -> bool {
    call.params.text("type").is_none_or(|kind| kind == "csi")
}

pub async fn list(call: Call) -> Answer<Vec<wire::VolumeEntry>> {
    let namespace = Some(call.params.namespace()).filter(|name| *name != "*").map(Namespace::from);
    let is_of_hosts = match call.params.text("type") {
        None | Some("csi") => false,
        Some("host") => true,
        Some(other) => return Err(Error::invalid(format_args!("type must be \"csi\" or \"host\", not {other:?}"))),
    };
    let call = call.under(if is_of_hosts { READ_HOST_VOLUME } else { LIST_VOLUMES });
    call.require(namespace.as_ref(), None)?;
    if is_of_hosts { super::host_volumes::list(call).await.map(Reply::of_response) } else { list_csi(call).await }
}

async fn list_csi(call: Call) -> Answer<Vec<wire::VolumeEntry>> {
    if call.params.text("node_pool").is_some() {
        return Err(Error::invalid("node_pool is only for type=host"));
    }
    let node: Option<NodeId> = call.params.text("node_id").map(|id| uuid("node", id)).transpose()?;
    let call = call.about(Concern::Storage);
    call.read(|state| {
        let is_listed = |volume: &&Volume| {
            call.params.text("plugin_id").is_none_or(|plugin| plugin == volume.disk.plugin.as_str())
                && node.is_none_or(|node| state.users_of(volume).any(|(alloc, _)| alloc.node == node))
        };
        let mut volumes = matching(&call, state, call.prefix());
        volumes.retain(is_listed);
        let plugins = BTreeSet::from_iter(volumes.iter().map(|volume| &volume.disk.plugin));
        let plugins = BTreeMap::from_iter(plugins.into_iter().map(|id| (id, csi::PluginSummary::of(state, id))));
        let entry = |volume: &&Volume| {
            let entry =
                if call.may(READ_VOLUME, &volume.key.namespace) { csi::readers_entry } else { csi::volume_entry };
            entry(state, volume, &plugins[&volume.disk.plugin])
        };
        // The list needs fewer rights than a volume's detail, so the filter sees no more than the entry.
        call.page(volumes, |volume| Position::named(&volume.key.id, &volume.key.namespace), entry)
    })
    .await
}

pub async fn detail(call: Call, Path(id): Path<String>) -> Answer<wire::Volume> {
    let call = call.about(Concern::Volume(VolumeKey::new(call.namespace()?, id.as_str())));
    call.read(|state| Ok(View::at(None, csi::volume_detail(state, find(&call, state, &id)?)))).await
}

/// All are checked before the first is stored.
async fn admit(call: &Call, purpose: Purpose, body: &Bytes) -> Result<Vec<Volume>> {
    let submitted = Some(decode::<wire::VolumesRequest>(body)?.volumes).filter(|volumes| !volumes.is_empty());
    let submitted = submitted.ok_or_else(|| Error::invalid("the request needs \"Volumes\""))?;
    let namespace = call.namespace()?;
    let state = call.server.confirmed_state().await?;
    let admit = |each: wire::VolumeSpec| {
        let home = volume::namespace_of(&each, &namespace);
        call.require(Some(&home), None)?;
        let admitted = volume::admit(each, purpose, &namespace, &state);
        let volume = admitted.map_err(|problem| Error::invalid(format_args!("invalid volume: {problem}")))?;
        super::namespaces::check_exists(&state, &home)?;
        call.rights.check_volume(&state, &volume)?;
        Ok(volume)
    };
    submitted.into_iter().map(admit).collect()
}

pub async fn register(call: Call, body: Bytes) -> Answer<()> {
    for volume in admit(&call, Purpose::Register, &body).await? {
        call.server.submit_volume(volume, Purpose::Register).await?;
    }
    Ok(call.reply(call.server.state().index(), ()))
}

pub async fn create(call: Call, body: Bytes) -> Answer<wire::VolumesCreated> {
    let mut created = Vec::new();
    for volume in admit(&call, Purpose::Create, &body).await? {
        created.push(call.server.submit_volume(volume, Purpose::Create).await?);
    }
    let state = call.server.state();
    let volumes = created.iter().map(|volume| csi::volume_detail(&state, volume)).collect();
    Ok(call.reply(state.index(), wire::VolumesCreated { volumes }))
}

pub async fn deregister(call: Call, Path(id): Path<String>) -> Answer<()> {
    let command =
        Command::DeregisterVolume { volume: VolumeKey::new(call.namespace()?, id), force: call.params.flag("force")? };
    Ok(call.reply(call.server.submit(command).await?, ()))
}

/// They come in Nomad's header, or in the body, where they may hold commas.
pub fn secrets_of(headers: &HeaderMap, body: &Bytes) -> Result<Secrets> {
    let mut secrets = decode::<wire::SecretsRequest>(body)?.secrets;
    let header =
        headers.get("x-nomad-csi-secrets").map(|value| String::from_utf8_lossy(value.as_bytes())).unwrap_or_default();
    for (key, value) in header.split(',').filter_map(|pair| pair.split_once('=')) {
        secrets.entry(key.into()).or_insert(value.into());
    }
    Ok(secrets.into())
}

pub async fn delete(call: Call, Path(id): Path<String>, headers: HeaderMap, body: Bytes) -> Answer<()> {
    let index = call.server.delete_volume(VolumeKey::new(call.namespace()?, id), secrets_of(&headers, &body)?).await?;
    Ok(call.reply(index, ()))
}

pub async fn accept_loss(call: Call, Path(id): Path<String>) -> Answer<()> {
    let node = uuid("node", call.params.required("node")?)?;
    let key = find(&call, &call.server.confirmed_state().await?, &id)?.key.clone();
    let index = call.server.accept_loss(&key, node).await?;
    Ok(call.reply(index, ()))
}

/// Changes nothing: a disk that nobody uses is already leaving, and one in use must not be taken away.
pub async fn detach(call: Call, Path(id): Path<String>) -> Answer<()> {
    let state = call.server.confirmed_state().await?;
    let asked = call.params.required("node")?;
    let volume = find(&call, &state, &id)?;
    let explanation = Explainer::new(&state, pannier_host::wall_clock()).volume(volume);
    let needs_operator = explanation.waits.iter().any(|wait| wait.cause == Cause::OperatorFence);
    let stays = |attachment: &&Attachment| {
        let NodeLabel { id: node, name } = &attachment.node;
        let is_wanted = state.claims_on(&volume.disk).any(|(alloc, _)| alloc.node == *node && alloc.is_live());
        (name == asked || node.to_string().starts_with(asked))
            && attachment.is_on_node()
            && (is_wanted || (needs_operator && state.is_node_lost(*node)))
    };
    let Some(attachment) = state.attachments_of(&volume.disk).iter().find(stays) else {
        return Ok(call.reply(state.index(), ()));
    };
    let mut sentences = vec![format!("volume {} stays on node {}.", volume.key, attachment.node), explanation.summary];
    sentences.extend(explanation.waits.into_iter().take(1).map(|wait| wait.text));
    sentences.extend((!needs_operator).then(|| "It is detached by itself once its allocation has stopped.".into()));
    Err(Error::Status(StatusCode::CONFLICT, sentences.join(" ")))
}

pub async fn plugins(call: Call) -> Answer<Vec<wire::PluginEntry>> {
    let call = call.about(Concern::Storage);
    call.read(|state| {
        let listed = state.plugins().filter(|plugin| wants_csi(&call) && plugin.id.starts_with(call.prefix()));
        Ok(View::list(listed.map(|plugin| csi::plugin_entry(state, plugin))))
    })
    .await
}

pub async fn plugin(call: Call, Path(id): Path<String>) -> Answer<wire::Plugin> {
    let id = PluginId::from(id);
    let call = call.about(Concern::Storage);
    call.read(|state| {
        let plugin = state.plugin(&id).ok_or_else(|| Error::not_found(format_args!("plugin {id:?}")))?;
        Ok(View::at(None, csi::plugin_detail(state, plugin, |namespace| call.may(READ_JOB, namespace))))
    })
    .await
}
