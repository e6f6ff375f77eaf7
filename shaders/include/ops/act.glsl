// The activation functions. NaN stays NaN, and an infinity gives the function's limit.
//
// `rough` is for F16 results. It allows the driver's own exp and division, which are several times
// faster and whose error is far below the last place of an F16.
#ifndef GC_OPS_ACT
#define GC_OPS_ACT

#include "ops/power.glsl"

// y, unless x is NaN, which min, max and clamp may have dropped on the way.
float act_of(float x, float y) { return real_is_nan(x) ? x : y; }

// x * gate, where a closed gate also stops an infinity.
float act_gated(float x, float gate) {
    return real_size_bits(gate) == 0u ? 0.0 : real_mul(x, gate);
}

float act_relu(float x) { return act_of(x, max(x, 0.0)); }

float act_bounded(float x, float high, float low) { return act_of(x, min(high, max(low, x))); }

float act_exp(float x, bool rough) { return rough ? exp(x) : power_exp(x, 0.0); }

// max(x, 0) + ln(1 + e^-|x|), which cannot overflow.
float act_soft_relu(float x, bool rough) {
    return act_of(x, real_add(max(x, 0.0), power_log1p(act_exp(-abs(x), rough))));
}

float act_elu(float x, float a) { return act_of(x, x > 0.0 ? x : real_mul(a, power_expm1(x))); }

float act_logistic(float x, bool rough) {
    float total = real_add(1.0, act_exp(-x, rough));
    float estimate = real_rounded(1.0 / total);
    // One step of Newton's method takes the division's error away.
    float missed = real_rounded(1.0 - total * estimate);
    return act_of(x, rough || !real_is_normal(estimate) ? estimate : real_rounded(estimate + estimate * missed));
}

// Below 1, an odd least-squares polynomial with a relative error under 3e-8. Above it,
// 1 - 2 / (e^2x + 1), where the quotient is too small for its error to show.
float act_tanh(float x, bool rough) {
    float size = abs(x), z = x * x;
    float p = 0.0214916933 + z * (-0.00795282517 + z * (0.00230585737 - z * 0.000359643658));
    p = -0.333332986 + z * (0.133323804 + z * (-0.0538817607 + z * p));
    float far = 1.0 - 2.0 / (rough ? exp(2.0 * size) + 1.0 : power_expm1(2.0 * size) + 2.0);
    return act_of(x, real_signed(real_rounded(size < 1.0 ? size + size * (z * p) : far), x));
}

// `shifted` is x + 3, rounded to the tensor's type.
float act_hard_swish(float x, float shifted) {
    return act_of(x, act_gated(x, real_mul(clamp(shifted, 0.0, 6.0), 1.0 / 6.0)));
}

float act_swish(float x, float a, bool rough) {
    return act_gated(x, act_logistic(real_mul(a, x), rough));
}

// For F16, whose results vanish past z = 6. The polynomial is a minimax fit of the tail's binary
// logarithm, with an error below 5e-6, and goes on falling beyond that.
float act_rough_gelu(float x) {
    float z = abs(x);
    float p = 0.00835886691 + z * (-0.000883301487 + z * (5.42258967e-5 - z * 1.38685311e-6));
    float tail = exp2(-1.0 + z * (-1.15119076 + z * (-0.458653986 + z * (-0.0537186339 + z * p))));
    // max(x, -0.0) and min(z, 6.0), but defined for a NaN.
    uvec2 bits = min(floatBitsToUint(vec2(x, z)), uvec2(0x80000000u, floatBitsToUint(6.0)));
    float y = uintBitsToFloat(bits.x) - uintBitsToFloat(bits.y) * tail;
    return REAL_EXP_KEEPS_NAN ? y : act_of(x, real_rounded(y));
}

// The normal distribution's tail past z is e^(-z^2 / 2) t P(t - 1/2) with t = 1 / (1 + z / 4).
// P is a least-squares fit for z up to 15, with a relative error below 3e-8.
float act_normal_tail(float z) {
    float t = real_rounded(1.0 / (1.0 + 0.25 * z));
    float u = 0.5 - 0.25 * z * t;  // t - 1/2, in a form that cancels the error of t
    float p = -0.0561147779 + u * (-0.0501915403 + u * (0.0109073026 + u * 0.0174867567));
    p = 0.37304759 + u * (0.241611063 + u * (0.0601871088 + u * p));
    p = 0.188821286 + u * (0.303948283 + u * (0.387136966 + u * p));
    float head = real_head(z);
    float bell = power_moderate_exp(-0.5 * head * head, -0.5 * (z - head) * (z + head));
    return bell * (t * p);
}

float act_gelu(float x, bool rough) {
    if (rough) return act_rough_gelu(x);
    float tail = act_normal_tail(min(abs(x), 15.0));
    return act_of(x, real_mul(max(x, -15.0), x > 0.0 ? 1.0 - tail : tail));
}

#endif
