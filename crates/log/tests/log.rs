//! A process has one log, so this is one test.

use std::sync::mpsc;

use pannier_log::{Follower, Format, install};
use serde_json::Value;
use tracing::level_filters::LevelFilter;

#[tokio::test]
async fn a_follower_has_its_own_level_and_format_and_holds_nothing_up() {
    let (sink, written) = mpsc::channel();
    install(LevelFilter::INFO, Format::default(), move |line| sink.send(line.to_owned()).unwrap());
    let say = |message: &str| tracing::debug!(target: "pannier_x", count = 3, name = "a\"b", "{message}");
    say("before anyone follows");

    let mut follower = Follower::new(LevelFilter::DEBUG);
    tracing::error!(target: "hyper", "a library's line");
    tracing::trace!(target: "pannier_x", "too fine");
    say("two\nlines");
    let json = follower.next().await.render(Format { is_json: true, has_location: true });
    let json: Value = serde_json::from_str(&json).unwrap();
    assert_eq!([&json["@level"], &json["@message"], &json["@module"]], ["debug", "two\nlines", "pannier_x"]);
    assert!(json["count"] == 3 && json["name"] == "a\"b" && json["@caller"].as_str().unwrap().contains("log.rs:"));

    (0..600).for_each(|_| say("a flood"));
    assert!(follower.next().await.render(Format::default()).contains("88 lines are missing"));
    drop(follower);
    assert_eq!(LevelFilter::current(), LevelFilter::INFO);

    tracing::warn!(target: "pannier_x", name = "a b", "forged\n\u{1b}[2J");
    let written: Vec<_> = written.try_iter().collect();
    assert_eq!(written.len(), 1);
    assert!(written[0].ends_with("Z  WARN pannier_x: forged\\u000a\\u001b[2J name=\"a b\"\n"), "{written:?}");
}
