/* Loaded at 1 MiB and linked in the top 2 GiB. boot.s knows both numbers. */
OFFSET = 0xffffffff80000000;
ENTRY(boot_start)

SECTIONS {
    . = OFFSET + 1M;
    .boot : AT(ADDR(.boot) - OFFSET) { KEEP(*(.boot)) }
    .note.Xen : { KEEP(*(.note.Xen)) }
    .text ALIGN(4K) : AT(ADDR(.text) - OFFSET) { text_start = .; *(.text .text.*) text_end = .; }
    .rodata ALIGN(4K) : AT(ADDR(.rodata) - OFFSET) { *(.rodata .rodata.*) }
    .rela.dyn : { relocations_start = .; *(.rela.dyn) relocations_end = .; }
    .data ALIGN(4K) : AT(ADDR(.data) - OFFSET) { *(.data .data.*) *(.got) }
    .bss ALIGN(4K) : AT(ADDR(.bss) - OFFSET) { *(.bss .bss.*) }
    image_end = .;
}
