//! Telling what a kernel file is, and unwrapping it for QEMU.

use anyhow::{Context, Result, bail, ensure};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};

use super::archive;
use crate::model::Arch;
use crate::remote::settings;

pub struct Image {
    pub arch: Arch,
    pub bytes: Vec<u8>,
}

fn has(bytes: &[u8], at: usize, magic: &[u8]) -> bool {
    bytes.get(at..at + magic.len()) == Some(magic)
}

fn word(bytes: &[u8], at: usize) -> usize {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u32::from_le_bytes(*word) as usize)
}

impl Image {
    pub fn parse(bytes: Vec<u8>) -> Result<Image> {
        let mut bytes = archive::decompress(bytes)?;
        // An EFI program that carries the compressed image.
        if has(&bytes, 0, b"MZ") && has(&bytes, 4, b"zimg") {
            let payload =
                bytes.get(word(&bytes, 8)..word(&bytes, 8) + word(&bytes, 12)).context("the EFI image is cut off")?;
            bytes = archive::decompress(payload.to_vec())?;
        }
        let arch = if has(&bytes, 0x202, b"HdrS") {
            ensure!(word(&bytes, 0x236) & 1 == 1, "it is a 32-bit x86 kernel; only 64-bit ones are supported");
            let length = (usize::from(bytes[0x1f1]) + 1) * 512 + word(&bytes, 0x1f4).saturating_sub(1) * 16;
            ensure!(bytes.len() >= length, "the image is cut off: it has {} of {length} bytes", bytes.len());
            Arch::X86_64
        } else if has(&bytes, 0x38, b"ARM\x64") {
            Arch::Arm64
        } else if has(&bytes, 0x38, b"RSC\x05") {
            Arch::Riscv64
        } else if has(&bytes, 0, b"\x7fELF") {
            vmlinux_arch(&bytes)?
        } else {
            bail!("it is no kernel: expected a bzImage, an Image, a vmlinux, a build tree or a .deb");
        };
        Ok(Image { arch, bytes })
    }
}

/// QEMU enters an x86 `vmlinux` at the address in its PVH note.
fn vmlinux_arch(bytes: &[u8]) -> Result<Arch> {
    const PVH_ENTRY: u32 = 18;
    let elf =
        ElfFile64::<object::Endianness>::parse(bytes).context("it is no kernel: it is not a whole 64-bit ELF file")?;
    let endian = elf.endian();
    let mut notes = Vec::new();
    for header in elf.elf_program_headers() {
        let Ok(Some(mut each)) = header.notes(endian, bytes) else { continue };
        while let Ok(Some(note)) = each.next() {
            notes.push((note.name(), note.n_type(endian).0));
        }
    }
    ensure!(
        notes.iter().any(|(name, _)| *name == b"Linux" || *name == b"Xen"),
        "it is no kernel: it is some other ELF file"
    );
    let arch = Arch::of_machine(elf.elf_header().e_machine(endian).0);
    let bootable = arch == Arch::X86_64 && notes.contains(&(b"Xen", PVH_ENTRY));
    ensure!(
        bootable,
        "QEMU boots a vmlinux only on x86-64 with CONFIG_PVH; give {} of its build tree",
        settings::of(arch)?.image
    );
    Ok(arch)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_arm64_image_is_found_plain_compressed_and_efi_wrapped() {
        let plain = [&[0; 0x38][..], b"ARM\x64", &[7; 100]].concat();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(&plain).unwrap();
        let gzip = gzip.finish().unwrap();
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
