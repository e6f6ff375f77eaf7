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

// Moves the mean by `change`, and keeps what its rounding loses.
void move_mean(inout State state, float change) {
    float before = state.mean;
    state.mean = real_add(before, real_rounded(change));
    state.rest = real_rounded(change) - real_sub(state.mean, before);
}

// The sum of the squared distances from the mean, each perhaps multiplied by SHRINK first.
float squares_of(State state, uint column, bool shrinks) {
    float scale = shrinks ? SHRINK : 1.0;
    float total = 0.0, mean = real_mul(state.mean, scale), rest = real_mul(state.rest, scale);
    UNROLLED for (uint i = 0u; i < TERMS; i++) {
        float gap = shrinks ? real_mul(term(i, column), scale) : term(i, column);
        if (CENTRED) gap = is_there(i) ? gap - mean : 0.0;
        total += gap * gap;
    }
    return CENTRED && is_finite(total) ? max(total - state.count * rest * rest, 0.0) : total;
}

State batch_state(uint column) {
    State state = empty_state();
    if (CENTRED) {
        uint first_column = 0xffffffffu / ((1u << WIDTH) - 1u);
        state.count = float(bitCount(present & first_column));
        // It starts from one of the terms, so that equal terms have distances of exactly zero.
        UNROLLED for (uint i = TERMS; i != 0u; i--) {
            state.mean = is_there(i - 1u) ? term(i - 1u, column) : state.mean;
        }
        float total = 0.0;
        UNROLLED for (uint i = 0u; i < TERMS; i++) {
            total += is_there(i) ? real_sub(term(i, column), state.mean) : 0.0;
        }
        move_mean(state, total / max(state.count, 1.0));
    }
    state.squares = squares_of(state, column, false);
    state.shrunk = real_mul(state.squares, SHRINK) * SHRINK;
    if (!is_finite(state.squares)) state.shrunk = squares_of(state, column, true);
    return state;
}

// By Chan, Golub and LeVeque's formula for the squares of two parts.
State merged(State a, State b) {
    State both = a;
    both.count += b.count;
    both.squares += b.squares;
    both.shrunk += b.shrunk;
    if (!CENTRED) return both;
    if (a.count == 0.0) return b;
    if (b.count == 0.0) return a;
    float share = b.count / both.count, gap = real_sub(b.mean, a.mean) + real_sub(b.rest, a.rest);
    move_mean(both, a.rest + gap * share);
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

Term result(State state, Term value) {
    return (CENTRED ? real_sub(value, state.mean) - state.rest : value) * state.squares;
}
