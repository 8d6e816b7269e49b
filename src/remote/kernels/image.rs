//! Telling what a kernel file is, and unwrapping it for QEMU.

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};

use crate::model::Arch;
use crate::remote::settings;
use crate::util::compression::decompress;

/// The bytes that a format has at a fixed offset.
struct Magic {
    offset: usize,
    bytes: &'static [u8],
}

impl Magic {
    fn is_in(&self, file: &[u8]) -> bool {
        file.get(self.offset..).is_some_and(|rest| rest.starts_with(self.bytes))
    }
}

const EFI_PROGRAM: Magic = Magic { offset: 0, bytes: b"MZ" };
/// A zboot image is an EFI program that carries the compressed kernel. Linux builds them since 6.1 (a050910972bb).
const ZBOOT: Magic = Magic { offset: 4, bytes: b"zimg" };
const BZIMAGE: Magic = Magic { offset: 0x202, bytes: b"HdrS" };
const ARM64_IMAGE: Magic = Magic { offset: 0x38, bytes: b"ARM\x64" };
const RISCV_IMAGE: Magic = Magic { offset: 0x38, bytes: b"RSC\x05" };
const ELF: Magic = Magic { offset: 0, bytes: b"\x7fELF" };

pub struct Image {
    pub arch: Arch,
    pub bytes: Vec<u8>,
}

/// Reads a little-endian field of 32 bits. One that lies past the end reads as zero.
fn field(bytes: &[u8], offset: usize) -> usize {
    match bytes.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(field) => u32::from_le_bytes(*field) as usize,
        None => 0,
    }
}

impl Image {
    pub fn parse(bytes: Vec<u8>) -> Result<Image> {
        let mut bytes = decompress(bytes)?;
        if EFI_PROGRAM.is_in(&bytes) && ZBOOT.is_in(&bytes) {
            bytes = zboot_payload(&bytes)?;
        }
        let arch = if BZIMAGE.is_in(&bytes) {
            check_bzimage(&bytes)?;
            Arch::X86_64
        } else if ARM64_IMAGE.is_in(&bytes) {
            Arch::Arm64
        } else if RISCV_IMAGE.is_in(&bytes) {
            Arch::Riscv64
        } else if ELF.is_in(&bytes) {
            vmlinux_arch(&bytes)?
        } else {
            bail!("it is no kernel: expected a bzImage, an Image, a vmlinux, a build tree or a .deb");
        };
        Ok(Image { arch, bytes })
    }

    /// The `vmlinux` in a bzImage, if it is compressed in a way that we read and QEMU can boot it by itself.
    pub fn inner_vmlinux(&self) -> Option<Vec<u8>> {
        const PAYLOAD_OFFSET: usize = 0x248;
        const PAYLOAD_LENGTH: usize = 0x24c;
        let bytes = BZIMAGE.is_in(&self.bytes).then_some(&self.bytes)?;
        let payload =
            bytes.get(setup_bytes(bytes) + field(bytes, PAYLOAD_OFFSET)..)?.get(..field(bytes, PAYLOAD_LENGTH))?;
        decompress(payload.to_vec()).ok().filter(|vmlinux| vmlinux_arch(vmlinux).is_ok())
    }
}

/// The length of a bzImage's boot sector and setup code.
fn setup_bytes(bytes: &[u8]) -> usize {
    const SETUP_SECTS: usize = 0x1f1;
    const SECTOR_BYTES: usize = 512;
    (1 + usize::from(bytes[SETUP_SECTS])) * SECTOR_BYTES
}

fn zboot_payload(bytes: &[u8]) -> Result<Vec<u8>> {
    const PAYLOAD_OFFSET: usize = 8;
    const PAYLOAD_SIZE: usize = 12;
    let start = field(bytes, PAYLOAD_OFFSET);
    let payload = bytes.get(start..start + field(bytes, PAYLOAD_SIZE)).context("the EFI image is cut off")?;
    decompress(payload.to_vec())
}

/// Checks that a bzImage is for x86-64, and whole. The fields are named as in the kernel's x86 boot protocol.
fn check_bzimage(bytes: &[u8]) -> Result<()> {
    const SYSSIZE: usize = 0x1f4;
    const XLOADFLAGS: usize = 0x236;
    const XLF_KERNEL_64: usize = 1;
    const PARAGRAPH_BYTES: usize = 16;
    ensure!(field(bytes, XLOADFLAGS) & XLF_KERNEL_64 != 0, "it is a 32-bit x86 kernel; only 64-bit ones are supported");
    // The size of the rest is rounded up to a whole paragraph.
    let length = setup_bytes(bytes) + field(bytes, SYSSIZE).saturating_sub(1) * PARAGRAPH_BYTES;
    ensure!(bytes.len() >= length, "the image is cut off: it has {} of {length} bytes", bytes.len());
    Ok(())
}

/// The architecture of a `vmlinux` that QEMU can boot. QEMU enters one at the address in its PVH note.
fn vmlinux_arch(bytes: &[u8]) -> Result<Arch> {
    const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;
    let elf =
        ElfFile64::<object::Endianness>::parse(bytes).context("it is no kernel: it is not a whole 64-bit ELF file")?;
    let endian = elf.endian();
    let mut is_kernel = false;
    let mut has_pvh_entry = false;
    for header in elf.elf_program_headers() {
        let Ok(Some(mut notes)) = header.notes(endian, bytes) else { continue };
        while let Ok(Some(note)) = notes.next() {
            is_kernel |= note.name() == b"Linux" || note.name() == b"Xen";
            has_pvh_entry |= note.name() == b"Xen" && note.n_type(endian).0 == XEN_ELFNOTE_PHYS32_ENTRY;
        }
    }
    ensure!(is_kernel, "it is no kernel: it is some other ELF file");
    let arch = Arch::of_machine(elf.elf_header().e_machine(endian).0);
    ensure!(
        arch == Arch::X86_64 && has_pvh_entry,
        "QEMU boots a vmlinux only on x86-64 with CONFIG_PVH; give {} of its build tree",
        settings::of(arch)?.image
    );
    Ok(arch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_arm64_image_is_found_plain_compressed_and_efi_wrapped() {
        let plain = [&[0; 0x38][..], b"ARM\x64", &[7; 100]].concat();
        let gzip = crate::util::files::gzipped(&plain);
        let wrapped =
            [b"MZ\0\0zimg", &64u32.to_le_bytes()[..], &(gzip.len() as u32).to_le_bytes(), &[0; 48], &gzip].concat();
        for bytes in [plain.clone(), gzip, wrapped] {
            let image = Image::parse(bytes).unwrap();
            assert!(image.arch == Arch::Arm64 && image.bytes == plain);
        }
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn a_magic_number_and_noise_is_no_kernel(magic in 0..4usize, noise in prop::collection::vec(any::<u8>(), 0..600)) {
            let magic = [&b"MZ\0\0zimg"[..], b"\x7fELF\x02\x01\x01", b"\x1f\x8b", b"\x28\xb5\x2f\xfd"][magic];
            prop_assert!(Image::parse([magic, &noise].concat()).is_err());
        }
    }
}
