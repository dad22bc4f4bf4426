//! CPU and memory.

use std::path::Path;
use std::{fs, io};

use super::tree::{Layout, enable_controllers};
use super::{Cgroup, write};
use crate::Resources;
use crate::mounts::absent_is_ok;

impl Cgroup {
    /// Applies the limits for which the machine has a controller.
    pub fn limit(&self, resources: Resources) -> io::Result<()> {
        self.weigh(resources)?;
        let limit = resources.limit_bytes();
        let reserved = resources.reserved_bytes();
        match &self.layout {
            Layout::V1 { memory: None, .. } => Ok(()),
            Layout::V1 { memory: Some(root), .. } => {
                self.set(root, "memory.limit_in_bytes", limit.unwrap_or(-1))?;
                self.set(root, "memory.soft_limit_in_bytes", reserved.unwrap_or(-1))?;
                self.set(root, "memory.swappiness", 0)
            }
            Layout::V2(root) => {
                self.set(root, "memory.max", limit.map_or("max".into(), |bytes| bytes.to_string()))?;
                self.set(root, "memory.low", reserved.unwrap_or(0))?;
                self.set(root, "memory.swap.max", 0)
            }
        }
    }

    /// Gives the cgroup its share of the processors against other tasks.
    pub fn weigh(&self, resources: Resources) -> io::Result<()> {
        match &self.layout {
            Layout::V1 { cpu: None, .. } => Ok(()),
            Layout::V1 { cpu: Some(root), .. } => self.set(root, "cpu.shares", resources.cpu_shares()),
            Layout::V2(root) => {
                enable_controllers(root, &self.path);
                self.set(root, "cpu.weight", resources.cpu_weight())
            }
        }
    }

    fn set(&self, root: &Path, file: &str, value: impl ToString) -> io::Result<()> {
        absent_is_ok(write(root.join(&self.path).join(file), &value.to_string()))
    }

    /// Has memory counted, and its lack noticed, without a limit.
    pub fn measure(&self) {
        if let Layout::V2(root) = &self.layout {
            enable_controllers(root, &self.path);
        }
    }

    /// How many processes the kernel has killed here for lack of memory, over all runs.
    pub fn oom_kills(&self) -> u64 {
        let file = match &self.layout {
            Layout::V1 { memory, .. } => memory.as_ref().map(|root| root.join(&self.path).join("memory.oom_control")),
            Layout::V2(root) => Some(root.join(&self.path).join("memory.events")),
        };
        let text = file.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        crate::usage::counter(&text, "oom_kill").unwrap_or(0)
    }
}
