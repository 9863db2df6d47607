/* Tasks that yield to each other, and move freely between the harts. */
#include "kernel.h"

enum { MAX_TASKS = 8 };

static struct task tasks[MAX_TASKS], schedulers[HARTS];
static struct task *volatile running[HARTS];
static volatile bool exiting[HARTS];
static unsigned task_count;

void switch_context(struct task *from, struct task *to);
void task_entry(void);

void task_create(const char *name, void (*body)(void)) {
    struct task *task = &tasks[task_count++];
    task->id = task_count;
    task->ra = (uintptr_t)task_entry;
    task->sp = (uintptr_t)(task + 1);
    task->s[1] = (uintptr_t)body;
    profiler_task_created(task->id, name);
    /* Release: pairs with the exchange in `schedule`, and publishes the context. */
    __atomic_store_n(&task->ready, true, __ATOMIC_RELEASE);
}

struct task *current_task(void) { return running[READ_CSR(mhartid)]; }

void yield(void) { switch_context(current_task(), &schedulers[READ_CSR(mhartid)]); }

void task_exit(void) {
    profiler_task_exited(current_task()->id);
    exiting[READ_CSR(mhartid)] = true;
    yield();
}

void schedule(void) {
    uintptr_t hart = READ_CSR(mhartid);
    for (unsigned turn = 0;; turn++) {
        struct task *task = &tasks[turn % MAX_TASKS];
        /* Acquire: pairs with the stores of `ready`, made once the context was saved. */
        if (!__atomic_exchange_n(&task->ready, false, __ATOMIC_ACQUIRE)) continue;
        running[hart] = task;
        switch_context(&schedulers[hart], task);
        running[hart] = NULL;
        __atomic_store_n(&task->ready, !exiting[hart], __ATOMIC_RELEASE);
        exiting[hart] = false;
    }
}
