// F16 values held in 32-bit words, for devices without 16-bit storage.
#ifndef GC_HALF
#define GC_HALF

// The F16 nearest to x, ties to even, in the low 16 bits. packHalf2x16 may truncate instead.
uint half_bits(float x) {
    uint bits = floatBitsToUint(x);
    uint size = bits & 0x7fffffffu;
    // Move the exponent's bias from 127 to 15 and round 13 bits away; a carry reaches infinity.
    uint normal = min((size - (112u << 23) + 0xfffu + ((size >> 13) & 1u)) >> 13, 0x7c00u);
    // At 0.5 a float's last place is 2^-24, the step of the F16 subnormals: the sum rounds for us.
    uint subnormal = floatBitsToUint(uintBitsToFloat(size) + 0.5) - floatBitsToUint(0.5);
    uint result = size < (113u << 23) ? subnormal : normal;
    return (size > 0x7f800000u ? 0x7e00u : result) | ((bits >> 16) & 0x8000u);
}

// The F16 in the low 16 bits.
float half_value(uint bits) {
    return unpackHalf2x16(bits).x;
}

#endif
