// Elements packed in 32-bit words, because GLES has no 8- or 16-bit storage.
//
// word_<type>(word, k) is element k of an array, taken from the word that holds it.
#ifndef GC_OPS_WORD
#define GC_OPS_WORD

int word_u8(uint word, uint k) { return int((word >> ((k & 3u) * 8u)) & 0xffu); }
int word_s8(uint word, uint k) { return bitfieldExtract(int(word), int(k & 3u) * 8, 8); }
int word_u16(uint word, uint k) { return int((word >> ((k & 1u) * 16u)) & 0xffffu); }
int word_s16(uint word, uint k) { return bitfieldExtract(int(word), int(k & 1u) * 16, 16); }
uint word_u32(uint word, uint k) { return word; }
int word_s32(uint word, uint k) { return int(word); }
float word_f32(uint word, uint k) { return uintBitsToFloat(word); }

float word_f16(uint word, uint k) {
    highp vec2 pair = unpackHalf2x16(word);
    return (k & 1u) == 0u ? pair.x : pair.y;
}

uint word_element_mask(uint bytes) { return 0xffffffffu >> (32u - 8u * bytes); }

// The bits of element k, from the word that holds it.
uint word_take(uint word, uint k, uint bytes) {
    return (word >> ((k * bytes & 3u) * 8u)) & word_element_mask(bytes);
}

// Sets element k of 16 bytes, where it is still zero.
void word_put(inout uvec4 words, uint k, uint bytes, uint bits) {
    uint placed = (bits & word_element_mask(bytes)) << ((k * bytes & 3u) * 8u);
    words |= uvec4(equal(uvec4(k * bytes >> 2), uvec4(0u, 1u, 2u, 3u))) * placed;
}

// Ones in the first `count` of 16 bytes.
uvec4 word_leading(uint count) {
    uvec4 bytes = uvec4(clamp(int(count) - ivec4(0, 4, 8, 12), 0, 4));
    return ((uvec4(1u) << 4u * bytes) << 4u * bytes) - 1u;
}

// Writes the bits under `mask` into a word whose other bytes may be another invocation's.
#define WORD_STORE(word, mask, bits) \
    if ((mask) == 0xffffffffu) { \
        word = (bits); \
    } else if ((mask) != 0u) { \
        atomicAnd(word, ~(mask)); \
        atomicOr(word, (bits) & (mask)); \
    }

#endif
