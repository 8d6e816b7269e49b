//! Building the kernel that is checked out in a tree.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cli::console;
use crate::kernel::child::{self, Running};
use crate::kernel::host;
use crate::model::Arch;
use crate::remote::settings::{self, Settings};
use crate::util::digest::digest;
use crate::util::files;

/// Added to `tinyconfig`. A kernel ignores the options that it does not have.
const MINIMAL: &str = include_str!("minimal.config");

pub struct Builder {
    settings: &'static Settings,
    /// A whole configuration, in place of the minimal one.
    config: Option<Vec<u8>>,
    /// A shell command, in place of `make`.
    command: Option<String>,
}

impl Builder {
    pub fn new(arch: Arch, config: Option<&Path>, command: Option<String>) -> Result<Builder> {
        let builder = Builder {
            settings: settings::of(arch)?,
            config: config.map(files::read_text).transpose()?.map(String::into_bytes),
            command,
        };
        for tool in
            ["make", &builder.compiler(), "flex", "bison", "bc"].into_iter().filter(|_| builder.command.is_none())
        {
            let compiler = if arch == Arch::host() {
                "build-essential".to_owned()
            } else {
                format!("gcc-{}", builder.prefix().trim_end_matches('-').replace('_', "-"))
            };
            ensure!(
                host::find_program(tool).is_some(),
                "building kernels needs {tool}. On Debian or Ubuntu:\n    sudo apt install {compiler} make flex bison bc libelf-dev libssl-dev"
            );
        }
        Ok(builder)
    }

    fn prefix(&self) -> &str {
        if self.settings.arch == Arch::host() { "" } else { self.settings.cross_compile }
    }

    fn compiler(&self) -> String {
        format!("{}gcc", self.prefix())
    }

    pub fn digest(&self) -> String {
        digest([
            self.settings.make_arch.as_bytes(),
            self.config.as_deref().unwrap_or(MINIMAL.as_bytes()),
            self.command.as_deref().unwrap_or_default().as_bytes(),
        ])
    }

    /// Builds into `output`, which keeps what the last build made. Gives the image; none if the build failed.
    pub fn build(&self, tree: &Path, output: &Path, log: &Path) -> Result<Option<PathBuf>> {
        files::make_folder(output)?;
        let (output, mut log) =
            (output.canonicalize()?, File::create(log).with_context(|| format!("cannot write {}", log.display()))?);
        let (image, config) = (output.join("kernel"), output.join(".config"));
        let [built_here, built_in_tree] = [&output, tree].map(|folder| folder.join(self.settings.image));
        // An image of the last commit must not pass for this one's.
        let _ = [&image, &built_here].map(std::fs::remove_file);
        let started = std::time::SystemTime::now();
        let mut run = |command: &mut Command| -> Result<bool> {
            writeln!(log, "+ {command:?}")?;
            command.current_dir(tree).env("ARCH", self.settings.make_arch).env("CROSS_COMPILE", self.prefix());
            let status =
                Running::spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?))?
                    .wait()?;
            ensure!(!console::interrupted(), "interrupted");
            Ok(status.success())
        };
        let fragment = self.config.clone().unwrap_or(format!("{MINIMAL}{}", self.settings.config).into_bytes());
        if let Some(command) = &self.command {
            files::write(&output.join("given.config"), &fragment)?;
            let mut shell = child::command("sh");
            let built = run(shell
                .args(["-c", command])
                .env("TAILCOST_IMAGE", &image)
                .env("TAILCOST_CONFIG", output.join("given.config")))?;
            let fresh = |path: &PathBuf| {
                path.metadata()
                    .and_then(|file| file.modified())
                    .is_ok_and(|time| time + std::time::Duration::from_secs(1) >= started)
            };
            return Ok(Some(image)
                .filter(|image| image.exists())
                .or(Some(built_in_tree).filter(fresh))
                .filter(|_| built));
        }
        let make = |target: &str| {
            let mut make = child::command("make");
            let jobs = std::thread::available_parallelism().map_or(1, usize::from);
            make.arg(format!("O={}", output.display())).arg(format!("-j{jobs}")).arg(target);
            make.args(host::find_program("ccache").map(|_| format!("CC=ccache {}", self.compiler())));
            make
        };
        if self.config.is_none() && !run(&mut make("tinyconfig"))? {
            return Ok(None);
        }
        let base = if self.config.is_none() { files::read(&config)? } else { Vec::new() };
        files::write(&config, &[base, fragment].concat())?;
        Ok((run(&mut make("olddefconfig"))? && run(&mut make(&files::name_of(&built_here)))?).then_some(built_here))
    }
}
