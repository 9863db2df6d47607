/* Six pipelines of three tasks, whose stacks vary as real ones do. */
#include "firmware.h"
#include "queue.h"
#include "semphr.h"
#include "timers.h"

enum { PIPELINES = 6, READINGS = 24 };

struct pipeline {
    QueueHandle_t raw, sorted;
    uint32_t seed, period;
};

static SemaphoreHandle_t ledger_lock;
static volatile uint32_t ledger;

OUT_OF_LINE static uint32_t next_random(uint32_t *seed) { return (*seed = *seed * 1664525 + 1013904223) >> 8; }

OUT_OF_LINE static void measure(uint32_t *readings, uint32_t *seed) {
    for (int i = 0; i < READINGS; i++) readings[i] = next_random(seed) + next_random(seed);
}

OUT_OF_LINE static bool is_before(uint32_t one, uint32_t other) { return one % 1000 < other % 1000; }

OUT_OF_LINE static int partition(uint32_t *values, int count) {
    int low = 0;
    for (int i = 0; i < count; i++) {
        if (i < count - 1 && !is_before(values[i], values[count - 1])) continue;
        uint32_t value = values[i];
        values[i] = values[low];
        values[low++] = value;
    }
    return low - 1;
}

/* It recurses into the smaller part only, which keeps the stack short. */
OUT_OF_LINE static void sort(uint32_t *values, int count) {
    while (count > 1) {
        int left = partition(values, count), right = count - left - 1;
        if (left < right) {
            sort(values, left);
            values += left + 1;
            count = right;
        } else {
            sort(values + left + 1, right);
            count = left;
        }
    }
}

OUT_OF_LINE static uint32_t crc_word(uint32_t crc) {
    for (int bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    return crc;
}

OUT_OF_LINE static void record(const uint32_t *readings) {
    xSemaphoreTake(ledger_lock, portMAX_DELAY);
    for (int i = 0; i < READINGS; i++) ledger = crc_word(ledger ^ readings[i]);
    xSemaphoreGive(ledger_lock);
}

static void sensor_task(void *argument) {
    struct pipeline *pipeline = argument;
    for (TickType_t woke = 0;; xTaskDelayUntil(&woke, pipeline->period)) {
        uint32_t *readings = pvPortMalloc(READINGS * sizeof *readings);
        configASSERT(readings);
        measure(readings, &pipeline->seed);
        xQueueSend(pipeline->raw, &readings, portMAX_DELAY);
        /* Rounds that a hog has taken are not made up for. */
        if (xTaskGetTickCount() - woke > 100) woke = xTaskGetTickCount();
    }
}

static void sorter_task(void *argument) {
    struct pipeline *pipeline = argument;
    for (uint32_t *readings; xQueueReceive(pipeline->raw, &readings, portMAX_DELAY);) {
        sort(readings, READINGS);
        xQueueSend(pipeline->sorted, &readings, portMAX_DELAY);
    }
}

static void writer_task(void *argument) {
    struct pipeline *pipeline = argument;
    for (uint32_t *readings; xQueueReceive(pipeline->sorted, &readings, portMAX_DELAY);) {
        record(readings);
        vPortFree(readings);
    }
}

OUT_OF_LINE static void run_errand(void) {
    for (uint32_t i = 0; i < 200; i++) crc_word(i);
}

static void errand_task(void *unused) {
    (void)unused;
    run_errand();
    for (;;) vTaskDelete(NULL);
}

/* The errands' names alternate, and their handles are used again and again. */
static void spawner_task(void *unused) {
    (void)unused;
    for (uint32_t round = 0;; round++) {
        spawn(errand_task, round % 2 ? "errand-odd" : "errand-even", NULL, TRAFFIC);
        vTaskDelay(pdMS_TO_TICKS(250));
    }
}

static void on_timer(TimerHandle_t timer) { ledger += crc_word((uintptr_t)timer); }

void traffic_start(void) {
    static struct pipeline pipelines[PIPELINES];
    static const TaskFunction_t stages[] = {sensor_task, sorter_task, writer_task};
    static char names[][9] = {"sensor-0", "sorter-0", "writer-0"};
    ledger_lock = xSemaphoreCreateMutex();
    vQueueAddToRegistry(ledger_lock, "ledger");
    for (uint32_t number = 0; number < PIPELINES; number++) {
        struct pipeline *pipeline = &pipelines[number];
        pipeline->raw = xQueueCreate(2, sizeof(uint32_t *));
        pipeline->sorted = xQueueCreate(2, sizeof(uint32_t *));
        pipeline->seed = number;
        pipeline->period = (7 + 2 * number) * (settings.scenario == LATE ? 4 : 1);
        for (int stage = 0; stage < 3; stage++) {
            names[stage][7] = '0' + number;
            spawn(stages[stage], names[stage], pipeline, TRAFFIC);
        }
    }
    spawn(spawner_task, "spawner", NULL, TRAFFIC);
    xTimerStart(xTimerCreate("timer", pdMS_TO_TICKS(17), pdTRUE, NULL, on_timer), 0);
}
