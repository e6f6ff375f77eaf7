// The largest of some ranks (ops/rank.glsl). With FINDS_POSITION, where the first such lies.
struct State {
    int rank;
    uint position;
};

#define NEUTRAL (-0x7fffffff - 1)
#define NOWHERE 0xffffffffu

State empty_state() { return State(NEUTRAL, NOWHERE); }

State batch_state(uint column) {
    State state = empty_state();
    UNROLLED for (uint i = 0u; i < TERMS; i++) state.rank = max(state.rank, term(i, column));
#ifdef FINDS_POSITION
    uint found = 0u;
    UNROLLED for (uint i = 0u; i < TERMS; i++) {
        found |= is_there(i) && term(i, column) == state.rank ? 1u << i : 0u;
    }
    if (found != 0u) state.position = position(uint(findLSB(found)));
#endif
    return state;
}

State merged(State a, State b) {
    if (b.rank > a.rank || (b.rank == a.rank && b.position < a.position)) return b;
    return a;
}

State completed(State state) { return state; }

Term result(State state, Term value) {
#ifdef FINDS_POSITION
    return int(state.position);
#else
    return state.rank;
#endif
}
