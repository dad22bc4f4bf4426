//! The web UI, in Chromium.

mod actions;
mod failover;
mod safety;
mod upkeep;

use pannier_testbed::*;

/// A browser takes much of a small machine, so the lease is longer than in other tests.
fn plan(storage: Storage) -> Plan {
    Plan { needs: Browser::TOOLS, lease_seconds: 6, ..Plan::with(storage) }
}

/// Each test ends by asserting that no script failed.
fn browse(plan: Plan, test: impl FnOnce(&Cluster, &Browser)) {
    crate::scenario(plan, |cluster| {
        let browser = Browser::start(&cluster.root);
        test(cluster, &browser);
        assert_eq!(browser.errors(), [""; 0]);
    });
}

fn visit(cluster: &Cluster, browser: &Browser, page: &str) {
    browser.open(&format!("{}/ui/{page}", cluster.host("s1").url()), "main");
}

fn sign_in(browser: &Browser, token: &str) {
    browser.fill("input[name=secret]", token);
    browser.press("\n");
}

/// By way of the list of its section.
fn go_to(browser: &Browser, section: &str, name: &str) {
    browser.click("nav.sections a", section);
    browser.sees("h1", section);
    browser.click("tbody td:first-child a", name);
    browser.sees("h1", name);
}

/// Answers the dialog that is open, which must have said these words.
fn confirm(browser: &Browser, words: &str) {
    browser.sees("dialog[open]", words);
    browser.click("dialog[open] button[type=submit]", "");
    browser.sees_no("dialog[open]");
}
