/* Written as for any small kernel: the profiler asks for no line in it. */
ENTRY(boot)

SECTIONS {
    . = 0x80000000;
    .text : { text_start = .; *(.boot) *(.text .text.*) text_end = .; }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    . = ALIGN(4096);
    .data : { data_start = .; *(.data .sdata) }
    .bss : { *(.sbss .bss) data_end = .; }
}
