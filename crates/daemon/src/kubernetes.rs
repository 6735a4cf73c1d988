//! Asks Kubernetes' API what the pods of this node, and their namespaces, have chosen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use isobench_deploy::follow::{PodClass, PodClasses};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The label or annotation by which a pod or a namespace chooses.
const KEY: &str = "isobench/io";
/// A static pod's cgroup has this annotation's value for its UID, and not that of its mirror in the API.
const STATIC_UID: &str = "kubernetes.io/config.mirror";
/// The API is asked this often, and at once for a pod that is new.
const PERIOD: Duration = Duration::from_secs(30);
const TIMEOUT_SECONDS: u64 = 10;
/// The proxy starts beside this program, and gets so many seconds to answer before the pods get any weight.
const FIRST_TRIES: u32 = 30;

#[derive(Deserialize)]
struct List {
    items: Option<Vec<Object>>,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    uid: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl Metadata {
    /// The error is about a value that is no class.
    fn class(&self) -> Result<Option<PodClass>, String> {
        let Some(value) = self.annotations.get(KEY).or(self.labels.get(KEY)) else { return Ok(None) };
        match value.trim().to_lowercase().as_str() {
            "protected" => Ok(Some(PodClass::Protected)),
            "background" => Ok(Some(PodClass::Background)),
            _ => Err(format!(
                "{:?} has {KEY}={value:?}, which does nothing; write protected or background",
                self.name
            )),
        }
    }
}

#[derive(Default)]
struct Known {
    classes: PodClasses,
    /// The pods that had a cgroup at the last look.
    running: BTreeSet<String>,
    has_new_pod: bool,
}

/// The last answer stays while the API cannot be reached.
#[derive(Clone, Default)]
pub struct Cluster(Arc<Mutex<Known>>);

impl Cluster {
    /// `api` is the address of a `kubectl proxy`, which has the pod's credentials and speaks plain HTTP.
    pub fn watch(api: &str, node: &str, log: fn(&str)) -> Self {
        let (cluster, api, node) = (Self::default(), api.trim_end_matches('/').to_owned(), node.to_owned());
        let (shared, mut said) = (cluster.clone(), Vec::new());
        let mut ask = move |is_quiet: bool| {
            let mut flaws = Vec::new();
            let answer = classes(&api, &node, &mut flaws)
                .map(|classes| shared.with(|known| known.classes = classes))
                .map_err(|cause| {
                    flaws.extend(
                        (!is_quiet).then(|| format!("cannot ask {api} for the pods' choices: {cause}")),
                    )
                });
            flaws.iter().filter(|flaw| !said.contains(*flaw)).for_each(|flaw| log(flaw));
            said = flaws;
            answer.is_ok()
        };
        let pause = || thread::sleep(Duration::from_secs(1));
        let start = Instant::now();
        while !ask(true) && start.elapsed().as_secs() < FIRST_TRIES.into() {
            pause();
        }
        let shared = cluster.clone();
        thread::spawn(move || {
            loop {
                let asked = Instant::now();
                pause();
                while asked.elapsed() < PERIOD && !shared.with(|known| std::mem::take(&mut known.has_new_pod))
                {
                    pause();
                }
                ask(false);
            }
        });
        cluster
    }

    fn with<T>(&self, work: impl FnOnce(&mut Known) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `running` has the UID of each pod that has a cgroup now.
    pub(crate) fn classes(&self, running: BTreeSet<String>) -> PodClasses {
        self.with(|known| {
            known.has_new_pod |= !running.is_subset(&known.running);
            known.running = running;
            known.classes.clone()
        })
    }
}

/// Only the metadata is asked for, from the server's cache.
fn get<T: DeserializeOwned>(address: String, kind: &str) -> Result<T, String> {
    let request = minreq::get(address).with_param("resourceVersion", "0").with_timeout(TIMEOUT_SECONDS);
    let accepted = format!("application/json;as={kind};g=meta.k8s.io;v=v1,application/json");
    let answer = request.with_header("Accept", accepted).send().map_err(|cause| cause.to_string())?;
    match answer.status_code {
        200 => serde_json::from_slice(answer.as_bytes()).map_err(|cause| cause.to_string()),
        code => Err(format!(
            "it answers {code} {}; the pod has to list pods and get namespaces",
            answer.reason_phrase
        )),
    }
}

fn classes(api: &str, node: &str, flaws: &mut Vec<String>) -> Result<PodClasses, String> {
    let pods: List =
        get(format!("{api}/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"), "PartialObjectMetadataList")?;
    let mut class_of = |metadata: &Metadata| metadata.class().map_err(|flaw| flaws.push(flaw)).ok().flatten();
    let (mut namespaces, mut all) = (BTreeMap::new(), PodClasses::new());
    for Object { metadata: pod } in pods.items.unwrap_or_default() {
        if !namespaces.contains_key(&pod.namespace) {
            let namespace: Object =
                get(format!("{api}/api/v1/namespaces/{}", pod.namespace), "PartialObjectMetadata")?;
            namespaces.insert(pod.namespace.clone(), class_of(&namespace.metadata));
        }
        let uid = pod.annotations.get(STATIC_UID).unwrap_or(&pod.uid);
        all.extend(class_of(&pod).or(namespaces[&pod.namespace]).map(|class| (uid.clone(), class)));
    }
    Ok(all)
}
