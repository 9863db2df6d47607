/* `waiter` blocks in each way that FreeRTOS has, and `waker`, less urgent, ends the wait. A mark
 * names each step. Then the two take turns at one priority. */
#include "firmware.h"

#include "event_groups.h"
#include "semphr.h"
#include "stream_buffer.h"

static TaskHandle_t waiter, waker;
static QueueHandle_t queue;
static SemaphoreHandle_t semaphore, mutex;
static EventGroupHandle_t group;
static StreamBufferHandle_t stream;
static uint32_t item, done;

/* The waiter's side. The empty statement keeps each on the stack. */
#define WAIT(name, ...) OUT_OF_LINE static void name(void) { __VA_ARGS__; __asm__ volatile(""); }
WAIT(receive, xQueueReceive(queue, &item, portMAX_DELAY))
WAIT(receive_or_give_up, xQueueReceive(queue, &item, 2))
WAIT(send_too_much, xQueueSend(queue, &item, 0), xQueueSend(queue, &item, portMAX_DELAY), xQueueReset(queue))
WAIT(take_semaphore, xSemaphoreTake(semaphore, portMAX_DELAY))
WAIT(take_mutex, vTaskDelay(1), xSemaphoreTake(mutex, portMAX_DELAY), xSemaphoreGive(mutex))
WAIT(take_notification, ulTaskNotifyTake(pdTRUE, portMAX_DELAY))
WAIT(await_bits, xEventGroupWaitBits(group, 1, pdTRUE, pdFALSE, portMAX_DELAY))
WAIT(read_stream, xStreamBufferReceive(stream, &item, sizeof item, portMAX_DELAY))
WAIT(sleep, vTaskDelay(2))
WAIT(suspend, vTaskSuspend(NULL))

/* The waker's side. */
static void (*volatile on_doorbell)(BaseType_t *is_more_urgent);

void doorbell_answer(void) {
    BaseType_t is_more_urgent = pdFALSE;
    traceISR_ENTER();
    on_doorbell(&is_more_urgent);
    on_doorbell = NULL;
    portYIELD_FROM_ISR(is_more_urgent);
}

static void interrupt_with(void (*answer)(BaseType_t *)) {
    on_doorbell = answer;
    doorbell_ring();
    while (on_doorbell) {}
}

OUT_OF_LINE static void work(uint32_t milliseconds) { SPIN(milliseconds * 313, done); }
static void give_from_isr(BaseType_t *woken) { xSemaphoreGiveFromISR(semaphore, woken); }
static void notify_from_isr(BaseType_t *woken) { vTaskNotifyGiveFromISR(waiter, woken); }
static void send_from_isr(BaseType_t *woken) { xQueueSendFromISR(queue, &item, woken); }

static void nothing(void) {}
static void send(void) { xQueueSend(queue, &item, 0); }
static void make_room(void) { xQueueReceive(queue, &item, 0); }
static void give_by_interrupt(void) { interrupt_with(give_from_isr); }
static void hold_mutex(void) { xSemaphoreTake(mutex, 0), work(2), xSemaphoreGive(mutex); }
static void notify(void) { xTaskNotifyGive(waiter); }
static void set_bits(void) { xEventGroupSetBits(group, 1); }
static void write_stream(void) { xStreamBufferSend(stream, &item, sizeof item, 0); }
static void resume(void) { vTaskResume(waiter); }

#define UNSCHEDULED(name, ...) static void name(void) { vTaskSuspendAll(), __VA_ARGS__, xTaskResumeAll(); }
UNSCHEDULED(give_unscheduled, interrupt_with(give_from_isr), work(1))
UNSCHEDULED(notify_unscheduled, interrupt_with(notify_from_isr), work(1))
UNSCHEDULED(send_unscheduled, send(), work(1))
UNSCHEDULED(work_unscheduled, work(4))

/* The kernel calls this with the queue locked, as a task is about to block on it. */
void on_locked_queue(const void *locked) {
    if (locked == queue && xTaskGetCurrentTaskHandle() == waker) interrupt_with(send_from_isr);
}

static void receive_too(void) { xQueueReceive(queue, &item, 1); }

static const struct step {
    const char *name;
    void (*wait)(void), (*wake)(void);
} steps[] = {
    {"receive", receive, send},
    {"send", send_too_much, make_room},
    {"semaphore", take_semaphore, give_by_interrupt},
    {"mutex", take_mutex, hold_mutex},
    {"event-group", await_bits, set_bits},
    {"stream", read_stream, write_stream},
    {"notification", take_notification, notify},
    {"delay", sleep, nothing},
    {"timeout", receive_or_give_up, nothing},
    {"suspension", suspend, resume},
    {"unscheduled-semaphore", take_semaphore, give_unscheduled},
    {"unscheduled-notification", take_notification, notify_unscheduled},
    {"unscheduled-receive", receive, send_unscheduled},
    {"unscheduled-delay", sleep, work_unscheduled},
    {"locked-queue", receive, receive_too},
};
static const struct step *volatile under_way;

static void waker_task(void *unused) {
    for ((void)unused;;) {
        ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
        under_way->wake();
    }
}

static void peer_task(void *unused) {
    (void)unused;
    taskYIELD();
    work(3);
    for (;;) vTaskDelete(NULL);
}

static void waiter_task(void *unused) {
    (void)unused;
#ifdef __ARM_FP
    /* From now on each switch saves this task's FPU state, and not the waker's. */
    __asm__ volatile("vmov s0, r0" : : : "s0");
#endif
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        vTaskDelay(5);
        under_way = &steps[i];
        xTaskNotifyGive(waker);
        KERNEL_PROF_MARK(steps[i].name);
        steps[i].wait();
        KERNEL_PROF_MARK("done");
    }
    vTaskDelay(5);
    xTaskNotifyGive(waker);
    KERNEL_PROF_MARK("suspend-another");
    vTaskSuspend(waker);
    KERNEL_PROF_MARK("done");

    vTaskDelay(5);
    KERNEL_PROF_MARK("turns");
    spawn(peer_task, "peer", NULL, URGENT);
    taskYIELD();
    work(5);
    KERNEL_PROF_MARK("done");
    for (;;) vTaskDelete(NULL);
}

void blocking_start(void) {
    vQueueAddToRegistry(queue = xQueueCreate(1, sizeof item), "queue");
    vQueueAddToRegistry(semaphore = xSemaphoreCreateBinary(), "semaphore");
    vQueueAddToRegistry(mutex = xSemaphoreCreateMutex(), "mutex");
    group = xEventGroupCreate();
    stream = xStreamBufferCreate(8, 1);
    KERNEL_PROF_NAME(group, "group");
    KERNEL_PROF_NAME(stream, "stream");
    waiter = spawn(waiter_task, "waiter", NULL, URGENT);
    waker = spawn(waker_task, "waker", NULL, TRAFFIC);
}
