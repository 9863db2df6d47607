ENTRY(boot)

PHDRS { rom PT_LOAD; text PT_LOAD; data PT_LOAD; }

SECTIONS {
    /* Code far from the rest, in the board's flash, as a boot ROM's would be. */
    . = 0x1000;
    .rom : { *(.rom) } :rom

    . = 0x42000000;
    .text : { text_start = .; *(.text .text.*) text_end = .; } :text
    .rodata : { *(.rodata .rodata.*) }
    .eh_frame_hdr : { *(.eh_frame_hdr) }
    .eh_frame : { *(.eh_frame) }
    . = ALIGN(4096);
    .data : { *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) }
    .stack (NOLOAD) : ALIGN(16) { stack_bottom = .; . += 64K; stack_top = .; }
}
