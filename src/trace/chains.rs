//! Every prompt of a trace, stored once as a tree of blocks.
//!
//! A prompt is two spans: a head (tools, settings, system prompt) and a history. Each is a path
//! from the root, named by its last node. The two are independent, so a new head, such as one with
//! a clock in it, copies no history, and a session of n requests takes O(n) nodes. A copy of the
//! tree shares all of it, and holds only the nodes that are added to that copy.

use std::sync::{Arc, OnceLock};

use super::children::Children;
use super::shared_list::SharedList;
use super::{Block, Kind, Shape};
use crate::units::Tokens;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct BlockId(u32);

/// A chain of blocks, named by its last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Node(u32);

impl Node {
    /// The empty chain.
    pub const ROOT: Node = Node(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl BlockId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A prompt up to the end of some block: a place for a marker, and the key of a cache entry.
/// Within one replay, two prefixes are equal exactly when their content is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Prefix {
    pub(crate) head: Node,
    pub(crate) history: Node,
}

impl Prefix {
    pub(crate) fn in_head(head: Node) -> Prefix {
        Prefix {
            head,
            history: Node::ROOT,
        }
    }

    pub(crate) fn is_in_head(self) -> bool {
        self.history == Node::ROOT
    }

    pub(crate) fn last_node(self) -> Node {
        if self.is_in_head() {
            self.head
        } else {
            self.history
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Link {
    parent: Node,
    /// A skew-binary jump pointer: any ancestor is O(log n) steps away.
    jump: Node,
    /// Whether a person's block is among those that `jump` leaves behind.
    jumps_human: bool,
    /// The first node of the chain.
    first: Node,
    block: BlockId,
    depth: u32,
    /// From the root through this block.
    tokens: Tokens,
    /// That of its block. It is here so that a replay need not fetch the block.
    shape: Shape,
}

/// Where a node's subtree lies in a depth-first walk.
#[derive(Clone, Copy, Debug)]
struct Interval {
    first: u32,
    len: u32,
    /// See [`Chains::branch`].
    branch: Node,
}

/// Sorts prefixes so that those with most in common are neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(u32, u32);

#[derive(Clone, Debug)]
pub(crate) struct Chains {
    blocks: SharedList<Block>,
    links: SharedList<Link>,
    children: Children,
    walk: OnceLock<Arc<Vec<Interval>>>,
}

impl Default for Chains {
    fn default() -> Chains {
        let parent = Node::ROOT;
        let jump = Node::ROOT;
        let first = Node::ROOT;
        let block = BlockId(u32::MAX);
        Chains {
            blocks: SharedList::new(Vec::new()),
            links: SharedList::new(vec![Link {
                parent,
                jump,
                jumps_human: false,
                first,
                block,
                depth: 0,
                tokens: Tokens::ZERO,
                shape: Block::opaque(Kind::Other, Tokens::ZERO).shape(),
            }]),
            children: Children::default(),
            walk: OnceLock::new(),
        }
    }
}

impl Chains {
    pub fn reserve(&mut self, blocks: usize) {
        self.blocks.end_mut().reserve_exact(blocks);
        self.links.end_mut().reserve_exact(blocks);
    }

    pub fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.end_mut().push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// `parent` followed by `block`.
    pub fn push(&mut self, parent: Node, block: BlockId) -> Node {
        if let Some(known) = self.child(parent, block) {
            return known;
        }
        let node = self.link(parent, block);
        self.children.insert(parent, block, node);
        node
    }

    fn child(&self, parent: Node, block: BlockId) -> Option<Node> {
        self.children.get(parent, block, |node| self.id_at(node))
    }

    pub fn extend(&mut self, parent: Node, blocks: impl IntoIterator<Item = BlockId>) -> Node {
        blocks
            .into_iter()
            .fold(parent, |node, block| self.push(node, block))
    }

    /// `parent` followed by a block that is pushed nowhere else, so nothing need be looked up.
    pub fn push_new(&mut self, parent: Node, block: Block) -> Node {
        let block = self.add_block(block);
        self.link(parent, block)
    }

    /// Makes the nodes from [`Chains::push_new`] known to [`Chains::push`], before blocks are reused.
    pub fn index_all(&mut self) {
        if self.children.len() + 1 == self.nodes() {
            return;
        }
        for node in self.all_nodes() {
            let Link { parent, block, .. } = self.links[node.index()];
            if self.child(parent, block) != Some(node) {
                self.children.insert(parent, block, node);
            }
        }
    }

    fn link(&mut self, parent: Node, block: BlockId) -> Node {
        let above = self.links[parent.index()];
        let far = self.links[above.jump.index()];
        let even = above.depth - far.depth == far.depth - self.depth(far.jump);
        let node = Node(self.links.len() as u32);
        let link = Link {
            parent,
            first: if parent == Node::ROOT {
                node
            } else {
                above.first
            },
            jump: if even { far.jump } else { parent },
            jumps_human: self.block(block).kind == Kind::Human
                || (even && (above.jumps_human || far.jumps_human)),
            block,
            depth: above.depth + 1,
            tokens: above.tokens + self.block(block).tokens,
            shape: self.block(block).shape(),
        };
        self.links.end_mut().push(link);
        self.walk.take();
        node
    }

    /// Gives every block a new size; `sizes` is indexed by block.
    pub fn resize(&mut self, sizes: impl IntoIterator<Item = Tokens>) {
        for (block, tokens) in self.blocks.all_mut().iter_mut().zip(sizes) {
            block.tokens = tokens;
        }
        let links = self.links.all_mut();
        for index in 1..links.len() {
            let Link { parent, block, .. } = links[index];
            links[index].tokens = links[parent.index()].tokens + self.blocks[block.index()].tokens;
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, &Block)> {
        (0..).map(BlockId).zip(self.blocks.iter())
    }

    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id.index()]
    }

    /// The last block of a chain other than the empty one.
    pub fn id_at(&self, node: Node) -> BlockId {
        self.links[node.index()].block
    }

    pub fn block_at(&self, node: Node) -> &Block {
        self.block(self.id_at(node))
    }

    pub fn shape_at(&self, node: Node) -> Shape {
        self.links[node.index()].shape
    }

    pub fn parent(&self, node: Node) -> Node {
        self.links[node.index()].parent
    }

    /// The longest beginning of a chain that ends in a person's block, or else the root.
    pub fn last_human(&self, mut node: Node) -> Node {
        while node != Node::ROOT && self.shape_at(node).kind != Kind::Human {
            let link = self.links[node.index()];
            node = if link.jumps_human {
                link.parent
            } else {
                link.jump
            };
        }
        node
    }

    pub fn first(&self, node: Node) -> Node {
        self.links[node.index()].first
    }

    pub fn nodes(&self) -> usize {
        self.links.len()
    }

    /// Every chain but the empty one. A chain comes after all of its beginnings.
    pub fn all_nodes(&self) -> impl DoubleEndedIterator<Item = Node> + use<> {
        self.nodes_from(1)
    }

    /// The chains that were added once there were `count`.
    pub fn nodes_from(&self, count: usize) -> impl DoubleEndedIterator<Item = Node> + use<> {
        (count as u32..self.links.len() as u32).map(Node)
    }

    pub fn depth(&self, node: Node) -> u32 {
        self.links[node.index()].depth
    }

    pub fn length(&self, node: Node) -> Tokens {
        self.links[node.index()].tokens
    }

    pub fn tokens(&self, prefix: Prefix) -> Tokens {
        self.length(prefix.head) + self.length(prefix.history)
    }

    /// Sorts the prefixes of one prompt, shortest first.
    pub fn order(&self, prefix: Prefix) -> u32 {
        self.depth(prefix.head) + self.depth(prefix.history)
    }

    /// The nodes of a chain, last first.
    pub fn ancestors(&self, node: Node) -> impl Iterator<Item = Node> + Clone {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node != Node::ROOT)
    }

    /// The nodes after `from` through `to`, in prompt order, at O(log n) each.
    pub fn after(&self, from: Node, to: Node) -> impl Iterator<Item = Node> {
        (self.depth(from) + 1..=self.depth(to)).map(move |depth| self.at_depth(to, depth))
    }

    /// The blocks after `from` through `to`, in prompt order.
    pub fn between(&self, from: Node, to: Node) -> Vec<BlockId> {
        let nodes = self.ancestors(to).take_while(|&node| node != from);
        let mut blocks: Vec<BlockId> = nodes.map(|node| self.id_at(node)).collect();
        blocks.reverse();
        blocks
    }

    /// A prefix and each shorter one, longest first, with the shape of its last block.
    pub fn shapes(&self, mut rest: Prefix) -> impl Iterator<Item = (Prefix, Shape)> {
        std::iter::from_fn(move || {
            let prefix = rest;
            let last = if rest.is_in_head() {
                &mut rest.head
            } else {
                &mut rest.history
            };
            if *last == Node::ROOT {
                return None;
            }
            let link = &self.links[last.index()];
            *last = link.parent;
            Some((prefix, link.shape))
        })
    }

    /// The same with the whole block.
    pub fn prefixes(&self, prefix: Prefix) -> impl Iterator<Item = (Prefix, &Block)> {
        self.shapes(prefix)
            .map(|(prefix, _)| (prefix, self.block_at(prefix.last_node())))
    }

    /// The longest beginning of a chain that `fits`, which must hold for all shorter ones too.
    pub fn longest(&self, mut node: Node, fits: impl Fn(Node) -> bool) -> Node {
        while node != Node::ROOT && !fits(node) {
            let Link { parent, jump, .. } = self.links[node.index()];
            node = if jump == Node::ROOT || fits(jump) {
                parent
            } else {
                jump
            };
        }
        node
    }

    /// The first `depth` blocks of a chain, or all of it if it has fewer.
    pub fn at_depth(&self, node: Node, depth: u32) -> Node {
        self.longest(node, |node| self.depth(node) <= depth)
    }

    /// The longest prefix of `prompt` that has at most `tokens`.
    pub fn within(&self, prompt: Prefix, tokens: Tokens) -> Prefix {
        let head = self.length(prompt.head);
        if tokens < head {
            return Prefix::in_head(self.longest(prompt.head, |node| self.length(node) <= tokens));
        }
        let history = self.longest(prompt.history, |node| self.length(node) <= tokens - head);
        Prefix { history, ..prompt }
    }

    /// Whether the chain `node` begins with the chain `start`. The first call after a node was added
    /// numbers the whole tree.
    pub fn begins(&self, start: Node, node: Node) -> bool {
        if start == node {
            return true;
        }
        let walk = self.walk();
        let outer = walk[start.index()];
        walk[node.index()].first.wrapping_sub(outer.first) < outer.len
    }

    /// The same in O(log n), for a tree that is still growing.
    pub fn begins_so_far(&self, start: Node, node: Node) -> bool {
        self.at_depth(node, self.depth(start)) == start
    }

    /// The first node of the branch that a node lies on. At a fork, only a subtree with most of
    /// the nodes goes on with the branch, and others begin their own. So a chain crosses O(log n).
    pub fn branch(&self, node: Node) -> Node {
        self.walk()[node.index()].branch
    }

    pub fn contains(&self, prompt: Prefix, prefix: Prefix) -> bool {
        if prefix.is_in_head() {
            return self.begins(prefix.head, prompt.head);
        }
        prefix.head == prompt.head && self.begins(prefix.history, prompt.history)
    }

    pub fn common_node(&self, a: Node, b: Node) -> Node {
        self.longest(a, |node| self.begins(node, b))
    }

    /// The longest prefix of both.
    pub fn common(&self, a: Prefix, b: Prefix) -> Prefix {
        if a.head != b.head {
            return Prefix::in_head(self.common_node(a.head, b.head));
        }
        Prefix {
            history: self.common_node(a.history, b.history),
            ..a
        }
    }

    pub fn rank(&self, prefix: Prefix) -> Rank {
        let walk = self.walk();
        Rank(
            walk[prefix.head.index()].first,
            walk[prefix.history.index()].first,
        )
    }

    /// Parents precede their children in `links`, so two passes number the tree without recursion.
    fn walk(&self) -> &[Interval] {
        self.walk.get_or_init(|| {
            let leaf = Interval {
                first: 0,
                len: 1,
                branch: Node::ROOT,
            };
            let mut walk = vec![leaf; self.nodes()];
            for node in self.all_nodes().rev() {
                let [index, parent] = [node, self.parent(node)].map(Node::index);
                walk[index].first = walk[parent].len;
                walk[parent].len += walk[index].len;
            }
            for node in self.all_nodes() {
                let parent = self.parent(node);
                let above = walk[parent.index()];
                let own = &mut walk[node.index()];
                own.first += above.first;
                let goes_on = parent != Node::ROOT && own.len > (above.len - 1) / 2;
                own.branch = if goes_on { above.branch } else { node };
            }
            Arc::new(walk)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_copy_finds_the_old_chains_and_keeps_its_new_ones_to_itself() {
        let mut chains = Chains::default();
        let [a, b] = [3, 4].map(|size| chains.add_block(Block::opaque(Kind::Human, Tokens(size))));
        let old = chains.extend(Node::ROOT, [a, b]);
        let mut copy = chains.clone();
        assert_eq!(copy.extend(Node::ROOT, [a, b]), old);
        let new = copy.push(old, a);
        let other = chains.push(old, b);
        assert!(copy.begins(old, new));
        assert_eq!(copy.length(new), Tokens(3 + 4 + 3));
        assert_eq!(chains.length(other), Tokens(3 + 4 + 4));

        copy.resize([Tokens(1), Tokens(1)]);
        assert_eq!(copy.length(new), Tokens(3));
        assert_eq!(chains.length(old), Tokens(7));
    }

    proptest! {
        #[test]
        fn the_last_human_block_is_that_of_a_plain_search(
            are_human in prop::collection::vec(prop::bool::weighted(0.05), 0..200),
        ) {
            let mut chains = Chains::default();
            let (mut node, mut expected) = (Node::ROOT, Node::ROOT);
            for is_human in are_human {
                let kind = if is_human { Kind::Human } else { Kind::ToolResult };
                node = chains.push_new(node, Block::opaque(kind, Tokens(1)));
                expected = if is_human { node } else { expected };
                prop_assert_eq!(chains.last_human(node), expected);
            }
        }

        #[test]
        fn the_common_prefix_is_that_of_the_plain_lists(
            lists in prop::collection::vec(prop::collection::vec(0..2usize, 0..40), 2..8),
        ) {
            let mut chains = Chains::default();
            let blocks = [1, 1].map(|size| chains.add_block(Block::opaque(Kind::Human, Tokens(size))));
            let tips: Vec<Node> = lists
                .iter()
                .map(|list| chains.extend(Node::ROOT, list.iter().map(|&block| blocks[block])))
                .collect();
            for (list, &tip) in lists.iter().zip(&tips) {
                let shared = list.iter().zip(&lists[0]).take_while(|(a, b)| a == b).count();
                prop_assert_eq!(chains.length(chains.common_node(tip, tips[0])), Tokens(shared as u64));
                prop_assert_eq!(chains.begins(tips[0], tip), list.starts_with(&lists[0]));
            }
        }
    }
}
