// Pooling, for window.comp. `rows` and `columns` hold the window's size, its stride, and the padding
// before and after.
CONSTANT(4, bool, COUNTS_PADDING, true);
CONSTANT(5, int, ZERO, 0);  // the integer that stands for 0

#ifdef MEAN
#define Part vec4
#define NO_PART vec4(0)
#define as_part(values) vec4(values - Held(ZERO))
#define combined(a, b) (a + b)
#else
#define Part Held4
#define NO_PART Held4(LOWEST)
#define as_part(values) values
Held4 combined(Held4 a, Held4 b) {
#ifdef INTEGER
    return max(a, b);
#else
    return vec4(real_max(a.x, b.x), real_max(a.y, b.y), real_max(a.z, b.z), real_max(a.w, b.w));
#endif
}
#endif

#ifdef SHARED_WINDOW
shared Part parts[THREADS];
#endif

Held4 window_result(Job job) {
    // These count from the start of the padding.
    uvec2 before = uvec2(p.rows.z, p.columns.z), start = job.at * uvec2(p.rows.y, p.columns.y);
    uvec2 stop = min(start + uvec2(p.rows.x, p.columns.x), before + p.sides.xy + uvec2(p.rows.w, p.columns.w));
    uvec2 first = max(start, before) - before, size = min(stop - before, p.sides.xy) - first;

    Part part = NO_PART;
#ifdef SHARED_WINDOW
    for (uint tap = job.slot; tap < size.x * size.y; tap += job.slots) {
        part = combined(part, as_part(read_quad(job, first + uvec2(tap / size.y, tap % size.y), job.channels)));
    }
    uint id = gl_LocalInvocationID.x;
    for (uint apart = THREADS / 2u; apart >= 1u << p.work.w; apart /= 2u) {
        if (id >= apart && id < 2u * apart) parts[id] = part;
        memoryBarrierShared();
        barrier();
        if (id < apart) part = combined(part, parts[id + apart]);
    }
#else
    for (uint y = 0u; y < size.x; ++y) {
        for (uint x = 0u; x < size.y; ++x) part = combined(part, as_part(read_quad(job, first + uvec2(y, x), job.channels)));
    }
#endif

#ifdef MEAN
    if (COUNTS_PADDING) size = stop - start;
    float count = float(size.x * size.y);
    return nearest(vec4(real_div(part.x, count), real_div(part.y, count), real_div(part.z, count), real_div(part.w, count))) + Held(ZERO);
#else
    return part;
#endif
}
