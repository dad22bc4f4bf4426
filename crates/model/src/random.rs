//! Chance from a seed, so that every decision can be replayed.

/// SplitMix64 on two lanes, which gives IDs 122 bits of the seed. Not for secrets.
#[derive(Clone, Debug)]
pub struct Dice([u64; 2]);

impl Dice {
    /// The same seed gives the same rolls.
    pub fn new(seed: u128) -> Self {
        Self([seed as u64, (seed >> 64) as u64 ^ 0x5851_f42d_4c95_7f2d])
    }

    fn roll(&mut self, lane: usize) -> u64 {
        self.0[lane] = self.0[lane].wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0[lane] ^ (self.0[lane] >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// The bits of a version 4 UUID, for an ID's `from_bits`.
    pub fn id(&mut self) -> u128 {
        let bits = u128::from(self.roll(0)) << 64 | u128::from(self.roll(1));
        uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().as_u128()
    }

    /// A number below `bound`, or zero if there is none.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.roll(0).checked_rem(bound).unwrap_or(0)
    }
}
