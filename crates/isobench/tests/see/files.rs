//! Which files are written, and what a PDF holds.

use std::fs;
use std::process::Command;

use crate::common::Scratch;
use crate::common::public::{copy_runs, folder};
use crate::{HOSTILE_MODEL, save_hostile};

/// What a reader of PDFs finds, which must be no fault.
fn read_with(program: &str, scratch: &Scratch, args: &[&str]) -> String {
    let output = Command::new(program).args(args).current_dir(scratch.path("")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn words_of(scratch: &Scratch, pdf: &str) -> String {
    read_with("pdftotext", scratch, &["-raw", pdf, "-"]).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs pdftotext"]
fn a_pdf_has_text_and_no_pictures() {
    let scratch = Scratch::with_simulated_tune();
    save_hostile(&scratch, "odd.json");
    scratch.succeed("-r odd.json report -o a.pdf");
    let words = words_of(&scratch, "a.pdf");
    for expected in [HOSTILE_MODEL, "isolation", "rrandiops=", "scale", "aMOF"] {
        assert!(words.contains(expected), "{expected} is not in {words}");
    }
    assert_eq!(read_with("pdfimages", &scratch, &["-list", "a.pdf"]).lines().count(), 2, "only its heading");

    scratch.succeed("-r odd.json format iocost-tune:pdf");
    scratch.succeed("-r odd.json format iocost-tune:pdf=b.pdf");
    assert!(
        scratch.bytes("odd.pdf") == scratch.bytes("a.pdf")
            && scratch.bytes("b.pdf") == scratch.bytes("a.pdf")
    );
}

#[test]
#[ignore = "needs the public results and pdftotext"]
fn every_public_file_renders_with_no_other_program() {
    let data = folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    for name in copy_runs(&scratch, &data, &["2.1", "2.2"]) {
        for output in ["r.html", "r.pdf"] {
            let outcome = scratch.command(&format!("-r {name} report -o {output}")).env("PATH", "").output();
            assert!(outcome.as_ref().unwrap().status.success(), "{name}: {outcome:?}");
        }
        let page = String::from_utf8(scratch.bytes("r.html")).unwrap();
        assert!(page.contains("naive") && !page.contains("NaN") && !page.contains("://"), "{name}");
        assert!(words_of(&scratch, "r.pdf").contains("naive"), "{name}");
    }
}

#[test]
fn only_our_own_files_are_replaced_unasked() {
    let scratch = Scratch::with_result();
    for (args, name) in [("report", "r.html"), ("format iocost-tune:pdf", "r.pdf")] {
        let args = format!("-r r.json.gz {args}");
        scratch.write(name, "my notes");
        scratch.fail(&args, 1, &format!("{name} was not written by isobench"));
        assert_eq!(scratch.bytes(name), b"my notes");
        fs::remove_file(scratch.path(name)).unwrap();
        scratch.succeed(&args);
        scratch.succeed(&args);
    }
    assert_eq!(
        scratch.json("-r r.json.gz report -o R.PDF"),
        serde_json::json!({"report": "R.PDF", "format": "pdf"})
    );

    let before = scratch.bytes("r.json.gz");
    scratch.write("result.html", &before);
    scratch.fail("-r result.html report -o ./result.html", 1, "the result itself");
    scratch.fail("-r r.json.gz format iocost-tune:pdf=r.json.gz", 1, "the result itself");
    scratch.fail("compare r.json.gz result.html -o result.html", 1, "the result itself");
    assert!(scratch.bytes("r.json.gz") == before && scratch.bytes("result.html") == before);

    scratch.fail("-r r.json.gz report -o r.png", 2, ".html or .pdf");
    scratch.fail("-r r.json.gz report -o absent/r.html", 1, "absent/r.html");
    scratch.write("none.json", "[]");
    scratch.fail("-r none.json report", 1, "holds no jobs");
}
