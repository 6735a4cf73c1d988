//! What we write has every field of resctl-bench 2.2's files, as the same kind of value.

mod common;

use std::collections::BTreeMap;
use std::path::Path;

use isobench_store as store;
use serde_json::Value;

/// The JSON type of each leaf, by its path. List positions and solution names are left out.
fn leaves(path: String, value: &Value, found: &mut BTreeMap<String, &'static str>) {
    let kind = match value {
        Value::Object(_)
            if path.ends_with(".props[]") || path.ends_with(".qos_props[]") || path.ends_with(".target") =>
        {
            return;
        }
        Value::Object(fields) => {
            let name = |key: &str| {
                if path.ends_with(".solutions") { format!("{path}.*") } else { format!("{path}.{key}") }
            };
            return fields.iter().for_each(|(key, field)| leaves(name(key), field, found));
        }
        Value::Array(items) => return items.iter().for_each(|item| leaves(format!("{path}[]"), item, found)),
        Value::Null => return,
        Value::Bool(_) => "bool",
        Value::String(_) => "string",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "int",
    };
    found.insert(path, kind);
}

fn shape(path: &Path) -> Result<BTreeMap<String, &'static str>, Box<dyn std::error::Error>> {
    let mut found = BTreeMap::new();
    for job in serde_json::from_str::<Vec<Value>>(&store::read_text(path)?)? {
        leaves(job["spec"]["kind"].to_string(), &job, &mut found);
    }
    Ok(found)
}

#[test]
#[ignore = "needs the public results"]
fn a_lab_result_has_the_shape_of_a_public_one() {
    let data = std::env::var_os("ISOBENCH_DATA").expect("set ISOBENCH_DATA");
    let drive = std::fs::read_dir(Path::new(&data).join("2.2/Samsung_SSD_980_PRO_1TB")).unwrap();
    let real = drive
        .map(|entry| entry.unwrap().path())
        .find(|path| path.extension().is_some_and(|end| end == "gz"))
        .unwrap();

    // Analysing and solving again makes today's code write the results.
    let scratch = common::Scratch::new();
    scratch.copy_in(&common::test_data("result-format-1.json.gz"), "r.json");
    scratch.succeed("-r r.json run iocost-tune");
    let ours = shape(&scratch.path("r.json")).unwrap();

    // These are lists that may be empty, and a value that may be null.
    let optional = [".outliers[]", ".remarks[]", ".dither_dist"];
    let theirs = shape(&real).unwrap();
    let wrong: Vec<_> = theirs
        .iter()
        .filter(|(path, kind)| {
            ours.get(*path).map_or(!optional.iter().any(|part| path.contains(part)), |ours| ours != *kind)
        })
        .collect();
    assert!(
        theirs.len() > 10_000 && wrong.is_empty(),
        "{} differ, such as {:?}",
        wrong.len(),
        &wrong[..wrong.len().min(10)]
    );
}
