//! Messages over a stream, each after its length.

use std::io;

use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::{Stream, decode, encode};

/// All that a peer may send before it has said who it is.
const INTRODUCTION_BYTES_MAX: usize = 1 << 20;

pub struct Outbox(FramedWrite<WriteHalf<Stream>, LengthDelimitedCodec>);

pub struct Inbox(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

pub fn channel(stream: Stream) -> (Outbox, Inbox) {
    let (read, write) = tokio::io::split(stream);
    let codec = |limit| LengthDelimitedCodec::builder().max_frame_length(limit).new_codec();
    (
        Outbox(FramedWrite::new(write, codec(u32::MAX as usize))),
        Inbox(FramedRead::new(read, codec(INTRODUCTION_BYTES_MAX))),
    )
}

impl Outbox {
    pub async fn send(&mut self, message: &(impl Serialize + Sync)) -> io::Result<()> {
        self.0.send(bytes::Bytes::from(encode(message)?)).await
    }
}

impl Inbox {
    pub fn allow_bytes(&mut self, limit: usize) {
        self.0.decoder_mut().set_max_frame_length(limit);
    }

    /// A garbled or oversized message is an error, as is the end of the stream. Cancelling loses nothing.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
        decode(&self.0.next().await.ok_or_else(closed)??)
    }
}
