//! One boot of one kernel.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use strum::IntoStaticStr;

use super::init;
use super::initramfs::Initramfs;
use super::wire::{self, Orders, Reply};
use crate::cli::console;
use crate::kernel::child::{self, Running};
use crate::kernel::{cpu, host};
use crate::model::{Arch, Clock};
use crate::remote::bundle::{Binary, Bundle};
use crate::remote::job::Job;
use crate::remote::kernels::archive;
use crate::remote::kernels::debian::Archive;
use crate::remote::kernels::source::Kernel;
use crate::remote::settings::{self, Settings};
use crate::results::ResultFile;
use crate::util::digest::digest;
use crate::util::files;
use crate::util::text::last_lines;

/// A kernel that prints without end is stopped here.
const CONSOLE_LIMIT: u64 = 64 << 20;
const KVM_FAILURE: &str = "KVM internal error";

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ClockChoice {
    /// Hardware if KVM can run the guest, and instructions if not
    Auto,
    /// Real time, under KVM
    Hardware,
    /// Exact counts, under emulation
    Instructions,
}

/// How guests are made, whatever their kernel.
pub struct Options {
    pub arch: Option<Arch>,
    pub clock: ClockChoice,
    pub debian: Archive,
    pub binaries: Vec<Binary>,
    /// Programs and modules to carry in besides those that the jobs need.
    pub helpers: Vec<PathBuf>,
    pub modules: Vec<PathBuf>,
    pub timeout: Duration,
}

impl Options {
    /// Emulated time means nothing, so real time is refused without KVM.
    pub fn clock_for(&self, arch: Arch) -> Result<Clock> {
        let native = arch == Arch::host() && host::has_kvm();
        match self.clock {
            ClockChoice::Hardware if !native => {
                bail!(
                    "--clock hardware needs KVM for {arch}, and emulated time is no cost; use --clock instructions, or get access to /dev/kvm"
                )
            }
            ClockChoice::Hardware | ClockChoice::Auto if native => Ok(Clock::Hardware),
            _ => Ok(Clock::Instructions),
        }
    }
}

/// A kernel with its initramfs, ready to boot any number of times. The files have no names, so none is left over.
pub struct Guest {
    settings: &'static Settings,
    pub clock: Clock,
    kernel: File,
    initramfs: File,
    megabytes: u64,
    timeout: Duration,
    /// Of all that is booted.
    pub digest: String,
}

impl Guest {
    pub fn prepare(kernel: &str, jobs: &[Job], options: &Options) -> Result<Guest> {
        let wanted: Vec<&str> = jobs.iter().flat_map(|job| job.modules).copied().collect();
        let Kernel { image, mut modules } = Kernel::find(kernel, options.arch, &options.debian, &wanted)?;
        let (settings, clock) = (settings::of(image.arch)?, options.clock_for(image.arch)?);
        settings.qemu.find()?;
        let tool = Bundle::tailcost(image.arch, &options.binaries)?;
        let mut digests = vec![digest([&image.bytes]), tool.digest(), clock.to_string()];

        let initramfs = tempfile::tempfile().context("cannot make a temporary file; check TMPDIR")?;
        let mut archive = Initramfs::new(BufWriter::new(&initramfs))?;
        archive.program("init", &tool)?;
        let mut helpers = options.helpers.clone();
        for helper in jobs.iter().flat_map(|job| &job.helpers) {
            if !helpers.iter().any(|path| files::name_of(path) == helper.name) {
                helpers.push(helper.find()?);
            }
        }
        for path in helpers {
            let bundle = Bundle::of(&path, image.arch)
                .context("a helper cannot travel; give a static one for the guest with --helper PATH")?;
            archive.program(&format!("bin/{}", files::name_of(&path)), &bundle)?;
            digests.push(bundle.digest());
        }
        for path in &options.modules {
            modules.push((files::name_of(path), archive::decompress(files::read(path)?)?));
        }
        let mut orders =
            Orders { clock, modules: Vec::new(), commands: jobs.iter().map(|job| job.arguments.clone()).collect() };
        for (name, bytes) in &modules {
            orders.modules.push(format!("modules/{name}"));
            archive.file(&format!("modules/{name}"), bytes)?;
            digests.push(digest([bytes]));
        }
        for job in jobs {
            job.files
                .iter()
                .try_for_each(|(path, bytes)| archive.file(&format!("{}/{path}", wire::WORK_FOLDER), bytes))?;
            digests.push(job.digest());
        }
        archive.file(wire::ORDERS_PATH, &serde_json::to_vec(&orders)?)?;
        archive.finish()?;

        // Users' objects can have large maps, and are loaded three times. QEMU takes only what the guest touches.
        let room = if jobs.iter().any(|job| !job.files.is_empty()) { 3072 } else { 512 };
        // The archive is in memory twice while the kernel unpacks it.
        let megabytes = room + 3 * (initramfs.metadata()?.len() >> 20);
        let mut kernel = tempfile::tempfile()?;
        kernel.write_all(&image.bytes)?;
        Ok(Guest { settings, clock, kernel, initramfs, megabytes, timeout: options.timeout, digest: digest(digests) })
    }

    pub fn arch(&self) -> Arch {
        self.settings.arch
    }

    /// The two clocks differ in these arguments, and in nothing else.
    fn clock_arguments(&self) -> Vec<&'static str> {
        match self.clock {
            Clock::Hardware => vec!["-accel", "kvm", "-cpu", "host"],
            _ => vec!["-accel", "tcg", "-icount", "shift=0,sleep=off", "-cpu", self.settings.cpu],
        }
    }

    fn start(&self, cmdline: &str, log: &Path) -> Result<Running> {
        let Settings { console, counting_cmdline, machine, qemu, .. } = self.settings;
        let counting = if self.clock == Clock::Instructions { counting_cmdline } else { "" };
        let cmdline = format!(
            "console={console} panic=-1 oops=panic cryptomgr.notests {counting} LD_LIBRARY_PATH=/lib {}=1 {cmdline}",
            init::MARKER
        );
        let log = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        let mut command = qemu.command()?;
        command.args([
            "-nodefaults",
            "-no-reboot",
            "-display",
            "none",
            "-serial",
            "stdio",
            "-smp",
            "1",
            "-machine",
            machine,
        ]);
        command.args(self.clock_arguments()).args(["-m", &self.megabytes.to_string(), "-append", &cmdline]);
        command.args([
            "-kernel",
            &child::path_of(self.kernel.as_fd()),
            "-initrd",
            &child::path_of(self.initramfs.as_fd()),
        ]);
        if self.clock == Clock::Hardware {
            let cpus = cpu::allowed()?;
            child::pin(&mut command, &cpus[cpus.len() - 1..])?;
        }
        Running::spawn(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log)).context("cannot start QEMU")
    }

    /// Boots, runs the jobs, and gives their replies. The console goes to `log`.
    pub fn boot(&self, cmdline: &str, log: &Path) -> Result<Vec<Reply>> {
        let started = Instant::now();
        let mut qemu = self.start(cmdline, log)?;
        let mut length = 0;
        let mut console = String::new();
        loop {
            std::thread::sleep(Duration::from_millis(20));
            let ended = qemu.try_wait()?.is_some();
            ensure!(!console::interrupted(), "interrupted");
            if std::mem::replace(&mut length, log.metadata()?.len()) != length {
                console = String::from_utf8_lossy(&std::fs::read(log)?).into_owned();
            }
            if console.contains(wire::END) {
                return wire::decode(&console);
            }
            // After an error of KVM's, QEMU pauses the guest and waits.
            if ended || console.contains(KVM_FAILURE) || started.elapsed() > self.timeout || length > CONSOLE_LIMIT {
                return Err(anyhow!(
                    "{}; its console is in {}",
                    diagnose(&console, ended, self.timeout),
                    log.display()
                ));
            }
        }
    }

    /// Boots for a single benchmark, and gives its result.
    pub fn measure(&self, cmdline: &str, log: &Path) -> Result<ResultFile> {
        let reply = self.boot(cmdline, log)?.pop().context("the guest ran nothing")?;
        // 1 and 3 are verdicts, which come with a result.
        if !matches!(reply.status, Some(0 | 1 | 3)) {
            let cause = if reply.stderr.is_empty() {
                "the command was killed"
            } else {
                reply.stderr.trim().trim_start_matches("error: ")
            };
            bail!("in the guest: {cause}; its console is in {}", log.display());
        }
        ResultFile::parse(&reply.stdout)?.pop().context("the guest sent no result")
    }
}

fn diagnose(console: &str, ended: bool, timeout: Duration) -> String {
    let after = |mark: &str| console.lines().find_map(|line| Some(line.split_once(mark)?.1.trim()));
    if console.contains(KVM_FAILURE) {
        "KVM cannot run this guest; use --clock instructions".to_owned()
    } else if console.contains("Unable to mount root fs") || console.contains("No working init") {
        "the kernel did not run the initramfs; it needs CONFIG_BLK_DEV_INITRD and CONFIG_BINFMT_ELF".to_owned()
    } else if let Some(reason) = after("Kernel panic - not syncing:") {
        format!("the kernel panicked: {reason}")
    } else if !ended && console.contains(wire::STARTED) {
        format!("the command did not finish within {} s; raise --timeout", timeout.as_secs())
    } else if !ended {
        format!("the kernel hung: it did not reach init within {} s (--timeout)", timeout.as_secs())
    } else if console.contains("qemu-system") {
        format!("QEMU failed: {}", last_lines(console, 1))
    } else {
        "the guest stopped without a reply; the kernel needs a serial console built in".to_owned()
    }
}
