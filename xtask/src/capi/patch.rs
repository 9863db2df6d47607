//! The two changes to an object file that neither rustc nor objcopy can be asked for.

use anyhow::{Context, Result, bail};
use object::{Architecture, Object, ObjectSection, elf};

/// Marks soft-float RISC-V code as fit for the float ABI of `triple`, which the linker insists on.
/// It is, since it passes no float and leaves every float register alone.
pub fn set_riscv_float_abi(object: &mut [u8], triple: &str) -> Result<()> {
    let (flags_at, abi) = match triple {
        "riscv32imafc-unknown-none-elf" => (0x24, elf::EF_RISCV_FLOAT_ABI_SINGLE),
        "riscv64gc-unknown-none-elf" => (0x30, elf::EF_RISCV_FLOAT_ABI_DOUBLE),
        _ => return Ok(()),
    };
    object[flags_at] |= u8::try_from(abi.0)?;
    Ok(())
}

/// Makes x86_64 code reach `memcpy` and its like directly. rustc goes through the global offset
/// table, which would add a `.got` section to the kernel.
pub fn bypass_got(object: &mut [u8]) -> Result<()> {
    const RELA_SIZE: usize = 24;
    let mut tables = Vec::new();
    let file = object::File::parse(&*object)?;
    if file.architecture() != Architecture::X86_64 {
        return Ok(());
    }
    for section in file.sections() {
        if let Some(code) =
            section.name()?.strip_prefix(".rela").and_then(|name| file.section_by_name(name))
        {
            tables.extend(section.file_range().zip(code.file_range()));
        }
    }
    for ((start, size), (code, _)) in tables {
        for entry in (start as usize..(start + size) as usize).step_by(RELA_SIZE) {
            if u32::from(object[entry + 8]) != elf::R_X86_64_GOTPCREL.0 {
                continue;
            }
            let offset = u64::from_le_bytes(*object[entry..].first_chunk().context("cut short")?);
            let opcode = &mut object[(code + offset) as usize - 2..][..2];
            // The relaxations of the x86-64 psABI, appendix B.2.
            let direct = match *opcode {
                [0xFF, 0x15] => [0x67, 0xE8],   // call
                [0xFF, 0x25] => [0x90, 0xE9],   // jmp
                [0x8B, modrm] => [0x8D, modrm], // mov becomes lea
                _ => bail!("no way to bypass the GOT in the instruction {opcode:02x?}"),
            };
            opcode.copy_from_slice(&direct);
            object[entry + 8] = elf::R_X86_64_PC32.0 as u8;
        }
    }
    Ok(())
}
