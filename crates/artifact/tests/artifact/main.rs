//! Artifacts from servers on loopback, packed by the usual programs and cloned by the real git.

mod confinement;
mod git;
mod http;
mod migration;
mod server;
mod site;
