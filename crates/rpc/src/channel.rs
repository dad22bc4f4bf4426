//! Messages over a stream, each after its length.

use std::io::{self, Cursor};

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

pub struct Outbox {
    stream: WriteHalf<Stream>,
    /// Whole messages, and how much of them the stream has taken.
    unsent: Cursor<Vec<u8>>,
}

pub struct Inbox(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

pub fn channel(stream: Stream) -> (Outbox, Inbox) {
    let (read, write) = tokio::io::split(stream);
    let codec = LengthDelimitedCodec::builder().max_frame_length(INTRODUCTION_BYTES_MAX).new_codec();
    let outbox = Outbox { stream: write, unsent: Cursor::default() };
    (outbox, Inbox(FramedRead::with_capacity(read, codec, BUFFER_BYTES)))
}

impl Outbox {
    /// Returns once the stream has taken the whole message.
    pub async fn send(&mut self, message: &(impl Serialize + Sync)) -> io::Result<()> {
        self.push(message)?;
        self.flush().await
    }

    /// Keeps the message for [`Self::flush`]. After an error the stream is of no more use.
    pub fn push(&mut self, message: &impl Serialize) -> io::Result<()> {
        let unsent = self.unsent.get_mut();
        let frame = unsent.len();
        let body = frame + LENGTH_BYTES;
        unsent.reserve(BUFFER_BYTES);
        unsent.resize(body, 0);
        encode_into(&mut *unsent, message)?;
        let length = u32::try_from(unsent.len() - body).map_err(io::Error::other)?;
        unsent[frame..body].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    /// Sends all that was pushed. If it is cancelled, the next call goes on from there.
    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all_buf(&mut self.unsent).await?;
        self.unsent = Cursor::default();
        self.stream.flush().await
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
