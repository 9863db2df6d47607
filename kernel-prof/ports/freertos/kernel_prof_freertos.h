/* kernel-prof for FreeRTOS, on one Cortex-M or RISC-V core. Include this at the end of
 * FreeRTOSConfig.h; docs/freertos.md has the rest. SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef KERNEL_PROF_FREERTOS_H
#define KERNEL_PROF_FREERTOS_H

/* Settings. To change one, define it above the include. */

/* Samples a second. */
#ifndef KERNEL_PROF_HZ
#define KERNEL_PROF_HZ 1000
#endif

/* 1 sends printable lines, for a console that also carries the log. */
#ifndef KERNEL_PROF_TEXT
#define KERNEL_PROF_TEXT 0
#endif

/* 1 keeps the newest samples, and sends nothing until a stop: see docs/crashes.md. */
#ifndef KERNEL_PROF_FLIGHT_RECORDER
#define KERNEL_PROF_FLIGHT_RECORDER 0
#endif

/* KERNEL_PROF_SECTION, if it is defined, names the section of the profiler's memory: ".noinit". */

/* The words that hold samples until they are sent. */
#ifndef KERNEL_PROF_RING_WORDS
#define KERNEL_PROF_RING_WORDS 1024
#endif

/* The call paths that the encoder remembers: 0, or a power of two up to 1024. */
#ifndef KERNEL_PROF_PATHS
#define KERNEL_PROF_PATHS 256
#endif

/* The tasks that are known by name at one time. */
#ifndef KERNEL_PROF_TASKS
#define KERNEL_PROF_TASKS 32
#endif

/* The flash for the unwind table. `prof unwind-table` names the size if this is too small. */
#ifndef KERNEL_PROF_TABLE_BYTES
#define KERNEL_PROF_TABLE_BYTES (16 * 1024)
#endif

/* The task that calls kernel_prof_freertos_write. The profiler leaves it a third of this stack. */
#ifndef KERNEL_PROF_PUMP_STACK_BYTES
#define KERNEL_PROF_PUMP_STACK_BYTES ((KERNEL_PROF_TRACE ? 512 : 384) * __SIZEOF_POINTER__)
#endif
#ifndef KERNEL_PROF_PUMP_PRIORITY
#define KERNEL_PROF_PUMP_PRIORITY 1
#endif

/* 1 also reports switches, waits, mutexes, interrupts and spans. TRACE in the CMake call sets it. */
#ifndef KERNEL_PROF_TRACE
#define KERNEL_PROF_TRACE 0
#endif

/* The events that a trace holds until they are sent: a power of two. */
#ifndef KERNEL_PROF_EVENTS
#define KERNEL_PROF_EVENTS 512
#endif

/* 0 leaves the tick's interrupts out of a trace. */
#ifndef KERNEL_PROF_TRACE_TICK
#define KERNEL_PROF_TRACE_TICK 1
#endif

/* 0 leaves out the stacks at which tasks block. */
#ifndef KERNEL_PROF_WAIT_STACKS
#define KERNEL_PROF_WAIT_STACKS 1
#endif

/* An expression that reads a clock in any context, and that clock's rate. */
#if defined(KERNEL_PROF_CLOCK)
#elif !KERNEL_PROF_TRACE
#define KERNEL_PROF_CLOCK xTaskGetTickCount()
#define KERNEL_PROF_CLOCK_HZ configTICK_RATE_HZ
#else
#define KERNEL_PROF_CLOCK kernel_prof_freertos_clock()
#if defined(__arm__)
#define KERNEL_PROF_USES_SYSTICK_
#else
#define KERNEL_PROF_USES_MTIME_
#endif
#if defined(__arm__) && defined(configSYSTICK_CLOCK_HZ)
#define KERNEL_PROF_CLOCK_HZ configSYSTICK_CLOCK_HZ
#else
#define KERNEL_PROF_CLOCK_HZ configCPU_CLOCK_HZ
#endif
#endif

/* On RISC-V, the chip's portasmADDITIONAL_CONTEXT_SIZE. */
#ifndef KERNEL_PROF_ADDITIONAL_CONTEXT_SIZE
#define KERNEL_PROF_ADDITIONAL_CONTEXT_SIZE 0
#endif

/* What the port needs of the kernel. */
#undef configRECORD_STACK_HIGH_ADDRESS
#define configRECORD_STACK_HIGH_ADDRESS 1
#undef INCLUDE_vTaskDelay
#define INCLUDE_vTaskDelay 1
#undef INCLUDE_vTaskPrioritySet
#define INCLUDE_vTaskPrioritySet 1
#undef INCLUDE_xTaskGetIdleTaskHandle
#define INCLUDE_xTaskGetIdleTaskHandle 1

/* These two hooks are used in place of the trace macros, which so stay free for a tracer. */
#if defined(portSETUP_TCB) || defined(portCLEAN_UP_TCB)
#error "Define portSETUP_TCB and portCLEAN_UP_TCB below this include, and keep the profiler's calls in them"
#endif
#define portSETUP_TCB(task) kernel_prof_freertos_task_created(task)
#if !defined(configENABLE_TRUSTZONE) || !configENABLE_TRUSTZONE
#define portCLEAN_UP_TCB(task) kernel_prof_freertos_task_deleted(task)
#elif !defined(traceTASK_DELETE)
/* With TrustZone, FreeRTOS needs the second hook for itself. */
#define traceTASK_DELETE(task) kernel_prof_freertos_task_deleted(task)
#endif

#ifndef __ASSEMBLER__

#include <kernel_prof.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The firmware defines this. It clears the sampling timer's interrupt, and has it fire once after
 * this long, or never for 0. Called from that interrupt and from tasks: it must not call FreeRTOS. */
void kernel_prof_freertos_set_timer(uint32_t microseconds);

/* The firmware defines this. It sends bytes to the host. Called from the pump task; it may block. */
void kernel_prof_freertos_write(const uint8_t *bytes, size_t length);

#if defined(__arm__)
/* Defines the sampling timer's handler, under its name in the vector table. */
#define KERNEL_PROF_FREERTOS_HANDLER(name) KERNEL_PROF_ENTRY(name, kernel_prof_freertos_sample)
void kernel_prof_freertos_sample(const kernel_prof_registers *registers);
#else
/* Takes a sample. Call it for the sampling timer's interrupt, from
 * freertos_risc_v_application_interrupt_handler, before anything there switches tasks. */
void kernel_prof_freertos_tick(void);
#endif

/* Stops sampling, and returns once everything has been written. Call it from a task. */
void kernel_prof_freertos_stop(void);

/* Prints what the last boot left in KERNEL_PROF_SECTION, and gives 1 if there was anything. Call it
 * before any task or other object is created. */
int kernel_prof_freertos_send_remains(void (*print)(void *context, const char *line), void *context);

/* The profiler, for the calls of kernel_prof.h. Null until the first task has been created. */
kernel_prof *kernel_prof_freertos(void);

/* For the two hooks. */
void kernel_prof_freertos_task_created(void *task);
void kernel_prof_freertos_task_deleted(void *task);

#ifdef __cplusplus
}
#endif

#endif /* __ASSEMBLER__ */

/* For any task or interrupt. Without KERNEL_PROF_TRACE they are nothing. A name must last for good.
 * A span should end within `deadline_us` microseconds, unless that is 0. */
#if KERNEL_PROF_TRACE
#define KERNEL_PROF_BEGIN(span, deadline_us) kernel_prof_trace_begin(kernel_prof_freertos(), span, deadline_us)
#define KERNEL_PROF_END(span) kernel_prof_trace_end(kernel_prof_freertos(), span)
#define KERNEL_PROF_MARK(name) kernel_prof_trace_mark(kernel_prof_freertos(), name)
/* From a task, or before the scheduler starts. Before the object is deleted, give it the name NULL. */
#define KERNEL_PROF_NAME(object, name) kernel_prof_freertos_name(object, name)
#include "kernel_prof_freertos_hooks.h"
#else
#define KERNEL_PROF_BEGIN(span, deadline_us) ((void)sizeof(span), (void)sizeof(deadline_us))
#define KERNEL_PROF_END(span) ((void)sizeof(span))
#define KERNEL_PROF_MARK(name) ((void)sizeof(name))
#define KERNEL_PROF_NAME(object, name) ((void)sizeof(object), (void)sizeof(name))
#endif

#endif /* KERNEL_PROF_FREERTOS_H */
