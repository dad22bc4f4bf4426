//! A terminal in a task, the last words of one that has failed, and backups.

use pannier_testbed::*;
use serde_json::json;

use super::{browse, confirm, go_to, plan, visit};
use crate::outline;
use crate::tasks::{alloc, task};

/// Feeds each text to a screen of three rows and ten columns, a character at a time, and gives what that shows.
const SHOWN: &str = r#"
    const main = document.querySelector("script[type=module]").src;
    return import(new URL("core/screen.js", main)).then(({ Screen }) => TEXTS.map((text) => {
        const screen = new Screen(3, 10, () => {});
        [...text].forEach((each) => screen.write(each));
        return screen.lines.map((cells) => Array.from(cells, (cell) => cell?.text ?? " ").join("")).join("|");
    }))"#;

fn check_screen(browser: &Browser) {
    let cases = [
        ("abc\rX\x1b[K\r\n\x1b[31m0123456789é", "X|0123456789|é"),
        ("1\r\n2\r\n3\r\n4\x1b[1;1H\x1bM0", "0|2|3"),
        ("shell\x1b[?1049h\x1b[2J\x1b[2;3Heditor\x1b[?1049l!", "shell!||"),
        ("abcd\x08\x08\x1b[P\x1b[2@\x1b]0;title\x07\x1b[999999999B.", "ab  d||  ."),
    ];
    let shown = browser.run(&SHOWN.replace("TEXTS", &json!(cases.map(|(text, _)| text)).to_string()));
    assert_eq!(shown, json!(cases.map(|(_, shown)| shown)));
}

#[test]
fn a_task_has_a_terminal_and_its_volume_is_backed_up_and_restored() {
    let needs = Vec::leak([Browser::TOOLS, &["restic"]].concat());
    browse(Plan { nodes: 1, needs, ..plan(Storage::Local).patient() }, |cluster, browser| {
        let root = cluster.root.display();
        cluster.cli(&format!("backup init -password-file {root}/key {root}/store")).success();
        let first = cluster.deploy(Writer::new("db"), "backup {\ncron = \"@yearly\"\nkeep = 3\n}");
        visit(cluster, browser, &format!("allocations/{}/terminal", first.alloc));
        check_screen(browser);
        browser.click("main button", "Open terminal");
        browser.sees("[role=status]", "Connected");
        browser.press("printf '\\033[32m<b>%s\\033[0m\\n' $((6 * 7)); ls /data; stty size\n");
        browser.sees(".terminal .colour-2", "<b>42");
        browser.sees(".terminal", "24 1");
        browser.picture("terminal");
        browser.press("exit 3\n");
        browser.sees("[role=status]", "ended with status 3");

        go_to(browser, "Volumes", "db");
        browser.sees("main", "None has been made");
        browser.click("main button", "Back up");
        confirm(browser, "not stopped");
        browser.click("tbody button", "Restore");
        confirm(browser, "present disk is kept");
        browser.sees("tbody a", "db.before-");
        cluster.await_write("db", |entry| entry.alloc != first.alloc);
        browser.picture("backups");

        cluster.run(outline::once("broken", &task("t", "echo '<i>no such table' >&2; exit 3", "")));
        alloc(cluster, "broken", "failed");
        go_to(browser, "Jobs", "broken");
        browser.sees("pre.code", "<i>no such table");
        browser.picture("crash");
    });
}
