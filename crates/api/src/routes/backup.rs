//! Saving and restoring the servers' state.

use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use pannier_model::VolumeKey;
use pannier_state::Command;
use pannier_wire as wire;
use sha2::{Digest, Sha256};

use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::Answer;

pub async fn save(call: Call) -> Result {
    let state = call.state().await?;
    let headers = call.headers(state.index());
    let file = call.server.save(state).await?;
    let digest = format!("sha-256={}", BASE64_STANDARD.encode(Sha256::digest(&file)));
    Ok((headers, [(CONTENT_TYPE.as_str(), "application/gzip".into()), ("digest", digest)], file).into_response())
}

pub async fn restore(call: Call, body: Bytes) -> Answer<wire::Empty> {
    Ok(call.reply(call.server.restore(body).await?, wire::Empty {}))
}

pub async fn release(call: Call) -> Answer<wire::Empty> {
    let volume = match (call.params.text("volume"), call.params.flag("all")?) {
        (Some(id), false) => Some(VolumeKey::new(call.namespace()?, id)),
        (None, true) => None,
        _ => return Err(Error::invalid("give either \"volume\" or \"all\"")),
    };
    if call.server.confirmed_state().await?.restoration().is_none() {
        return Err(Error::conflict("no backup has been restored, so no volume is in doubt"));
    }
    Ok(call.reply(call.server.submit(Command::ReleaseFromDoubt(volume)).await?, wire::Empty {}))
}
