/* Like many vendors' scripts, it puts the constants into .text. The profiler has no line in it. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > FLASH
    .text : { *(.text .text.*) *(.rodata .rodata.*) . = ALIGN(4); } > FLASH
    .data : { data_start = .; *(.data .data.*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : ALIGN(8) { bss_start = .; *(.bss .bss.*) . = ALIGN(4); bss_end = .; } > RAM
    .noinit (NOLOAD) : { *(.noinit) } > RAM
    data_image = LOADADDR(.data);
    settings = ORIGIN(RAM) + LENGTH(RAM);
    stack_top = settings;
}
