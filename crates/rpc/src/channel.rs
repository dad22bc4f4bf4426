//! Messages over a stream, each after its length.

use std::io;

use bytes::BytesMut;
use futures::StreamExt;
use pannier_protocol::{decode, encode_into};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use crate::Stream;

/// All that a peer may send before it has said who it is.
const INTRODUCTION_BYTES_MAX: usize = 1 << 20;
/// All that a stream keeps between messages, since a server has thousands.
const BUFFER_BYTES: usize = 1024;
const LENGTH_BYTES: usize = size_of::<u32>();

pub struct Outbox(WriteHalf<Stream>);

pub struct Inbox(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

pub fn channel(stream: Stream) -> (Outbox, Inbox) {
    let (read, write) = tokio::io::split(stream);
    let codec = LengthDelimitedCodec::builder().max_frame_length(INTRODUCTION_BYTES_MAX).new_codec();
    (Outbox(write), Inbox(FramedRead::with_capacity(read, codec, BUFFER_BYTES)))
}

impl Outbox {
    /// Once a call has been cancelled, the stream is of no more use.
    pub async fn send(&mut self, message: &(impl Serialize + Sync)) -> io::Result<()> {
        let mut frame = Vec::with_capacity(BUFFER_BYTES);
        frame.resize(LENGTH_BYTES, 0);
        encode_into(&mut frame, message)?;
        let length = u32::try_from(frame.len() - LENGTH_BYTES).map_err(io::Error::other)?;
        frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        self.0.write_all(&frame).await?;
        self.0.flush().await
    }
}

impl Inbox {
    pub fn allow_bytes(&mut self, limit: usize) {
        self.0.decoder_mut().set_max_frame_length(limit);
    }

    /// A garbled or oversized message is an error, as is the end of the stream. Cancelling loses nothing.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
        let frame = self.0.next().await.ok_or_else(closed)??;
        if frame.len() > BUFFER_BYTES {
            let mut small = BytesMut::with_capacity(BUFFER_BYTES);
            small.extend_from_slice(self.0.read_buffer());
            *self.0.read_buffer_mut() = small;
        }
        decode(&frame)
    }
}
