#pragma once

#include <stdbool.h>

struct task;

/* Sets the profiler up, and starts sampling. */
bool profiler_init(void);
void profiler_task_created(const struct task *task, const char *name);
/* Sends what has gathered. For the idle task. */
void profiler_pump(void);
/* Stops, and sends the rest. */
void profiler_finish(void);
