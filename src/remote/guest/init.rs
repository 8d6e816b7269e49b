//! tailcost as a guest's first process.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sys::reboot::{RebootMode, reboot};

use super::wire::{self, Orders, Reply};
use crate::kernel::host::CLOCK_VARIABLE;

/// The kernel passes this from its command line to init's environment. A container's first process lacks it.
pub(super) const MARKER: &str = "TAILCOST_INIT";

pub fn is_init() -> bool {
    std::process::id() == 1 && std::env::var_os(MARKER).is_some()
}

pub fn run() -> ! {
    let failed =
        |error: anyhow::Error| vec![Reply { status: Some(2), stdout: String::new(), stderr: format!("{error:#}") }];
    let _ = writeln!(std::io::stdout(), "{}", wire::STARTED);
    let replies = obey().unwrap_or_else(failed);
    // Should any of this fail, the host says that no reply came. Kernel messages would land in the middle of it.
    let _ = std::fs::write("/proc/sys/kernel/printk", "1");
    let _ = wire::encode(&replies).map(|text| std::io::stdout().write_all(text.as_bytes()));
    let _ = nix::sys::termios::tcdrain(std::io::stdout());
    let _ = reboot(RebootMode::RB_AUTOBOOT);
    std::process::exit(0)
}

fn obey() -> Result<Vec<Reply>> {
    let orders: Orders = serde_json::from_slice(&std::fs::read(wire::ORDERS_PATH)?)?;
    let mount = |kind: &str, at: &str| mount(Some(kind), at, Some(kind), MsFlags::empty(), None::<&str>);
    mount("proc", "/proc").context("the kernel has no procfs; build it with CONFIG_PROC_FS")?;
    // Without sysfs, facts about the machine are left unknown.
    let _ = mount("sysfs", "/sys");
    for path in &orders.modules {
        let loaded = nix::kmod::init_module(&std::fs::read(path)?, c"");
        loaded
            .with_context(|| format!("the kernel refused the module {}", crate::util::files::name_of(path.as_ref())))?;
    }
    let run = |arguments: &Vec<String>| {
        let mut command = Command::new("/init");
        command
            .args(arguments)
            .current_dir(wire::WORK_FOLDER)
            .env("PATH", "/bin")
            .env(CLOCK_VARIABLE, orders.clock.to_string());
        let output = command.output().context("cannot start the command")?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Reply { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) })
    };
    orders.commands.iter().map(run).collect()
}
