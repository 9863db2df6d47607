/* Written as for any small firmware: the profiler asks for no line in it. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 64K
}
ENTRY(reset)

SECTIONS {
    .vectors : { KEEP(*(.vectors)) } > FLASH
    .text : { text_start = .; *(.text .text.*) text_end = .; } > FLASH
    .rodata : { *(.rodata .rodata.*) } > FLASH
    .data : ALIGN(4) { data_start = .; *(.data) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : ALIGN(8) { bss_start = .; *(.bss) . = ALIGN(4); bss_end = .; } > RAM
    data_image = LOADADDR(.data);
    ram_start = ORIGIN(RAM);
    ram_end = ORIGIN(RAM) + LENGTH(RAM);
}
