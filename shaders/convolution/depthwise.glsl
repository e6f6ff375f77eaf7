// Depthwise convolution, for window.comp. `rows` and `columns` hold the kernel's size, its stride,
// the padding before, and the dilation. With EPILOGUE defined, the host supplies epilogue.glsl.
CONSTANT(4, uint, MULTIPLIER, 1u);  // the results that each channel of the source has
CONSTANT(5, bool, STAGES, true);    // false on a CPU, where a barrier costs more than it saves

layout(std430, binding = 2) readonly buffer Weights { Quad weights[]; };
#ifdef BIAS
layout(std430, binding = 3) readonly buffer Bias { Quad bias[]; };
#define EPILOGUE_BINDING 4
#else
#define EPILOGUE_BINDING 3
#endif
#ifdef EPILOGUE
#include "epilogue.glsl"
#endif

// The weights of neighbouring channels lie far apart, so each slot reads one tap's for all.
shared vec4 staged[THREADS];

vec4 weights_at(Job job, uvec2 tap) {
    uvec4 at = p.weights.x + job.channels * p.weights.y + tap.x * p.weights.z + tap.y * p.weights.w;
    return ELEMENTS(weights, at);
}

vec4 window_result(Job job) {
    uint id = gl_LocalInvocationID.x, taps = p.rows.x * p.columns.x;
    uvec2 corner = job.at * uvec2(p.rows.y, p.columns.y) - uvec2(p.rows.z, p.columns.z), tap = uvec2(0);
    vec4 sums = vec4(0);
    for (uint first = 0u; first < taps; first += job.slots) {
        if (STAGES) {
            uint own = first + job.slot, row = own / p.columns.x;
            if (own < taps) staged[id] = weights_at(job, uvec2(row, own - row * p.columns.x));
            memoryBarrierShared();
            barrier();
        }
        for (uint slot = 0u; slot < min(job.slots, taps - first); ++slot) {
            uvec2 pixel = corner + tap * uvec2(p.rows.w, p.columns.w);
            vec4 values = vec4(0);
            if (all(lessThan(pixel, p.sides.xy))) values = read_quad(job, pixel, job.channels / MULTIPLIER);
            sums += values * (STAGES ? staged[id + ((slot - job.slot) << p.work.w)] : weights_at(job, tap));
            tap = tap.y + 1u < p.columns.x ? tap + uvec2(0, 1) : uvec2(tap.x + 1u, 0u);
        }
        if (STAGES) {
            memoryBarrierShared();
            barrier();
        }
    }
#ifdef BIAS
    uvec4 at = p.bias_offset + job.channels * p.bias_channel;
    sums += ELEMENTS(bias, at);
#endif
#ifdef EPILOGUE
    UNROLLED for (uint j = 0u; j < 4u; ++j) {
        sums = vec4(sums.yzw, epilogue(sums.x, job.image * p.sides.z + job.at.x, job.at.y, job.channels[j]));
    }
#endif
    return sums;
}
