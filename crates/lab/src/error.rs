//! What can go wrong on the host's side of the lab.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum LabError {
    #[error("the lab needs an x86_64 host, and this one is {0}")]
    Architecture(&'static str),
    #[error("cannot build the lab guest: {0}")]
    Config(String),
    #[error("unknown accelerator {0:?}: use auto, tcg or kvm")]
    UnknownAccel(String),
    #[error("the lab has nowhere to keep its kernel and disk: set HOME or XDG_CACHE_HOME")]
    NoCacheDir,
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("{} is not {expected}", path.display())]
    Malformed { path: PathBuf, expected: &'static str },
    #[error("the kernel {} is cut short; fetch or copy it again", .0.display())]
    CutKernel(PathBuf),
    #[error("{program} was not found: {remedy}")]
    MissingTool { program: &'static str, remedy: &'static str },
    #[error("{program} failed: {output}")]
    ToolFailed { program: &'static str, output: String },
    #[error(
        "no kernel for the lab: {0}; --lab-kernel takes a vmlinuz, a .deb, an unpacked package or a series"
    )]
    NoKernel(String),
    #[error("the kernel modules in {} lack {module}: choose another kernel with --lab-kernel", dir.display())]
    MissingModule { module: String, dir: PathBuf },
    #[error("a line for the lab guest must not contain a line break")]
    LineBreak,
    /// The guest stopped or fell silent. `console` holds its last lines.
    #[error("the lab guest {what}{}", quote(console))]
    Guest { what: String, console: Vec<String> },
}

impl LabError {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.to_owned(), cause }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}

fn quote(console: &[String]) -> String {
    match console {
        [] => "; its console is empty".to_owned(),
        lines => format!("; its console ends with:\n  | {}", lines.join("\n  | ")),
    }
}
