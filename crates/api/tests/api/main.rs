//! The API over a real server on loopback: by plain HTTP, by Pannier's command line and by Nomad's.

mod access;
mod access_commands;
mod cluster;
mod commands;
mod forwarding;
mod http;
mod job_commands;
mod jobs;
mod limits;
mod node;
mod peers;
mod sealing;
mod shell;
