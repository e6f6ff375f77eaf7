// Defines `uvec4 NAME(Run)`, which loads a run. It is included once for each access to an input.
//
//   DATA      the buffer's array, which has one run in each element
//   ONE_WORD  defined if that element is a uint and not a vector
//   BYTES     of one element of the tensor
//   ACCESS    the index in the table
//   KIND      DENSE, ALIGNED or SCATTERED
#define WORDS (RUN * BYTES / 4u)
#ifdef ONE_WORD
#define WORD(i) DATA[i]
#else
#define WORD(i) DATA[(i) / WORDS][(i) % WORDS]
#endif
#define ELEMENT(at) word_take(WORD((at) / (4u / BYTES)), at, BYTES)

uvec4 NAME(Run run) {
    uvec4 access = accesses[ACCESS];
    if (KIND == DENSE) return widen(DATA[(access.x + run.skipped) / RUN]);

    uint at = locate(access, run.first + (KIND == ALIGNED ? 0u : run.start));
    if (KIND == ALIGNED) return widen(DATA[at / RUN]);

    uvec4 words = uvec4(0u);
    uint left = left_in_row(access, run.first + run.start);
    bool in_one_row = left >= RUN && is_whole(run);
    if (in_one_row && access.y == 0u) {
        words = uvec4(ELEMENT(at) * (0xffffffffu / word_element_mask(BYTES)));
    } else if (in_one_row && access.y == 1u) {
        uint word = at / (4u / BYTES), shift = (at * BYTES & 3u) * 8u;
        UNROLLED for (uint w = 0u; w < WORDS; w++) words[w] = WORD(word + w);
        if (shift != 0u) {
            uvec4 next = words.yzwx;
            next[WORDS - 1u] = WORD(word + WORDS);
            words = (words >> shift) | (next << (32u - shift));
        }
    } else {
        for (uint k = run.start; k < run.stop; k++, left--, at += access.y) {
            if (left == 0u) {
                at = locate(access, run.first + k);
                left = axes[access.z - 1u].x;
            }
            word_put(words, k, BYTES, ELEMENT(at));
        }
    }
    return words;
}

#undef ELEMENT
#undef WORD
#undef WORDS
