//! Each adapter and frame layout, on stacks built as that architecture's compilers lay them out.

use core::marker::PhantomData;
use std::vec::Vec;

use super::{Guide, capture};
use crate::arch::{aarch64, arm, cortex_m, i686, riscv};
use crate::format::{End, Segment};
use crate::kernel::{Arch, Kernel, Registers, Space, Window};
use crate::sync::Word;

const CODE: usize = 0x1000;
const STACK: usize = 0x8000;
const BYTES: usize = 256;
/// Return addresses. In the Thumb code below, a `bl` comes before the first and a `blx` before
/// the second.
const INTO_MID: usize = CODE + 0x11;
const INTO_MAIN: usize = CODE + 0x21;
const PC: usize = CODE + 0x40;

trait Target {
    const ARCH: Arch;
}

macro_rules! targets {
    ($($name:ident),*) => {$(
        struct $name;
        impl Target for $name {
            const ARCH: Arch = Arch::$name;
        }
    )*};
}
targets!(I686, Aarch64, Arm, Riscv32, Riscv64);

#[repr(C, align(8))]
struct Machine<T> {
    stack: [u8; BYTES],
    code: [u8; BYTES],
    target: PhantomData<T>,
}

impl<T: Target> Kernel for Machine<T> {
    const ARCH: Arch = T::ARCH;

    fn window(&self, _address: usize, _space: Space) -> Option<Window> {
        // SAFETY: the array has that many bytes.
        Some(unsafe { Window::mapped(STACK..STACK + BYTES, self.stack.as_ptr()) })
    }

    fn code(&self) -> Option<Window> {
        // SAFETY: the array has that many bytes.
        Some(unsafe { Window::mapped(CODE..CODE + BYTES, self.code.as_ptr()) })
    }

    fn is_code(&self, address: usize, _space: Space) -> bool {
        (CODE..CODE + BYTES).contains(&address)
    }
}

impl<T: Target> Machine<T> {
    /// Each run of words lies at its address.
    fn new(runs: &[(usize, &[usize])]) -> Self {
        let mut machine = Self { stack: [0xEE; BYTES], code: [0; BYTES], target: PhantomData };
        machine.code[0x0C..0x10].copy_from_slice(&[0x00, 0xF0, 0x10, 0xF8]);
        machine.code[0x1E..0x20].copy_from_slice(&[0x98, 0x47]);
        let size = T::ARCH.word_size();
        for &(address, words) in runs {
            let bytes: Vec<u8> =
                words.iter().flat_map(|w| w.to_le_bytes()[..size].to_vec()).collect();
            machine.stack[address - STACK..][..bytes.len()].copy_from_slice(&bytes);
        }
        machine
    }

    /// The pc and the callers, the hints, and why the walk ended.
    fn walk(&self, registers: &Registers) -> (Vec<usize>, Vec<usize>, End) {
        let out = [const { Word::new(0) }; 32];
        let zero = &Word::new(0);
        let guide = Guide { good_table: zero, epoch: zero, workspace: &[], workspace_epoch: zero };
        // SAFETY: there is no workspace.
        let length = unsafe { capture(self, &guide, registers, &out) }.unwrap();
        let segment = Segment::all(&out[..length]).next().unwrap();
        let hints = segment.words[1..][..segment.marker.hint_count()].iter().map(Word::get);
        (segment.frames().collect(), hints.collect(), segment.marker.end())
    }

    fn expect_main_mid_leaf(&self, registers: &Registers) {
        let (frames, _, end) = self.walk(registers);
        assert_eq!((frames, end), ([PC, INTO_MID, INTO_MAIN].into(), End::Complete));
    }
}

/// Records that the frame pointer points at.
const RECORDS: &[(usize, &[usize])] = &[(0x8020, &[0x8060, INTO_MID]), (0x8060, &[0, INTO_MAIN])];

fn mode(registers: Registers) -> (bool, bool) {
    (registers.user, registers.masked)
}

#[test]
fn i686_follows_ebp_and_reads_cs_and_eflags() {
    let registers = |cs, eflags| i686::registers(PC as u32, cs, eflags, 0x8010, 0x8020);
    Machine::<I686>::new(RECORDS).expect_main_mid_leaf(&registers(0x08, 0x202));
    assert_eq!(mode(registers(0x08, 0x202)), (false, false));
    assert_eq!(mode(registers(0x08, 0x002)), (false, true));
    assert_eq!(mode(registers(0x1B, 0x202)), (true, false));
    assert_eq!(mode(registers(0xF000, 0x2_0202)), (true, false), "virtual-8086 mode");
}

#[test]
fn i686_keeps_the_return_address_of_a_function_with_no_frame_yet() {
    let machine = Machine::<I686>::new(&[(0x8050, &[INTO_MID, 7]), (0x8060, &[0, INTO_MAIN])]);
    let (frames, hints, _) = machine.walk(&i686::registers(PC as u32, 8, 0x202, 0x8050, 0x8060));
    assert_eq!((frames, hints), ([PC, INTO_MAIN].into(), [INTO_MID].into()));
}

#[test]
fn aarch64_follows_x29_and_reads_spsr() {
    let registers = |spsr| aarch64::registers(PC as u64, spsr, 0x8010, 0x8020, INTO_MID as u64);
    let machine = Machine::<Aarch64>::new(RECORDS);
    machine.expect_main_mid_leaf(&registers(0x5));
    assert_eq!(machine.walk(&registers(0x5)).1, [INTO_MID]);
    assert_eq!(
        [0x5, 0x4, 0x9, 0x85, 0x0].map(registers).map(mode),
        [(false, false), (false, false), (false, false), (false, true), (true, false)]
    );
}

#[test]
fn arm_follows_r7_in_thumb_state_and_r11_otherwise() {
    let machine = Machine::<Arm>::new(RECORDS);
    machine.expect_main_mid_leaf(&arm::registers(PC as u32, 0x33, 0x8010, 0, 0x8020, 5));
    let (into_mid, into_main) = (INTO_MID + 3, INTO_MAIN + 3);
    let machine = Machine::<Arm>::new(&[(0x8020, &[0x8060, into_mid]), (0x8060, &[0, into_main])]);
    let (frames, ..) = machine.walk(&arm::registers(PC as u32, 0x13, 0x8010, 0, 5, 0x8020));
    assert_eq!(frames, [PC, into_mid, into_main]);
    let modes = [0x13, 0x93, 0x1F, 0x10].map(|spsr| mode(arm::registers(0, spsr, 0, 0, 0, 0)));
    assert_eq!(modes, [(false, false), (false, true), (false, false), (true, false)]);
}

fn riscv_records_lie_below_s0<T: Target>() {
    let record = 2 * T::ARCH.word_size();
    let main: (usize, &[usize]) = (0x8070 - record, &[0, INTO_MAIN]);
    let registers = riscv::machine_registers(PC, 0x1880, 0x8010, 0x8030, INTO_MID);
    Machine::<T>::new(&[(0x8030 - record, &[0x8070, INTO_MID]), main])
        .expect_main_mid_leaf(&registers);

    // GCC's leaf saves only s0, where the return address would be.
    let (frames, hints, end) =
        Machine::<T>::new(&[(0x8030 - record / 2, &[0x8070]), main]).walk(&registers);
    assert_eq!((frames, hints, end), ([PC, INTO_MAIN].into(), [INTO_MID].into(), End::Complete));
}

#[test]
fn riscv32_follows_s0() {
    riscv_records_lie_below_s0::<Riscv32>();
}

#[test]
fn riscv64_follows_s0() {
    riscv_records_lie_below_s0::<Riscv64>();
}

#[test]
fn riscv_reads_the_previous_mode_and_enable_bit() {
    let machine = |status| mode(riscv::machine_registers(0, status, 0, 0, 0));
    assert_eq!(
        [0x1880, 0x1800, 0x0800, 0].map(machine),
        [(false, false), (false, true), (false, false), (true, false)]
    );
    let supervisor = |status| mode(riscv::supervisor_registers(0, status, 0, 0, 0));
    assert_eq!([0x120, 0x100, 0].map(supervisor), [(false, false), (false, true), (true, false)]);
}

#[test]
fn cortex_m_finds_the_frame_on_either_stack_and_steps_over_all_of_it() {
    for (exc_return, xpsr, is_on_process_stack, size) in [
        (0xFFFF_FFF1, 0x0100_0000, false, 32),
        (0xFFFF_FFF9, 0x0100_0200, false, 36),
        (0xFFFF_FFFD, 0x0100_0000, true, 32),
        (0xFFFF_FFE9, 0x0100_0000, false, 104),
        (0xFFFF_FFED, 0x0100_0200, true, 108),
        (0xFFFF_FFBC, 0x0100_0000, true, 32),
    ] {
        let (frame, other) = ([0, 1, 2, 3, 12, INTO_MID as u32, PC as u32, xpsr], [0; 8]);
        let (msp, psp) = if is_on_process_stack { (&other, &frame) } else { (&frame, &other) };
        // SAFETY: both point at eight words.
        let found = unsafe { cortex_m::registers(exc_return, msp.as_ptr(), psp.as_ptr(), 0x8020) };
        let sp = frame.as_ptr().addr() + size;
        assert_eq!((found.pc, found.link, found.sp, found.fp), (PC, INTO_MID, sp, 0x8020));
    }
}

#[test]
fn cortex_m_finds_its_frame_above_the_registers_that_trustzone_saved() {
    let mut stack = [7; 18];
    stack[15..].copy_from_slice(&[INTO_MID as u32, PC as u32, 0]);
    // SAFETY: ten more words lie below the frame's eight.
    let found = unsafe { cortex_m::registers(0xFFFF_FFD9, stack.as_ptr(), core::ptr::null(), 0) };
    assert_eq!((found.pc, found.link, found.sp), (PC, INTO_MID, stack.as_ptr_range().end.addr()));
}

#[test]
fn cortex_m_reads_no_stack_of_the_other_security_state() {
    // SAFETY: the frame is on a secure stack, which a non-secure handler must not look for.
    let found =
        unsafe { cortex_m::registers(0xFFFF_FFFC, core::ptr::null(), core::ptr::null(), 4) };
    assert_eq!(found, Registers::new(0, 0, 0));
}

#[test]
fn thumb_chain_is_complete_at_an_exception_boundary() {
    let machine = Machine::<Arm>::new(&[
        RECORDS[0],
        (0x8060, &[0x80A0, 0xFFFF_FFFD]),
        (0x80A0, &[0, INTO_MAIN]),
    ]);
    let (frames, _, end) = machine.walk(&Registers::new(PC, 0x8010, 0x8020));
    assert_eq!((frames, end), ([PC, INTO_MID].into(), End::Complete));
}

#[test]
fn gcc_thumb_frame_ends_the_walk_with_a_reason() {
    // GCC points r7 at the locals, below the saved pair: here data, or a pointer to a function.
    for locals in [[3, 42], [0x8060, STACK], [0x8060, CODE + 0x31]] {
        let machine = Machine::<Arm>::new(&[(0x8018, &locals), RECORDS[0], RECORDS[1]]);
        let (frames, _, end) = machine.walk(&Registers::new(PC, 0x8018, 0x8018));
        assert_eq!((frames, end), ([PC].into(), End::NotCode));
    }
}

#[test]
fn plain_handler_finds_the_interrupted_chain_behind_its_own_frame() {
    let handler: (usize, &[usize]) = (0x8000, &[0x8030, CODE + 0x80]);
    let machine = Machine::<Riscv64>::new(&[
        handler,
        (0x8020, &[0x8070, INTO_MID]),
        (0x8060, &[0, INTO_MAIN]),
    ]);
    let fp = super::frame_pointer_behind(&machine, 0x8010).unwrap();
    machine.expect_main_mid_leaf(&Registers::new(PC, 0, fp));
    assert_eq!(super::frame_pointer_behind(&machine, 0xDEAD_0000), None);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn x86_64_stub_gives_the_interrupted_registers_and_restores_them() {
    use std::sync::Mutex;

    static SEEN: Mutex<Option<Registers>> = Mutex::new(None);
    crate::x86_64_entry!(fn entry => |frame| {
        *SEEN.lock().unwrap() = Some(frame.registers());
        frame.rdx += frame.rcx;
    });

    let (pc, sp, fp, fp_after): (usize, usize, usize, usize);
    let mut scratch = [1, 2, 3, 4, 5, 6, 7, 8, 9_u64];
    // SAFETY: this pushes what the CPU would, and `iretq` may stay in user mode. The handler is
    // built with vector registers, so they are declared lost.
    unsafe {
        core::arch::asm!(
            "mov r13, rsp", "mov r14, rbp",
            "mov r12d, ss", "push r12", "push r13", "pushfq", "mov r12d, cs", "push r12",
            "lea r12, [rip + 2f]", "push r12", "jmp {entry}",
            "2: mov r15, rbp",
            entry = sym entry,
            out("r12") pc, out("r13") sp, out("r14") fp, out("r15") fp_after,
            inout("rax") scratch[0], inout("rcx") scratch[1], inout("rdx") scratch[2],
            inout("rsi") scratch[3], inout("rdi") scratch[4], inout("r8") scratch[5],
            inout("r9") scratch[6], inout("r10") scratch[7], inout("r11") scratch[8],
            clobber_abi("sysv64"),
        );
    }
    assert_eq!(*SEEN.lock().unwrap(), Some(Registers::new(pc, sp, fp).with_user(true)));
    assert_eq!((scratch, fp_after), ([1, 2, 3 + 2, 4, 5, 6, 7, 8, 9], fp));
}
