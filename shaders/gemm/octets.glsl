// Reading a 16-bit operand eight neighbouring elements at a time, as operands.glsl reads four.
layout(std430, binding = 1) PINNABLE buffer OctetsA { uvec4 a_octets[]; };
layout(std430, binding = 2) PINNABLE buffer OctetsB { uvec4 b_octets[]; };

CONSTANT(40, bool, A_OCTETS, true);  // the offset and the strides are whole octets
CONSTANT(41, bool, B_OCTETS, true);

bool has_octets(bool side) {
    return side == B ? B_OCTETS : A_OCTETS;
}

// Where the octet that starts at (line, k) lies, for read_octet.
uint octet_address(bool side, uint batch, uint line, uint k) {
    return run_address(side, batch, line, k, 8u, has_octets(side));
}

// How far an address moves for `k` more, a multiple of 8.
uint octet_step(bool side, uint k) {
    return (has_octets(side) ? k / 8u : k) * k_stride(side);
}

uvec4 read_octet(bool side, uint address) {
    if (has_octets(side)) return side == B ? b_octets[address] : a_octets[address];
    return uvec4(read_unaligned(side, address), read_unaligned(side, address + 4u));
}

// An octet along K with its elements zeroed from `count` on.
uvec4 leading_halves(uvec4 octet, int count) {
    return octet & word_leading(uint(2 * clamp(count, 0, 8)));
}

#ifdef CONVOLUTION
// The octet at `k`, a multiple of 8, of a pixel's patch.
uvec4 gather_octet(Place pixel, uint k) {
    if (!A_OCTETS) return uvec4(gather_quad(pixel, taps_of(k)), gather_quad(pixel, taps_of(k + 4u)));
    Place at = pixel + tap_of(min(k, p.k - 8u));
    uvec4 octet = uvec4(0);
    if (in_image(at)) octet = a_octets[at.x >> 3];
    return octet;
}
#endif
