//! What agents say to each other, and the encoding of all that they send and store. No I/O.
//!
//! Messages go by field name, so a field can be added with a default and no new version.

mod certificates;
mod encoding;
mod node;
mod storage;

pub use certificates::{CertificateAnswer, CertificateErrand};
pub use encoding::{decode, decode_from, encode, encode_into};
pub use node::*;
pub use storage::*;
