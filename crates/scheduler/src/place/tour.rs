//! The nodes that suit a group, found only as far as samples reach.

use pannier_model::Node;
use pannier_state::State;

/// Goes round and round the nodes, and remembers those that suit.
pub(super) struct Tour<'a> {
    unseen: Box<dyn Iterator<Item = &'a Node> + 'a>,
    suitable: Vec<&'a Node>,
    next: usize,
    /// Where the next sample begins.
    mark: usize,
    /// How many the present sample has had.
    taken: usize,
}

impl<'a> Tour<'a> {
    /// A walk over the nodes that begins at this position.
    pub fn new(state: &'a State, start: usize) -> Self {
        Self { unseen: Box::new(state.nodes_from(start).fuse()), suitable: Vec::new(), next: 0, mark: 0, taken: 0 }
    }

    /// Starts on the candidates for one more allocation.
    pub fn begin_sample(&mut self) {
        (self.next, self.taken) = (self.mark, 0);
    }

    /// The next sample leaves out the nodes so far. It shares the rest, since a node is dear to look at the first time.
    pub fn move_on(&mut self) {
        self.mark = self.next;
    }

    /// `None` once the sample has had every node that suits.
    pub fn next(&mut self, mut suits: impl FnMut(&Node) -> bool) -> Option<&'a Node> {
        if self.next == self.suitable.len() {
            match self.unseen.find(|node| suits(node)) {
                Some(node) => self.suitable.push(node),
                None => self.next = 0,
            }
        }
        let node = self.suitable.get(self.next).filter(|_| self.taken < self.suitable.len())?;
        (self.next, self.taken) = (self.next + 1, self.taken + 1);
        Some(node)
    }
}
