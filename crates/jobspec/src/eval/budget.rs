//! Bounds the time and memory that a file can cost, by counting work rather than by a clock.

use std::cell::Cell;

use super::value::Value;

/// In bytes made or visited. A large real job uses a hundredth of it.
const WORK: usize = 128 << 20;
const MAX_VALUE_SIZE: usize = 16 << 20;
const MAX_VALUE_DEPTH: usize = 64;

/// The work of evaluating one expression, or of one turn of a loop.
pub(crate) const STEP: usize = 128;

#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<usize>,
}

impl Budget {
    pub fn spend(&self, work: usize) -> Result<(), String> {
        self.spent.set(self.spent.get().saturating_add(work));
        if self.is_spent() { Err("the file expands too far".to_owned()) } else { Ok(()) }
    }

    pub fn is_spent(&self) -> bool {
        self.spent.get() > WORK
    }

    pub fn admit(&self, value: &Value) -> Result<(), String> {
        if value.depth() > MAX_VALUE_DEPTH {
            return Err(format!("this value is nested more than {MAX_VALUE_DEPTH} deep"));
        }
        self.spend(if value.size() > MAX_VALUE_SIZE { usize::MAX } else { 0 })
    }
}
