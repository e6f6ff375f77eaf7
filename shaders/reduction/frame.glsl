// What every generated reduction shader starts from, after elementwise/frame.glsl.
//
// The elements are numbered as [outer, length, inner], and reduced along `length`. A team of
// invocations, its lanes, walks along one slice of it. Each lane takes a batch of HELD runs at a
// time and merges them into a State. The lanes then merge their states through shared memory, so
// nothing depends on the size of a subgroup.
//
//   rows     inner is 1. A run lies along `length`, and neighbouring invocations are lanes.
//   columns  A run lies along `inner` and has a state for each element. Neighbours are teams.
//
// The generator defines the type Term, and the functions `gather` and `finish`.
// A statistic (sum.glsl and so on) defines:
//
//   State                         what is known of some terms; only 32-bit scalars
//   NEUTRAL                       what stands in for a term that is not there
//   State empty_state()
//   State batch_state(column)     of the TERMS terms that term(), is_there() and position() give
//   State merged(a, b)
//   State completed(state)        prepares the state of all terms for...
//   Term result(state, term)      ...which is called for each term if EACH, and else once
#include "ops/real.glsl"

CONSTANT(64, uint, STAGE, 0u);
CONSTANT(65, uint, HELD, 1u);   // at most 32 / RUN
CONSTANT(66, uint, WIDTH, 1u);  // the states of an invocation: 1 for rows, RUN for columns
// The usual cases, which take fewer registers if the compiler knows of them.
CONSTANT(67, bool, WHOLE_RUNS, false);  // no run reaches past its row, or past the last column
CONSTANT(68, bool, ONE_BATCH, false);

#define WHOLE 0u   // from terms to results
#define SLICES 1u  // from terms to a state for each slice
#define MERGE 2u   // from those states to results

#define IS_ROWS (WIDTH == 1u)
#define TERMS (HELD * RUN / WIDTH)

#define LENGTH parts[0].x
#define INNER parts[0].y
#define LANE_BITS parts[0].z
#define LANES (1u << LANE_BITS)
#define BATCHES (ONE_BATCH ? 1u : parts[0].w)  // of a lane, in one slice
#define FIRST_TEAM parts[1].xyz  // of this dispatch: its outer index, slice and run of columns
#define TEAM_COUNTS parts[2].xyz
#define SLICE_COUNT parts[1].w
#define FIRST_STATE parts[2].w  // in the window of the slices' states

Run runs[HELD];
Term terms[HELD * RUN];
uint present;         // a bit for each of `terms`
uint first_position;  // along `length`
Term results[RUN];

Term term(uint i, uint column) { return terms[i * WIDTH + column]; }
bool is_present(uint at) { return (present & (1u << (WHOLE_RUNS ? at / RUN * RUN : at))) != 0u; }
// Alike for all columns, since one past the last is never stored. NVIDIA's compiler gets the last
// column's own bit wrong here.
bool is_there(uint i) { return is_present(i * WIDTH); }

uint position(uint i) {
    return first_position + (IS_ROWS ? i / RUN * RUN * LANES + i % RUN : i * LANES);
}
