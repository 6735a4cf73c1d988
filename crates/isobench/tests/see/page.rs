//! Pages, in a real browser.

use serde_json::json;

use crate::common::Scratch;
use crate::common::browser::Browser;
use crate::support::Run;
use crate::{HOSTILE_MODEL, save_hostile};

fn text(browser: &mut Browser, selector: &str) -> String {
    let script = format!(
        "[...document.querySelectorAll({})].map(each => each.innerText).join('\\n')",
        json!(selector)
    );
    browser.eval(&script).as_str().unwrap().to_owned()
}

fn count(browser: &mut Browser, selector: &str) -> u64 {
    browser.eval(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
}

fn tooltip(browser: &mut Browser) -> String {
    text(browser, "#tooltip:not([hidden])")
}

fn assert_fits_a_phone(browser: &mut Browser) {
    browser.resize(360, 700);
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.resize(1200, 900);
}

/// A key opens it, since a mouse's tooltip closes whenever the browser next notices that the chart has moved.
fn an_open_tooltip_follows_a_window_that_narrows(browser: &mut Browser) {
    browser.eval(
        "document.querySelector('.chart:has(.hint)').dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowLeft'}))",
    );
    let right_edge = "document.getElementById('tooltip').getBoundingClientRect().right";
    assert!(browser.eval(right_edge).as_f64().unwrap() > 360.0);
    assert_fits_a_phone(browser);
    browser.resize(360, 700);
    browser.eval("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))");
    assert!(!tooltip(browser).is_empty() && browser.eval(right_edge).as_f64().unwrap() <= 360.0);
    browser.resize(1200, 900);
}

fn background_in(browser: &mut Browser, scheme: &str) -> u64 {
    let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
    browser.call("Emulation.setEmulatedMedia", features);
    browser.eval(r"+getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]").as_u64().unwrap()
}

/// One test, since a browser takes seconds to start.
#[test]
#[ignore = "needs chromium"]
fn pages_work_in_a_browser() {
    let browser = &mut Browser::start();
    let scratch = Scratch::with_simulated_tune();
    a_report_answers_and_gives_values(browser, &scratch);
    the_first_screen_has_the_benefit_and_the_price(browser);
    a_doubtful_answer_asks_to_be_verified(browser);
    a_failed_run_says_why_and_marks_what_failed(browser);
    text_from_a_device_stays_text(browser, &scratch);
    every_kind_of_job_is_drawn(browser);
    microbenchmarks_are_drawn(browser);

    scratch.write("noisy.html", "<script>console.error('x')</script><img src=absent.png>");
    browser.open(&scratch.path("noisy.html"));
    let complaints = browser.complaints().concat();
    assert!(complaints.contains("consoleAPICalled") && complaints.contains("requestWillBeSent"));
}

fn a_report_answers_and_gives_values(browser: &mut Browser, scratch: &Scratch) {
    scratch.succeed("-r r.json.gz report -o r.html");
    browser.open(&scratch.path("r.html"));
    let summary = scratch.json("-r r.json.gz summary");
    let jobs = summary["jobs"].as_array().unwrap();
    let model = &jobs.last().unwrap()["solutions"]["isolated-bandwidth"]["model"];
    let answer = text(browser, "#part-1");
    assert!(answer.contains(&format!("rrandiops={} ", model["rrandiops"].as_u64().unwrap())), "{answer}");
    assert!(text(browser, ".banner").to_lowercase().contains("simulated"));
    let terms = text(browser, "dfn");
    for term in ["scale", "MOF", "aMOF", "isol"] {
        assert_eq!(terms.lines().filter(|explained| *explained == term).count(), 1, "{terms}");
    }
    assert!(count(browser, "svg.chart") >= 10);

    assert_eq!(tooltip(browser), "");
    let point = r#".chart[aria-label^="MOF"] .hint.measured"#;
    browser.hover(point);
    let hint = tooltip(browser);
    let probes = jobs.iter().find_map(|job| job["probes"].as_array()).unwrap();
    let is_shown =
        |probe: &serde_json::Value| hint.contains(&format!("{:.2}", probe["mof"].as_f64().unwrap()));
    assert!(hint.contains("scale") && probes.iter().any(is_shown), "{hint}");
    browser.hover("h1");
    assert_eq!(tooltip(browser), "");

    an_open_tooltip_follows_a_window_that_narrows(browser);

    browser.click(".commands button");
    assert!(browser.eval("getSelection().toString()").as_str().unwrap().contains("io.cost.qos"));
    assert_fits_a_phone(browser);
    assert!(background_in(browser, "dark") < 60 && background_in(browser, "light") > 200);
    assert_eq!(browser.complaints(), [""; 0]);
}

fn open_report(browser: &mut Browser, run: &Run) -> Scratch {
    let scratch = Scratch::new();
    run.save(&scratch, "r.json");
    scratch.succeed("-r r.json report");
    browser.open(&scratch.path("r.html"));
    scratch
}

fn the_first_screen_has_the_benefit_and_the_price(browser: &mut Browser) {
    let _scratch = open_report(browser, &Run::new("Acme", "F1", 1.0));
    let tiles = text(browser, "#part-1 .tiles");
    for part in ["Footprint protected", "Request rate kept", "with iocost off", "Throughput given up"] {
        assert!(tiles.contains(part), "{part} is not in {tiles}");
    }
    assert!(text(browser, "#part-1 .legend").contains("iocost off"));
    assert_eq!(
        browser.eval("document.querySelector('.chart').getBoundingClientRect().bottom < innerHeight"),
        true
    );
    let is_shown = r#"document.querySelector('.chart[aria-label^="rlat"]').checkVisibility()"#;
    assert_eq!(browser.eval(is_shown), false);
    browser.click("summary");
    assert_eq!(browser.eval(is_shown), true);
}

fn a_doubtful_answer_asks_to_be_verified(browser: &mut Browser) {
    let run = Run::new("Acme", "F1", 1.0).unverified();
    let solution = "/result/solutions/isolated-bandwidth";
    let run = run.with(&format!("{solution}/verdict"), "needs-more-data");
    let _scratch =
        open_report(browser, &run.with(&format!("{solution}/scale_interval"), json!([0.055, 1.0])));
    let lead = text(browser, ".lead");
    assert!(lead.contains("may protect") && lead.contains("5.5-100.0%"), "{lead}");
    assert_eq!(text(browser, "pre"), "sudo isobench -r r.json verify");
}

fn a_failed_run_says_why_and_marks_what_failed(browser: &mut Browser) {
    let cause = "no score with iocost on: the service did not settle at 600 requests/s";
    let run = Run::new("Acme", "F1", 1.0).unverified().tested("bandwidth", "disturbed");
    let run = (run
        .tested("isolated-bandwidth", "starved")
        .with("/result/verifications/1/isolation/isol/on", json!(null)))
    .with("/result/verifications/1/warnings", json!([{"kind": "probe-failed", "text": cause}]));
    let _scratch = open_report(browser, &run);
    let answer = text(browser, "#part-1");
    for part in ["starved of IO", "bandwidth at", "kept 40.0%", "did not settle", "Next, "] {
        assert!(answer.contains(part), "{part} is not in {answer}");
    }
    assert_eq!(text(browser, "pre"), "sudo isobench tune");
    let marks = "[...document.querySelectorAll('td')].filter(cell => cell.innerText.startsWith('rbps='))
        .map(cell => cell.innerText.includes('Do not use'))";
    assert!(browser.eval(marks).as_array().unwrap()[..4].iter().all(|is_marked| is_marked == true));

    browser.resize(360, 700);
    let hidden =
        "[...document.querySelectorAll('td')].filter(cell => /^(passed|failed|unsafe)/.test(cell.innerText))
        .map(cell => cell.getBoundingClientRect().right > innerWidth)";
    let hidden = browser.eval(hidden);
    assert!(hidden.as_array().unwrap().len() > 10 && !hidden.to_string().contains("true"), "{hidden}");
    browser.resize(1200, 900);
}

fn text_from_a_device_stays_text(browser: &mut Browser, scratch: &Scratch) {
    save_hostile(scratch, "<b>.json");
    for args in ["-r <b>.json report -o odd.html", "compare r.json.gz <b>.json -o odd.html"] {
        scratch.succeed(args);
        browser.open(&scratch.path("odd.html"));
        let shown = text(browser, "body");
        assert!(shown.contains(HOSTILE_MODEL), "{shown}");
        assert!(args.starts_with("-r") || shown.contains("<b>.json"), "{shown}");
        assert_eq!((count(browser, "script"), count(browser, "img, b, unknown")), (1, 0));
        browser.hover(".chart .hint");
        assert_ne!(tooltip(browser), "");
        assert_fits_a_phone(browser);
        assert_eq!(browser.complaints(), [""; 0]);
    }
}

fn every_kind_of_job_is_drawn(browser: &mut Browser) {
    let scratch = Scratch::with_result();
    scratch.succeed("-r r.json.gz report");
    browser.open(&scratch.path("r.html"));
    let shown = text(browser, "h2, figcaption strong");
    for title in
        ["The answer", "Solutions", "Curves", "Beside the hog", "Latency curves", "IO latency", "System"]
    {
        assert!(shown.contains(title), "{title} is not in {shown}");
    }
    assert_eq!(browser.complaints(), [""; 0]);
}

fn microbenchmarks_are_drawn(browser: &mut Browser) {
    let scratch = Scratch::with_micro_result();
    for args in ["-r m.json report -o m.html", "compare m.json m.json -o m.html"] {
        scratch.succeed(args);
        browser.open(&scratch.path("m.html"));
        browser.hover(r#".chart[aria-label^="Latency of a load"] .hint.measured"#);
        assert!(tooltip(browser).contains("at working set 4.00 KiB"));
        browser.hover(r#".chart[aria-label^="tcp-rtt"] .hint.measured"#);
        assert!(tooltip(browser).contains("p50"));
        assert_fits_a_phone(browser);
        assert_eq!(browser.complaints(), [""; 0]);
    }
}
