//! Puts files into an allocation's directory: a job's artifacts, rendered files and migrated data.
//!
//! Tasks can write there too, and archives come from anywhere. So the kernel resolves every path beneath an open
//! directory, and nothing is ever written into a file that already exists.

mod archive;
mod beneath;
mod checksum;
mod compression;
mod error;
mod fetch;
mod git;
mod http;
mod limits;
mod source;
mod tree;

pub use self::archive::unpack_tar;
pub use self::beneath::{open_beneath, write_atomically};
pub use self::error::Error;
pub use self::fetch::{Request, fetch};
pub use self::limits::Limits;
pub use self::source::check_source;
