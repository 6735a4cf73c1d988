//! The site, in a real browser.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::common::browser::Browser;
use crate::support::{Run, database};

const HOSTILE: &str = r#"Zed </script><img src=x onerror=alert(1)> "../x""#;

const DAYS: &str = "1970-01-02 to 1970-01-11";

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
    // Their sizes sort differently as numbers and as text.
    let sized = |run: Run, gib: u64| run.with_system("scr_dev_size", gib << 30);
    let scratch = database(&[
        sized(Run::new("Acme 1000", "F1", 0.05), 20),
        sized(Run::new("Acme 250 PRO", "F2", 4.0), 1000).with("/period", json!([86_400, 86_400])),
        sized(Run::new("Acme 250 PRO", "F2", 4.1), 1000).with("/period", json!([864_000, 864_000])),
        sized(Run::new("Brick", "F3", 1.1).unprotected(), 2000)
            .with_system("scr_dev", "sda")
            .by_resctl_bench("2.2.6"),
        sized(Run::new(HOSTILE, "<b>", 1.0), 100),
    ]);
    scratch.succeed("db build db -o out");
    let front = scratch.path("out/index.html");
    browser.open(&front);
    assert_eq!(models(browser), json!(["Acme 250 PRO", "Acme 1000", "Brick", HOSTILE]));

    for expected in
        [["Acme 1000", HOSTILE, "Acme 250 PRO", "Brick"], ["Brick", "Acme 250 PRO", HOSTILE, "Acme 1000"]]
    {
        browser.click("#drives th:nth-child(7) button");
        assert_eq!(models(browser), json!(expected));
    }
    assert_eq!(search(browser, "f1 ACME_10"), json!(["Acme 1000"]));
    assert_eq!(browser.eval("document.getElementById('count').innerText"), "1 of 4 drives");
    assert_eq!(search(browser, "no protecting"), json!(["Brick"]));
    assert_eq!(search(browser, "absent"), json!([]));
    for typed in ["250pro", "pro"] {
        assert_eq!(search(browser, typed), json!(["Acme 250 PRO"]));
    }
    let shown = browser.eval("document.body.textContent").as_str().unwrap().to_owned();
    for part in ["by default applies naive", "no entry in the hwdb file: 1", "Brick F3: ", "off: ", DAYS] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    the_way_back_keeps_the_search_and_the_order(browser, &scratch);
    browser.resize(360, 700);
    assert_eq!(search(browser, " ").as_array().unwrap().len(), 4);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    let verdict = "document.querySelector('[data-verdict]').getBoundingClientRect().right <= innerWidth";
    assert_eq!(browser.eval(verdict), true);
    browser.resize(1200, 900);
    assert_eq!(browser.complaints(), [""; 0]);

    for (row, model) in [(1, "Acme 250 PRO"), (3, "Brick"), (4, HOSTILE)] {
        browser.loading(|browser| drop(browser.eval("location = 'about:blank'")));
        browser.open(&front);
        browser.loading(|browser| browser.click(&format!("#drives tbody tr:nth-child({row}) a")));
        let shown = browser.eval("document.querySelector('h1').innerText");
        assert!(shown.as_str().unwrap().contains(model), "{shown}");
        assert_eq!(browser.complaints(), [""; 0]);
    }
}

fn the_way_back_keeps_the_search_and_the_order(browser: &mut Browser, scratch: &Scratch) {
    let found = search(browser, "acme");
    assert_eq!(found, json!(["Acme 250 PRO", "Acme 1000"]));
    browser.click("#drives th:nth-child(7) button");
    let found = models(browser);
    assert_eq!(found, json!(["Acme 1000", "Acme 250 PRO"]));
    browser.loading(|browser| browser.click("#drives tbody tr[data-names^='Acme 250'] a"));

    assert!(browser.eval("document.querySelector('.byline').innerText").as_str().unwrap().contains(DAYS));
    let links =
        browser.eval("[...document.querySelectorAll('.links a')].map(link => link.getAttribute('href'))");
    let [table, result] = [0, 1].map(|place| links[place].as_str().unwrap());
    assert!([table, result].iter().all(|link| scratch.path("out/drives").join(link).is_file()), "{links}");
    assert!(browser.eval("document.querySelector('pre').innerText").as_str().unwrap().contains(result));

    // A script that leaves its page at once may never get to answer.
    browser.loading(|browser| drop(browser.eval("void setTimeout(() => history.back(), 200)")));
    assert_eq!(
        (models(browser), browser.eval("document.getElementById('search').value")),
        (found, json!("acme"))
    );
}
