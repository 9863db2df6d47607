//! What differs between architectures.

use libc::ucontext_t;

pub fn program_counter(context: &ucontext_t) -> usize {
    let registers = &context.uc_mcontext;
    core::cfg_select! {
        target_arch = "x86_64" => registers.gregs[libc::REG_RIP as usize] as usize,
        target_arch = "x86" => registers.gregs[libc::REG_EIP as usize] as usize,
        target_arch = "aarch64" => registers.pc as usize,
        target_arch = "riscv64" => registers.__gregs[0] as usize,
        _ => compile_error!("libbmon supports x86, x86_64, aarch64 and riscv64"),
    }
}

macro_rules! bare_return {
    ($($name:ident),*) => {$(
        /// Called on entry to each function compiled with `-pg`, while its arguments are live.
        // SAFETY: a bare return keeps every register, and needs no aligned stack.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub extern "C" fn $name() {
            core::arch::naked_asm!("ret")
        }
    )*};
}

bare_return!(mcount, _mcount, __fentry__);
