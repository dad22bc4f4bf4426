//! How long the web UI's pages take to open in Chromium, with 100,000 allocations.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pannier_testbed::Browser;
use tokio::task::block_in_place;

use crate::cluster::Cluster;
use crate::protection::TOKEN;
use crate::report::{Report, millis, quantile};
use crate::{Options, scale};

const NODES: u32 = 1_000;
const ALLOCS: u32 = 100_000;
/// So many nodes are filled with volumes.
const STATEFUL_NODES: u32 = 10;
const TRIES: usize = 7;
const TARGET_MS: f64 = 300.0;

/// Each address, and what is there once the page is whole.
const PAGES: [(&str, &str); 9] = [
    ("", ".tile"),
    ("jobs", "tbody a"),
    ("jobs/bulk-7@default", ".pager"),
    ("allocations", "tbody a"),
    ("allocations?page=2000", "tbody a"),
    ("allocations?text=bulk-42", "tbody a"),
    ("volumes", "tbody a"),
    ("nodes", "tbody a"),
    ("search?q=bulk-42", "tbody a"),
];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let has = |program| Command::new(program).arg("--version").output().is_ok();
    ensure!(Browser::TOOLS.iter().all(has), "the web UI's part needs {}", Browser::TOOLS.join(" and "));
    report.heading(&format!("The web UI, with {NODES} nodes. Each time is the median of {TRIES}."));
    let mut cluster = Cluster::start(options, "").await?;
    scale::set_up(&mut cluster, STATEFUL_NODES, NODES, report).await?;
    scale::fill(&cluster, ALLOCS, report).await?;
    let dir = tempfile::tempdir()?;
    let root = format!("https://{}/ui/", cluster.leader().http);
    block_in_place(|| {
        let browser = Browser::start(dir.path());
        browser.trust_any_certificate();
        browser.open(&format!("{root}account"), "h1");
        browser.run(&format!("sessionStorage.setItem('pannier-token', '{TOKEN}');"));
        browser.open(&format!("{root}jobs"), "tbody a");
        for (page, sign) in PAGES {
            let times = (0..TRIES).map(|_| time_to_open(&browser, page, sign)).collect::<Result<_>>()?;
            report.at_most(&format!("/ui/{page}"), millis(quantile(times, 0.5)), TARGET_MS, "ms");
        }
        let times = (0..TRIES).map(|_| time_to_load(&browser, &format!("{root}allocations"))).collect::<Result<_>>()?;
        report.note("/ui/allocations from the address bar, at most", millis(quantile(times, 0.5)), "ms");
        Ok(())
    })
}

/// The page's time once an element has been drawn.
const WHEN_DRAWN: &str = "const whenDrawn = (selector) => new Promise((resolve) => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(performance.now()))
        : requestAnimationFrame(look);
    requestAnimationFrame(look);
});";

/// From a click on a link, on a page that has read nothing.
fn time_to_open(browser: &Browser, page: &str, sign: &str) -> Result<Duration> {
    let script = format!(
        "{WHEN_DRAWN}
        const click = (href) => {{
            const link = Object.assign(document.body.appendChild(document.createElement('a')), {{href}});
            link.click();
            link.remove();
        }};
        click('/ui/nowhere');
        await whenDrawn('.notice');
        const began = performance.now();
        click('/ui/{page}');
        return await whenDrawn('{sign}') - began;"
    );
    span(browser.run(&script))
}

/// It includes the driver's delay in asking.
fn time_to_load(browser: &Browser, url: &str) -> Result<Duration> {
    browser.open(url, "body");
    span(browser.run(&format!("{WHEN_DRAWN} return whenDrawn('tbody a');")))
}

fn span(milliseconds: serde_json::Value) -> Result<Duration> {
    Ok(Duration::from_secs_f64(milliseconds.as_f64().context("the page gave no time")? / 1e3))
}
