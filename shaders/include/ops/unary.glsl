// Functions of one float, accurate over the whole range of F32 on every driver.
//
// A driver's own sin and cos need only be within 2^-11, and only from -pi to pi.
#ifndef GC_OPS_UNARY
#define GC_OPS_UNARY

#include "ops/act.glsl"

float unary_neg(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u); }
float unary_abs(float x) { return uintBitsToFloat(real_size_bits(x)); }
float unary_floor(float x) { return act_of(x, real_signed(unary_abs(floor(x)), x)); }
float unary_exp(float x, bool rough) { return act_of(x, real_rounded(act_exp(x, rough))); }

// `ordinary` for a finite x > 0. Below zero the result is NaN.
float unary_of_positive(float x, float ordinary, float at_zero, float at_infinity) {
    uint bits = floatBitsToUint(x);
    float beyond = bits == 0x7f800000u ? at_infinity : REAL_NAN;
    return real_size_bits(x) == 0u ? at_zero : bits < 0x7f800000u ? ordinary : beyond;
}

// A subnormal's bits are an integer times 2^-149, so no device flushes it here.
float unary_lifted(float x) {
    return real_is_normal(x) ? x : float(floatBitsToInt(x)) * power_of_two(-125);
}

float unary_log(float x) {
    vec2 parts = power_log(unary_lifted(x), real_is_normal(x) ? 0 : 24);
    return unary_of_positive(x, real_add(parts.x, parts.y), -REAL_INFINITY, REAL_INFINITY);
}

// One step of Newton's method would not better the 2 ULP that both APIs promise.
float unary_rsqrt(float x) {
    float root = real_mul(inversesqrt(unary_lifted(x)), real_is_normal(x) ? 1.0 : 4096.0);
    return unary_of_positive(x, root, real_signed(REAL_INFINITY, x), 0.0);
}

// Below 1, an odd least-squares polynomial with a relative error under 2e-9.
float unary_erf(float x) {
    float size = abs(x), z = x * x;
    float p = -0.0268536887 + z * (0.00518809461 + z * (-0.000800815263 + z * 7.84713858e-5));
    p = 0.128379166 + z * (-0.376126256 + z * (0.112835822 + z * p));
    float far = 1.0 - 2.0 * act_normal_tail(min(size, 5.0) * 1.41421356);
    float near = size < 1e-30 ? size * 1.12837917 : size + size * p;  // size * p may be flushed
    return act_of(x, real_signed(real_rounded(size < 1.0 ? near : far), x));
}

// Finds the whole number of quarter turns nearest to `size`, which is at least 0.5, and returns the
// angle that is left. As Payne and Hanek do, it multiplies by just the 96 bits of 2 / pi that bear
// on the last two bits of that number and on its fraction.
float unary_reduced(float size, out uint quarters) {
    const uvec4 HEAD = uvec4(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u);
    const uvec4 TAIL = uvec4(0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu);
    uint first = uint(real_biased_exponent(size) - 120), shift = first & 31u;
    uvec4 words = first < 32u ? HEAD
        : first < 64u ? uvec4(HEAD.yzw, TAIL.x)
        : first < 96u ? uvec4(HEAD.zw, TAIL.xy)
        : first < 128u ? uvec4(HEAD.w, TAIL.xyz) : TAIL;
    uvec3 digits = (words.xyz << shift) | (words.yzw >> 1 >> (31u - shift));

    uint significand = uint(real_significand(size)), high, low, below, dropped, carry;
    umulExtended(significand, digits.z, below, dropped);
    umulExtended(significand, digits.y, high, low);
    low = uaddCarry(low, below, carry);
    high += significand * digits.x + carry;
    quarters = (high + 0x20000000u) >> 30;
    high -= quarters << 30;

    bool negative = high >= 0x80000000u;
    uvec2 fraction = negative ? ~uvec2(high, low) : uvec2(high, low);
    int zeros = 31 - findMSB(fraction.x | 1u);  // no float lies within 2^-30 of a quarter turn
    uint angle;
    umulExtended(fraction.x << zeros | fraction.y >> (32 - zeros), 0xc90fdaa2u, angle, dropped);
    return float(angle) * power_of_two(-29 - zeros) * (negative ? -1.0 : 1.0);
}

// sin(|x| + ahead * pi / 2), by Taylor's series within an eighth of a turn.
float unary_sine(float x, uint ahead) {
    uint quarters;
    float size = unary_abs(x), r = unary_reduced(max(size, 0.5), quarters);
    r = size < 0.5 ? size : r;
    float z = r * r;
    float odd = -1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * (1.0 / 362880.0)));
    float even = 1.0 / 24.0 + z * (-1.0 / 720.0 + z * (1.0 / 40320.0 - z * (1.0 / 3628800.0)));
    quarters += ahead;
    float y = (quarters & 1u) == 0u ? r + real_rounded(r * z * odd) : 1.0 + real_rounded(z * (z * even - 0.5));
    y = real_rounded((quarters & 2u) == 0u ? y : -y);
    return real_size_bits(x) < 0x7f800000u ? y : REAL_NAN;
}

float unary_cos(float x) { return unary_sine(x, 1u); }

float unary_sin(float x) {
    return uintBitsToFloat(floatBitsToUint(unary_sine(x, 0u)) ^ (floatBitsToUint(x) & 0x80000000u));
}

#endif
