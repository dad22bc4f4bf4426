//! CPU and memory.

use std::{fs, io};

use super::tree::{Layout, enable_controllers};
use super::{Cgroup, write};
use crate::Resources;
use crate::mounts::absent_is_ok;

impl Cgroup {
    /// Applies the limits for which the machine has a controller.
    pub(crate) fn limit(&self, resources: Resources) -> io::Result<()> {
        let (limit, reserved, shares) = (resources.limit_bytes(), resources.reserved_bytes(), resources.cpu_shares());
        let settings = match &self.layout {
            Layout::V1 { memory, cpu, .. } => vec![
                (memory.as_ref(), "memory.limit_in_bytes", limit.unwrap_or(-1).to_string()),
                (memory.as_ref(), "memory.soft_limit_in_bytes", reserved.unwrap_or(-1).to_string()),
                (memory.as_ref(), "memory.swappiness", "0".into()),
                (cpu.as_ref(), "cpu.shares", shares.to_string()),
            ],
            Layout::V2(root) => {
                enable_controllers(root, &self.path);
                vec![
                    (Some(root), "memory.max", limit.map_or("max".into(), |bytes| bytes.to_string())),
                    (Some(root), "memory.low", reserved.unwrap_or(0).to_string()),
                    (Some(root), "memory.swap.max", "0".into()),
                    (Some(root), "cpu.weight", (1 + (shares - 2) * 9_999 / 262_142).to_string()),
                ]
            }
        };
        for (root, file, value) in settings {
            root.map_or(Ok(()), |root| absent_is_ok(write(root.join(&self.path).join(file), &value)))?;
        }
        Ok(())
    }

    /// Has memory counted, and its lack noticed, without a limit.
    pub(crate) fn measure(&self) {
        if let Layout::V2(root) = &self.layout {
            enable_controllers(root, &self.path);
        }
    }

    /// How many processes the kernel has killed here for lack of memory, over all runs.
    pub(crate) fn oom_kills(&self) -> u64 {
        let file = match &self.layout {
            Layout::V1 { memory, .. } => memory.as_ref().map(|root| root.join(&self.path).join("memory.oom_control")),
            Layout::V2(root) => Some(root.join(&self.path).join("memory.events")),
        };
        let text = file.and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        crate::usage::counter(&text, "oom_kill").unwrap_or(0)
    }
}
