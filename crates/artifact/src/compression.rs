//! The formats of compressed streams.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// A stream says how much memory it wants. This is enough for `xz -9`.
const XZ_MEMORY_KIB_MAX: u32 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    /// Each reads several streams in a row as one, which is what parallel compressors write.
    pub fn decode<'a>(self, input: impl BufRead + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, XZ_MEMORY_KIB_MAX)),
            Self::Zstd => Box::new(ZstdFrames { input, frame: None }),
        }
    }
}

/// The library reads only one frame, and leaves its checksum to the caller.
struct ZstdFrames<R> {
    input: R,
    frame: Option<FrameDecoder>,
}

impl<R: BufRead> ZstdFrames<R> {
    fn begin_frame(&mut self) -> io::Result<()> {
        let mut frame = FrameDecoder::new();
        match frame.init(&mut self.input) {
            Ok(()) => self.frame = Some(frame),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
                io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
            }
            Err(error) => return Err(io::Error::other(error)),
        }
        Ok(())
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.frame {
                None if self.input.fill_buf()?.is_empty() => return Ok(0),
                None => self.begin_frame()?,
                Some(frame) if frame.can_collect() > 0 => return frame.read(buffer),
                Some(frame) if frame.is_finished() => {
                    if frame.get_checksum_from_data().is_some_and(|sum| Some(sum) != frame.get_calculated_checksum()) {
                        return Err(io::Error::other("the zstd stream is damaged"));
                    }
                    self.frame = None;
                }
                Some(frame) => {
                    let one_block = BlockDecodingStrategy::UptoBlocks(1);
                    frame.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
                }
            }
        }
    }
}
