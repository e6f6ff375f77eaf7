// Each term's share of the sum of exponentials. No exponent is ever above zero.
struct State {
    float top;    // the largest term, but finite where all are masked, or two would give NaN
    float total;  // of exp(term - top); once completed, its reciprocal
};

#define NEUTRAL uintBitsToFloat(0xff800000u)

State empty_state() { return State(uintBitsToFloat(0xff7fffffu), 0.0); }

State batch_state(uint column) {
    State state = empty_state();
    UNROLLED for (uint i = 0u; i < TERMS; i++) state.top = max(state.top, term(i, column));
    UNROLLED for (uint i = 0u; i < TERMS; i++) state.total += exp(term(i, column) - state.top);
    return state;
}

State merged(State a, State b) {
    float top = max(a.top, b.top);
    return State(top, a.total * exp(a.top - top) + b.total * exp(b.top - top));
}

State completed(State state) {
    bool is_defined = real_is_normal(state.total) && real_size_bits(state.top) < 0x7f800000u;
    return State(state.top, is_defined ? 1.0 / state.total : REAL_NAN);
}

Term result(State state, Term value) { return exp(value - state.top) * state.total; }
