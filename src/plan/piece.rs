//! The parts of a head that a strategy can move, and how they are written back into a body.

use std::sync::Arc;

use serde_json::Value;

use super::edit::remove_markers;
use super::reading::{Reading, holder_of, is_text};
use super::shape::Shape;
use crate::infer::{Described, Stretch};
use crate::read::PlacedBlock;
use crate::trace::{Kind, Name};
use crate::units::Ttl;

/// Gemini declares many functions in one tool.
const DECLARATIONS: [&str; 2] = ["functionDeclarations", "function_declarations"];

/// A tool, or a layer's text within one content block.
pub struct Piece {
    pub kind: Kind,
    /// As the parser gives it. Text that does not open a block begins with white space.
    pub text: String,
    /// The name of a tool.
    pub label: Option<Name>,
    pub layer: Option<Described>,
    pub opens_block: bool,
    /// The pointer of the string or list that held it.
    pub holder: String,
    /// Its JSON, unless it is plain text.
    pub whole: Option<Value>,
}

/// A piece in a head, with the marker at its end.
pub type Marked<M> = (Arc<Piece>, Option<M>);

/// The tools and the system prompt as pieces. `None` if they are in a form that cannot be edited.
pub fn pieces(body: &Value, reading: &Reading, stretches: &[Stretch]) -> Option<Vec<Marked<Ttl>>> {
    let whole = |placed: &PlacedBlock, pointer: &str, layer| {
        let mut json = body.pointer(pointer)?.clone();
        remove_markers(&mut json);
        let piece = Piece {
            kind: placed.block.kind,
            text: placed.block.text.clone(),
            label: placed.block.label.clone(),
            layer,
            opens_block: true,
            holder: pointer.rsplit_once('/')?.0.to_owned(),
            whole: Some(json),
        };
        Some((Arc::new(piece), placed.block.marker))
    };
    let mut pieces = Vec::new();
    for blocks in reading.tools.chunk_by(|a, b| a.pointer == b.pointer) {
        let tool = &blocks[0].pointer;
        let mut declarations = DECLARATIONS.iter().map(|key| format!("{tool}/{key}"));
        let list = declarations.find(|list| body.pointer(list).is_some());
        for (index, placed) in blocks.iter().enumerate() {
            let pointer = list.as_ref().map(|list| format!("{list}/{index}"));
            pieces.push(whole(placed, pointer.as_ref().unwrap_or(tool), None)?);
        }
    }
    for stretches in stretches.chunk_by(|a, b| a.block == b.block) {
        let placed = &reading.system[stretches[0].block];
        if !is_text(placed, body) {
            pieces.push(whole(placed, &placed.pointer, stretches[0].layer.clone())?);
            continue;
        }
        for Stretch { bytes, layer, .. } in stretches {
            let piece = Piece {
                kind: Kind::System,
                text: placed.block.text[bytes.clone()].to_owned(),
                label: None,
                layer: layer.clone(),
                opens_block: bytes.start == 0,
                holder: holder_of(placed).0.to_owned(),
                whole: None,
            };
            let is_last = bytes.end == placed.block.text.len();
            pieces.push((Arc::new(piece), placed.block.marker.filter(|_| is_last)));
        }
    }
    Some(pieces)
}

/// Some pieces as one text, for a message.
pub fn joined(pieces: &[Arc<Piece>]) -> String {
    let mut text = String::new();
    for piece in pieces {
        append(&mut text, piece);
    }
    text
}

fn append(text: &mut String, piece: &Piece) {
    match (text.is_empty(), piece.opens_block) {
        (true, false) => text.push_str(piece.text.trim_start()),
        (false, true) => text.extend(["\n\n", &piece.text]),
        _ => text.push_str(&piece.text),
    }
}

/// Writes pieces where those of a `reading` stood.
pub struct Writer<'a> {
    pub body: &'a mut Value,
    pub shape: Shape,
    pub reading: &'a Reading,
}

/// A marker as its key and value.
pub type Marker = (&'static str, Value);

impl Writer<'_> {
    /// Tools that are no part of the prompt, as deferred ones are not, come last.
    pub fn tools(&mut self, old: &[Marked<Ttl>], new: &[Marked<Marker>]) {
        let mut holders = Vec::from_iter(old.iter().map(|(it, _)| &it.holder));
        holders.extend(new.iter().map(|(piece, _)| &piece.holder));
        holders.sort_unstable();
        holders.dedup();
        // An inner list is written before the list around it is put in another order.
        for holder in holders.into_iter().rev() {
            let Some(Value::Array(items)) = self.body.pointer_mut(holder) else {
                continue;
            };
            items.iter_mut().for_each(remove_markers);
            items.retain(|item| old.iter().all(|(it, _)| it.whole.as_ref() != Some(item)));
            let own = new.iter().filter(|(piece, _)| piece.holder == *holder);
            let own = own.filter_map(|(piece, marker)| {
                let mut tool = piece.whole.clone()?;
                mark(&mut tool, marker);
                Some(tool)
            });
            items.splice(..0, own);
        }
    }

    /// Gives how many bytes of the system prompt each of the `new` pieces has become.
    pub fn system(&mut self, new: &[Marked<Marker>]) -> Vec<usize> {
        let system = &self.reading.system;
        let holders = Vec::from_iter(system.chunk_by(|a, b| holder_of(a).0 == holder_of(b).0));
        // A piece stays in its message, unless one from an earlier message has to follow it.
        let mut places = vec![0; new.len()];
        let mut place = holders.len().saturating_sub(1);
        for (index, (piece, _)) in new.iter().enumerate().rev() {
            let is_own = |blocks: &&[PlacedBlock]| holder_of(&blocks[0]).0 == piece.holder;
            place = holders.iter().position(is_own).unwrap_or(place).min(place);
            places[index] = place;
        }
        let mut lengths = Vec::new();
        // Taking a message out moves those after it, so the last is written first.
        for (place, blocks) in holders.iter().enumerate().rev() {
            let [start, end] = [place, place + 1].map(|it| places.partition_point(|&own| own < it));
            lengths.splice(..0, self.fill(blocks, &new[start..end]));
        }
        lengths
    }

    /// Puts `pieces` in place of the `blocks` of one message or key.
    fn fill(&mut self, blocks: &[PlacedBlock], pieces: &[Marked<Marker>]) -> Vec<usize> {
        let (pointer, _) = holder_of(&blocks[0]);
        let message = blocks[0].message.as_deref();
        if let Some(message) = message.and_then(|it| self.body.pointer_mut(it)) {
            remove_markers(message);
        }
        let Some(content) = self.body.pointer_mut(pointer) else {
            return vec![0; pieces.len()];
        };
        let was_string = content.is_string();
        // The server passes over some parts, such as Claude Code's billing line.
        let old = content.as_array().into_iter().flatten().enumerate();
        let passed_over =
            old.filter(|(index, _)| blocks.iter().all(|it| holder_of(it).1 != *index));
        let mut parts = Vec::from_iter(passed_over.map(|(_, part)| part.clone()));
        let mut lengths = Vec::new();
        let mut text = String::new();
        let mut is_marked = false;
        for (index, (piece, marker)) in pieces.iter().enumerate() {
            let marker = marker.clone().filter(|_| takes_markers(pointer));
            is_marked |= marker.is_some();
            let before = text.len();
            match &piece.whole {
                Some(whole) => parts.push(whole.clone()),
                // No API takes a part that is only white space.
                None if text.is_empty() && piece.text.trim().is_empty() => {}
                None if text.is_empty() && index > 0 => text.push_str(&piece.text),
                None => append(&mut text, piece),
            }
            lengths.push(match piece.whole {
                Some(_) => piece.text.len(),
                None => text.len() - before,
            });
            let goes_on = pieces
                .get(index + 1)
                .is_some_and(|(next, _)| next.whole.is_none() && (was_string || !next.opens_block));
            if !text.is_empty() && (marker.is_some() || !goes_on) {
                parts.push(self.shape.text_part(&std::mem::take(&mut text)));
            }
            if let Some(last) = parts.last_mut() {
                mark(last, &marker);
            }
        }
        match &mut parts[..] {
            [] => remove(self.body, message.unwrap_or(top_key(pointer))),
            [only] if was_string && !is_marked => *content = only["text"].take(),
            _ => *content = parts.into(),
        }
        lengths
    }
}

/// Whether the text at a pointer may become a list of parts. A key that takes only a string cannot.
pub fn takes_markers(pointer: &str) -> bool {
    !matches!(pointer, "/instructions" | "/system_instruction")
}

fn mark(part: &mut Value, marker: &Option<Marker>) {
    if let (Some(keys), Some((key, value))) = (part.as_object_mut(), marker) {
        keys.insert((*key).to_owned(), value.clone());
    }
}

/// The pointer of the body's own key that a pointer leads through.
fn top_key(pointer: &str) -> &str {
    pointer[1..]
        .find('/')
        .map_or(pointer, |end| &pointer[..=end])
}

fn remove(body: &mut Value, pointer: &str) {
    let Some((parent, key)) = pointer.rsplit_once('/') else {
        return;
    };
    match (body.pointer_mut(parent), key.parse::<usize>()) {
        (Some(Value::Array(items)), Ok(index)) => drop(items.remove(index)),
        (Some(Value::Object(keys)), _) => drop(keys.shift_remove(key)),
        _ => {}
    }
}
