//! Processes as people know them: by their unit or container, or by their name where a cgroup holds unrelated ones.

use isobench_names::{NICE_SCOPE, Name, Names, boundary, ends_in, user_of};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Party {
    /// The unit's cgroup, without a slash in front.
    pub cgroup: String,
    /// The one program that this is, of those in a login session or the root cgroup.
    pub program: Option<String>,
    /// The names of the container, guest, pod or user's unit that this is.
    pub labels: Vec<String>,
}

fn is_unit(name: &str) -> bool {
    [".service", ".scope", ".mount", ".socket", ".swap"].iter().any(|end| name.ends_with(end))
}

impl Party {
    /// What lies within a unit is part of it, except for the units of a user's own systemd.
    pub fn of(cgroup: &str, program: &str) -> Self {
        if let Some(whole) = boundary(cgroup) {
            return Self { cgroup: whole.to_owned(), ..Self::default() };
        }
        let parts: Vec<&str> = cgroup.split('/').collect();
        let last = parts
            .iter()
            .position(|part| is_unit(part) && !part.starts_with("user@"))
            .unwrap_or(parts.len() - 1);
        let is_shared = ["session-", "vte-spawn-", "tmux-spawn-", NICE_SCOPE]
            .iter()
            .any(|start| parts[last].starts_with(start))
            || ["", "cron.service", "crond.service", "ssh.service", "sshd.service"].contains(&parts[last]);
        Self {
            cgroup: parts[..=last].join("/"),
            program: is_shared.then(|| program.to_owned()),
            labels: Vec::new(),
        }
    }

    pub(crate) fn named(self, names: &Names) -> Self {
        Self {
            labels: names.owner(&self.cgroup).map(|owner| owner.labels.clone()).unwrap_or_default(),
            ..self
        }
    }

    /// A user's own unit is shown by its plain name.
    pub(crate) fn label(&self) -> Option<&str> {
        boundary(&self.cgroup).and(self.labels.first()).map(String::as_str)
    }

    pub fn unit(&self) -> &str {
        let unit = self.cgroup.rsplit('/').next().filter(|last| is_unit(last));
        self.label().or(unit).unwrap_or(&self.cgroup)
    }

    pub fn name(&self) -> String {
        match (&self.program, self.unit()) {
            (Some(program), "") => program.clone(),
            (Some(program), unit) => format!("{program} in {unit}"),
            (None, unit) => unit.to_owned(),
        }
    }

    pub fn lies_in(&self, cgroup: &str) -> bool {
        self.cgroup.strip_prefix(cgroup).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether a user's word is this party's unit, its template, a slice above it, or its cgroup.
    pub fn is_called(&self, word: &str) -> bool {
        let (path, stem) = (
            word.trim_start_matches("cgroup:").trim_start_matches("/sys/fs/cgroup").trim_matches('/'),
            word.trim_end_matches(".service").trim_end_matches('@'),
        );
        let is_part = |part: &str| {
            part == word
                || part.strip_prefix(stem).is_some_and(|rest| rest == ".service" || rest.starts_with('@'))
        };
        let typed = Name::parse(word).and_then(Result::ok);
        let is_label =
            |label: &String| ends_in(label, word) || typed.as_ref().is_some_and(|name| name.fits(label));
        self.labels.iter().any(is_label)
            || self.name() == word
            || self.cgroup.split('/').any(is_part)
            || (!path.is_empty() && self.lies_in(path))
    }

    /// The name by which `protect` can give it lasting settings. The root cgroup has none.
    pub fn target(&self) -> Option<String> {
        if let Some(name) = self.label().and_then(|label| Name::parse(label)?.ok()) {
            return Some(name.to_string());
        } else if let Some(uid) = user_of(&self.cgroup).filter(|_| self.cgroup.ends_with(".service")) {
            return Some(format!("user:{uid}/{}", self.unit()));
        }
        let unit = self.cgroup.split('/').find(|part| !part.ends_with(".slice")).filter(|part| is_unit(part));
        // A session ends with the login, so the settings go to its user's slice.
        let of_user =
            self.cgroup.split('/').find(|part| part.starts_with("user-") && part.ends_with(".slice"));
        let by_path = || (!self.cgroup.is_empty()).then(|| format!("cgroup:{}", self.cgroup));
        of_user.or(unit).map(str::to_owned).or_else(by_path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_known_by_its_unit_or_else_by_its_name() {
        for (cgroup, name, unit) in [
            ("system.slice/db.service/workers", "db.service", Some("db.service")),
            ("system.slice/cron.service", "tar in cron.service", Some("cron.service")),
            ("user.slice/user-7.slice/session-3.scope", "tar in session-3.scope", Some("user-7.slice")),
            (
                "user.slice/user-7.slice/user@7.service/app.slice/mail.service",
                "mail.service",
                Some("user:7/mail.service"),
            ),
            ("lxc/200/ns/init.scope", "lxc/200", Some("cgroup:lxc/200")),
            ("", "tar", None),
        ] {
            let party = Party::of(cgroup, "tar");
            assert_eq!((&*party.name(), party.target().as_deref()), (name, unit));
        }
        let instance = Party::of("system.slice/system-pg.slice/pg@17-main.service", "postgres");
        assert!(
            ["pg", "pg.service", "pg@17-main", "system.slice", "/sys/fs/cgroup/system.slice/"]
                .iter()
                .all(|word| instance.is_called(word))
        );
        assert!(!["p", "pg@17", "", "/"].iter().any(|word| instance.is_called(word)));
    }
}
