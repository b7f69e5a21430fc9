//! Headless Chromium for tests, driven through its debugging protocol over a pair of pipes.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::Run;

/// Chromium speaks the protocol on descriptors 3 and 4. Its sandbox does not work for root.
const LAUNCH: &str = r#"
    [ "$(id -u)" != 0 ] || set -- --no-sandbox "$@"
    exec "${CHROMIUM:-chromium}" --headless --remote-debugging-pipe --disable-gpu --disable-quic \
        --no-first-run --disable-background-networking --disable-component-update --disable-sync \
        --host-resolver-rules='MAP * ~NOTFOUND' "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    events: Vec<Value>,
    folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut process = Command::new("sh")
            .args(["-c", LAUNCH, "sh", &format!("--user-data-dir={}", folder.path().display())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, replies, session: None, calls: 0, events: Vec::new(), folder };
        let tab = browser.call("Target.createTarget", &json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", &attach)["sessionId"].take());
        for domain in ["Page", "Network", "Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), &json!({}));
        }
        browser
    }

    /// Writes the run's report, and waits until the page has loaded.
    pub fn open(&mut self, run: &Run) {
        self.open_with(run, "", "");
    }

    /// Like [`Self::open`], with `head` after the doctype and `fragment` at the end of the URL.
    pub fn open_with(&mut self, run: &Run, head: &str, fragment: &str) {
        // Use a new file name each time, because changing only the fragment would not load the page
        // again.
        let path = self.folder.path().join(format!("{}.html", self.calls));
        let mut page = format!("<!doctype html>{head}").into_bytes();
        super::write(run, &mut page).unwrap();
        fs::write(&path, page).unwrap();
        self.events.clear();
        let url = format!("file://{}{fragment}", path.display());
        self.call("Page.navigate", &json!({"url": url}));
        self.await_load();
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut reply = self.call("Runtime.evaluate", &request);
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Replaces the text in the search box.
    pub fn search(&mut self, text: &str) {
        self.evaluate(
            "for (const box of [document.getElementById('search')]) box.focus(), box.select()",
        );
        self.call("Input.insertText", &json!({"text": text}));
    }

    /// Presses and releases a key that types this character.
    pub fn press(&mut self, key: &str, character: char) {
        for kind in ["keyDown", "keyUp"] {
            let code = u32::from(character);
            let event =
                json!({"type": kind, "key": key, "text": character, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", &event);
        }
    }

    /// Clicks with the mouse in the middle of the first element that matches the selector.
    pub fn click(&mut self, selector: &str) {
        let at = self.middle_of(selector);
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", &event);
        }
    }

    pub fn middle_of(&mut self, selector: &str) -> Value {
        self.evaluate(&format!(
            "(it => [it.x + it.width / 2, it.y + it.height / 2].map(Math.round))(document.querySelector({}).getBoundingClientRect())",
            json!(selector)
        ))
    }

    /// Loads the page anew, as going back to it does.
    pub fn reload(&mut self) {
        self.events.clear();
        self.call("Page.reload", &json!({}));
        self.await_load();
    }

    fn await_load(&mut self) {
        while self.events("Page.loadEventFired").is_empty() {
            let event = self.receive();
            self.events.push(event);
        }
    }

    /// Presses Tab until the focused element matches the selector.
    pub fn tab_to(&mut self, selector: &str) {
        let arrived = format!("document.activeElement.matches({})", json!(selector));
        let found = (0..100).any(|_| {
            self.press("Tab", '\t');
            self.evaluate(&arrived) == true
        });
        assert!(found, "Tab does not reach {selector}");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", &size);
    }

    /// The events of this kind since the page was opened.
    pub fn events(&self, method: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["method"] == method).collect()
    }

    pub fn call(&mut self, method: &str, parameters: &Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        let calls = self.process.stdin.as_mut().unwrap();
        calls.write_all(format!("{call}\0").as_bytes()).expect(MISSING);
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        message.pop().expect(MISSING);
        serde_json::from_slice(&message).unwrap()
    }
}

const MISSING: &str = "Chromium does not answer: run `make tools`, or set CHROMIUM to the program";

impl Drop for Browser {
    /// Chromium exits when its input pipe is closed, and `wait` closes the pipe.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
