//! Telling from its console why a guest gave no reply.

use std::time::Duration;

use super::wire;
use crate::util::text::last_lines;

/// QEMU prints this, pauses the guest, and waits.
pub const KVM_FAILURE: &str = "KVM internal error";

fn panic_reason(console: &str) -> Option<&str> {
    let (_, rest) = console.split_once("Kernel panic - not syncing:")?;
    Some(rest.lines().next().unwrap_or_default().trim())
}

pub fn diagnose(console: &str, qemu_ended: bool, timeout: Duration) -> String {
    if console.contains(KVM_FAILURE) {
        "KVM cannot run this guest; use --clock instructions".to_owned()
    } else if console.contains("Unable to mount root fs") || console.contains("No working init") {
        "the kernel did not run the initramfs; it needs CONFIG_BLK_DEV_INITRD and CONFIG_BINFMT_ELF".to_owned()
    } else if let Some(reason) = panic_reason(console) {
        format!("the kernel panicked: {reason}")
    } else if !qemu_ended && console.contains(wire::STARTED) {
        format!("the command did not finish within {} s; raise --timeout", timeout.as_secs())
    } else if !qemu_ended {
        format!("the kernel hung: it did not reach init within {} s (--timeout)", timeout.as_secs())
    } else if console.contains("qemu-system") {
        format!("QEMU failed: {}", last_lines(console, 1))
    } else {
        "the guest stopped without a reply; the kernel needs a serial console built in".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_quoted_and_a_slow_command_is_no_hung_kernel() {
        let timeout = Duration::from_secs(9);
        let panic = "[ 1.0] Kernel panic - not syncing: Fatal exception\r\n[ 1.1] Kernel Offset: disabled\r\n";
        assert_eq!(diagnose(panic, true, timeout), "the kernel panicked: Fatal exception");
        assert_eq!(diagnose(wire::STARTED, false, timeout), "the command did not finish within 9 s; raise --timeout");
        assert!(diagnose("", false, timeout).starts_with("the kernel hung"));
    }
}
