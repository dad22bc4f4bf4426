//! Chromium, driven through `chromedriver` as a user would: by what it shows, with real clicks and keys.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Child;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::process::clean;
use crate::until;

/// Root cannot have the sandbox. The rest keep it from talking to anything but the pages that it is given.
const SWITCHES: &str = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-proxy-server \
                        --disable-background-networking --disable-component-update --disable-sync";
const COMMAND_PATIENCE: Duration = Duration::from_secs(90);
/// What WebDriver calls the ID of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// Each method that names an element by a CSS selector waits until there is one.
pub struct Browser {
    driver: Child,
    runtime: Runtime,
    /// Of the session, once there is one.
    url: String,
}

impl Browser {
    /// For [`crate::Plan::needs`].
    pub const TOOLS: &[&str] = &["chromium", "chromedriver"];

    /// It keeps all its files in a new directory below `parent`.
    pub fn start(parent: &Path) -> Self {
        let home = parent.join("browser");
        fs::create_dir_all(&home).unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr()).unwrap().port();
        let log = File::create(home.join("driver.log")).unwrap();
        let mut command = clean("chromedriver");
        command.arg(format!("--port={port}")).env("HOME", &home).env("TMPDIR", &home);
        let driver = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut browser = Self { driver, runtime, url: format!("http://127.0.0.1:{port}/session") };
        let options = json!({
            "goog:chromeOptions": {"args": Vec::from_iter(SWITCHES.split_whitespace())},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        });
        let session = until("Chromium runs", || browser.ask("", json!({"capabilities": {"alwaysMatch": options}})));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1280, 800);
        browser
    }

    /// Without a body, it deletes.
    fn ask(&self, path: &str, body: Value) -> Result<Value, String> {
        let exchange = async {
            let http = pannier_https::builder().no_proxy().build()?;
            let url = format!("{}{path}", self.url);
            let request = if body.is_null() { http.delete(url) } else { http.post(url).json(&body) };
            let response = request.timeout(COMMAND_PATIENCE).send().await?;
            let has_worked = response.status().is_success();
            response.json::<Value>().await.map(|mut reply| (has_worked, reply["value"].take()))
        };
        match self.runtime.block_on(exchange).map_err(|error| error.to_string())? {
            (true, value) => Ok(value),
            (false, error) => Err(error["message"].to_string()),
        }
    }

    fn devtools(&self, command: &str, params: Value) {
        self.ask("/goog/cdp/execute", json!({"cmd": command, "params": params})).unwrap();
    }

    pub fn trust_any_certificate(&self) {
        self.devtools("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
    }

    pub fn resize(&self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
    }

    /// Chromium drops its requests when an interface changes, as one does when a host starts, so it may take two tries.
    #[track_caller]
    pub fn open(&self, url: &str, selector: &str) {
        until(&format!("{url} has loaded"), || {
            self.ask("/url", json!({"url": url}))?;
            self.find(selector, "")
        });
    }

    /// Runs the body of a function in the page, and waits for a promise that it returns.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.ask("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// The text of each element, now.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!("return [...document.querySelectorAll({selector:?})].map((each) => each.textContent)");
        serde_json::from_value(self.run(&script)).unwrap()
    }

    fn find(&self, selector: &str, words: &str) -> Result<String, String> {
        let script = "const found = [...document.querySelectorAll(arguments[0])];
                      return found.find((each) => each.textContent.includes(arguments[1])) ?? document.body.innerText";
        let found = self.ask("/execute/sync", json!({"script": script, "args": [selector, words]}))?;
        let absent = || format!("The page says:\n{}", found.as_str().unwrap_or_default());
        found[ELEMENT].as_str().map(String::from).ok_or_else(absent)
    }

    #[track_caller]
    pub fn sees(&self, selector: &str, words: &str) {
        until(&format!("`{selector}` says {words:?}"), || self.find(selector, words));
    }

    #[track_caller]
    pub fn sees_no(&self, selector: &str) {
        until(&format!("there is no `{selector}`"), || match &self.texts(selector)[..] {
            [] => Ok(()),
            texts => Err(format!("It says {texts:?}")),
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str, words: &str) {
        until(&format!("`{selector}` that says {words:?} is clicked"), || {
            self.ask(&format!("/element/{}/click", self.find(selector, words)?), json!({}))
        });
    }

    /// Pastes over what the field holds.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.click(selector, "");
        self.run("document.activeElement.select()");
        self.devtools("Input.insertText", json!({"text": text}));
    }

    /// Presses each key wherever the focus is. A line feed is Enter.
    pub fn press(&self, keys: &str) {
        let keys = keys.replace('\n', "\u{e007}");
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Value::from_iter(strokes)});
        self.ask("/actions", json!({"actions": [keyboard]})).unwrap();
    }

    /// Saves the whole page as a picture, if `TESTBED_PICTURES` names a directory.
    pub fn picture(&self, name: &str) {
        let Some(dir) = std::env::var_os("TESTBED_PICTURES") else { return };
        let call = json!({"cmd": "Page.captureScreenshot", "params": {"captureBeyondViewport": true}});
        let picture = BASE64_STANDARD.decode(self.ask("/goog/cdp/execute", call).unwrap()["data"].as_str().unwrap());
        std::fs::write(Path::new(&dir).join(format!("{name}.png")), picture.unwrap()).unwrap();
    }

    /// Exceptions and breaches of the content security policy since the last call. A failed request is neither.
    pub fn errors(&self) -> Vec<String> {
        let log = self.ask("/se/log", json!({"type": "browser"})).unwrap();
        let own = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        own.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _gone_already = (self.ask("", Value::Null), self.driver.kill(), self.driver.wait());
    }
}
