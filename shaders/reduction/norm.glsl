// Each term over the root of the mean square, plus EPSILON. If CENTRED, less the mean first.
//
// The mean is held in two floats, so data far from zero keeps the digits of its spread. The squares
// are summed at two scales, so they cannot overflow.
struct State {
    float count;
    float mean;
    float rest;     // of the mean
    float squares;  // once completed, the factor
    float shrunk;   // the squares of the distances times SHRINK, for when `squares` is infinite
};

#define NEUTRAL 0.0
#define SHRINK uintBitsToFloat(47u << 23)  // 2^-80

bool is_finite(float x) { return real_size_bits(x) < 0x7f800000u; }

State empty_state() { return State(0.0, 0.0, 0.0, 0.0, 0.0); }

float distance_of(State state, Term value) {
    return CENTRED ? real_sub(value, state.mean) - state.rest : value;
}

float distance_at(State state, uint i, uint column) {
    return !CENTRED || is_there(i, column) ? distance_of(state, term(i, column)) : 0.0;
}

State batch_state(uint column) {
    State state = empty_state();
    if (CENTRED) {
        // From one of the terms, so that equal terms have distances of exactly zero.
        uint columns = 0xffffffffu / ((1u << WIDTH) - 1u) << column;
        state.count = float(bitCount(present & columns));
        UNROLLED for (uint i = 0u; i < TERMS; i++) {
            state.mean = is_there(i, column) ? term(i, column) : state.mean;
        }
        UNROLLED for (uint i = 0u; i < TERMS; i++) {
            state.rest += is_there(i, column) ? real_sub(term(i, column), state.mean) : 0.0;
        }
        state.rest /= max(state.count, 1.0);
    }
    UNROLLED for (uint i = 0u; i < TERMS; i++) {
        float gap = distance_at(state, i, column);
        state.squares += gap * gap;
    }
    if (is_finite(state.squares)) {
        state.shrunk = real_mul(state.squares, SHRINK) * SHRINK;
    } else {
        UNROLLED for (uint i = 0u; i < TERMS; i++) {
            state.shrunk += real_square(real_mul(distance_at(state, i, column), SHRINK));
        }
    }
    return state;
}

// By Chan, Golub and LeVeque's formula for the squares of two parts.
State merged(State a, State b) {
    State both = State(a.count + b.count, 0.0, 0.0, a.squares + b.squares, a.shrunk + b.shrunk);
    if (!CENTRED) return both;
    if (a.count == 0.0) return b;
    if (b.count == 0.0) return a;
    float share = b.count / both.count, gap = real_sub(b.mean, a.mean) + real_sub(b.rest, a.rest);
    float move = real_rounded(a.rest + gap * share);
    both.mean = real_add(a.mean, move);
    both.rest = move - real_sub(both.mean, a.mean);
    both.squares += gap * gap * (a.count * share);
    both.shrunk += real_square(real_mul(gap, SHRINK)) * (a.count * share);
    return both;
}

State completed(State state) {
    bool fits = is_finite(state.squares);
    float variance = (fits ? state.squares : state.shrunk) / float(LENGTH) + (fits ? EPSILON : 0.0);
    state.squares = real_mul(inversesqrt(variance), fits ? 1.0 : SHRINK);
    return state;
}

Term result(State state, Term value) { return distance_of(state, value) * state.squares; }
