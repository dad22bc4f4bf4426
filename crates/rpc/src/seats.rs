//! A limit on the connections from one address.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone)]
pub struct Seats {
    limit: usize,
    taken: Arc<Mutex<BTreeMap<IpAddr, usize>>>,
}

/// It is free again when dropped.
pub struct Seat(Seats, IpAddr);

impl Seats {
    /// Zero is no limit.
    pub fn new(limit: usize) -> Self {
        Self { limit, taken: Arc::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn take(&self, address: IpAddr) -> Option<Seat> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let count = taken.entry(address).or_default();
        (self.limit == 0 || *count < self.limit).then(|| {
            *count += 1;
            Seat(self.clone(), address)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.0.taken.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(count @ 2..) = taken.remove(&self.1) {
            taken.insert(self.1, count - 1);
        }
    }
}
