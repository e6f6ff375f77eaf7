// BF16, which is the upper half of an F32. It is held in a float, and needs no device feature.
#ifndef GC_OPS_BF16
#define GC_OPS_BF16

// Element k of an array, from the word that holds it.
float bf16_load(uint word, uint k) {
    return uintBitsToFloat((k & 1u) == 0u ? word << 16 : word & 0xffff0000u);
}

// The BF16 nearest to x, ties to even, in the low 16 bits. A carry reaches infinity.
uint bf16_bits(float x) {
    uint bits = floatBitsToUint(x);
    bool is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
    return (is_nan ? bits | 0x00400000u : bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

float bf16_rounded(float x) { return uintBitsToFloat(bf16_bits(x) << 16); }

#endif
