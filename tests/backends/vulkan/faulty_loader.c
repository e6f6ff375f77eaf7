// A Vulkan loader that passes everything on to the real one, until a test sets a fault.
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { NOT_READY = 1, TIMEOUT = 2, DEVICE_LOST = -4 };
typedef void* (*Lookup)(void*, const char*);

Lookup real_lookup;
int lose_submits, lose_waits, never_finish;

static int (*real_submit)(void*, uint32_t, const void*, uint64_t);
static int (*real_status)(void*, uint64_t);
static int (*real_wait)(void*, uint32_t, const void*, uint32_t, uint64_t);

static int submit(void* queue, uint32_t count, const void* submits, uint64_t fence) {
    return lose_submits ? DEVICE_LOST : real_submit(queue, count, submits, fence);
}

static int status(void* device, uint64_t fence) {
    return lose_waits || never_finish ? NOT_READY : real_status(device, fence);
}

static int wait_for(void* device, uint32_t count, const void* fences, uint32_t all, uint64_t ns) {
    if (lose_waits) return DEVICE_LOST;
    if (!never_finish) return real_wait(device, count, fences, all, ns);
    usleep(ns / 1000);
    return TIMEOUT;
}

void* vkGetInstanceProcAddr(void* instance, const char* name) {
    void* found = real_lookup(instance, name);
    if (!strcmp(name, "vkQueueSubmit")) return real_submit = found, submit;
    if (!strcmp(name, "vkGetFenceStatus")) return real_status = found, status;
    if (!strcmp(name, "vkWaitForFences")) return real_wait = found, wait_for;
    return found;
}
