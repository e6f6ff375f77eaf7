// Exact integer arithmetic. U32 is held in a uint, and every other integer type in an int.
#ifndef GC_OPS_INT
#define GC_OPS_INT

uint int_size(uint x) { return x; }
uint int_size(int x) { return x < 0 ? 0u - uint(x) : uint(x); }
int int_signed(uint size, bool negative) { return int(negative ? 0u - size : size); }
int int_limit(bool negative) { return int(negative ? 0x80000000u : 0x7fffffffu); }

int int_add_saturated(int a, int b) {
    int sum = int(uint(a) + uint(b));
    return ((a ^ sum) & (b ^ sum)) < 0 ? int_limit(a < 0) : sum;
}

int int_sub_saturated(int a, int b) {
    int difference = int(uint(a) - uint(b));
    return ((a ^ b) & (a ^ difference)) < 0 ? int_limit(a < 0) : difference;
}

uint int_add_saturated(uint a, uint b) { return a + min(b, ~a); }
uint int_sub_saturated(uint a, uint b) { return a - min(a, b); }

// |a - b|, saturating.
uint int_distance(uint a, uint b) { return max(a, b) - min(a, b); }
int int_distance(int a, int b) { return int_sub_saturated(max(a, b), min(a, b)); }

// Rounds down. A divisor of zero gives zero.
uint int_div(uint a, uint b) { return b == 0u ? 0u : a / max(b, 1u); }

int int_div(int a, int b) {
    bool negative = (a ^ b) < 0;
    uint bias = negative ? int_size(b) - 1u : 0u;
    return int_signed(int_div(int_size(a) + bias, int_size(b)), negative);
}

const int INT_TO_ZERO = 0, INT_TO_NEAREST_UP = 1, INT_TO_NEAREST_EVEN = 2;

// The low word of a * b + sum + carry; the high word becomes the new carry.
uint int_digit(uint a, uint b, uint sum, inout uint carry) {
    uint high, low, first, second;
    umulExtended(a, b, high, low);
    low = uaddCarry(uaddCarry(low, sum, first), carry, second);
    carry = high + first + second;
    return low;
}

// The low word of round(a * b * scale), by long multiplication. `scale` is a fixed-point number,
// lowest word first, with two words of fraction. `negative` is the sign that the result will get.
uint int_product(uint a, uint b, uvec3 scale, int rounding, bool negative, out bool overflow) {
    uint high, low;
    umulExtended(a, b, high, low);
    uint above = 0u, top = 0u;
    uint dust = int_digit(low, scale.x, 0u, above);
    uint fraction = int_digit(low, scale.y, 0u, above);
    uint whole = int_digit(low, scale.z, 0u, above);
    fraction = int_digit(high, scale.x, fraction, top);
    whole = int_digit(high, scale.y, whole, top);
    above = int_digit(high, scale.z, above, top);

    bool tie = fraction == 0x80000000u && dust == 0u;
    bool tie_grows = rounding == INT_TO_NEAREST_UP ? !negative : (whole & 1u) == 1u;
    bool grows = rounding != INT_TO_ZERO && fraction >= 0x80000000u && (!tie || tie_grows);
    overflow = (above | top) != 0u || (grows && whole == 0xffffffffu);
    return whole + uint(grows);
}

uint int_mul(uint a, uint b, uvec3 scale, int rounding, bool saturate) {
    bool overflow;
    uint size = int_product(a, b, scale, rounding, false, overflow);
    return saturate && overflow ? 0xffffffffu : size;
}

int int_mul(int a, int b, uvec3 scale, int rounding, bool saturate) {
    bool overflow, negative = (a ^ b) < 0;
    uint size = int_product(int_size(a), int_size(b), scale, rounding, negative, overflow);
    bool outside = overflow || size > 0x7fffffffu;
    return saturate && outside ? int_limit(negative) : int_signed(size, negative);
}

#endif
