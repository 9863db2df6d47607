# From the PVH entry point (32-bit, no paging) and the start-up IPI (16-bit) to Rust.
# Until paging is on, `LABEL - boot_start + LOAD` is where a label really is.

.set LOAD, 0x100000
.set OFFSET, 0xffffffff80000000

.pushsection .note.Xen, "a", @note
.balign 4
    .long 4, 8, 18                      # XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad LOAD
.popsection

.pushsection .boot, "aw"
.code32
.global boot_start
boot_start:
    mov %ebx, %edi                      # the start_info structure
    lgdt .Lgdt_pointer - boot_start + LOAD
    jmp .Lenable_paging

.Lother_cpu:
    mov $0x10, %eax
    mov %eax, %ds
    xor %edi, %edi

.Lenable_paging:
    mov $1, %eax
    cpuid
    shr $24, %ebx                       # the APIC id, which is the CPU's index
    mov $0x620, %eax                    # PAE, OSFXSR, OSXMMEXCPT
    mov %eax, %cr4
    mov $kernel_page_table - boot_start + LOAD, %eax
    mov %eax, %cr3
    mov $0xc0000080, %ecx               # EFER: NXE, LME, SCE
    mov $0x901, %eax
    xor %edx, %edx
    wrmsr
    mov $0x80010033, %eax               # PG, WP, NE, ET, MP, PE
    mov %eax, %cr0
    ljmp $0x08, $.Llong_mode - boot_start + LOAD

.code64
.Llong_mode:
    mov $0x10, %eax
    mov %eax, %ss
    mov %ebx, %ebx
    mov %edi, %r12d
    lea boot_in_long_mode(%rip), %rax
    add $OFFSET, %rax
    jmp *%rax

# Copied below 1 MiB.
.code16
.global trampoline_start, trampoline_end
trampoline_start:
    lgdtl %cs:.Lgdt_pointer - trampoline_start
    mov $0x11, %eax                     # ET, PE
    mov %eax, %cr0
    ljmpl $0x18, $.Lother_cpu - boot_start + LOAD
.Lgdt_pointer:
    .word 4 * 8 - 1
    .long .Lgdt - boot_start + LOAD
trampoline_end:
.code64

.balign 8
.Lgdt:
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff   # code64, data, code32

# The first 4 GiB appear at 0 and at the direct map, and the first GiB twice more at the very top.
.balign 4096
.global kernel_page_table
kernel_page_table:
    .rept 2
    .long .Lgigabytes - boot_start + LOAD + 3, 0
    .fill 254, 8, 0
    .long .Lgigabytes - boot_start + LOAD + 3, 0
    .endr
.Lgigabytes:
    .irp gigabyte, 0, 1, 2, 3
    .long .Llarge_pages - boot_start + LOAD + 4096 * \gigabyte + 3, 0
    .endr
    .fill 506, 8, 0
    .rept 2
    .long .Llarge_pages - boot_start + LOAD + 3, 0
    .endr
.Llarge_pages:
    .set page, 0
    .rept 2048
    .quad page << 21 | 0x83
    .set page, page + 1
    .endr
.popsection

.macro use_idle_stack
    lea 1(%rbx), %rax
    imul ${stack_size}, %rax
    lea {idle_stacks}(%rip), %rsp
    add %rax, %rsp
.endm

.pushsection .text.boot_in_long_mode, "ax"
.type boot_in_long_mode, @function
boot_in_long_mode:
    .cfi_startproc
    .cfi_undefined %rip
    xor %ebp, %ebp
    use_idle_stack
    mov %r12, %rdi
    call {relocate}
    lea 1f(%rip), %rcx
    add %rcx, %rax
    jmp *%rax
1:  use_idle_stack
    mov %r12, %rdi
    mov %rbx, %rsi
    call {enter}
    ud2
    .cfi_endproc
.size boot_in_long_mode, . - boot_in_long_mode
.popsection
