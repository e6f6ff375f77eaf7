// Exponentials, logarithms and powers, from sums and products alone.
//
// A driver's own exp is off by up to 3 + 2|x| units in the last place, its log by 2^-21 near 1,
// and its pow is undefined for a negative base.
#ifndef GC_OPS_POWER
#define GC_OPS_POWER

#include "ops/real.glsl"

const float POWER_LN2_HEAD = 0.693145751953125;  // 15 bits: multiples up to 256 are exact
const float POWER_LN2_TAIL = 1.42860682e-6;
// Added to a small number, it rounds that to a whole one, which then stands in the sum's low bits.
// On a GPU this is several times faster than floor() and conversions.
const float POWER_ROUNDER = 12582912.0;

float power_of_two(int n) { return intBitsToFloat((n + 127) << 23); }

// Finds n and returns p such that e^(x + tail) = 2^n (1 + p). |x| is at most 170.
float power_reduce(float x, float tail, out int n) {
    float shifted = real_rounded((x + tail) * 1.44269504 + POWER_ROUNDER);
    float k = shifted - POWER_ROUNDER;
    n = floatBitsToInt(shifted) - floatBitsToInt(POWER_ROUNDER);
    float r = real_rounded(x - k * POWER_LN2_HEAD) + real_rounded(tail - k * POWER_LN2_TAIL);
    float series = 1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0));
    series = 0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * series));
    return real_rounded(r + r * r * series);
}

// e^(x + tail) for |x| up to 120, where `tail` holds small bits that x had no room for.
float power_moderate_exp(float x, float tail) {
    int n;
    float p = power_reduce(x, tail, n);
    // In two steps, because 2^n alone can be out of range.
    float part = intBitsToFloat(floatBitsToInt(1.0 + p) + (n >> 1 << 23));
    return real_mul(part, power_of_two(n - (n >> 1)));
}

// The same for any x but NaN.
float power_exp(float x, float tail) { return power_moderate_exp(clamp(x, -120.0, 120.0), tail); }

// e^x - 1 for x up to 80, accurate near zero too. Not for NaN.
float power_expm1(float x) {
    int n;
    float p = power_reduce(clamp(x, -80.0, 80.0), 0.0, n);
    return real_rounded(power_of_two(n) * p + real_sub(power_of_two(n), 1.0));
}

// ln((1 + s) / (1 - s)) - 2s, for |s| up to 1/3.
float power_log_tail(float s) {
    float z = s * s;
    float series = 2.0 / 9.0 + z * (2.0 / 11.0 + z * (2.0 / 13.0 + z * (2.0 / 15.0)));
    return real_rounded(s * z * (2.0 / 3.0 + z * (2.0 / 5.0 + z * (2.0 / 7.0 + z * series))));
}

// ln(1 + x) for x in [0, 1].
float power_log1p(float x) {
    // 2s = x - x * s, and x is exact, so the quotient's error only touches a small term.
    float s = x / (2.0 + x);
    return real_sub(x, real_rounded(x * s - power_log_tail(s)));
}

// ln(x / 2^lifted) for a normal x > 0, to 30 bits: a 12-bit head and the rest.
vec2 power_log(float x, int lifted) {
    int bits = floatBitsToInt(x);
    int exponent = (bits - 0x3f3504f3) >> 23;
    float m = intBitsToFloat(bits - (exponent << 23));  // between sqrt(1/2) and sqrt(2)

    // s = (m - 1) / (m + 1), as a head and what the exact remainder says is missing.
    float top = real_sub(m, 1.0), bottom = real_add(m, 1.0);
    float inverse_bottom = 1.0 / bottom;
    float s = real_head(top * inverse_bottom), bottom_head = real_head(bottom);
    float bottom_rest = real_sub(m, real_sub(bottom_head, 1.0));
    float s_rest = real_rounded((real_rounded(top - s * bottom_head) - s * bottom_rest) * inverse_bottom);

    float k = float(exponent - lifted);
    float rest = real_rounded(2.0 * s_rest + power_log_tail(s + s_rest) + k * POWER_LN2_TAIL);
    float head = real_head(k * POWER_LN2_HEAD + 2.0 * s + rest);
    float lost = real_rounded(real_rounded(k * POWER_LN2_HEAD - head) + 2.0 * s);
    return vec2(head, real_add(lost, rest));
}

// e^(y * logarithm), for |y| up to 1e30.
float power_scaled_exp(vec2 logarithm, float y) {
    float y_head = real_head(y);
    float tail = real_rounded(real_sub(y, y_head) * logarithm.x + y * logarithm.y);
    return power_exp(real_mul(y_head, logarithm.x), clamp(tail, -1.0, 1.0));
}

// x^n for n below 32, by repeated squaring.
float power_whole(float x, int n) {
    float result = 1.0;
    for (int bit = 4; bit >= 0; bit--) {
        result = real_mul(real_square(result), ((n >> bit) & 1) == 1 ? x : 1.0);
    }
    return result;
}

// x^y for x >= 0 and y != 0, neither NaN.
float power_positive(float x, float y) {
    if (x == 0.0 || real_size_bits(x) == 0x7f800000u) {
        return (x == 0.0) == (y < 0.0) ? REAL_INFINITY : 0.0;
    }
    if (y == 0.5) return real_sqrt(x);

    // Multiply where that can be exact, so that 3^2 is 9; then count the doublings of 2^k.
    int fraction_bits = 23 - findLSB(real_significand(x));
    float count = abs(y);
    bool is_short = count <= 2.0 || count * float(fraction_bits) < 24.0;
    if (count < 32.0 && count == floor(count) && is_short) {
        float product = power_whole(x, int(count));
        if (real_is_normal(product)) return y < 0.0 ? real_div(1.0, product) : product;
    }
    float doublings = float(real_biased_exponent(x) - 127) * y;
    if (fraction_bits == 0 && y == real_head(y) && abs(doublings - 0.5) < 127.0) {
        if (doublings == floor(doublings)) return power_of_two(int(doublings));
    }

    int lifted = real_is_normal(x) ? 0 : 23;  // a subnormal's bits are an integer times 2^-149
    float normal = lifted == 0 ? x : float(floatBitsToInt(x)) * power_of_two(-126);
    return power_scaled_exp(power_log(normal, lifted), clamp(y, -1e30, 1e30));
}

// x^y, with the special cases of C's pow.
float power_any(float x, float y) {
    if (real_size_bits(y) == 0u || floatBitsToUint(x) == 0x3f800000u) return 1.0;
    if (real_is_nan(x) || real_is_nan(y)) return REAL_NAN;
    bool whole = y == floor(y), odd = whole && floor(y * 0.5) != y * 0.5;
    if (x < 0.0 && !whole && real_size_bits(x) != 0x7f800000u) return REAL_NAN;
    return real_signed(power_positive(abs(x), y), odd ? x : 1.0);
}

// The same, by a short way for ordinary values: a normal x > 0 that is no power of two, and a small
// y that is no multiple of a half. `rough` is as in act.glsl.
float power_pow(float x, float y, bool rough) {
    uint bits = floatBitsToUint(x);
    float halves = real_sub(real_rounded(2.0 * y + POWER_ROUNDER), POWER_ROUNDER);
    bool ordinary = bits - 0x00800000u < 0x7f000000u && (bits & 0x007fffffu) != 0u
        && real_size_bits(y) < floatBitsToUint(rough ? 16.0 : 1e6) && halves != 2.0 * y;
    if (!ordinary) return power_any(x, y);
    return rough ? real_rounded(exp2(y * log2(x))) : power_scaled_exp(power_log(x, 0), y);
}

#endif
