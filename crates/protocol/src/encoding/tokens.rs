//! MessagePack's bytes as a sequence of tokens.

use std::{fmt, io};

use rmp::Marker;
use serde::de::{self, Error as _, Unexpected};

/// One pointer wide, since every decoding function may return it.
#[derive(Debug)]
pub struct Malformed(io::Error);

impl de::Error for Malformed {
    #[cold]
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(io::Error::new(io::ErrorKind::InvalidData, message.to_string()))
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Malformed {}

impl From<Malformed> for io::Error {
    fn from(malformed: Malformed) -> Self {
        malformed.0
    }
}

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// That many values follow.
    Array(usize),
    /// That many keys follow, each with its value.
    Map(usize),
}

impl Token<'_> {
    /// It names only the kind, since the value may be a secret.
    #[cold]
    pub fn is_not(self, expected: &str) -> Malformed {
        let found = match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Unsigned(_) | Self::Signed(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Array(_) => "an array",
            Self::Map(_) => "a map",
        };
        Malformed::invalid_type(Unexpected::Other(found), &expected)
    }
}

pub struct Tokens<'a>(pub &'a [u8]);

impl<'a> Tokens<'a> {
    #[inline(never)]
    pub fn next(&mut self) -> Result<Token<'a>, Malformed> {
        let [marker] = self.take()?;
        Ok(match Marker::from_u8(marker) {
            Marker::Null => Token::Nil,
            Marker::False => Token::Bool(false),
            Marker::True => Token::Bool(true),
            Marker::FixPos(number) => Token::Unsigned(number.into()),
            Marker::U8 => Token::Unsigned(u8::from_be_bytes(self.take()?).into()),
            Marker::U16 => Token::Unsigned(u16::from_be_bytes(self.take()?).into()),
            Marker::U32 => Token::Unsigned(u32::from_be_bytes(self.take()?).into()),
            Marker::U64 => Token::Unsigned(u64::from_be_bytes(self.take()?)),
            Marker::FixNeg(number) => Token::Signed(number.into()),
            Marker::I8 => Token::Signed(i8::from_be_bytes(self.take()?).into()),
            Marker::I16 => Token::Signed(i16::from_be_bytes(self.take()?).into()),
            Marker::I32 => Token::Signed(i32::from_be_bytes(self.take()?).into()),
            Marker::I64 => Token::Signed(i64::from_be_bytes(self.take()?)),
            Marker::F32 => Token::Float(f32::from_be_bytes(self.take()?).into()),
            Marker::F64 => Token::Float(f64::from_be_bytes(self.take()?)),
            marker @ (Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32) => {
                Token::Text(str::from_utf8(self.content(marker)?).map_err(Malformed::custom)?)
            }
            marker @ (Marker::Bin8 | Marker::Bin16 | Marker::Bin32) => Token::Bytes(self.content(marker)?),
            marker @ (Marker::FixArray(_) | Marker::Array16 | Marker::Array32) => Token::Array(self.length(marker)?),
            marker @ (Marker::FixMap(_) | Marker::Map16 | Marker::Map32) => Token::Map(self.length(marker)?),
            _ => return Err(Malformed::custom(format_args!("the marker {marker:#04x} is not in use"))),
        })
    }

    /// Takes the next token only if it is nil.
    pub fn take_nil(&mut self) -> bool {
        let rest = self.0.strip_prefix(&[Marker::Null.to_u8()]);
        rest.map(|rest| self.0 = rest).is_some()
    }

    /// Passes over one whole value.
    pub fn skip(&mut self) -> Result<(), Malformed> {
        let mut left: usize = 1;
        while left > 0 {
            let within = match self.next()? {
                Token::Array(length) => length,
                Token::Map(length) => length * 2,
                _ => 0,
            };
            left = (left - 1).saturating_add(within);
        }
        Ok(())
    }

    /// Never more than there are bytes left, so a false length reserves no memory.
    fn length(&mut self, marker: Marker) -> Result<usize, Malformed> {
        let length = match marker {
            Marker::FixStr(length) | Marker::FixArray(length) | Marker::FixMap(length) => length.into(),
            Marker::Str8 | Marker::Bin8 => u8::from_be_bytes(self.take()?).into(),
            Marker::Str16 | Marker::Bin16 | Marker::Array16 | Marker::Map16 => u16::from_be_bytes(self.take()?).into(),
            _ => u32::from_be_bytes(self.take()?) as usize,
        };
        if length <= self.0.len() { Ok(length) } else { Err(cut_short()) }
    }

    fn content(&mut self, marker: Marker) -> Result<&'a [u8], Malformed> {
        let length = self.length(marker)?;
        self.0.split_off(..length).ok_or_else(cut_short)
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*taken)
    }
}

fn cut_short() -> Malformed {
    Malformed::custom("it ends in the middle of a value")
}
