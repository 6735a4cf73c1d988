//! Processes as people know them: by their unit, or by their name where a cgroup holds unrelated ones.

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Party {
    /// The unit's cgroup, without a slash in front.
    pub cgroup: String,
    /// The one program that this is, of those in a login session or the root cgroup.
    pub program: Option<String>,
}

fn is_unit(name: &str) -> bool {
    [".service", ".scope", ".mount", ".socket", ".swap"].iter().any(|end| name.ends_with(end))
}

impl Party {
    /// What lies within a unit is part of it, except for the units of a user's own systemd.
    pub fn of(cgroup: &str, program: &str) -> Self {
        let parts: Vec<&str> = cgroup.split('/').collect();
        let last = parts
            .iter()
            .position(|part| is_unit(part) && !part.starts_with("user@"))
            .unwrap_or(parts.len() - 1);
        let is_shared = ["session-", "vte-spawn-", "tmux-spawn-"]
            .iter()
            .any(|start| parts[last].starts_with(start))
            || ["", "cron.service", "crond.service", "ssh.service", "sshd.service"].contains(&parts[last]);
        Self { cgroup: parts[..=last].join("/"), program: is_shared.then(|| program.to_owned()) }
    }

    pub fn unit(&self) -> &str {
        self.cgroup.rsplit('/').next().filter(|last| is_unit(last)).unwrap_or(&self.cgroup)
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
            word.trim_start_matches("/sys/fs/cgroup").trim_matches('/'),
            word.trim_end_matches(".service").trim_end_matches('@'),
        );
        let is_part = |part: &str| {
            part == word
                || part.strip_prefix(stem).is_some_and(|rest| rest == ".service" || rest.starts_with('@'))
        };
        self.name() == word || self.cgroup.split('/').any(is_part) || (!path.is_empty() && self.lies_in(path))
    }

    /// The unit of the system's own systemd that `protect` can give settings to.
    pub fn system_unit(&self) -> Option<&str> {
        let unit =
            self.cgroup.split('/').find(|part| !part.ends_with(".slice")).filter(|part| is_unit(part))?;
        // A session ends with the login, so the settings go to its user's slice.
        let of_user =
            self.cgroup.split('/').find(|part| part.starts_with("user-") && part.ends_with(".slice"));
        Some(of_user.unwrap_or(unit))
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
                Some("user-7.slice"),
            ),
            ("lxc/200", "lxc/200", None),
            ("", "tar", None),
        ] {
            let party = Party::of(cgroup, "tar");
            assert_eq!((&*party.name(), party.system_unit()), (name, unit));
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
