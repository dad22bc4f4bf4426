//! The HTTP API, in the wire shapes of Nomad 1.6. It translates and forwards, and holds no policy.

mod admit;
mod agent;
mod alloc_lists;
mod body;
mod browsers;
mod call;
mod connections;
mod deliver;
mod diff;
mod dns;
mod encoding;
mod error;
mod events;
mod filter;
mod forward;
mod gate;
mod json;
mod lookup;
mod paging;
mod params;
mod paths;
mod render;
mod reply;
mod revocation;
mod route;
mod routes;
mod rules;
mod scrapes;
mod view;

pub use self::agent::{Agent, AgentInfo, Security};
pub use self::connections::{serve, serve_with_dns};
pub use self::dns::DnsListener;
pub use self::route::Route;
pub use self::routes::table as routes;
pub use self::scrapes::Metrics;
