//! What a task may use, in the units of the kernel.

/// Zero means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// A weight against other tasks, not a ceiling.
    pub cpu_mhz: u64,
    pub memory_mb: u64,
    /// If larger than `memory_mb`, this is the limit and that is a reservation.
    pub memory_max_mb: u64,
}

impl Resources {
    pub fn cpu_shares(self) -> u64 {
        if self.cpu_mhz == 0 { 1024 } else { self.cpu_mhz.clamp(2, 262_144) }
    }

    /// The same for cgroup v2, where 100 counts as much as 1024 shares do. Ratios between tasks are kept.
    pub fn cpu_weight(self) -> u64 {
        ((self.cpu_shares() * 100 + 512) / 1024).clamp(1, 10_000)
    }

    pub fn limit_bytes(self) -> Option<i64> {
        bytes(self.memory_mb.max(self.memory_max_mb))
    }

    pub fn reserved_bytes(self) -> Option<i64> {
        bytes(self.memory_mb).filter(|_| self.memory_max_mb > self.memory_mb)
    }
}

fn bytes(mb: u64) -> Option<i64> {
    i64::try_from(mb.checked_mul(1 << 20)?).ok().filter(|bytes| *bytes > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_weights_keep_the_ratios_of_the_megahertz() {
        let weight = |cpu_mhz| Resources { cpu_mhz, ..Resources::default() }.cpu_weight();
        assert_eq!([0, 1, 50, 100, 500, 1024, 4000, u64::MAX].map(weight), [100, 1, 5, 10, 49, 100, 391, 10_000]);
    }
}
