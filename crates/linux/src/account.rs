//! Who a user's commands run as.

use isobench_model::load::Account;

use crate::program;

/// By `id`, since a static binary cannot ask the machine's directories. `None` if there is no such user.
pub fn find(name: &str) -> Option<Account> {
    let ask = |flag| program::run("id", &[flag, "--", name]).ok();
    Some(Account {
        name: ask("-un")?.trim().to_owned(),
        uid: ask("-u")?.trim().parse().ok()?,
        gid: ask("-g")?.trim().parse().ok()?,
        groups: ask("-G")?.split_whitespace().map(|group| group.parse().ok()).collect::<Option<_>>()?,
    })
}
