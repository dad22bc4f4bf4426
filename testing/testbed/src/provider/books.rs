//! The provider's records, and CSI's rules of order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use tonic::{Code, Status};

use super::disks::Disks;
use super::{Ask, Call, Fault, Rpc, Rule};
use crate::{Storage, mounts};

pub(super) struct Books {
    pub disks: Disks,
    pub calls: Vec<Call>,
    pub breaches: Vec<String>,
    pub rules: Vec<Rule>,
    pub locks_hosts: bool,
    pub inits: BTreeMap<String, u32>,
    pub excused: BTreeSet<String>,
    pub late: Vec<Ask>,
    /// Disks that were attached without the caller being told, so that it may well try them elsewhere.
    surprises: BTreeSet<String>,
    began: Instant,
}

impl Books {
    pub fn new(dir: PathBuf, storage: Storage) -> Self {
        let (calls, breaches, rules, locks_hosts, inits, excused, late, surprises) = Default::default();
        let disks = Disks::new(dir, storage);
        let began = Instant::now();
        Self { disks, calls, breaches, rules, locks_hosts, inits, excused, late, surprises, began }
    }

    /// Returns the call's number, and the fault that it meets.
    pub fn begin(&mut self, ask: &Ask) -> (usize, Option<Fault>) {
        let Ask { rpc, disk, host, via, detail, secrets, .. } = ask.clone();
        let began = self.began.elapsed();
        if let Some(breach) = self.overlap(ask).or_else(|| self.disorder(ask).map(String::from)) {
            self.breaches.push(format!("at {began:.2?}, {rpc:?} of {disk} on {host}: {breach}"));
        }
        let is_busy = |call: &Call| call.outcome.is_none() && call.rpc.is_for_controller() && call.host == host;
        let is_locked = self.locks_hosts && matches!(rpc, Rpc::Attach | Rpc::Detach) && self.calls.iter().any(is_busy);
        self.calls.push(Call { rpc, disk, host, via, detail, secrets, began, outcome: None });
        let fault = if is_locked {
            Some(Fault::Fail(Code::Unavailable))
        } else {
            self.rules.iter_mut().find(|rule| rule.times > 0 && rule.covers(ask)).map(|rule| {
                rule.times -= 1;
                rule.fault
            })
        };
        (self.calls.len() - 1, fault)
    }

    pub fn still_hangs(&self, ask: &Ask) -> bool {
        self.rules.iter().any(|rule| rule.fault == Fault::Hang && rule.covers(ask))
    }

    fn overlap(&self, ask: &Ask) -> Option<String> {
        let is_excused = |call: &Call| self.excused.contains(&call.via) || self.excused.contains(&call.host);
        let collides = |call: &&Call| match (call.rpc.is_for_controller(), ask.rpc.is_for_controller()) {
            (true, true) => !self.excused.contains(&call.via),
            (false, false) => call.host == ask.host,
            _ => call.host == ask.host && !is_excused(call),
        };
        let in_flight = self.calls.iter().filter(|call| call.outcome.is_none() && call.rpc != Rpc::Start);
        let other = in_flight.filter(|call| call.disk == ask.disk).find(collides)?;
        Some(format!("{:?} on {} is still in flight", other.rpc, other.host))
    }

    fn disorder(&self, ask: &Ask) -> Option<&'static str> {
        let table = self.inits.get(&ask.host).map(mounts::of).unwrap_or_default();
        let shows_disk = |mount: &&mounts::Mount| {
            [&mount.root, &mount.source].iter().any(|it| it.contains(&format!("/{}/", ask.disk)))
        };
        let points: Vec<_> = table.iter().filter(shows_disk).map(|mount| &mount.point).collect();
        let holders = self.disks.holders(&ask.disk);
        let is_elsewhere = holders.iter().any(|host| *host != ask.host) && !self.surprises.contains(&ask.disk);
        match ask.rpc {
            Rpc::Attach if is_elsewhere && self.disks.storage == Storage::Cloud => Some("it is attached elsewhere"),
            Rpc::Attach | Rpc::Detach if self.disks.storage == Storage::Share => Some("the plugin has no such call"),
            Rpc::Detach if !points.is_empty() && !self.excused.contains(&ask.host) => Some("it is still mounted"),
            Rpc::Attach if !points.is_empty() && !holders.contains(&ask.host) && !self.excused.contains(&ask.host) => {
                Some("a stale mount of it is still there")
            }
            Rpc::Grow if points.is_empty() => Some("it is not mounted"),
            Rpc::Delete if !holders.is_empty() => Some("it is still attached"),
            Rpc::Stage if self.disks.source(ask).is_err() => Some("it is not attached as that device"),
            Rpc::Publish if !points.contains(&&ask.staging) => Some("it is not staged"),
            Rpc::Unstage if points.iter().any(|point| **point != ask.staging) => Some("it is still published"),
            _ => None,
        }
    }

    /// The provider's own part of a call.
    pub fn carry_out(&mut self, ask: &Ask) -> Result<String, Status> {
        match ask.rpc {
            Rpc::Create => self.disks.create(&ask.disk),
            Rpc::Delete => self.disks.delete(&ask.disk),
            Rpc::Attach => return self.disks.attach(&ask.disk, &ask.host),
            Rpc::Detach => self.disks.detach(&ask.disk, &ask.host),
            Rpc::Stage => return self.disks.source(ask),
            Rpc::Start | Rpc::Unstage | Rpc::Publish | Rpc::Unpublish | Rpc::Expand | Rpc::Grow | Rpc::List => {}
        }
        Ok(String::new())
    }

    pub fn land(&mut self) {
        for ask in std::mem::take(&mut self.late) {
            let _taken = self.carry_out(&ask);
            self.surprises.insert(ask.disk);
        }
    }
}

impl Rule {
    fn covers(&self, ask: &Ask) -> bool {
        self.rpc == ask.rpc && ["", &ask.disk, &ask.host].contains(&self.target.as_str())
    }
}
