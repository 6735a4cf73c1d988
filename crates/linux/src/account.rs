//! Who a user's commands run as.

use isobench_model::load::Account;

use crate::program;

/// Looks a user up with `id`, since a static binary cannot ask the machine's directories. An unknown user is `None`.
pub fn find(name: &str) -> Option<Account> {
    let ask = |flag| program::run("id", &[flag, "--", name]).ok();
    Some(Account {
        name: ask("-un")?.trim().to_owned(),
        uid: ask("-u")?.trim().parse().ok()?,
        gid: ask("-g")?.trim().parse().ok()?,
        groups: ask("-G")?.split_whitespace().map(|group| group.parse().ok()).collect::<Option<_>>()?,
    })
}
