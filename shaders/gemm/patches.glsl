// Reading A of a convolution straight from the image. A line is a pixel of the result, and K runs
// through the taps of its patch: by kernel row, then kernel column, then channel. A batch is a group.
//
// A place in the image is two numbers: its element, and its row and column packed into one word. Both
// are sums of a part for the pixel, found once, and a part for the tap, which the loads of a step
// share. A place left of the image borrows from its row, and so gets a column past the right edge.
//
// With A_ALIGNED no quad crosses a tap, and each is one load. A_OCTETS says the same of octets.
#define Place uvec2

// The host puts it last, and GLES is sure to have this many bindings.
layout(std140, binding = 35) uniform Patches {
    uvec4 width, height;           // of the result; these four are for `divided`
    uvec4 channels, kernel_width;
    Place origin, per_image, per_row, per_column;
    Place per_kernel_row, per_kernel_column, per_channel;
    uint first_line, first_k;      // of this launch in the whole product
    uint column_mask, columns, end;  // the packed rows and columns that are in the image
} patches;

// The quotient and the remainder of a value below 2^31. `by` is the divisor, and a factor and a shift.
uvec2 divided(uint value, uvec4 by) {
    uint high, low;
    umulExtended(2u * value, by.y, high, low);
    return uvec2(high >> by.z, value - (high >> by.z) * by.x);
}

Place pixel_of(uint batch, uint line) {
    uvec2 across = divided(patches.first_line + min(line, p.m - 1u), patches.width);
    uvec2 down = divided(across.x, patches.height);
    return patches.origin + Place(batch * p.a_batch, 0u) + down.x * patches.per_image
        + down.y * patches.per_row + across.y * patches.per_column;
}

Place tap_of(uint k) {
    uvec2 deep = divided(patches.first_k + k, patches.channels);
    uvec2 across = divided(deep.x, patches.kernel_width);
    return across.x * patches.per_kernel_row + across.y * patches.per_kernel_column
        + Place(deep.y * patches.per_channel.x, 0u);
}

bool in_image(Place at) {
    return all(lessThan(uvec2(at.y & patches.column_mask, at.y), uvec2(patches.columns, patches.end)));
}

struct Taps {
    Place x, y, z, w;
};

// The taps of the quad at `k`, a multiple of 4. Those past the end of K are moved back inside.
Taps taps_of(uint k) {
    uint last = p.k - 1u;
    if (A_ALIGNED) return Taps(tap_of(min(k, last & ~3u)), Place(0), Place(0), Place(0));
    return Taps(tap_of(min(k, last)), tap_of(min(k + 1u, last)), tap_of(min(k + 2u, last)), tap_of(min(k + 3u, last)));
}

uint gather_element(Place at) {
    bool inside = in_image(at);
#ifdef F32
    uint bits = read_word_inside(A, inside ? at.x : 0u);
#else
    uint bits = read_word_inside(A, inside ? at.x >> 1 : 0u) >> (at.x & 1u) * 16u & 0xffffu;
#endif
    return inside ? bits : 0u;
}

// The padding is not read. Zeroing a quad after its load would make a GPU wait for it too early.
Quad gather_quad(Place pixel, Taps taps) {
    if (A_ALIGNED) {
        Place at = pixel + taps.x;
        Quad quad = Quad(0);
        if (in_image(at)) quad = read_at(A, at.x >> 2);
        return quad;
    }
    uvec4 bits = uvec4(gather_element(pixel + taps.x), gather_element(pixel + taps.y),
                       gather_element(pixel + taps.z), gather_element(pixel + taps.w));
#ifdef F32
    return bits;
#else
    return bits.xz | bits.yw << 16;
#endif
}
