#include "firmware.h"

/* In hundreds of instructions, of which a second has 312,500. */
static volatile uint32_t done_60, done_30, done_10, done_hog, done_radio, done_idle;

OUT_OF_LINE static void work_60(void) { SPIN(960, done_60); }
OUT_OF_LINE static void work_30(void) { SPIN(480, done_30); }
OUT_OF_LINE static void work_10(void) { SPIN(160, done_10); }
OUT_OF_LINE static void hog(void) { SPIN(250, done_hog); }
OUT_OF_LINE void radio_receive(void) { SPIN(63, done_radio); }
OUT_OF_LINE void vApplicationIdleHook(void) { SPIN(50, done_idle); }

/* A task that has been held up skips the rounds that it missed. */
static void wait_for_next_round(void) {
    TickType_t round = settings.scenario == RADIO || settings.scenario >= LIGHT ? 40 : 10;
    TickType_t began = xTaskGetTickCount() / round * round;
    xTaskDelayUntil(&began, round);
}

static void filter_task(void *unused) {
    for ((void)unused;; wait_for_next_round()) work_60();
}

static void control_task(void *unused) {
    for ((void)unused;; wait_for_next_round()) work_30();
}

static void checksum_task(void *unused) {
    for ((void)unused;; wait_for_next_round()) work_10();
}

static void hog_task(void *unused) {
    for ((void)unused;; vTaskDelay(pdMS_TO_TICKS(2000))) {
        vTaskDelay(pdMS_TO_TICKS(2000));
        for (TickType_t began = xTaskGetTickCount(); xTaskGetTickCount() - began < pdMS_TO_TICKS(2000);) hog();
    }
}

void counted_work_start(void) {
    spawn(filter_task, "filter", NULL, PERIODIC);
    spawn(control_task, "control", NULL, PERIODIC);
    spawn(checksum_task, "checksum", NULL, PERIODIC);
    if (settings.scenario == HOG) spawn(hog_task, "urgent", NULL, URGENT);
    if (settings.scenario == RADIO) radio_start();
}

void counted_work_print(void) {
    print_count("work_60", done_60);
    print_count("work_30", done_30);
    print_count("work_10", done_10);
    print_count("hog", done_hog);
    print_count("radio_receive", done_radio);
    print_count("[idle]", done_idle);
}
