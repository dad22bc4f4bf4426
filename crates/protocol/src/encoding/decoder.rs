//! Reads each type only in the shape in which `encode` writes it.
//!
//! `rmp_serde` offers every type every shape, such as a struct as an array of bytes. For our types that makes
//! megabytes of code, which an idle agent holds in memory.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error as _, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::tokens::{Malformed, Token, Tokens};

/// Deeper than any job that the API admits, and shallow enough for a thread's stack.
pub const DEPTH_MAX: usize = 200;

type Result<T> = std::result::Result<T, Malformed>;

pub struct Decoder<'de> {
    tokens: Tokens<'de>,
    depth: usize,
}

impl<'de> Decoder<'de> {
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { tokens: Tokens(bytes), depth: 0 }
    }

    fn text(&mut self) -> Result<&'de str> {
        match self.tokens.next()? {
            Token::Text(text) => Ok(text),
            other => Err(other.is_not("a string")),
        }
    }

    fn wide_number(&mut self) -> Result<[u8; 16]> {
        match self.tokens.next()? {
            Token::Bytes(bytes) => bytes.try_into().map_err(Malformed::custom),
            other => Err(other.is_not("16 bytes")),
        }
    }

    fn enter(&mut self, length: usize) -> Result<Within<'_, 'de>> {
        self.depth += 1;
        if self.depth >= DEPTH_MAX {
            return Err(Malformed::custom("it is nested too deeply"));
        }
        Ok(Within { decoder: self, left: length })
    }

    fn enter_array(&mut self) -> Result<Within<'_, 'de>> {
        match self.tokens.next()? {
            Token::Array(length) => self.enter(length),
            other => Err(other.is_not("an array")),
        }
    }

    fn enter_map(&mut self) -> Result<Within<'_, 'de>> {
        match self.tokens.next()? {
            Token::Map(length) => self.enter(length),
            other => Err(other.is_not("a map")),
        }
    }

    /// A variant is its name, or a map from its name to its content.
    fn variant(&mut self) -> Result<Variant<'_, 'de>> {
        match self.tokens.next()? {
            Token::Text(name) => Ok(Variant { name, content: None }),
            Token::Map(1) => Ok(Variant { name: self.text()?, content: Some(self) }),
            other => Err(other.is_not("a variant")),
        }
    }
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Malformed;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.tokens.next()? {
            Token::Nil => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(number) => visitor.visit_u64(number),
            Token::Signed(number) => visitor.visit_i64(number),
            Token::Float(number) => visitor.visit_f64(number),
            Token::Text(text) => visitor.visit_borrowed_str(text),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Token::Array(length) => self.enter(length)?.read(|within| visitor.visit_seq(within)),
            Token::Map(length) => self.enter(length)?.read(|within| visitor.visit_map(within)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 char str string bytes byte_buf unit
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u128(u128::from_be_bytes(self.wide_number()?))
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_i128(i128::from_be_bytes(self.wide_number()?))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.tokens.take_nil() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        self.enter_array()?.read(|_| visitor.visit_unit())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.enter_array()?.read(|within| visitor.visit_seq(within))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.enter_map()?.read(|within| visitor.visit_map(within))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(self.variant()?)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.text()?)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.tokens.skip()?;
        visitor.visit_unit()
    }
}

/// An array or a map that is being read.
struct Within<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
}

impl Within<'_, '_> {
    fn read<T>(mut self, visit: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = visit(&mut self)?;
        self.leave().map(|()| value)
    }

    fn leave(self) -> Result<()> {
        self.decoder.depth -= 1;
        if self.left == 0 { Ok(()) } else { Err(Malformed::custom("an array or a map has too many values")) }
    }
}

impl<'de> SeqAccess<'de> for Within<'_, 'de> {
    type Error = Malformed;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> MapAccess<'de> for Within<'_, 'de> {
    type Error = Malformed;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(&mut *self.decoder)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

struct Variant<'a, 'de> {
    name: &'de str,
    content: Option<&'a mut Decoder<'de>>,
}

impl<'a, 'de> Variant<'a, 'de> {
    fn content(self) -> Result<&'a mut Decoder<'de>> {
        self.content.ok_or_else(|| Malformed::custom(format_args!("the variant {} lacks its content", self.name)))
    }
}

impl<'de> EnumAccess<'de> for Variant<'_, 'de> {
    type Error = Malformed;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(BorrowedStrDeserializer::<Malformed>::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_, 'de> {
    type Error = Malformed;

    fn unit_variant(self) -> Result<()> {
        self.content.map_or(Ok(()), serde::Deserialize::deserialize)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.content()?)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.content()?.deserialize_seq(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.content()?.deserialize_map(visitor)
    }
}
