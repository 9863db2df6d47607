/* Checks /dev/perf against LiteOS's interface. It shares no definition with kernel-prof.
 * It must be the first user of the device after boot, on one CPU. */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { START = 0x5401, STOP = 0x5402 };
enum { HARDWARE, TIMED, SOFTWARE, RAW };
enum { MEM_ALLOC = 3 };
enum { CPU = 1, TID = 2, TYPE = 4, PERIOD = 8, TIMESTAMP = 16, IP = 32, CALLCHAIN = 64, PID = 128 };
enum { HEADER_SIZE = 20, MAX_CALLCHAIN = 10 };
#define MAGIC 0xEFEFEF00u
#define KERNEL_START 0xffffffff80000000u

#define CONFIG_FIELDS(flag_type)                                                                   \
    uint32_t type;                                                                                 \
    struct { uint32_t id, period; } events[7];                                                     \
    uint32_t event_count;                                                                          \
    flag_type predivided;                                                                          \
    uint32_t tasks[32], task_count, processes[32], process_count, fields;                          \
    flag_type need_sample;

struct config { CONFIG_FIELDS(size_t) };
struct config32 { CONFIG_FIELDS(uint32_t) };
_Static_assert(sizeof(struct config) == 352 && sizeof(struct config32) == 340, "LiteOS's sizes");

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("line %d: %s is false (errno %d)\n", __LINE__, #condition, errno);              \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)
#define REFUSED(call) CHECK((call) == -1 && errno == EINVAL)

static int device;
static unsigned char data[1 << 20];
static size_t length, position;

/* The guest's workload call: exactly this many kernel allocations. */
static void allocate(long count) { CHECK(syscall(1000, 3, count) == 0); }

static struct config allocations(uint32_t fields)
{
    return (struct config){.type = SOFTWARE, .events = {{MEM_ALLOC, 1}}, .event_count = 1,
                           .fields = fields, .need_sample = 1};
}

static ssize_t configure(struct config config) { return write(device, &config, sizeof config); }

static void run_section(unsigned long id, long count)
{
    CHECK(ioctl(device, START, id) == 0);
    allocate(count);
    CHECK(ioctl(device, STOP, 0) == 0);
}

/* Reads until the device is empty, and gives the size. */
static size_t read_all(void)
{
    ssize_t count;
    length = position = 0;
    while ((count = read(device, data + length, 4001)) > 0)
        length += count;
    REFUSED(count);
    return length;
}

static uint64_t next(size_t size)
{
    uint64_t value = 0;
    CHECK(position + size <= length);
    memcpy(&value, data + position, size);
    position += size;
    return value;
}

static void expect_header(uint32_t type, uint32_t fields, uint32_t id)
{
    CHECK(next(4) == MAGIC && next(4) == type && next(4) == HEADER_SIZE);
    CHECK(next(4) == fields && next(4) == id);
}

/* Runs the stored configuration, which samples only the CPU field. */
static void expect_samples(long allocated, size_t samples)
{
    run_section(1, allocated);
    CHECK(read_all() == HEADER_SIZE + 4 * samples);
}

static void expect_nothing_starts(void)
{
    run_section(1, 3);
    CHECK(read_all() == 0);
}

static void unconfigured_device_does_nothing(void)
{
    CHECK(read(device, data, 0) == 0);
    REFUSED(read(device, data, 1));
    CHECK(ioctl(device, STOP, 0) == 0);
    expect_nothing_starts();
    REFUSED(ioctl(device, 0x5403, 0));
    REFUSED(ioctl(device, 12345678, 0));
    REFUSED(ioctl(device, 87654321, data));
}

static void writes_need_the_size_of_a_layout(void)
{
    CHECK(configure(allocations(CPU)) == 0);
    CHECK(write(device, data, 0) == 0);
    REFUSED(write(device, data, 351));
    REFUSED(write(device, data, 353));
    expect_samples(3, 3);
    expect_samples(2, 2);

    struct config32 narrow = {.type = SOFTWARE, .events = {{MEM_ALLOC, 2}}, .event_count = 1,
                              .fields = CPU, .need_sample = 1};
    CHECK(write(device, &narrow, sizeof narrow) == 0);
    expect_samples(6, 3);
}

static void running_session_is_left_alone(void)
{
    CHECK(configure(allocations(CPU)) == 0);
    CHECK(ioctl(device, START, 0x100000007ul) == 0);
    REFUSED(configure(allocations(TID | PID)));
    CHECK(ioctl(device, START, 8) == 0);
    allocate(2);
    CHECK(read_all() == HEADER_SIZE + 2 * 4);
    expect_header(SOFTWARE, CPU, 7);
    CHECK(ioctl(device, STOP, 0) == 0);
    expect_samples(3, 3);
}

static void bad_configuration_loses_the_old_one(void)
{
    const struct config bad[] = {
        {.type = 4, .events = {{0, 1000}}, .event_count = 1},
        {.type = HARDWARE, .events = {{0, 1000}}, .event_count = 1},
        {.type = RAW, .events = {{8, 1000}}, .event_count = 1},
        {.type = TIMED, .events = {{1, 1000}}, .event_count = 1},
        {.type = SOFTWARE, .events = {{0, 1}}, .event_count = 1},
        {.type = SOFTWARE, .events = {{5, 1}}, .event_count = 1},
        {.type = SOFTWARE, .events = {{MEM_ALLOC, 0}}, .event_count = 1},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        CHECK(configure(allocations(CPU)) == 0);
        REFUSED(configure(bad[i]));
        expect_nothing_starts();
    }
}

static void periods_of_zero_start_nothing(void)
{
    CHECK(configure((struct config){.type = TIMED, .event_count = 1, .need_sample = 1}) == 0);
    expect_nothing_starts();
}

static void long_lists_are_cut_or_switched_off(void)
{
    struct config config = allocations(CPU);
    for (int i = 1; i < 7; i++)
        config.events[i].id = 4, config.events[i].period = 1;
    config.event_count = 100;
    CHECK(configure(config) == 0);
    expect_samples(3, 3);

    const struct { uint32_t tasks, processes, samples; } cases[] = {
        {1, 0, 0}, {0, 1, 0}, {32, 0, 0}, {33, 0, 3}, {0, 33, 3}, {33, 1, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        config = allocations(CPU);
        config.task_count = cases[i].tasks, config.process_count = cases[i].processes;
        CHECK(configure(config) == 0);
        expect_samples(3, cases[i].samples);
    }
    config.task_count = 1, config.tasks[0] = config.processes[0] = getpid();
    CHECK(configure(config) == 0);
    expect_samples(3, 3);
}

/* The test reads the count on the console. */
static void counting_stores_nothing(void)
{
    struct config config = allocations(CPU);
    config.need_sample = 0x100;
    CHECK(configure(config) == 0);
    run_section(1, 5);
    run_section(1, 77);
    CHECK(read_all() == 0);
}

static void next_reader_goes_on_at_the_next_byte(void)
{
    CHECK(configure(allocations(CPU)) == 0);
    run_section(1, 1);
    run_section(2, 1);
    CHECK(read(device, data, 3) == 3 && memcmp(data, "\x00\xEF\xEF", 3) == 0);
    CHECK(close(device) == 0 && (device = open("/dev/perf", O_RDWR)) >= 0);
    CHECK(read_all() == 2 * (HEADER_SIZE + 4) - 3 && data[0] == 0xEF);
    position = HEADER_SIZE + 4 - 3;
    expect_header(SOFTWARE, CPU, 2);
}

static void full_buffer_drops_samples_and_sections_whole(void)
{
    enum { SAMPLES = 10000, SECTIONS = 10 };
    CHECK(configure(allocations(TYPE)) == 0);
    run_section(0, SAMPLES);
    for (int id = 1; id <= SECTIONS; id++)
        run_section(id, 0);
    read_all();
    expect_header(SOFTWARE, TYPE, 0);
    size_t samples = 0, sections = 0;
    for (; position < length && data[position] == MEM_ALLOC; samples++)
        CHECK(next(4) == MEM_ALLOC);
    while (position < length)
        expect_header(SOFTWARE, TYPE, ++sections);
    CHECK(samples > 100 && samples < SAMPLES && sections < SECTIONS);
}

static void short_timed_period_runs_at_100_us(void)
{
    struct config config = {.type = TIMED, .events = {{0, 7}}, .event_count = 1,
                            .fields = TYPE | PERIOD, .need_sample = 1};
    CHECK(configure(config) == 0 && ioctl(device, START, 0) == 0);
    CHECK(syscall(1000, 0, 50000) == 0); /* spins for 50 ms */
    CHECK(ioctl(device, STOP, 0) == 0);
    size_t samples = (read_all() - HEADER_SIZE) / 8;
    CHECK(samples > 470 && samples < 530);
    expect_header(TIMED, TYPE | PERIOD, 0);
    while (position < length)
        CHECK(next(4) == 0 && next(4) == 7);
}

static void isatty_starts_nothing(void)
{
    const char *nodes[] = {"/dev/perf", "/dev/prof"};
    CHECK(configure(allocations(CPU)) == 0);
    for (int i = 0; i < 2; i++) {
        int read_only = open(nodes[i], O_RDONLY);
        CHECK(read_only >= 0 && !isatty(read_only) && errno == ENOTTY);
        allocate(3);
        CHECK(read_all() == 0 && close(read_only) == 0);
    }
}

/* Every sample comes from the same place, so each address must equal the first of its kind. */
static void expect_same(uint64_t *first, uint64_t value)
{
    if (*first == 0)
        *first = value;
    CHECK(value != 0 && value == *first);
}

static void every_field_mask_decodes(void)
{
    uint64_t time = 0, ip = 0, depth = 0, chain[MAX_CALLCHAIN] = {0};
    for (uint32_t fields = 0; fields < 256; fields++) {
        struct config config = allocations(fields);
        config.events[0].period = 5;
        CHECK(configure(config) == 0);
        run_section(fields + 1000, 15);
        read_all();
        expect_header(SOFTWARE, fields, fields + 1000);
        for (int sample = 0; sample < 3; sample++) {
            CHECK(!(fields & CPU) || next(4) == 0);
            CHECK(!(fields & TID) || next(4) == (uint32_t)getpid());
            CHECK(!(fields & PID) || next(4) == (uint32_t)getpid());
            CHECK(!(fields & TYPE) || next(4) == MEM_ALLOC);
            CHECK(!(fields & PERIOD) || next(4) == 5);
            if (fields & TIMESTAMP) {
                uint64_t earlier = time;
                CHECK((time = next(8)) > earlier);
            }
            if (fields & IP)
                expect_same(&ip, next(8));
            if (fields & CALLCHAIN) {
                expect_same(&depth, next(4));
                CHECK(depth <= MAX_CALLCHAIN);
                for (uint64_t frame = 0; frame < depth; frame++)
                    expect_same(&chain[frame], next(8));
            }
        }
        CHECK(position == length);
    }
    CHECK(ip > KERNEL_START && chain[0] > KERNEL_START && chain[0] != ip);
    puts("all 256 field masks decode");
}

int main(void)
{
    CHECK((device = open("/dev/perf", O_RDWR)) >= 0);
    unconfigured_device_does_nothing();
    writes_need_the_size_of_a_layout();
    running_session_is_left_alone();
    bad_configuration_loses_the_old_one();
    periods_of_zero_start_nothing();
    long_lists_are_cut_or_switched_off();
    counting_stores_nothing();
    next_reader_goes_on_at_the_next_byte();
    full_buffer_drops_samples_and_sections_whole();
    short_timed_period_runs_at_100_us();
    isatty_starts_nothing();
    every_field_mask_decodes();
    return 0;
}
