//! What names a job, and the groups of `KEY[=VALUE]` properties that it was asked for with.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::parse::{self, BadValue};

/// One group's properties. A bare key has the empty value.
pub type PropGroup = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    IocostParams,
    HashdParams,
    Storage,
    Protection,
    IocostQos,
    IocostTune,
    /// Merging writes this job, and it is never run.
    MergeInfo,
}

impl Kind {
    pub const BENCHMARKS: [Self; 6] = [
        Self::IocostParams,
        Self::HashdParams,
        Self::Storage,
        Self::Protection,
        Self::IocostQos,
        Self::IocostTune,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::IocostParams => "iocost-params",
            Self::HashdParams => "hashd-params",
            Self::Storage => "storage",
            Self::Protection => "protection",
            Self::IocostQos => "iocost-qos",
            Self::IocostTune => "iocost-tune",
            Self::MergeInfo => "merge-info",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("unknown job kind {typed:?}: {advice}")]
    UnknownKind { typed: String, advice: String },
    #[error("unknown property {key:?}: {advice}")]
    UnknownProperty { key: String, advice: String },
    #[error("{key}: {problem}")]
    BadProperty { key: String, problem: BadValue },
    /// Properties that are each well formed but do not make a job.
    #[error("{0}")]
    Inconsistent(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSpec {
    pub kind: Kind,
    pub id: Option<String>,
    pub passive: Option<String>,
    /// The job-wide group comes first.
    #[serde(default)]
    pub props: Vec<PropGroup>,
}

impl JobSpec {
    pub fn new(kind: Kind) -> Self {
        Self { kind, id: None, passive: None, props: vec![PropGroup::new()] }
    }

    /// Reads the job-wide group.
    pub fn first_group(&self) -> PropReader<'_> {
        static EMPTY: PropGroup = PropGroup::new();
        PropReader::new(self.props.first().unwrap_or(&EMPTY))
    }

    pub fn later_groups(&self) -> &[PropGroup] {
        self.props.get(1..).unwrap_or_default()
    }

    /// The kind and id, which name a job within a result file.
    pub fn label(&self) -> String {
        match &self.id {
            Some(id) => format!("{} {id:?}", self.kind),
            None => self.kind.to_string(),
        }
    }

    pub fn has_properties(&self) -> bool {
        self.props.len() > 1 || self.props.iter().any(|group| !group.is_empty())
    }

    /// Whether this picks out `stored`. A spec without an id picks every job of its kind.
    pub fn names(&self, stored: &Self) -> bool {
        self.kind == stored.kind && (self.id.is_none() || self.id == stored.id)
    }

    /// Whether both ask for the same measurement. `apply` and `commit` only say what to do with it.
    pub fn measures_same_as(&self, other: &Self) -> bool {
        let bare = |spec: &Self| {
            let mut spec = spec.clone();
            spec.props.iter_mut().for_each(|group| group.retain(|key, _| key != "apply" && key != "commit"));
            spec
        };
        bare(self) == bare(other)
    }
}

/// Splits `KEY[=VALUE],...`. Empty items are ignored and the last duplicate wins.
pub fn parse_group(text: &str) -> PropGroup {
    text.split(',')
        .filter(|item| !item.trim().is_empty())
        .map(|item| item.split_once('=').unwrap_or((item, "")))
        .map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
        .collect()
}

impl fmt::Display for JobSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        for (index, group) in self.props.iter().enumerate() {
            let common = [("id", &self.id), ("passive", &self.passive)]
                .into_iter()
                .filter_map(|(key, value)| Some((key, value.as_ref().filter(|_| index == 0)?)));
            let items: Vec<String> = common
                .chain(group.iter().map(|(key, value)| (key.as_str(), value)))
                .map(|(key, value)| if value.is_empty() { key.to_owned() } else { format!("{key}={value}") })
                .collect();
            if !items.is_empty() || self.props.len() > 1 {
                write!(f, ":{}", items.join(","))?;
            }
        }
        Ok(())
    }
}

/// Reads a group key by key, and so learns which keys are known.
pub struct PropReader<'a> {
    group: &'a PropGroup,
    known: Vec<String>,
}

impl<'a> PropReader<'a> {
    pub fn new(group: &'a PropGroup) -> Self {
        Self { group, known: Vec::new() }
    }

    pub fn get<T>(
        &mut self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, BadValue>,
    ) -> Result<Option<T>, SpecError> {
        self.known.push(key.to_owned());
        let value = self.group.get(key).map(|text| parse(text)).transpose();
        value.map_err(|problem| SpecError::BadProperty { key: key.to_owned(), problem })
    }

    /// Fails on a key that nobody asked for.
    pub fn finish(self) -> Result<(), SpecError> {
        let known: Vec<&str> = self.known.iter().map(String::as_str).collect();
        match self.group.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                Err(SpecError::UnknownProperty { key: key.clone(), advice: parse::suggest(key, &known) })
            }
            None => Ok(()),
        }
    }
}
