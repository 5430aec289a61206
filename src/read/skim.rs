//! A serde reader for lines that are nearly all text which nobody asked for.
//!
//! It checks the structure of a line, but passes over unwanted strings by looking only for their
//! closing quote, several times faster than serde_json checks them. A value that is not plain goes
//! to serde_json, and so does, by the caller, any line that fails here.

use std::fmt;

use memchr::{memchr, memchr2};
use serde::de::{self, DeserializeSeed, Visitor};
use serde::{Deserialize, Deserializer};
use wide::u8x32;

/// The name under which a type asks for a string only if it needs no unescaping.
pub(super) const PLAIN_TEXT: &str = "PlainText";
/// The name under which a type asks for a value's bytes, as they stand.
pub(super) const RAW: &str = "Raw";

const MAX_DEPTH: u8 = 100;

/// The one value of a line.
pub(super) fn parse<'a, T: Deserialize<'a>>(line: &'a [u8]) -> Option<T> {
    let mut skim = Skim {
        rest: line,
        depth: 0,
    };
    let value = T::deserialize(&mut skim).ok()?;
    skim.rest.is_empty().then_some(value)
}

#[derive(Debug, thiserror::Error)]
#[error("the line is for serde_json to read")]
struct Unusual;

impl de::Error for Unusual {
    fn custom<T: fmt::Display>(_: T) -> Unusual {
        Unusual
    }
}

type Result<T> = std::result::Result<T, Unusual>;

struct Skim<'a> {
    rest: &'a [u8],
    depth: u8,
}

impl<'a> Skim<'a> {
    #[inline(always)]
    fn peek(&mut self) -> Result<u8> {
        match self.rest {
            &[next, ..] if next > b' ' => Ok(next),
            _ => self.peek_past_space(),
        }
    }

    #[cold]
    fn peek_past_space(&mut self) -> Result<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.rest.first().copied().ok_or(Unusual)
    }

    #[inline]
    fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(count);
        taken
    }

    #[inline(always)]
    fn expect(&mut self, word: &[u8]) -> Result<()> {
        self.peek()?;
        self.rest = self.rest.strip_prefix(word).ok_or(Unusual)?;
        Ok(())
    }

    /// The next value, if it is a string without escapes.
    #[inline(always)]
    fn plain(&mut self) -> Option<&'a [u8]> {
        let text = self.rest.strip_prefix(b"\"")?;
        let (plain, rest) = text.split_at(find(b'"', b'\\', text)?);
        self.rest = rest.strip_prefix(b"\"")?;
        Some(plain)
    }

    #[inline(always)]
    fn skip_string(&mut self) -> Result<()> {
        let text = self.rest.strip_prefix(b"\"").ok_or(Unusual)?;
        let mut end = find(b'"', b'"', text).ok_or(Unusual)?;
        while text[..end]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
            % 2
            == 1
        {
            end = next_quote(text, end).ok_or(Unusual)?;
        }
        self.rest = &text[end + 1..];
        Ok(())
    }

    fn number(&mut self) -> &'a [u8] {
        let in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        self.take(self.rest.iter().take_while(in_number).count())
    }

    #[inline(always)]
    fn skip(&mut self) -> Result<()> {
        if self.peek()? == b'"' {
            self.skip_string()
        } else {
            self.skip_other()
        }
    }

    fn skip_other(&mut self) -> Result<()> {
        match self.peek()? {
            b'{' => self.items(b'}', |items| {
                while items.has_next()? {
                    items.skim.skip_string()?;
                    items.skim.expect(b":")?;
                    items.skim.skip()?;
                }
                Ok(())
            }),
            b'[' => self.items(b']', |items| {
                while items.has_next()? {
                    items.skim.skip()?;
                }
                Ok(())
            }),
            b't' => self.expect(b"true"),
            b'f' => self.expect(b"false"),
            b'n' => self.expect(b"null"),
            _ => self.number().first().map(drop).ok_or(Unusual),
        }
    }

    /// Reads the object or list that opens at the next byte.
    #[inline]
    fn items<T>(
        &mut self,
        close: u8,
        read: impl FnOnce(&mut Items<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(Unusual);
        }
        self.take(1);
        self.depth += 1;
        let value = read(&mut Items {
            skim: self,
            close,
            is_first: true,
        })?;
        self.depth -= 1;
        self.expect(&[close]).map(|()| value)
    }

    /// serde_json's reader of the next value.
    #[cold]
    fn handed_over(&mut self) -> Result<serde_json::Deserializer<serde_json::de::SliceRead<'a>>> {
        let from = self.rest;
        self.skip()?;
        Ok(serde_json::Deserializer::from_slice(
            &from[..from.len() - self.rest.len()],
        ))
    }

    #[inline]
    fn plain_text(&mut self) -> Result<Option<&'a str>> {
        self.peek()?;
        self.plain()
            .map(str::from_utf8)
            .transpose()
            .map_err(|_| Unusual)
    }

    /// The next value, if it is a count that JSON allows and that cannot overflow.
    #[inline]
    fn whole_number(&mut self) -> Option<u64> {
        let mut number = 0u64;
        let mut rest = self.rest;
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            (number, rest) = (
                number.wrapping_mul(10).wrapping_add((digit - b'0').into()),
                after,
            );
        }
        let digits = &self.rest[..self.rest.len() - rest.len()];
        let is_odd = matches!(digits, [] | [b'0', _, ..]) || digits.len() > 19;
        if is_odd || matches!(rest, [b'.' | b'e' | b'E', ..]) {
            return None;
        }
        self.rest = rest;
        Some(number)
    }
}

/// The place of the first `a` or `b`. Most strings end too soon to repay a call to memchr.
#[inline(always)]
fn find(a: u8, b: u8, text: &[u8]) -> Option<usize> {
    for (&block, start) in text.as_chunks().0.iter().zip([0, 32]) {
        let block = u8x32::from_array(block);
        let found = (block.simd_eq(a) | block.simd_eq(b)).to_bitmask();
        if found != 0 {
            return Some(start + found.trailing_zeros() as usize);
        }
    }
    if a == b {
        memchr(a, text)
    } else {
        memchr2(a, b, text)
    }
}

/// The next quote after an `escaped` one that may end its string. Code and JSON in a prompt are full
/// of quotes, so those after a lone backslash are passed over many at a time.
fn next_quote(text: &[u8], escaped: usize) -> Option<usize> {
    // Each block begins with two bytes that are only looked back at.
    let mut start = escaped - 1;
    while let Some(&block) = text[start..].first_chunk() {
        let [quotes, backslashes] =
            [b'"', b'\\'].map(|byte| u8x32::from_array(block).simd_eq(byte).to_bitmask());
        let found = quotes & !0b11 & !(backslashes << 1 & !(backslashes << 2));
        if found != 0 {
            return Some(start + found.trailing_zeros() as usize);
        }
        start += 30;
    }
    Some(start + 2 + memchr(b'"', &text[start + 2..])?)
}

struct Items<'s, 'a> {
    skim: &'s mut Skim<'a>,
    close: u8,
    is_first: bool,
}

impl Items<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool> {
        if self.skim.peek()? == self.close {
            return Ok(false);
        }
        if !std::mem::take(&mut self.is_first) {
            self.skim.expect(b",")?;
        }
        self.skim.peek().map(|_| true)
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = Unusual;

    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next()?
            .then(|| seed.deserialize(&mut *self.skim))
            .transpose()
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = Unusual;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let key = self.skim.plain().ok_or(Unusual)?;
        seed.deserialize(Key(key)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        self.skim.expect(b":")?;
        seed.deserialize(&mut *self.skim)
    }
}

/// A struct compares its keys as bytes, which spares checking that they are text.
struct Key<'a>(&'a [u8]);

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = Unusual;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(str::from_utf8(self.0).map_err(|_| Unusual)?)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_bytes(self.0)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

impl<'a> Deserializer<'a> for &mut Skim<'a> {
    type Error = Unusual;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            b'{' => self.items(b'}', |items| visitor.visit_map(items)),
            b'[' => self.items(b']', |items| visitor.visit_seq(items)),
            b't' => self.expect(b"true").and_then(|()| visitor.visit_bool(true)),
            b'f' => self
                .expect(b"false")
                .and_then(|()| visitor.visit_bool(false)),
            b'"' if let Some(text) = self.plain_text()? => visitor.visit_borrowed_str(text),
            _ if let Some(number) = self.whole_number() => visitor.visit_u64(number),
            _ => {
                let mut json = self.handed_over()?;
                let value = json.deserialize_any(visitor).map_err(|_| Unusual)?;
                json.end().map_err(|_| Unusual)?;
                Ok(value)
            }
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            b'n' => self.expect(b"null").and_then(|()| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        match name {
            PLAIN_TEXT if let Some(text) = self.plain_text()? => visitor.visit_borrowed_str(text),
            RAW => {
                let from = self.peek().map(|_| self.rest)?;
                self.skip()?;
                visitor.visit_borrowed_bytes(&from[..from.len() - self.rest.len()])
            }
            _ => self
                .handed_over()?
                .deserialize_newtype_struct(name, visitor)
                .map_err(|_| Unusual),
        }
    }

    /// Asking for bytes says that a string's content is of no interest, and gets none of it.
    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek()? {
            b'"' => self.skip_string().and_then(|()| visitor.visit_bytes(&[])),
            _ => self.deserialize_any(visitor),
        }
    }

    #[inline(always)]
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.skip().and_then(|()| visitor.visit_unit())
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string byte_buf unit unit_struct seq
        tuple tuple_struct map struct enum identifier
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    #[derive(Debug, Deserialize, PartialEq)]
    struct Wanted {
        text: Option<String>,
        count: Option<f64>,
        list: Vec<Option<bool>>,
        setting: Value,
    }

    fn value() -> impl Strategy<Value = Value> {
        let text = r#"[a\\"\n\]}é😀]{0,70}"#;
        let leaf = prop_oneof![
            text.prop_map(Value::from),
            any::<f64>().prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 24, 4, move |inner| {
            let object = prop::collection::vec((text, inner.clone()), 0..4);
            let list = prop::collection::vec(inner, 0..4);
            prop_oneof![
                object.prop_map(Value::from_iter),
                list.prop_map(Value::from)
            ]
        })
    }

    fn line() -> impl Strategy<Value = Value> {
        let count = prop_oneof![any::<u64>().prop_map(Value::from), Just(json!(-1.5e-7))];
        (
            value(),
            r#"[a\\"é]{0,20}"#,
            count,
            any::<Vec<Option<bool>>>(),
        )
            .prop_map(|(other, text, count, list)| {
                let setting = json!({"type": text, "budget": count, "keep": list});
                json!({"a": other, "text": text, "count": count, "list": list, "setting": setting})
            })
    }

    proptest! {
        #[test]
        fn a_line_reads_as_serde_json_reads_it(line in line()) {
            for text in [format!("{line}"), format!("{line:#}")] {
                prop_assert_eq!(parse(text.as_bytes()), Some(serde_json::from_str::<Wanted>(&text).unwrap()));
            }
        }

        #[test]
        fn a_line_that_was_cut_off_is_not_mended_by_the_next(line in line(), cut in any::<prop::sample::Index>()) {
            let whole = line.to_string().into_bytes();
            let glued = [&whole[..1 + cut.index(whole.len())], &whole].concat();
            prop_assert_eq!(parse::<Wanted>(&glued), None);
        }
    }
}
