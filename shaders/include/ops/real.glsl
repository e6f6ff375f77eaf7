// Float arithmetic that gives IEEE 754's answers on every driver.
//
// GLSL lets a compiler fuse a * b + c, regroup sums and assume that no value is NaN, and lets
// division and square roots be a few units off. So each result passes through real_rounded, tests
// look at bits, and quotients and roots are corrected in integers. F32 subnormals may be flushed.
#ifndef GC_OPS_REAL
#define GC_OPS_REAL

// Whether the driver's packHalf2x16 is known to round to nearest even. It may truncate instead.
#ifndef REAL_PACK_ROUNDS
#define REAL_PACK_ROUNDS false
#endif
// The one driver that is known to do so also gives NaN for the exponential of NaN.
#define REAL_EXP_KEEPS_NAN REAL_PACK_ROUNDS

#define REAL_INFINITY uintBitsToFloat(0x7f800000u)
#define REAL_NAN uintBitsToFloat(0x7fc00000u)

// Always zero, but no compiler knows that.
uint real_zero() { return uint(gl_WorkGroupID.x == gl_NumWorkGroups.x); }

// x, behind a barrier to optimization. `precise` would do, but GLES 3.1 lacks it.
float real_rounded(float x) { return uintBitsToFloat(floatBitsToUint(x) ^ real_zero()); }

// The leading 12 bits of x. The product of two such heads is exact.
float real_head(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

uint real_size_bits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool real_is_nan(float x) { return real_size_bits(x) > 0x7f800000u; }
bool real_is_normal(float x) { return real_size_bits(x) - 0x00800000u < 0x7f000000u; }
int real_biased_exponent(float x) { return int(real_size_bits(x) >> 23); }
int real_significand(float x) { return (floatBitsToInt(x) & 0x7fffff) | 0x800000; }

// An integer that is in the order of x, unless that is NaN. No device flushes a subnormal here.
int real_rank(float x) {
    int size = int(real_size_bits(x));
    return floatBitsToInt(x) < 0 ? -size : size;
}

// `size`, which is not negative, with the sign of `like`.
float real_signed(float size, float like) {
    return uintBitsToFloat(floatBitsToUint(size) | (floatBitsToUint(like) & 0x80000000u));
}

// The F16 nearest to x, ties to even.
float real_half(float x) {
    if (REAL_PACK_ROUNDS) return unpackHalf2x16(packHalf2x16(vec2(x, 0.0)) ^ real_zero()).x;

    // The last place of `shifter` is the F16 step near x, so adding it rounds for us.
    uint binade = clamp(floatBitsToUint(x) & 0x7f800000u, 113u << 23, 143u << 23);
    float shifter = uintBitsToFloat(binade + (13u << 23));
    float size = real_rounded(abs(x) + shifter) - shifter;
    return real_signed(size > 65504.0 ? REAL_INFINITY : size, x);
}

// The bits of an F16 value. SwiftShader's packHalf2x16 makes a NaN of infinity.
uint real_half_bits(float x) {
    uint bits = packHalf2x16(vec2(x, 0.0));
    return !REAL_PACK_ROUNDS && real_size_bits(x) == 0x7f800000u ? bits & 0xfc00u : bits;
}

float real_add(float a, float b) { return real_rounded(a + b); }
float real_sub(float a, float b) { return real_rounded(a - b); }
float real_mul(float a, float b) { return real_rounded(a * b); }
float real_square(float x) { return real_mul(x, x); }
float real_min(float a, float b) { return real_is_nan(a) || real_is_nan(b) ? REAL_NAN : min(a, b); }
float real_max(float a, float b) { return real_is_nan(a) || real_is_nan(b) ? REAL_NAN : max(a, b); }
float real_prelu(float x, float slope) { return x > 0.0 ? x : real_mul(x, slope); }

// a / b, correctly rounded.
float real_div(float a, float b) {
    int top = real_significand(a), bottom = real_significand(b);
    int doubled = int(top < bottom);
    int exponent = real_biased_exponent(a) - real_biased_exponent(b) + 126 - doubled;
    top <<= doubled;

    // Estimate the 24-bit quotient. Its remainder is small, so 32 bits hold it exactly.
    float inverse_bottom = 1.0 / float(bottom);
    int quotient = int(float(top) * 8388608.0 * inverse_bottom);
    int rest = int((uint(top) << 23) - uint(quotient) * uint(bottom));
    int missed = int(floor(float(rest) * inverse_bottom));
    quotient += missed + int(2 * (rest - missed * bottom) > bottom);

    uint size = min((uint(min(exponent, 254)) << 23) + uint(quotient), 0x7f800000u);
    uint sign_bit = (floatBitsToUint(a) ^ floatBitsToUint(b)) & 0x80000000u;
    bool ordinary = real_is_normal(a) && real_is_normal(b) && exponent >= 0;
    // A driver may take 1 / b for zero when b is huge, and so make NaN of an infinite a.
    float divisor = real_size_bits(a) == 0x7f800000u && real_is_normal(b) ? real_signed(1.0, b) : b;
    return real_rounded(ordinary ? uintBitsToFloat(size | sign_bit) : a / divisor);
}

// a / b for F16 values, near enough to round to the right F16: their remainder is exact in F32.
float real_div_halves(float a, float b) {
    float inverse_b = real_rounded(1.0 / b), estimate = a * inverse_b, head = real_head(estimate);
    float corrected = head + real_rounded(a - head * b) * inverse_b;
    return real_rounded(real_is_normal(estimate) ? corrected : estimate);
}

// The square root, correctly rounded.
float real_sqrt(float x) {
    int exponent = real_biased_exponent(x);
    int scaled = real_significand(x) << (1 - (exponent & 1));
    uint square = uint(scaled) << 23;  // the low bits are enough, as in real_div

    float estimate = sqrt(float(scaled) * 8388608.0);
    uint root = uint(estimate);
    root += uint(int(floor(float(int(square - root * root)) * 0.5 / estimate)));
    root += uint(int(square - root * root) > int(root));

    float exact = uintBitsToFloat((uint((exponent + 125) >> 1) << 23) + root);
    return x < 0.0 ? REAL_NAN : real_rounded(real_is_normal(x) ? exact : sqrt(x));
}

float real_dequantize(int raw, float scale, int offset) {
    return real_mul(float(raw - offset), scale);
}

// round(x / scale) + offset within [low, high]. Ties go away from zero, and NaN counts as zero.
int real_quantize(float x, float scale, int offset, int low, int high) {
    const float FAR = 16777216.0;  // past every type's range, whatever the offset
    float steps = min(abs(x) / scale, FAR);
    if (abs(fract(steps) - 0.5) <= steps * 1e-6) {
        steps = min(real_div(abs(x), scale), FAR);  // only near a tie do the last bits matter
    }
    float whole = floor(steps);
    int count = real_is_nan(x) ? 0 : int(whole) + int(steps - whole >= 0.5);
    return clamp((x < 0.0 ? -count : count) + offset, low, high);
}

// Toward zero, saturating. NaN gives zero.
int real_to_s32(float x) {
    int inside = int(clamp(x, -2147483648.0, 2147483520.0));
    return real_is_nan(x) ? 0 : x > 2147483520.0 ? 0x7fffffff : inside;
}

uint real_to_u32(float x) {
    uint inside = uint(clamp(x, 0.0, 4294967040.0));
    return real_is_nan(x) ? 0u : x > 4294967040.0 ? 0xffffffffu : inside;
}

#endif
