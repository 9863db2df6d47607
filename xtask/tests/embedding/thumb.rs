//! Thumb's low address bit, from the device's walk to the host's names.

use std::fs;

use anyhow::Result;
use kernel_prof::{Arch, Config, Kernel, Memory, Profiler, Registers, Space, Window};
use object::{Object, ObjectSection, ObjectSymbol};
use xtask::gcc::Gcc;
use xtask::process::Run;
use xtask::prof::Capture;

const STACK: usize = 0x2000_0000;

struct Firmware {
    code: Vec<u8>,
    stack: Vec<u32>,
}

impl Kernel for Firmware {
    const ARCH: Arch = Arch::Arm;

    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        // SAFETY: the vector has that many bytes.
        Some(unsafe {
            Window::mapped(STACK..STACK + 4 * self.stack.len(), self.stack.as_ptr().cast())
        })
    }

    fn code(&self) -> Option<Window> {
        // SAFETY: the vector has that many bytes.
        Some(unsafe { Window::mapped(0x1000..0x1000 + self.code.len(), self.code.as_ptr()) })
    }
}

#[test]
fn pc_is_in_g_its_caller_is_f_and_the_exception_boundary_ends_the_stack() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let capture = Capture::new(directory.path().join("capture"), directory.path().join("elf"));
    let mut gcc = Gcc::new("thumbv7m-none-eabi")?.command();
    gcc.args(["-mcpu=cortex-m3", "-nostdlib", "-Wl,-Ttext=0x1000,--entry=f"]);
    gcc.arg(crate::c_file("thumb.S")).arg("-o").arg(&capture.elf).run()?;
    let image = fs::read(&capture.elf)?;
    let image = object::File::parse(&*image)?;
    let symbol = |name| image.symbol_by_name(name).map(|symbol| (symbol.address(), symbol.size()));
    assert_eq!((symbol("f"), symbol("g")), (Some((0x1001, 0x10)), Some((0x1011, 4))));

    let code = image.section_by_name(".text").unwrap().data()?.to_vec();
    let profiler =
        Profiler::<_, Memory<1, 64>>::new(Firmware { code, stack: vec![0, 0xFFFF_FFFD] });
    profiler.start(&Config::timed(1000))?;
    profiler.tick(&Registers::new(0x1010, STACK, STACK).with_link(0x1011));
    profiler.stop()?;
    let mut stream = Vec::new();
    profiler.pump(|bytes| stream.extend_from_slice(bytes)).unwrap();
    fs::write(&capture.path, stream)?;

    assert_eq!(capture.folded(&[])?.0, [(vec!["f".to_owned(), "g".to_owned()], 1)]);
    Ok(())
}
