/* The hooks by which FreeRTOS V11 reports to a traced session. kernel_prof_freertos.h includes this.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * They are those that FreeRTOS has beside its classic trace macros, which so stay free for a tracer.
 * They expand inside the kernel's own files, and some name its variables. */

#if defined(portTASK_SWITCH_HOOK) || defined(tracePOST_MOVED_TASK_TO_READY_STATE) ||               \
    defined(traceENTER_vTaskSwitchContext) || defined(traceENTER_vTaskSuspend) ||                  \
    defined(traceRETURN_vTaskSuspend) ||                                                           \
    defined(traceENTER_xTaskIncrementTick) || defined(traceRETURN_xTaskIncrementTick) ||           \
    defined(traceRETURN_xTaskRemoveFromEventList) || defined(traceRETURN_xTaskResumeFromISR) ||    \
    defined(traceRETURN_xTaskGenericNotifyFromISR) ||                                              \
    defined(traceRETURN_vTaskGenericNotifyGiveFromISR) || defined(traceENTER_xQueueGenericSend) || \
    defined(traceENTER_xQueueReceive) || defined(traceENTER_xQueuePeek) ||                         \
    defined(traceENTER_xQueueSemaphoreTake) || defined(traceENTER_vQueueWaitForMessageRestricted) || \
    defined(traceENTER_xEventGroupWaitBits) || defined(traceENTER_xEventGroupSync) ||              \
    defined(traceENTER_xStreamBufferSend) || defined(traceRETURN_xStreamBufferSend) ||             \
    defined(traceENTER_xStreamBufferReceive) || defined(traceRETURN_xStreamBufferReceive) ||       \
    defined(traceRETURN_pvTaskIncrementMutexHeldCount) ||                                          \
    defined(traceENTER_xTaskPriorityDisinherit) || defined(traceENTER_vQueueAddToRegistry) ||      \
    defined(traceENTER_vQueueUnregisterQueue) || defined(traceRETURN_eTaskConfirmSleepModeStatus) || \
    defined(traceENTER_vTaskStepTick) || defined(traceRETURN_xQueueSemaphoreTake)
#error "KERNEL_PROF_TRACE needs a hook of the list above that is already defined. Remove yours, or redefine it below this include and keep the profiler's call in it"
#endif

/* Switches. */

#define KERNEL_PROF_IS_IN_(list, task) (listLIST_ITEM_CONTAINER(&(task)->xStateListItem) == &(list))
#define KERNEL_PROF_IS_READY_(task) KERNEL_PROF_IS_IN_(pxReadyTasksLists[(task)->uxPriority], task)
#if defined(INCLUDE_vTaskDelete) && INCLUDE_vTaskDelete
#define KERNEL_PROF_HAS_ENDED_(task) KERNEL_PROF_IS_IN_(xTasksWaitingTermination, task)
#else
#define KERNEL_PROF_HAS_ENDED_(task) false
#endif
#if defined(INCLUDE_vTaskSuspend) && INCLUDE_vTaskSuspend
#define KERNEL_PROF_HAS_NO_TIMEOUT_(task) KERNEL_PROF_IS_IN_(xSuspendedTaskList, task)
#else
#define KERNEL_PROF_HAS_NO_TIMEOUT_(task) false
#endif

#define traceENTER_vTaskSwitchContext()                                                            \
    do {                                                                                           \
        if (uxSchedulerSuspended || !xSchedulerRunning) break;                                     \
        if (KERNEL_PROF_IS_READY_(pxCurrentTCB)) {                                                 \
            kernel_prof_freertos_leaving(KERNEL_PROF_LEFT_PREEMPTED);                              \
        } else if (KERNEL_PROF_HAS_ENDED_(pxCurrentTCB)) {                                         \
            kernel_prof_freertos_leaving(KERNEL_PROF_LEFT_EXITED);                                 \
        } else {                                                                                   \
            kernel_prof_freertos_blocking(KERNEL_PROF_HAS_NO_TIMEOUT_(pxCurrentTCB));              \
        }                                                                                          \
    } while (0)
#define portTASK_SWITCH_HOOK(task) kernel_prof_freertos_switched()

/* The critical section lasts until the task is suspended, or it could still run after the event. */
#define KERNEL_PROF_SUSPENDS_ANOTHER_                                                              \
    (xTaskToSuspend && xTaskToSuspend != pxCurrentTCB && xSchedulerRunning)
#define traceENTER_vTaskSuspend(task)                                                              \
    do {                                                                                           \
        if (!KERNEL_PROF_SUSPENDS_ANOTHER_) break;                                                 \
        taskENTER_CRITICAL();                                                                      \
        if (KERNEL_PROF_IS_READY_(task)) kernel_prof_freertos_suspending(task);                    \
    } while (0)
#define traceRETURN_vTaskSuspend()                                                                 \
    do {                                                                                           \
        if (KERNEL_PROF_SUSPENDS_ANOTHER_) taskEXIT_CRITICAL();                                    \
    } while (0)

/* Wake-ups. The compiler decides these comparisons. The kernel also uses this hook to move a ready
 * task to another priority, and for tasks whose wake-up is reported elsewhere. */

#define KERNEL_PROF_CALLER_IS_(function) (__builtin_strcmp(__func__, #function) == 0)
#define tracePOST_MOVED_TASK_TO_READY_STATE(task)                                                  \
    do {                                                                                           \
        if (KERNEL_PROF_CALLER_IS_(vTaskPrioritySet) ||                                            \
            KERNEL_PROF_CALLER_IS_(xTaskPriorityInherit) ||                                        \
            KERNEL_PROF_CALLER_IS_(xTaskPriorityDisinherit) ||                                     \
            KERNEL_PROF_CALLER_IS_(vTaskPriorityDisinheritAfterTimeout) ||                         \
            KERNEL_PROF_CALLER_IS_(prvAddNewTaskToReadyList) ||                                    \
            KERNEL_PROF_CALLER_IS_(xTaskResumeAll)) break;                                         \
        kernel_prof_freertos_woken(task, KERNEL_PROF_CALLER_IS_(xTaskIncrementTick));              \
    } while (0)

/* While the scheduler is suspended, a woken task is put aside until xTaskResumeAll. */
#define KERNEL_PROF_IF_PUT_ASIDE_(task, call)                                                      \
    do {                                                                                           \
        if (listLIST_ITEM_CONTAINER(&(task)->xEventListItem) == &xPendingReadyList) call;          \
    } while (0)
#define KERNEL_PROF_WOKEN_FROM_ISR_() KERNEL_PROF_IF_PUT_ASIDE_(pxTCB, kernel_prof_freertos_woken(pxTCB, true))
#define traceRETURN_xTaskResumeFromISR(result) KERNEL_PROF_WOKEN_FROM_ISR_()
#define traceRETURN_xTaskGenericNotifyFromISR(result) KERNEL_PROF_WOKEN_FROM_ISR_()
#define traceRETURN_vTaskGenericNotifyGiveFromISR() KERNEL_PROF_WOKEN_FROM_ISR_()
#define traceRETURN_xTaskRemoveFromEventList(result)                                               \
    KERNEL_PROF_IF_PUT_ASIDE_(pxUnblockedTCB, kernel_prof_freertos_woken_at_queue(pxUnblockedTCB))

/* The object that a task is about to use. A stream buffer waits for a notification, so its address
 * is made odd for as long as the call lasts. */

#define traceENTER_xQueueGenericSend(queue, item, ticks, position) kernel_prof_freertos_sending(queue)
#define traceENTER_xQueueReceive(queue, buffer, ticks) kernel_prof_freertos_using(queue)
#define traceENTER_xQueuePeek(queue, buffer, ticks) kernel_prof_freertos_using(queue)
#define traceENTER_xQueueSemaphoreTake(queue, ticks) kernel_prof_freertos_using(queue)
#define traceENTER_vQueueWaitForMessageRestricted(queue, ticks, forever) kernel_prof_freertos_using(queue)
#define traceENTER_xEventGroupWaitBits(group, bits, clear, all, ticks) kernel_prof_freertos_using(group)
#define traceENTER_xEventGroupSync(group, set, bits, ticks) kernel_prof_freertos_using(group)
#define traceENTER_xStreamBufferSend(stream, data, size, ticks) kernel_prof_freertos_using((char *)(stream) + 1)
#define traceENTER_xStreamBufferReceive(stream, data, size, ticks) kernel_prof_freertos_using((char *)(stream) + 1)
#define traceRETURN_xStreamBufferSend(result) kernel_prof_freertos_using(NULL)
#define traceRETURN_xStreamBufferReceive(result) kernel_prof_freertos_using(NULL)

/* Both run in the critical section in which a mutex changes hands. */
#define traceRETURN_pvTaskIncrementMutexHeldCount(task) kernel_prof_freertos_taken(task)
#define traceENTER_xTaskPriorityDisinherit(holder) kernel_prof_freertos_given(holder)
#define traceRETURN_xQueueSemaphoreTake(result) ((result) == pdPASS ? kernel_prof_freertos_semaphore_taken(pxQueue) : (void)0)

#define traceENTER_vQueueAddToRegistry(queue, name) kernel_prof_freertos_name(queue, name)
#define traceENTER_vQueueUnregisterQueue(queue) kernel_prof_freertos_name(queue, NULL)

/* Interrupts. */

#define traceENTER_xTaskIncrementTick() kernel_prof_freertos_tick_began()
#define traceRETURN_xTaskIncrementTick(switches) kernel_prof_freertos_tick_ended(switches)

#if defined(traceISR_ENTER) || defined(traceISR_EXIT) || defined(traceISR_EXIT_TO_SCHEDULER)
#define KERNEL_PROF_ISR_HOOKS_ARE_TAKEN_
#else
#define traceISR_ENTER() kernel_prof_freertos_handler_began()
#define traceISR_EXIT() kernel_prof_freertos_handler_ended(false)
#define traceISR_EXIT_TO_SCHEDULER() kernel_prof_freertos_handler_ended(true)
#endif

#if defined(KERNEL_PROF_USES_SYSTICK_) && defined(configUSE_TICKLESS_IDLE) && configUSE_TICKLESS_IDLE
#define traceRETURN_eTaskConfirmSleepModeStatus(mode) kernel_prof_freertos_sleeping((mode) != eAbortSleep)
#define traceENTER_vTaskStepTick(ticks) kernel_prof_freertos_slept(ticks)
#endif

#ifndef __ASSEMBLER__
#ifdef __cplusplus
extern "C" {
#endif

void kernel_prof_freertos_leaving(uint32_t why);
void kernel_prof_freertos_blocking(bool has_no_timeout);
void kernel_prof_freertos_switched(void);
void kernel_prof_freertos_suspending(void *task);
void kernel_prof_freertos_woken(void *task, bool is_by_interrupt);
void kernel_prof_freertos_woken_at_queue(void *task);
void kernel_prof_freertos_using(const void *object);
void kernel_prof_freertos_taken(void *holder);
void kernel_prof_freertos_given(void *holder);
void kernel_prof_freertos_sending(void *queue);
void kernel_prof_freertos_semaphore_taken(void *queue);
void kernel_prof_freertos_name(const void *object, const char *name);
void kernel_prof_freertos_tick_began(void);
void kernel_prof_freertos_tick_ended(bool switches);
void kernel_prof_freertos_handler_began(void);
void kernel_prof_freertos_handler_ended(bool switches);
void kernel_prof_freertos_sleeping(bool is_confirmed);
void kernel_prof_freertos_slept(uint32_t ticks);
uint64_t kernel_prof_freertos_clock(void);

#ifdef __cplusplus
}
#endif
#endif /* __ASSEMBLER__ */
