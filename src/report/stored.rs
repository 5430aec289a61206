//! Writes a study's requests as a [stored trace](crate::trace::stored).

use std::io::{self, Write};

use foldhash::HashMap;

use crate::analysis::Selection;
use crate::trace::stored::{self, Call, Header, Line, Parent, Place};
use crate::trace::{
    BlockId, Digest, Evidence, Node, Prefix, PromptName, Request, RequestId, Thread, Trace,
};
use crate::units::{Time, Tokens};

/// `label` becomes the user of every thread.
pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    label: Option<&str>,
) -> io::Result<()> {
    let trace = selection.trace;
    let mut writer = Writer {
        out,
        trace,
        has_thread: vec![false; trace.threads.len()],
        has_node: vec![false; trace.chains.nodes()],
        has_call: vec![false; trace.len()],
        stand_ins: HashMap::default(),
    };
    let lasting = trace
        .warnings
        .iter()
        .filter(|warning| warning.kind.is_exported());
    writer.line(&Line::CachereplayTrace(Header {
        version: stored::VERSION,
        calls: selection.indices.len(),
        unlogged_calls: trace.unlogged_calls.try_into().unwrap_or(u32::MAX),
        warnings: lasting
            .map(|kept| (kept.code.to_owned(), kept.message.clone()))
            .collect(),
    }))?;
    selection.requests().try_for_each(|(index, request)| {
        writer.thread(request, label)?;
        writer.call(index, request)
    })
}

/// Writes each thread and block just before the first call that needs it.
struct Writer<'a> {
    out: &'a mut dyn Write,
    trace: &'a Trace,
    has_thread: Vec<bool>,
    has_node: Vec<bool>,
    has_call: Vec<bool>,
    /// The hashes of blocks without content.
    stand_ins: HashMap<BlockId, Digest>,
}

impl Writer<'_> {
    fn line(&mut self, line: &Line) -> io::Result<()> {
        serde_json::to_writer(&mut *self.out, line)?;
        self.out.write_all(b"\n")
    }

    fn thread(&mut self, request: &Request, label: Option<&str>) -> io::Result<()> {
        if std::mem::replace(&mut self.has_thread[request.thread], true) {
            return Ok(());
        }
        let thread = self.trace.thread(request).clone();
        let user = label.map(Into::into).or(thread.user);
        self.line(&Line::Thread {
            n: request.thread.0,
            thread: Thread { user, ..thread },
        })
    }

    fn call(&mut self, index: RequestId, request: &Request) -> io::Result<()> {
        let trace = self.trace;
        let route = self.trace.route(request);
        let is_exact = trace.thread(request).evidence != Evidence::Usage;
        let prompt = is_exact.then(|| self.prompt(request)).transpose()?;
        let parent = request.parent.map(|parent| {
            if self.has_call[parent] {
                Parent::Number(parent.0)
            } else {
                Parent::Id(trace.requests[parent].id.clone())
            }
        });
        self.has_call[index] = true;
        let offset = |time: Time| time.unix_millis() - request.start.unix_millis();
        self.line(&Line::Call(Box::new(Call {
            n: index.0,
            id: request.id.clone(),
            no_id: request.no_id,
            thread: request.thread.0,
            parent,
            provider: route.provider.clone(),
            model: route.model.clone(),
            version: request.version.clone(),
            host: request
                .host
                .as_ref()
                .map(|host| Digest::of(host.as_bytes()).to_string().into()),
            effort: request.effort.clone(),
            start: request.start,
            first_token: offset(request.first_token),
            end: offset(request.end),
            billed_at: request.billed_at.map(offset),
            renewed: request.renewed.map(offset),
            billed: request.billed.map(Into::into),
            carried: request
                .extra_usage
                .as_deref()
                .map(|&carried| carried.into()),
            no_cache_counts: request.billed.is_some() && !request.cache_counts,
            lost_split: request.lost_split,
            tariff: request.tariff,
            miss_label: request.miss_label.clone(),
            turn: request.turn,
            compacted: request.compacted,
            compacted_by_hand: request.compacted_by_hand,
            tool_results: request.tool_results.as_deref().unwrap_or_default().to_vec(),
            prompt,
        })))
    }

    fn prompt(&mut self, request: &Request) -> io::Result<stored::Prompt> {
        self.chain(request.prompt.head, request)?;
        self.chain(request.prompt.history, request)?;
        self.chain(request.head_with_instructions.unwrap_or_default(), request)?;
        let markers = request.markers.placed.iter();
        Ok(stored::Prompt {
            end: place(request.prompt),
            tokens: narrow(request.size),
            markers: markers
                .map(|marker| (place(marker.at), marker.ttl))
                .collect(),
            implicit: request.markers.implicit,
            explicit_cache: request.explicit_cache.then(|| "shared_warm".into()),
            chat: request.is_chat,
            converse: request.is_converse,
            head_with_instructions: request
                .head_with_instructions
                .map(|head| head.index() as u32),
            name: self
                .trace
                .layers
                .prompt(request.prompt.head)
                .map(PromptName::stored),
        })
    }

    fn chain(&mut self, end: Node, request: &Request) -> io::Result<()> {
        let Trace {
            chains,
            layers,
            calibration,
            ..
        } = self.trace;
        let unwritten = chains
            .ancestors(end)
            .take_while(|node| !self.has_node[node.index()]);
        for node in unwritten.collect::<Vec<_>>().into_iter().rev() {
            self.has_node[node.index()] = true;
            let block = chains.block_at(node);
            let layer = block.layer.map(|id| layers.get(id));
            let content = block.content.as_deref();
            let stand_in = || {
                let id = &request.id;
                let start = request.start;
                let length = chains.length(node).0;
                Digest::of(format!("{id} {start} {:?} {length}", block.kind).as_bytes())
            };
            let sha256 = match content {
                Some(content) => content.digest,
                None => *self
                    .stand_ins
                    .entry(chains.id_at(node))
                    .or_insert_with(stand_in),
            };
            self.line(&Line::Block(stored::Block {
                n: node.index() as u32,
                after: chains.parent(node).index() as u32,
                sha256,
                bytes: content.map(|content| content.bytes as u32),
                tokens: narrow(block.tokens),
                blind_tokens: calibration
                    .blind_sizes
                    .get(&chains.id_at(node))
                    .copied()
                    .map(narrow),
                kind: block.kind,
                opens: block.opens,
                carry: block.carry,
                layer: layer.map(|layer| (layer.stored_name(), layer.changes)),
                roles: layer.map(|layer| layer.roles.clone()).unwrap_or_default(),
                fresh: layer.is_some_and(|layer| layer.fresh),
                pinned: layer.is_some_and(|layer| layer.pinned),
                label: content.and_then(|content| content.label.clone()),
            }))?;
        }
        Ok(())
    }
}

fn place(prefix: Prefix) -> Place {
    [prefix.head, prefix.history].map(|node| node.index() as u32)
}

/// No reader accepts a prompt that would not fit.
fn narrow(tokens: Tokens) -> u32 {
    tokens.0.try_into().unwrap_or(u32::MAX)
}
