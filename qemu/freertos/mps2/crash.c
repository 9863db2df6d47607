/* A flight recorder, and a task that faults after a second. The first fault ends in a reset, after
 * which the remains go to the console. The second waits for a key, and then pumps. */
#include "firmware.h"

enum { CONSOLE = 0x40004000, UART_STATE = 4, UART_CONTROL = 8, RECEIVING = 2 };
enum { RESET_CONTROL = 0xE000ED0C, RESET_REQUEST = 0x05FA0004, NO_MEMORY = 0x60000000 };

static bool has_reset;
static volatile uint32_t steps;

static void print_line(void *context, const char *line) {
    (void)context;
    print(line);
    print("\n");
}

KERNEL_PROF_ENTRY(HardFault_Handler, on_fault)

void on_fault(const kernel_prof_registers *registers) {
    kernel_prof *prof = kernel_prof_freertos();
    kernel_prof_tick(prof, registers, 0);
    kernel_prof_stop_for_panic(prof);
    while (!has_reset) REGISTER(RESET_CONTROL) = RESET_REQUEST;
    REGISTER(CONSOLE + UART_CONTROL) |= RECEIVING;
    print("faulted\n");
    while (!(REGISTER(CONSOLE + UART_STATE) & RECEIVING)) {}
    while (kernel_prof_pump_text(prof, print_line, NULL) > 0) {}
    power_off(true);
}

static OUT_OF_LINE void store_field(volatile uint32_t *field) {
    *field = 1;
    steps++;
}

static OUT_OF_LINE void apply_packet(uintptr_t destination) {
    store_field((volatile uint32_t *)destination);
    steps++;
}

/* About ten milliseconds. */
static OUT_OF_LINE void check_packet(void) {
    for (uint32_t round = 0; round < 50000; round++) steps++;
}

static void parser_task(void *unused) {
    (void)unused;
    vTaskDelay(configTICK_RATE_HZ);
    check_packet();
    apply_packet(NO_MEMORY);
    fail("no fault came", "");
}

void crash_start(void) {
    has_reset = kernel_prof_freertos_send_remains(print_line, NULL) == 1;
    spawn(parser_task, "parser", NULL, URGENT);
}
