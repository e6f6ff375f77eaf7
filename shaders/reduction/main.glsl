// The walk that frame.glsl describes.
#ifdef STATES_BINDING
layout(std430, binding = STATES_BINDING) buffer SliceStates { State slice_states[]; };
#endif

shared State exchange[THREADS];

struct Lane {
    uint number;
    uint distance;  // between the invocations of two neighbouring lanes
    uint outer;
    uint slice;
    uint column;    // the first
    uint columns;
    bool is_spare;  // it repeats the last team's work, to reach every barrier, and stores nothing
};

Lane this_lane() {
    uint id = gl_LocalInvocationID.x, teams = THREADS >> LANE_BITS;
    uint team = flat_group() * teams + (IS_ROWS ? id >> LANE_BITS : id & (teams - 1u));
    uvec3 counts = TEAM_COUNTS;
    uint last = counts.x * counts.y * counts.z - 1u, at = min(team, last);
    uint rest = IS_ROWS ? at : at / counts.z, outer = counts.y == 1u ? rest : rest / counts.y;
    uvec3 place = FIRST_TEAM + uvec3(outer, rest - outer * counts.y, at - rest * counts.z);
    if (IS_ROWS) return Lane(id & (LANES - 1u), 1u, place.x, place.y, 0u, 1u, team > last);
    uint column = place.z * RUN, columns = WHOLE_RUNS ? RUN : min(RUN, INNER - column);
    return Lane(id / teams, teams, place.x, place.y, column, columns, team > last);
}

// The run that holds the elements from `start` to `stop`, as far as it reaches.
Run aligned_run(uint first, uint start, uint stop) {
    return Run(first, first, max(start, first) - first, min(stop - first, RUN));
}

// Sets `runs` to those of a batch, and returns how many exist. The others repeat the last that
// does, so that no branch stands between the loads.
uint find_batch(Lane lane, uint batch) {
    uint start = lane.outer * LENGTH, origin = WHOLE_RUNS ? start : start & ~(RUN - 1u);
    uint last = IS_ROWS ? (start - origin + LENGTH - 1u) / RUN : LENGTH - 1u;
    uint first_step = (lane.slice * BATCHES + batch) * HELD * LANES + lane.number, count = 0u;
    first_position = IS_ROWS ? origin + first_step * RUN - start : first_step;
    present = 0u;
    UNROLLED for (uint j = 0u; j < HELD; j++) {
        uint wanted = first_step + j * LANES, at = min(wanted, last);
        uint first = IS_ROWS ? origin + at * RUN : (start + at) * INNER + lane.column;
        runs[j] = Run(first, first, 0u, IS_ROWS ? RUN : lane.columns);
        if (IS_ROWS && !WHOLE_RUNS) runs[j] = aligned_run(first, start, start + LENGTH);
        uint bits = (1u << runs[j].stop) - (1u << runs[j].start);
        present |= wanted <= last ? bits << (j * RUN) : 0u;
        count += uint(wanted <= last);
    }
    return count;
}

void load_terms() {
    gather();
    if (present != 0xffffffffu >> (32u - HELD * RUN)) {
        UNROLLED for (uint i = 0u; i < HELD * RUN; i++) {
            terms[i] = is_present(i) ? terms[i] : NEUTRAL;
        }
    }
}

void synchronize() {
    memoryBarrierShared();
    barrier();
}

// The state of all lanes of the team.
State team_state(Lane lane, State state) {
    uint id = gl_LocalInvocationID.x;
    if (LANE_BITS != 0u) {
        exchange[id] = state;
        for (uint reach = LANES >> 1; reach != 0u; reach >>= 1) {
            synchronize();
            if (lane.number < reach) {
                state = merged(state, exchange[id + reach * lane.distance]);
                exchange[id] = state;
            }
        }
        synchronize();
        state = exchange[id - lane.number * lane.distance];
        if (!IS_ROWS) synchronize();
    }
    return state;
}

uint first_state_of(Lane lane, uint column) {
    uint line = lane.outer * INNER + lane.column + min(column, lane.columns - 1u);
    return line * SLICE_COUNT - FIRST_STATE;
}

void main() {
    Lane lane = this_lane();
    State states[WIDTH];
    UNROLLED for (uint c = 0u; c < WIDTH; c++) states[c] = empty_state();

    if (STAGE != MERGE) {
        for (uint batch = 0u; batch < BATCHES; batch++) {
            find_batch(lane, batch);
            load_terms();
            UNROLLED for (uint c = 0u; c < WIDTH; c++) {
                states[c] = merged(states[c], batch_state(c));
            }
        }
    }
#ifdef STATES_BINDING
    if (STAGE == MERGE) {
        for (uint slice = lane.number; slice < SLICE_COUNT; slice += LANES) {
            UNROLLED for (uint c = 0u; c < WIDTH; c++) {
                states[c] = merged(states[c], slice_states[first_state_of(lane, c) + slice]);
            }
        }
    }
#endif
    UNROLLED for (uint c = 0u; c < WIDTH; c++) states[c] = team_state(lane, states[c]);
    if (lane.is_spare || (lane.number != 0u && (STAGE == SLICES || EACH == 0))) return;

#ifdef STATES_BINDING
    if (STAGE == SLICES) {
        UNROLLED for (uint c = 0u; c < WIDTH; c++) {
            if (c < lane.columns) slice_states[first_state_of(lane, c) + lane.slice] = states[c];
        }
        return;
    }
#endif
    UNROLLED for (uint c = 0u; c < WIDTH; c++) states[c] = completed(states[c]);
#if EACH
    // Backwards: the last batch is still in registers, and those before it may be in a cache.
    for (uint left = BATCHES; left != 0u; left--) {
        uint count = find_batch(lane, left - 1u);
        if (STAGE == MERGE || left != BATCHES) load_terms();
        UNROLLED for (uint j = 0u; j < HELD; j++) {
            UNROLLED for (uint k = 0u; k < RUN; k++) {
                results[k] = result(states[k % WIDTH], terms[j * RUN + k]);
            }
            if (j < count) finish(runs[j]);
        }
    }
#else
    UNROLLED for (uint k = 0u; k < RUN; k++) results[k] = result(states[k % WIDTH], NEUTRAL);
    uint first = lane.outer * INNER + lane.column;
    finish(aligned_run(IS_ROWS ? first & ~(RUN - 1u) : first, first, first + lane.columns));
#endif
}
