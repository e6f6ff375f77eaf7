// The packed form of an operand, which pack.comp writes and packed.comp reads.
//
// A fragment is one cooperative matrix, stored as the invocations of a subgroup hold it, so that it
// loads with one wide read each. Fragments lie as [batch][panel][step][unit][part]: a panel is the
// lines that one subgroup multiplies, a step is UNIT_K of K. For F32 each value is scaled into
// F16's range and has two parts, high + low / 2048. One word per line follows the fragments: for
// F32 its largest magnitude, and for I8 its sum.

#ifdef F32
#define PARTS 2u
#else
#define PARTS 1u
#endif
// Piece is what an invocation reads at once: uvec4, or uvec2 where its share of a matrix is less.
#define PIECE_WORDS uint(Piece(0).length())
#ifdef I8
#define PER_WORD 4u
// NVIDIA's compiler takes a word apart and puts it together again; with unpack8, at twice the cost.
#define word_factor(word, j) int8_t(uint8_t((word) >> 8u * (j)))
#else
#define PER_WORD 2u
#define word_factor(word, j) word_factors(word)[j]
#endif

// Off, or on a device whose invocations hold elements twice, a fragment is a row-major matrix.
CONSTANT(17, bool, AS_HELD, true);

uint share_of(uint unit_lines) {
    return unit_lines * UNIT_K / SUBGROUP;
}

uint fragment_pieces(uint unit_lines) {
    return unit_lines * UNIT_K / PER_WORD / PIECE_WORDS;
}

// Which word of a piece holds word `word` of an invocation's elements. Any order is right; this is
// the order of the registers that NVIDIA's instruction takes.
uint piece_word(bool is_b, uint word) {
    return is_b || PIECE_WORDS != 4u ? word : (word >> 1 | word << 1) & 3u;
}

// The power of two that brings a line's largest magnitude into [2^14, 2^15).
int line_exponent(uint largest_bits) {
    return 141 - int(max(largest_bits >> 23, 1u));
}

// value * 2^exponent, in two steps so that each factor is a normal float.
vec4 scaled(vec4 value, ivec4 exponent) {
    ivec4 total = clamp(exponent, -252, 252);
    ivec4 first = total >> 1;
    precise vec4 result = value * intBitsToFloat((first + 127) << 23) * intBitsToFloat((total - first + 127) << 23);
    return result;
}
