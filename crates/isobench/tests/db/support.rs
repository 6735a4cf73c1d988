//! Results of any drive and method, made from one simulated `tune`.

#![allow(dead_code, reason = "test support, of which each test file uses a part")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::common::{Scratch, public};

/// One `iocost-tune` job.
#[derive(Clone)]
pub struct Run(pub Value);

impl Run {
    /// Ours, from an NVMe drive. `speed` scales its base model, which also makes it a run of its own.
    pub fn new(model: &str, firmware: &str, speed: f64) -> Self {
        static TUNED: OnceLock<Value> = OnceLock::new();
        let last_job =
            || Scratch::with_simulated_tune().read_json("r.json.gz").as_array().unwrap().last().cloned();
        let mut job = TUNED.get_or_init(|| last_job().unwrap()).clone();
        for value in job["result"]["base_model"].as_object_mut().unwrap().values_mut() {
            *value = json!((value.as_f64().unwrap() * speed) as u64);
        }
        let base = job["result"]["base_model"].clone();
        for solution in job["result"]["solutions"].as_object_mut().unwrap().values_mut() {
            solution["model"] = scaled(&base, &solution["scale_factor"]);
        }
        for verification in job["result"]["verifications"].as_array_mut().unwrap() {
            verification["params"]["model"] = scaled(&base, &verification["scale_factor"]);
        }
        (Self(job).with("/record/isobench/origin/provenance", "hardware").with_system("scr_dev", "nvme0n1"))
            .with_system("scr_dev_model", model)
            .with_system("scr_dev_fwrev", firmware)
    }

    pub fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        self.0.pointer_mut(parent).unwrap()[key] = value.into();
        self
    }

    pub fn with_system(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(&format!("/sysinfo/sysreqs_report/{key}"), value)
    }

    pub fn by_resctl_bench(self, version: &str) -> Self {
        self.with("/record/isobench", Value::Null).with("/sysinfo/bench_version", version)
    }

    pub fn solution(&self, name: &str) -> &Value {
        &self.0["result"]["solutions"][name]
    }

    pub fn unverified(self) -> Self {
        self.with("/result/verifications", json!([]))
    }

    /// With one more verification, of this solution, that ended so beside the hog.
    pub fn tested(mut self, name: &str, outcome: &str) -> Self {
        let (mut test, solution) =
            (Self::new("", "", 1.0).0["result"]["verifications"][0].take(), self.solution(name));
        (test["solution"], test["scale_factor"]) = (json!(name), solution["scale_factor"].clone());
        test["params"] = json!({"model": solution["model"], "qos": solution["qos"]});
        test["origin"] = self.0["record"]["isobench"]["origin"].clone();
        test["isolation"]["passed"] = json!(outcome == "protected");
        test["isolation"]["outcome"] = json!(outcome);
        test["isolation"]["isol"]["on"] = json!(if outcome == "protected" { 0.97 } else { 0.4 });
        let all = self.0["result"]["verifications"].as_array_mut().unwrap();
        test["period"] = json!([4_000_000_000 + all.len(), 4_000_000_000 + all.len()]);
        all.push(test);
        self
    }

    /// No probe kept the service isolated.
    pub fn unprotected(self) -> Self {
        let emptied = |run: Self, path: String| run.with(&path, json!([]));
        let lists = ["aMOF/data", "aMOF/outliers", "aMOF-delta/data", "aMOF-delta/outliers"];
        lists.map(|list| format!("/result/data/{list}")).into_iter().fold(self, emptied)
    }

    pub fn save(&self, scratch: &Scratch, name: &str) {
        fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
        scratch.write(name, json!([self.0]).to_string());
    }
}

fn scaled(base: &Value, scale: &Value) -> Value {
    let value = |value: &Value| (value.as_f64().unwrap() * scale.as_f64().unwrap()).round() as u64;
    base.as_object().unwrap().iter().map(|(key, own)| (key.clone(), json!(value(own)))).collect()
}

/// With these runs as `db/0.json` and so on.
pub fn database(runs: &[Run]) -> Scratch {
    let scratch = Scratch::new();
    runs.iter().enumerate().for_each(|(number, run)| run.save(&scratch, &format!("db/{number}.json")));
    scratch
}

/// Every file under `folder`, by its relative path.
pub fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            files.extend(files_in(&path).into_iter().map(|(inner, bytes)| (name.join(inner), bytes)));
        } else {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

/// With the public results linked as `db`.
pub fn public_database() -> Scratch {
    let data = public::folder("ISOBENCH_DATA");
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(fs::canonicalize(data).unwrap(), scratch.path("db")).unwrap();
    scratch
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
