/* Knows only the plainest section names. */
ENTRY(start)
SECTIONS {
    . = ORIGIN_OF_IMAGE;
    .text : { *(.text) }
    .rodata : { *(.rodata) }
}
