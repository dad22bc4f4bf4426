//! The run's only source of chance.

use pannier_model::{Dice, Span};

pub(crate) struct Chance(Dice);

impl Chance {
    pub fn new(seed: u64) -> Self {
        // Neighbouring seeds must not share a stretch of one sequence.
        Self(Dice::new(Dice::new(seed.into()).id().rotate_left(64)))
    }

    pub fn id(&mut self) -> u128 {
        self.0.id()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.below(bound as u64) as usize
    }

    pub fn percent(&mut self, share: usize) -> bool {
        self.below(100) < share
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn any<T>(&mut self, items: impl Iterator<Item = T>) -> Option<T> {
        let mut items: Vec<_> = items.collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    pub fn millis(&mut self, least: i64, most: i64) -> Span {
        Span::millis(least) + Span(self.0.below(Span::millis(most - least).0.unsigned_abs()).cast_signed())
    }

    /// The length of an outage: within a lease, about as long as one, or far longer.
    pub fn outage(&mut self) -> Span {
        let (least, most) = self.pick(&[(100, 6_000), (7_000, 15_000), (10_000, 30_000), (30_000, 100_000)]);
        self.millis(least, most)
    }
}
