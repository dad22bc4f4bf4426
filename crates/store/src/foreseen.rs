//! A batch that is ready for the log.

use std::io;

use bytes::Bytes;
use pannier_model::Index;
use pannier_protocol::{decode, encode};
use pannier_state::{Batch, Command, State};

use crate::machine::replayed;

/// The leader's own batch, and what it makes of the state. The leader worked that out while deciding, and need not again.
pub struct Foreseen {
    pub(crate) batch: Bytes,
    pub(crate) after: Index,
    pub(crate) outcome: State,
}

impl Foreseen {
    /// `outcome` is what the batch makes of `before`. This takes time in proportion to the batch.
    pub fn new(before: &State, batch: &Batch, outcome: State) -> io::Result<Self> {
        let encoded = encode_readably(batch)?;
        debug_assert!(replayed(before.clone(), &encoded)?.0 == outcome, "the followers would get another state");
        Ok(Self { batch: encoded, after: batch.after, outcome })
    }
}

/// An entry that cannot be read back would stop every server, for good.
fn encode_readably(batch: &Batch) -> io::Result<Bytes> {
    for command in batch.commands.iter().filter(|command| command.may_nest()) {
        // As deep as it is in the batch.
        decode::<[[Command; 1]; 1]>(&encode(&[[command]])?)?;
    }
    encode(batch).map(Bytes::from)
}
