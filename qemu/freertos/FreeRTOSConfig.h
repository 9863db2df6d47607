#pragma once

#include "board.h"

#define configTICK_RATE_HZ 1000
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configUSE_PREEMPTION 1
#define configMAX_PRIORITIES 7
#define configMINIMAL_STACK_SIZE (512 / sizeof(StackType_t))
#define configTOTAL_HEAP_SIZE (64 * 1024)
#define configCHECK_FOR_STACK_OVERFLOW 2
#define configUSE_IDLE_HOOK 1
#define configUSE_TICK_HOOK 0
#define configUSE_MUTEXES 1
#define configUSE_TIMERS 1
#define configTIMER_TASK_PRIORITY 3
#define configTIMER_QUEUE_LENGTH 4
#define configTIMER_TASK_STACK_DEPTH configMINIMAL_STACK_SIZE
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskDelete 1
#define INCLUDE_xTaskDelayUntil 1
#define INCLUDE_xTaskGetHandle 1
#define INCLUDE_uxTaskGetStackHighWaterMark 1
#define configASSERT(condition) ((condition) ? (void)0 : fail("an assertion failed in ", __func__))

#ifdef __arm__
#define configCPU_CLOCK_HZ 25000000
#define configMAX_SYSCALL_INTERRUPT_PRIORITY (4 << 5)
#else
#define configCPU_CLOCK_HZ 10000000
#define configMTIME_BASE_ADDRESS 0x0200BFF8
#define configMTIMECMP_BASE_ADDRESS 0x02004000
#define configISR_STACK_SIZE_WORDS 512
#define configUSE_PORT_OPTIMISED_TASK_SELECTION 0
#endif

/* The firmware has trace macros of its own, which must go on working. */
extern uint32_t traced_creations, traced_deletions;
#define traceTASK_CREATE(task) traced_creations++
#define traceTASK_DELETE(task) traced_deletions++

#ifdef KERNEL_PROF_TRACE
/* The tasks make up to 10,000 events a second, and hold the pump off for tens of milliseconds. */
#define KERNEL_PROF_EVENTS 1024
#define INCLUDE_xTaskGetCurrentTaskHandle 1
#define configUSE_TRACE_FACILITY 1
#define configQUEUE_REGISTRY_SIZE 8
#define INCLUDE_vTaskSuspend 1
void on_locked_queue(const void *queue);
#define traceBLOCKING_ON_QUEUE_RECEIVE(queue) on_locked_queue(queue)
void on_sleep(void);
#define configPRE_SLEEP_PROCESSING(ticks) on_sleep()
#endif

#ifndef WITHOUT_PROFILER
#include <kernel_prof_freertos.h>
#endif
