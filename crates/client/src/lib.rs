//! A typed client of the HTTP API. Each call names a [`pannier_wire::Endpoint`], which gives the types of its body and
//! its reply.

mod client;
mod error;
mod request;

pub use client::{Client, Credentials, parse_address};
pub use error::Error;
pub use request::Request;
