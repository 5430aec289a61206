//! A trace of some of another's requests, which holds only the prompts that those send.

use foldhash::{HashMap, HashSet};

use super::{BlockId, Calibration, Chains, Node, Prefix, Request, RequestId, ThreadId, Trace};

impl Trace {
    /// The trace of these requests, which are in order. It keeps what the bills of all have shown.
    pub(crate) fn part(&self, ids: &[RequestId]) -> Trace {
        let requests = || ids.iter().map(|&id| &self.requests[id]);
        let copy = ChainCopy::of(&self.chains, requests());
        let new_id = |id: RequestId| ids.binary_search(&id).ok().map(RequestId::new);
        let mut threads = Vec::new();
        let mut thread_ids = HashMap::default();
        let requests = requests().map(|old| {
            let mut request = old.clone();
            request.thread = *thread_ids.entry(old.thread).or_insert_with(|| {
                threads.push(self.thread(old).clone());
                ThreadId::new(threads.len() - 1)
            });
            request.parent = old.parent.and_then(new_id);
            request.prompt = copy.prefix(old.prompt);
            request.head_with_instructions =
                old.head_with_instructions.map(|head| copy.nodes[&head]);
            request
                .markers
                .placed
                .iter_mut()
                .for_each(|marker| marker.at = copy.prefix(marker.at));
            request
        });
        let requests = requests.collect();

        let all = &self.calibration;
        let blocks = || copy.blocks.iter();
        let calibration = Calibration {
            corrections: ids.iter().map(|&id| all.correction(id)).collect(),
            predictions: ids
                .iter()
                .map(|id| all.predictions.get(id.index()).copied().flatten())
                .collect(),
            blind_sizes: blocks()
                .filter_map(|(old, &new)| Some((new, *all.blind_sizes.get(old)?)))
                .collect(),
            declared_sizes: blocks()
                .filter(|(old, _)| all.declared_sizes.contains(old))
                .map(|(_, &new)| new)
                .collect(),
            denied_long_ttl: all
                .denied_long_ttl
                .iter()
                .copied()
                .filter_map(new_id)
                .collect(),
            unlisted: all.unlisted.clone(),
            profiled: all.profiled,
        };
        Trace {
            requests,
            threads,
            routes: self.routes.clone(),
            layers: self
                .layers
                .for_heads(copy.nodes.iter().map(|(&old, &new)| (old, new))),
            chains: copy.chains,
            calibration,
            warnings: Vec::new(),
            surroundings: None,
            files: self.files.clone(),
            layer_files: self.layer_files.clone(),
            ..*self
        }
    }
}

/// The chains that some requests use, and where each old node and block is among them.
struct ChainCopy {
    chains: Chains,
    nodes: HashMap<Node, Node>,
    blocks: HashMap<BlockId, BlockId>,
}

impl ChainCopy {
    fn of<'a>(old: &Chains, requests: impl Iterator<Item = &'a Request>) -> ChainCopy {
        let mut used = HashSet::default();
        for request in requests {
            let prefixes = request.markers.placed.iter().map(|marker| marker.at);
            for prefix in prefixes.chain([request.prompt, request.whole_prompt()]) {
                for end in [prefix.head, prefix.history] {
                    old.ancestors(end).all(|node| used.insert(node));
                }
            }
        }
        // In their old order, a chain comes after its beginnings.
        let mut used = Vec::from_iter(used);
        used.sort_unstable_by_key(|node| node.index());
        let mut chains = Chains::default();
        let mut nodes = HashMap::from_iter([(Node::ROOT, Node::ROOT)]);
        let mut blocks = HashMap::default();
        for node in used {
            let block = blocks.entry(old.id_at(node));
            let block = *block.or_insert_with(|| chains.add_block(old.block_at(node).clone()));
            nodes.insert(node, chains.push(nodes[&old.parent(node)], block));
        }
        ChainCopy {
            chains,
            nodes,
            blocks,
        }
    }

    fn prefix(&self, old: Prefix) -> Prefix {
        Prefix {
            head: self.nodes[&old.head],
            history: self.nodes[&old.history],
        }
    }
}
