// Defines `void NAME(Run, uvec4)`, which stores a run and no byte besides. It is included once for
// each output, with DATA, BYTES and ACCESS as in load.glsl.
//
//   VECTOR  for a dense tensor, the type that holds a run. Without it DATA is an array of words.
//   VECTOR_WORDS  the words of that type
//   SHARES_RUNS   defined if other invocations may write the rest of a run that is not whole
void NAME(Run run, uvec4 words) {
    uvec4 access = accesses[ACCESS];
#ifdef VECTOR
    uint at = (access.x + run.skipped) / RUN;
    if (!is_whole(run)) {
        uvec4 mask = word_leading(run.stop * BYTES) & ~word_leading(run.start * BYTES);
#ifndef SHARES_RUNS
        words = (words & mask) | (widen(DATA[at]) & ~mask);
#elif VECTOR_WORDS == 1
        WORD_STORE(DATA[at], mask.x, words.x)
        return;
#else
        WORD_STORE(DATA[at].x, mask.x, words.x)
        WORD_STORE(DATA[at].y, mask.y, words.y)
#if VECTOR_WORDS == 4
        WORD_STORE(DATA[at].z, mask.z, words.z)
        WORD_STORE(DATA[at].w, mask.w, words.w)
#endif
        return;
#endif
    }
    DATA[at] = VECTOR(words);
#else
    uint at = locate(access, run.first + run.start);
    uint left = left_in_row(access, run.first + run.start);
    if (left >= RUN && is_whole(run) && access.y == 1u && (at * BYTES & 3u) == 0u) {
        const uint WORDS = RUN * BYTES / 4u;
        if (at % RUN == 0u) {  // spelled so that a compiler sees the alignment, and stores a vector
            UNROLLED for (uint w = 0u; w < WORDS; w++) DATA[at / RUN * WORDS + w] = words[w];
        } else {
            UNROLLED for (uint w = 0u; w < WORDS; w++) DATA[at / (4u / BYTES) + w] = words[w];
        }
        return;
    }
    for (uint k = run.start; k < run.stop; k++, left--, at += access.y) {
        if (left == 0u) {
            at = locate(access, run.first + k);
            left = axes[access.z - 1u].x;
        }
        uint shift = (at * BYTES & 3u) * 8u;
        uint bits = word_take(words[k * BYTES / 4u], k, BYTES) << shift;
        WORD_STORE(DATA[at / (4u / BYTES)], word_element_mask(BYTES) << shift, bits)
    }
#endif
}
