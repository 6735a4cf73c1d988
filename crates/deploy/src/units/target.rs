//! What gets settings: a systemd unit in its place among the slices, or a name that is followed.

use std::fmt;
use std::str::FromStr;

use isobench_linux::systemd::ROOT_SLICE;
use isobench_linux::unit_files::template_of;
use isobench_model::parse::BadValue;
use isobench_names::{Name, libvirt_guest, user_of};
use isobench_telemetry::cgroup::MOUNT_POINT;
use serde::{Deserialize, Serialize};

/// A unit that is to yield to everything is moved to this slice, which lies beside all others.
pub(super) const BACKGROUND_SLICE: &str = "background.slice";
/// The kinds of unit that have a cgroup, and the section of each that takes its settings.
const SECTIONS: [(&str, &str); 6] = [
    (".service", "Service"),
    (".slice", "Slice"),
    (".scope", "Scope"),
    (".socket", "Socket"),
    (".mount", "Mount"),
    (".swap", "Swap"),
];
const WITHOUT_CGROUP: [&str; 5] = [".timer", ".target", ".path", ".device", ".automount"];
/// The longest name of a unit, in bytes: a file name's limit, less the `.d` of its drop-ins' folder.
const MAX_NAME: usize = 253;

/// Each user's own systemd has these slices, and the system's has none of their names.
const SLICES_OF_USERS: [&str; 2] = ["session.slice", "app.slice"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Target {
    /// A unit of the system's own systemd, which gets a drop-in: the slices from the top down, then the unit.
    Unit(Vec<String>),
    /// Anything else. The daemon writes the settings to whichever cgroups have this name.
    Followed(Name),
}

/// Parses a [`Name`], a cgroup's path, `UNIT` as systemctl takes it, or `SLICE/UNIT`. A bare unit is taken to be where systemd puts it by default.
impl FromStr for Target {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        if let Some(name) = Name::parse(text) {
            return name.map(Self::Followed);
        }
        let path = text.trim();
        let mut parts = path.strip_prefix(MOUNT_POINT).unwrap_or(path).trim_matches('/').rsplit('/');
        let (name, slices): (&str, Vec<&str>) = (parts.next().unwrap_or_default(), parts.collect());
        if WITHOUT_CGROUP.iter().any(|end| name.ends_with(end)) {
            return Err(BadValue::new(
                text,
                "a unit with processes of its own; name the service that it starts",
            ));
        }
        let has_type = SECTIONS.iter().any(|(end, _)| name.ends_with(end));
        let is_cgroup = slices.iter().any(|slice| !slice.ends_with(".slice"))
            || (path.starts_with(MOUNT_POINT) && !has_type);
        let followed = match (user_of(path), libvirt_guest(name)) {
            (Some(user), _) => Some(format!("user:{user}/{name}")),
            (_, Some(guest)) => Some(format!("vm:{guest}")),
            _ if is_cgroup => Some(format!("cgroup:{path}")),
            _ => SLICES_OF_USERS.contains(&name).then(|| format!("user:*/{name}")),
        };
        if let Some(name) = followed.and_then(|text| Name::parse(&text)) {
            return name
                .map(Self::Followed)
                .map_err(|_| BadValue::new(text, "UNIT, SLICE/UNIT or a cgroup's path"));
        }
        let name = if has_type { name.to_owned() } else { format!("{name}.service") };
        let usual = match name.split_once('@') {
            Some(("user", instance)) if instance != ".service" => {
                format!("user-{}", instance.replace(".service", ".slice"))
            }
            None if name.ends_with(".scope")
                && (name.starts_with("libpod-") || name.starts_with("machine-")) =>
            {
                "machine.slice".to_owned()
            }
            Some((template, _)) => {
                format!("system-{}.slice", template.replace('\\', r"\x5c").replace('-', r"\x2d"))
            }
            None => "system.slice".to_owned(),
        };
        let path = Self::within(slices.first().copied().unwrap_or(&usual), &name);
        let is_valid = slices.iter().all(|slice| is_name(slice))
            && is_name(&name)
            && path.parts().iter().all(|part| is_name(part));
        is_valid.then_some(path).ok_or_else(|| {
            BadValue::new(text, "a unit's name, such as postgresql.service, or one such as container:db")
        })
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":_.-@\\".contains(c);
    let is_odd_slice = name
        .strip_suffix(".slice")
        .is_some_and(|stem| stem.contains('@') || stem.split('-').any(str::is_empty));
    name.len() <= MAX_NAME
        && name.chars().all(is_allowed)
        && !name.starts_with(['.', '-', '@'])
        && !is_odd_slice
}

impl Target {
    /// A slice's own name says where it is: `a-b.slice` is in `a.slice`.
    pub(super) fn within(slice: &str, name: &str) -> Self {
        let is_slice = name.ends_with(".slice");
        let innermost = if is_slice { name } else { slice };
        let stem = innermost.strip_suffix(".slice").filter(|_| innermost != ROOT_SLICE || is_slice);
        let mut parts = Vec::new();
        if let Some(stem) = stem {
            let ends = stem.match_indices('-').map(|(end, _)| end).chain([stem.len()]);
            parts.extend(ends.map(|end| format!("{}.slice", &stem[..end])));
        }
        parts.extend((!is_slice).then(|| name.to_owned()));
        Self::Unit(parts)
    }

    fn parts(&self) -> &[String] {
        if let Self::Unit(parts) = self { parts } else { &[] }
    }

    pub fn followed(&self) -> Option<&Name> {
        if let Self::Followed(name) = self { Some(name) } else { None }
    }

    pub fn is_unit(&self) -> bool {
        self.followed().is_none()
    }

    pub fn name(&self) -> &str {
        self.followed().map(Name::as_str).or(self.parts().last().map(String::as_str)).unwrap_or_default()
    }

    /// systemd answers only about an instance of a template.
    pub(crate) fn askable_name(&self) -> String {
        self.name().replace("@.", "@isobench.")
    }

    pub(super) fn section(&self) -> &'static str {
        SECTIONS.iter().find(|(end, _)| self.name().ends_with(end)).map_or("Service", |(_, section)| section)
    }

    /// Each slice above this unit, and then the unit itself. What lies above a followed target is not known beforehand.
    pub fn lineage(&self) -> impl Iterator<Item = Self> {
        (1..self.parts().len())
            .map(|length| Self::Unit(self.parts()[..length].to_vec()))
            .chain([self.clone()])
    }

    /// The cgroup that this unit lies in.
    pub fn slice(&self) -> String {
        self.parts().split_last().map(|(_, slices)| slices.join("/")).unwrap_or_default()
    }

    /// The slice that this unit lies in, unless that is the root.
    pub(super) fn parent(&self) -> Option<Self> {
        self.lineage().nth(self.parts().len().checked_sub(2)?)
    }

    pub fn is_moved(&self) -> bool {
        matches!(self.parts(), [slice, _] if slice == BACKGROUND_SLICE)
    }

    /// Whether systemd would put a unit of this name here by default.
    pub(super) fn is_in_usual_slice(&self) -> bool {
        self.name().parse().as_ref() == Ok(self)
    }

    /// Whether a cgroup of this name is the unit's, or that of one of its instances if the unit is a template.
    pub fn has_name(&self, cgroup: &str) -> bool {
        cgroup == self.name() || template_of(cgroup).as_deref() == Some(self.name())
    }

    /// Whether `other` is this one, or lies in it.
    pub fn holds(&self, other: &Self) -> bool {
        self == other || (self.is_unit() && other.parts().starts_with(self.parts()))
    }

    /// The siblings at which the two paths part. There are none if one holds the other, or is followed.
    pub(super) fn parting(&self, other: &Self) -> Option<(Self, Self)> {
        self.lineage()
            .zip(other.lineage())
            .find(|(ours, theirs)| ours != theirs && self.is_unit() && other.is_unit())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(parts) => f.write_str(&parts.join("/")),
            Self::Followed(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_unit_lies_where_systemd_would_put_it() {
        for (typed, path) in [
            (" postgresql ", "system.slice/postgresql.service"),
            ("php8.2-fpm", "system.slice/php8.2-fpm.service"),
            ("pg-dump@17-main", r"system.slice/system-pg\x2ddump.slice/pg-dump@17-main.service"),
            ("user-1000.slice", "user.slice/user-1000.slice"),
            ("work-db.slice/db", "work.slice/work-db.slice/db.service"),
            ("/sys/fs/cgroup/machine.slice/vm.scope/", "machine.slice/vm.scope"),
            ("user@1000.service", "user.slice/user-1000.slice/user@1000.service"),
            ("libpod-1.scope", "machine.slice/libpod-1.scope"),
            (r"machine-qemu\x2d1\x2dmy\x2ddb.scope", "vm:my-db"),
            ("session.slice", "user:*/session.slice"),
            ("user.slice/user-1.slice/user@1.service/app.slice/x", "user:1/x.service"),
            ("lxc/200", "cgroup:lxc/200"),
            ("/sys/fs/cgroup/jobs", "cgroup:jobs"),
        ] {
            assert_eq!(typed.parse::<Target>().unwrap().to_string(), path);
        }
        for typed in ["", "-.slice", "a--b.slice", "backup.timer", "../x", "a b", "container:", "db*"] {
            assert!(typed.parse::<Target>().is_err(), "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_taken_names_one_folder_and_reads_back(typed in r"([a./@\\ \n-]{0,4}(\.slice|\.service)?/?){1,3}") {
            if let Ok(path) = typed.parse::<Target>() {
                prop_assert!(path.parts().iter().all(|part| !part.contains(['/', '\n', ' ']) && !part.starts_with('.')));
                prop_assert_eq!(path.to_string().parse::<Target>().unwrap(), path);
            }
        }
    }
}
