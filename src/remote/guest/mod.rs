//! Running tailcost on other kernels: images, an initramfs whose init is tailcost itself, and QEMU.
//!
//! Distribution kernels have disks and file sharing as modules. An initramfs and a serial port are all that
//! every kernel has built in, and they need no root on the host.

pub mod init;
mod initramfs;
pub mod qemu;
mod wire;
