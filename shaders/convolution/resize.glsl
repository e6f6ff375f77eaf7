// Resizing, for window.comp. Along an axis, result i lies at (i * a + b) / d - 1 of the source.
// `rows` and `columns` hold a, b, d, and the fraction of a / d times 2^32.

// The source's index before that point, and the way from there to the next in parts of d. Both are
// exact for any size: the remainder of a close estimate is small, so 32 bits hold it.
uvec2 source_of(uint index, uvec4 axis, uint extent) {
    uint high, low;
    umulExtended(index, axis.w, high, low);
    uint whole = index * (axis.x / axis.z) + high, rest = index * axis.x + axis.y - whole * axis.z;
    whole += rest / axis.z;
    return whole == 0u ? uvec2(0) : whole >= extent ? uvec2(extent - 1u, 0u) : uvec2(whole - 1u, rest % axis.z);
}

#ifdef BILINEAR
// `near` moved by `way` toward `far`.
vec4 blended(vec4 near, vec4 far, uint way, uint whole) {
    return way == 0u ? near : near * (float(whole - way) / float(whole)) + far * (float(way) / float(whole));
}

vec4 along_row(Job job, uint y, uvec2 x) {
    vec4 left = vec4(read_quad(job, uvec2(y, x.x), job.channels));
    return blended(left, vec4(read_quad(job, uvec2(y, x.x + min(x.y, 1u)), job.channels)), x.y, p.columns.z);
}
#endif

Held4 window_result(Job job) {
    uvec2 y = source_of(job.at.x, p.rows, p.sides.x), x = source_of(job.at.y, p.columns, p.sides.y);
#ifdef BILINEAR
    return nearest(blended(along_row(job, y.x, x), along_row(job, y.x + min(y.y, 1u), x), y.y, p.rows.z));
#else
    return read_quad(job, uvec2(y.x, x.x), job.channels);
#endif
}
