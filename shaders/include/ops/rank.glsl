// Ranks: integers in the order of the values that they stand for. A NaN is above all, as in
// NumPy's max and argmax, whatever a driver's own max() makes of one.
#ifndef GC_OPS_RANK
#define GC_OPS_RANK

int rank_flipped(int bits) { return bits ^ ((bits >> 31) & 0x7fffffff); }
bool rank_is_nan(float x) { return (floatBitsToInt(x) & 0x7fffffff) > 0x7f800000; }

// With `order` -1 the smallest value has the highest rank, and with 0 the largest.
int rank_of(int x, int order) { return x ^ order; }
int rank_of(uint x, int order) { return int(x ^ 0x80000000u) ^ order; }
int rank_of(float x, int order) {
    return rank_is_nan(x) ? 0x7fffffff : rank_flipped(floatBitsToInt(x)) ^ order;
}

// The same, but 0 and -0 tie.
int rank_tied(int x, int order) { return rank_of(x, order); }
int rank_tied(uint x, int order) { return rank_of(x, order); }
int rank_tied(float x, int order) {
    int rank = rank_of(x, order);
    return rank == -1 ? 0 : rank;
}

int rank_to_int(int rank, int order) { return rank ^ order; }
uint rank_to_uint(int rank, int order) { return uint(rank ^ order) ^ 0x80000000u; }
float rank_to_float(int rank, int order) {
    return intBitsToFloat(rank == 0x7fffffff ? 0x7fc00000 : rank_flipped(rank ^ order));
}

#endif
