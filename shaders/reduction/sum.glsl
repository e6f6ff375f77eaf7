// The sum of floats, or of integers that wrap.
#define State Term
#define NEUTRAL Term(0)

State empty_state() { return NEUTRAL; }

State batch_state(uint column) {
    Term total = term(0u, column);
    UNROLLED for (uint i = 1u; i < TERMS; i++) total += term(i, column);
    return total;
}

State merged(State a, State b) { return a + b; }
State completed(State state) { return state; }
Term result(State state, Term value) { return state; }
