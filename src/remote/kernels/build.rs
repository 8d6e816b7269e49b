//! Building the kernel that is checked out in a tree.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::kernel::child::{self, Running};
use crate::kernel::host;
use crate::model::Arch;
use crate::remote::settings::{self, Settings};
use crate::util::digest::digest;
use crate::util::files;
use crate::util::monitor::Monitor;

/// These options are added to `tinyconfig`. A kernel ignores those that it does not have.
const MINIMAL: &str = include_str!("minimal.config");
/// A file system may round the time of a change down by this much.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(1);

pub struct Builder {
    settings: &'static Settings,
    /// A whole configuration, in place of the minimal one.
    config: Option<String>,
    /// A shell command, in place of `make`.
    command: Option<String>,
}

impl Builder {
    pub fn new(arch: Arch, config: Option<&Path>, command: Option<String>) -> Result<Builder> {
        let builder =
            Builder { settings: settings::of(arch)?, config: config.map(files::read_text).transpose()?, command };
        if builder.command.is_none() {
            builder.check_tools()?;
        }
        Ok(builder)
    }

    fn check_tools(&self) -> Result<()> {
        let compiler_package = if self.settings.arch == Arch::host() {
            "build-essential".to_owned()
        } else {
            format!("gcc-{}", self.cross_compile().trim_end_matches('-').replace('_', "-"))
        };
        for tool in ["make", &self.compiler(), "flex", "bison", "bc"] {
            ensure!(
                host::find_program(tool).is_some(),
                "building kernels needs {tool}. On Debian or Ubuntu:\n    \
                 sudo apt install {compiler_package} make flex bison bc libelf-dev libssl-dev"
            );
        }
        Ok(())
    }

    fn cross_compile(&self) -> &str {
        if self.settings.arch == Arch::host() { "" } else { self.settings.cross_compile }
    }

    fn compiler(&self) -> String {
        format!("{}gcc", self.cross_compile())
    }

    /// The user's configuration, or else the options that are added to `tinyconfig`.
    fn config_text(&self) -> String {
        match &self.config {
            Some(config) => config.clone(),
            None => format!("{MINIMAL}{}", self.settings.config),
        }
    }

    /// A digest of how it builds. An image of a commit is reused while this is unchanged.
    pub fn digest(&self) -> String {
        digest([
            self.settings.make_arch,
            self.config.as_deref().unwrap_or(MINIMAL),
            self.command.as_deref().unwrap_or_default(),
        ])
    }

    /// Builds into `output`, which keeps what the last build made. It gives the image, or none if the build failed.
    pub fn build(&self, tree: &Path, output: &Path, log: &Path, monitor: &dyn Monitor) -> Result<Option<PathBuf>> {
        files::make_folder(output)?;
        let output = output.canonicalize()?;
        let log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        let build = Build { builder: self, tree, output, log, monitor };
        match &self.command {
            Some(command) => build.by_shell(command),
            None => build.by_make(),
        }
    }
}

/// One build of one tree.
struct Build<'a> {
    builder: &'a Builder,
    tree: &'a Path,
    output: PathBuf,
    log: File,
    monitor: &'a dyn Monitor,
}

/// Removes the last commit's image, if there is one, so that it cannot pass for this commit's.
fn remove_stale(image: &Path) {
    let _ = std::fs::remove_file(image);
}

fn changed_since(path: &Path, time: SystemTime) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified + TIMESTAMP_RESOLUTION >= time)
}

impl Build<'_> {
    /// Runs a command in the tree, and says whether it succeeded.
    fn run(&self, mut command: Command) -> Result<bool> {
        writeln!(&self.log, "+ {command:?}")?;
        command.current_dir(self.tree);
        command.env("ARCH", self.builder.settings.make_arch).env("CROSS_COMPILE", self.builder.cross_compile());
        command.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        let status = Running::spawn(&mut command)?.wait()?;
        self.monitor.check_cancelled()?;
        Ok(status.success())
    }

    fn by_shell(&self, script: &str) -> Result<Option<PathBuf>> {
        let image = self.output.join("kernel");
        remove_stale(&image);
        let config = self.output.join("given.config");
        files::write(&config, self.builder.config_text().as_bytes())?;

        let started = SystemTime::now();
        let mut shell = child::command("sh");
        shell.args(["-c", script]).env("TAILCOST_IMAGE", &image).env("TAILCOST_CONFIG", config);
        if !self.run(shell)? {
            return Ok(None);
        }
        if image.exists() {
            return Ok(Some(image));
        }
        // The tree may be the user's own, so an old image in it is told by its time and not removed.
        let image_in_tree = self.tree.join(self.builder.settings.image);
        Ok(if changed_since(&image_in_tree, started) { Some(image_in_tree) } else { None })
    }

    fn make(&self, target: &str) -> Result<bool> {
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        let mut make = child::command("make");
        make.arg(format!("O={}", self.output.display())).arg(format!("-j{jobs}")).arg(target);
        if host::find_program("ccache").is_some() {
            make.arg(format!("CC=ccache {}", self.builder.compiler()));
        }
        self.run(make)
    }

    fn by_make(&self) -> Result<Option<PathBuf>> {
        let image = self.output.join(self.builder.settings.image);
        remove_stale(&image);
        let config_path = self.output.join(".config");
        let mut config = Vec::new();
        if self.builder.config.is_none() {
            if !self.make("tinyconfig")? {
                return Ok(None);
            }
            config = files::read(&config_path)?;
        }
        config.extend(self.builder.config_text().into_bytes());
        files::write(&config_path, &config)?;
        let built = self.make("olddefconfig")? && self.make(&files::name_of(&image))?;
        Ok(if built { Some(image) } else { None })
    }
}
