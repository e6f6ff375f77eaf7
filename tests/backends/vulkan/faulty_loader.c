// A Vulkan loader that passes everything on to the real one, until a test sets a fault.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_READY = 1, TIMEOUT = 2, DEVICE_LOST = -4, TOO_MANY_OBJECTS = -10 };
enum { HOST_COHERENT = 4, MAX_ALLOCATIONS = 4096 };
typedef void* (*Lookup)(void*, const char*);
typedef struct { uint32_t type; void* next; uint64_t size; } AllocateInfo;
typedef struct { uint32_t type; void* next; uint64_t memory, offset, size; } MappedRange;
typedef struct { uint32_t count; struct { uint32_t flags, heap; } types[32]; } MemoryProperties;

Lookup real_lookup;
int lose_submits, lose_waits, never_finish;
int allocations;  // as on many drivers, 4096 at most
// The host gets a copy of mapped memory, which only a flush or an invalidation brings up to date.
int not_coherent;

static struct Allocation { uint64_t memory, size; char *real, *copy; } made[MAX_ALLOCATIONS];
static Lookup real_device_lookup;
static int (*real_submit)(void*, uint32_t, const void*, uint64_t);
static int (*real_status)(void*, uint64_t);
static int (*real_wait)(void*, uint32_t, const void*, uint32_t, uint64_t);
static int (*real_allocate)(void*, const AllocateInfo*, const void*, uint64_t*);
static void (*real_free)(void*, uint64_t, const void*);
static int (*real_map)(void*, uint64_t, uint64_t, uint64_t, uint32_t, char**);
static void (*real_memory_types)(void*, MemoryProperties*);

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

static struct Allocation* find(uint64_t memory) {
    struct Allocation* each = made;
    while (each->memory != memory) ++each;
    return each;
}

static int allocate(void* device, const AllocateInfo* info, const void* callbacks, uint64_t* memory) {
    if (allocations == MAX_ALLOCATIONS) return TOO_MANY_OBJECTS;
    int result = real_allocate(device, info, callbacks, memory);
    if (!result) ++allocations, *find(0) = (struct Allocation){*memory, info->size};
    return result;
}

static void free_memory(void* device, uint64_t memory, const void* callbacks) {
    if (memory) --allocations, free(find(memory)->copy), find(memory)->memory = 0;
    real_free(device, memory, callbacks);
}

static int map(void* device, uint64_t memory, uint64_t offset, uint64_t size, uint32_t flags, char** to) {
    int result = real_map(device, memory, offset, size, flags, to);
    struct Allocation* mapped = find(memory);
    if (!result && not_coherent) mapped->real = *to, *to = mapped->copy = calloc(1, mapped->size);
    return result;
}

static int flush(void* device, uint32_t count, const MappedRange* range) {
    struct Allocation* mapped = find(range->memory);
    if (mapped->copy) memcpy(mapped->real + range->offset, mapped->copy + range->offset, range->size);
    return 0;
}

static int invalidate(void* device, uint32_t count, const MappedRange* range) {
    struct Allocation* mapped = find(range->memory);
    if (mapped->copy) memcpy(mapped->copy + range->offset, mapped->real + range->offset, range->size);
    return 0;
}

static void memory_types(void* physical, MemoryProperties* out) {
    real_memory_types(physical, out);
    for (uint32_t i = 0; not_coherent && i < out->count; ++i) out->types[i].flags &= ~HOST_COHERENT;
}

static void* device_lookup(void* device, const char* name);

static void* replace(const char* name, void* found) {
    if (!strcmp(name, "vkGetDeviceProcAddr")) return real_device_lookup = found, device_lookup;
    if (!strcmp(name, "vkQueueSubmit")) return real_submit = found, submit;
    if (!strcmp(name, "vkGetFenceStatus")) return real_status = found, status;
    if (!strcmp(name, "vkWaitForFences")) return real_wait = found, wait_for;
    if (!strcmp(name, "vkAllocateMemory")) return real_allocate = found, allocate;
    if (!strcmp(name, "vkFreeMemory")) return real_free = found, free_memory;
    if (!strcmp(name, "vkMapMemory")) return real_map = found, map;
    if (!strcmp(name, "vkFlushMappedMemoryRanges")) return flush;
    if (!strcmp(name, "vkInvalidateMappedMemoryRanges")) return invalidate;
    if (!strcmp(name, "vkGetPhysicalDeviceMemoryProperties")) return real_memory_types = found, memory_types;
    return found;
}

static void* device_lookup(void* device, const char* name) {
    return replace(name, real_device_lookup(device, name));
}

void* vkGetInstanceProcAddr(void* instance, const char* name) {
    return replace(name, real_lookup(instance, name));
}
