//! The containers that a command line of Docker, Podman or Compose starts.

use std::path::Path;

use isobench_names::{Name, flag_value};
use isobench_telemetry::pseudo_file::name_of;

/// `folder` is where the command runs. A container that gets a random name cannot be followed, and is left out.
pub(super) fn started_by(words: &[String], folder: &Path) -> Vec<Name> {
    let after =
        |verb: &str| words.iter().position(|word| word.ends_with(verb)).map(|index| &words[index + 1..]);
    let texts = if let Some(words) = after("compose") {
        let of_file = flag_value(words, &["-f", "--file"]).and_then(|file| Path::new(file).parent());
        let own = flag_value(words, &["--project-directory"]).map(Path::new).or(of_file);
        let mut of_folder = name_of(&folder.join(own.unwrap_or(folder))).to_lowercase();
        of_folder.retain(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        vec![format!("compose:{}", flag_value(words, &["-p", "--project-name"]).unwrap_or(&of_folder))]
    } else if let Some(words) = after("run") {
        Vec::from_iter(flag_value(words, &["--name"]).map(|name| format!("container:{name}")))
    } else {
        let names = after("start").into_iter().flatten().filter(|word| !word.starts_with('-'));
        names.map(|name| format!("container:{name}")).collect()
    };
    texts.iter().filter(|text| !text.contains('$')).filter_map(|text| Name::parse(text)?.ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_leads_to_its_containers_unless_their_names_are_not_known() {
        for (line, names) in [
            ("/usr/bin/podman run --rm --name db image", "container:db"),
            ("docker run --name=db image start", "container:db"),
            ("docker container start -a db cache", "container:db container:cache"),
            ("docker compose up", "compose:myshop"),
            ("docker compose -f compose.yml up", "compose:myshop"),
            ("docker-compose -f /opt/wiki/compose.yml up -d", "compose:wiki"),
            ("podman-compose -p blog up", "compose:blog"),
            ("podman run image", ""),
            ("docker run --name ${NAME} image", ""),
            ("/usr/bin/dockerd -H fd://", ""),
        ] {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            let found = started_by(&words, Path::new("/srv/My.Shop"));
            assert_eq!(found.iter().map(Name::as_str).collect::<Vec<_>>().join(" "), names, "{line}");
        }
    }
}
