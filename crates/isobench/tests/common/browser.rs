//! Drives headless Chromium over the DevTools protocol, on pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

const DEADLINE: Duration = Duration::from_secs(120);
/// Chromium wants the protocol on descriptors 3 and 4.
const START: &str = r#"exec chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --host-resolver-rules="MAP * ~NOTFOUND" \
    --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Option<Value>,
    calls: u64,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", START]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = shell.spawn().unwrap();
        let ((sender, messages), output) = (mpsc::channel(), BufReader::new(process.stdout.take().unwrap()));
        std::thread::spawn(move || {
            let mut texts = output.split(0).map_while(Result::ok);
            texts.try_for_each(|text| sender.send(serde_json::from_slice(&text).unwrap()))
        });
        let mut browser =
            Self { process, messages, events: Vec::new(), session: None, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1200, 900);
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = self.next_message();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{request}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    fn next_message(&self) -> Value {
        self.messages.recv_timeout(DEADLINE).expect("Chromium has ended, or does not answer")
    }

    /// Returns once the page has loaded, having forgotten the last one's events.
    pub fn open(&mut self, page: &Path) {
        let escape = |byte: &u8| if *byte == b'/' { "/".to_owned() } else { format!("%{byte:02X}") };
        let url = format!("file://{}", page.as_os_str().as_bytes().iter().map(escape).collect::<String>());
        self.loading(|browser| {
            let outcome = browser.call("Page.navigate", json!({"url": url}));
            assert!(outcome["errorText"].is_null(), "{outcome}");
        });
    }

    /// Returns once the page that `act` leads to has loaded.
    pub fn loading(&mut self, act: impl FnOnce(&mut Self)) {
        // A round trip, so that no event of the last page is still on its way.
        self.eval("0");
        self.events.clear();
        act(self);
        while !self.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let message = self.next_message();
            self.events.push(message);
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
    }

    pub fn eval(&mut self, script: &str) -> Value {
        let request = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut outcome = self.call("Runtime.evaluate", request);
        assert!(outcome["exceptionDetails"].is_null(), "{script}: {outcome}");
        outcome["result"]["value"].take()
    }

    /// Moves the mouse to the middle of the first match of `selector`, or of its first line if it wraps,
    /// and returns where that is.
    pub fn hover(&mut self, selector: &str) -> Value {
        let mut mouse = self.eval(&format!(
            "{{ const element = document.querySelector({});
                element.scrollIntoView({{block: 'center', behavior: 'instant'}});
                const box = element.getClientRects()[0];
                ({{x: box.x + box.width / 2, y: box.y + box.height / 2}}) }}",
            json!(selector)
        ));
        mouse["type"] = json!("mouseMoved");
        self.call("Input.dispatchMouseEvent", mouse.clone());
        mouse
    }

    pub fn click(&mut self, selector: &str) {
        let Value::Object(place) = self.hover(selector) else { panic!("{selector} has no place") };
        for kind in ["mousePressed", "mouseReleased"] {
            let mouse =
                json!({"type": kind, "x": place["x"], "y": place["y"], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", mouse);
        }
    }

    /// Errors, warnings and dialogs since the page was opened, and its requests for anything but itself.
    pub fn complaints(&mut self) -> Vec<String> {
        self.eval("0");
        let is_complaint = |event: &&Value| match (event["method"].as_str(), &event["params"]) {
            (
                Some("Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Page.javascriptDialogOpening"),
                _,
            ) => true,
            (Some("Log.entryAdded"), params) => params["entry"]["level"] != "verbose",
            (Some("Network.requestWillBeSent"), params) => {
                let url = params["request"]["url"].as_str().unwrap_or_default();
                !(url.starts_with("data:") || (url.starts_with("file:") && params["type"] == "Document"))
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).map(Value::to_string).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with all its processes, when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
