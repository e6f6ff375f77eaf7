// Reading A and B as the values that are multiplied, with zeros past the end of a job's K. The
// shader first defines RAGGED, which says whether any read goes past it.
#ifdef CONVOLUTION
Sum4 gather_values(Job job, Place pixel, Taps taps, uint k) {
    Sum4 values = decode(A, gather_quad(pixel, taps));
    return RAGGED ? within(values, true, k, job.k_end) : values;
}
#endif

Sum4 read_values(bool side, Job job, uint line, uint k) {
#ifdef CONVOLUTION
    if (side == A) return gather_values(job, pixel_of(job.batch, line), taps_of(k), k);
#endif
    Sum4 values = decode(side, read_quad(side, job.batch, line, k));
    return RAGGED ? within(values, along_k(side), k, job.k_end) : values;
}

// Four k of one line.
Sum4 read_run(bool side, Job job, uint line, uint k) {
    if (along_k(side)) return read_values(side, job, line, k);
    Sum4 run;
    UNROLLED for (uint j = 0u; j < 4u; ++j) run[j] = read_values(side, job, line & ~3u, k + j)[line & 3u];
    return run;
}

// Four k of four lines, as [k][line].
void read_block(bool side, Job job, uint line, uint k, out Sum4 block[4]) {
    UNROLLED for (uint j = 0u; j < 4u; ++j) {
        if (along_k(side)) {
            Sum4 run = read_values(side, job, line + j, k);
            UNROLLED for (uint i = 0u; i < 4u; ++i) block[i][j] = run[i];
        } else {
            block[j] = read_values(side, job, line, k + j);
        }
    }
}
