//! The site, in a real browser.

use serde_json::{Value, json};

use crate::common::browser::Browser;
use crate::support::{Run, database};

const HOSTILE: &str = r#"Zed </script><img src=x onerror=alert(1)> "../x""#;

fn models(browser: &mut Browser) -> Value {
    browser.eval(
        "[...document.querySelectorAll('#drives tbody tr')].filter(row => row.offsetHeight > 0)
            .map(row => row.querySelector('a').innerText)",
    )
}

fn search(browser: &mut Browser, text: &str) -> Value {
    browser.click("#search");
    browser.eval("document.activeElement.select()");
    browser.call("Input.insertText", json!({"text": text}));
    models(browser)
}

/// One test, since a browser takes seconds to start.
#[test]
#[ignore = "needs chromium"]
fn the_table_sorts_searches_and_leads_to_each_report() {
    let browser = &mut Browser::start();
    // Their speeds sort differently as numbers and as text.
    let scratch = database(&[
        Run::new("Acme 1000", "F1", 0.05),
        Run::new("Acme 250", "F2", 4.0),
        Run::new("Brick", "F3", 1.1).unprotected(),
        Run::new(HOSTILE, "<b>", 1.0),
    ]);
    scratch.succeed("db build db -o out");
    let front = scratch.path("out/index.html");
    browser.open(&front);
    assert_eq!(models(browser), json!(["Acme 250", "Acme 1000", "Brick", HOSTILE]));

    for expected in [["Acme 1000", HOSTILE, "Acme 250", "Brick"], ["Acme 250", HOSTILE, "Acme 1000", "Brick"]]
    {
        browser.click("#drives th:nth-child(7) button");
        assert_eq!(models(browser), json!(expected));
    }
    assert_eq!(search(browser, "f1 ACME_10"), json!(["Acme 1000"]));
    assert_eq!(browser.eval("document.getElementById('count').innerText"), "1 of 4 drives");
    assert_eq!(search(browser, "no protecting"), json!(["Brick"]));
    assert_eq!(search(browser, "absent"), json!([]));
    browser.resize(360, 700);
    assert_eq!(search(browser, " ").as_array().unwrap().len(), 4);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.resize(1200, 900);
    assert_eq!(browser.complaints(), [""; 0]);

    for (row, model) in [(1, "Acme 250"), (3, "Brick"), (4, HOSTILE)] {
        browser.open(&front);
        browser.loading(|browser| browser.click(&format!("#drives tbody tr:nth-child({row}) a")));
        let shown = browser.eval("document.querySelector('h1').innerText");
        assert!(shown.as_str().unwrap().contains(model), "{shown}");
        assert_eq!(browser.complaints(), [""; 0]);
    }
}
