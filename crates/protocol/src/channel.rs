//! Messages over a stream, each after its length.

use std::io;

use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::{decode, encode};

/// All that a peer may send before it has said who it is.
const INTRODUCTION_BYTES_MAX: usize = 1 << 20;

pub struct Outbox(FramedWrite<OwnedWriteHalf, LengthDelimitedCodec>);

pub struct Inbox(FramedRead<OwnedReadHalf, LengthDelimitedCodec>);

pub fn channel(stream: TcpStream) -> (Outbox, Inbox) {
    let (read, write) = stream.into_split();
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
