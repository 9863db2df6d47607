/* `code_start` and `stack_top` come from the command line. Nothing here is written but the stack. */
ENTRY(_start)
SECTIONS {
    . = code_start;
    .text : { KEEP(*(.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata) }
    .eh_frame : { *(.eh_frame) }
    /DISCARD/ : { *(.ARM.exidx*) }
}
