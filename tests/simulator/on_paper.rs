//! Kernels small enough that their answers, counts and races can be worked out on paper.

use fusemat::internals::simulator::{Counts, Edited, Shape, Traffic};
use fusemat::ndarray::Array1;
use fusemat::{Result, Scalar};

/// Runs `body` once, with `x[i] = i` for `i` below `len`, and gives `y` and the counts.
/// In it, `t` is the thread's number in its block and `i` in the grid.
fn run(len: usize, blocks: usize, threads: usize, body: &str) -> Result<(Vec<f64>, Counts)> {
    let program = -Scalar::new(Array1::range(0.0, len as f64, 1.0));
    let source = format!(
        "extern \"C\" __global__ void fused_map(const double* x, double* y, long long len) {{\n\
         const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n{body}\n}}"
    );
    let shape = Shape { blocks, threads, shared_bytes: 64 << 10 };
    let (device, counted) = Edited::new(move |_| source.clone()).with_shape(move |own| *own = shape).open();
    let y = device.eval(&program)?;
    Ok((y.into_iter().collect(), counted()[0].counts))
}

fn counts(len: usize, blocks: usize, threads: usize, body: &str) -> Counts {
    run(len, blocks, threads, body).unwrap().1
}

/// Asserts that one block of 64 threads leaves `expected(t)` in `y[t]`.
#[track_caller]
fn assert_gives(body: &str, expected: impl Fn(usize) -> usize) {
    let expected: Vec<f64> = (0..64).map(|t| expected(t) as f64).collect();
    assert_eq!(run(64, 1, 64, body).unwrap().0, expected);
}

#[track_caller]
fn assert_stops(blocks: usize, body: &str, words: &str) {
    let error = run(64 * blocks, blocks, 64, body).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn shuffles_stay_in_their_segments() {
    let body = "y[t] = __shfl_sync(~0u, x[t], 11, 8) + 100 * __shfl_xor_sync(~0u, (float)t, 5)
        + 10000 * __shfl_up_sync(~0u, t, 3, 16) + 1000000 * __shfl_down_sync(~0u, (long long)t, 2, 4);";
    let up = |t| if t % 16 >= 3 { t - 3 } else { t };
    let down = |t| if t % 4 < 2 { t + 2 } else { t };
    assert_gives(body, |t| t / 8 * 8 + 3 + 100 * (t ^ 5) + 10_000 * up(t) + 1_000_000 * down(t));
}

#[test]
fn votes_see_their_own_lanes_and_barriers_the_whole_block() {
    let body = "const unsigned mine = 0xffu << (t & 24);
        y[t] = (__ballot_sync(mine, t % 3 == 0) >> (t & 24)) + 1000 * __any_sync(mine, t == 41)
            + 2000 * __all_sync(mine, t != 9) + 4000 * __syncthreads_or(t == 63) + 8000 * __syncthreads_and(t < 63);";
    let ballot =
        |t: usize| (0..8).filter(|k| (t / 8 * 8 + k).is_multiple_of(3)).map(|k| 1 << k).sum::<usize>();
    assert_gives(body, |t| {
        ballot(t) + 1000 * usize::from(t / 8 == 5) + 2000 * usize::from(t / 8 != 1) + 4000
    });
}

#[test]
fn a_warp_finds_its_largest_integer() {
    assert_gives("y[t] = 100 + __reduce_max_sync(~0u, t % 32 == 7 ? -t : -90);", |t| 100 - (t / 32 * 32 + 7));
    assert_stops(1, "y[t] = t == 5 ? 0 : __reduce_max_sync(~0u, t);", "divergent shuffle or vote");
}

#[test]
fn an_asynchronous_copy_is_a_race_until_its_thread_has_waited() {
    let after = |rest: &str| {
        format!("__shared__ __align__(16) double s[65]; copy_async<8>(&s[t], &x[t], t % 2 == 0); {rest}")
    };
    let reversed = |t: usize| if t % 2 == 1 { 63 - t } else { 0 };
    assert_gives(&after("wait_for_copies(); __syncthreads(); y[t] = s[63 - t];"), reversed);

    let early = "race with an asynchronous copy";
    assert_stops(1, &after("y[t] = s[t]; wait_for_copies();"), early);
    assert_stops(1, &after("s[t] = y[t] = 1; wait_for_copies();"), early);
    assert_stops(1, &after("__syncthreads(); y[t] = s[63 - t];"), early);
    // A wait covers only the thread's own copies, so the barrier must follow it.
    assert_stops(1, &after("__syncthreads(); wait_for_copies(); y[t] = s[t & ~31];"), "race within a warp");
    assert_stops(1, &after("wait_for_copies(); copy_async<16>(&s[0], &x[1]);"), "misaligned");
    assert_stops(1, &after("wait_for_copies(); copy_async<8>(&s[t], &x[t + 1]);"), "out of bounds");
    assert_stops(1, &after("copy_async<8>(&y[t], &x[t]);"), "not from a buffer to shared memory");
}

#[test]
fn a_lane_with_nothing_to_copy_stays_in_step() {
    let body = "__shared__ double s[4][32];
        for (int k = 0; k < 4; k++) copy_async<8>(&s[k][t], &x[k * 32 + t], t < 8 * k);
        wait_for_copies();
        for (int k = 0; k < 4; k++) y[k * 32 + t] = s[k][t];";
    let Traffic { requests, sectors, useful_bytes, .. } = counts(128, 1, 32, body).reads;
    assert_eq!((requests, sectors, useful_bytes), (3, 12, 12 * 32));
}

#[test]
fn neighbouring_bytes_and_words_do_not_race() {
    let body = "extern __shared__ __align__(16) char memory[];
        __shared__ int words[2][32];
        if (t < 8) ((double*)(memory + 60000))[t] = 0;
        __syncthreads();
        memory[60000 + t] = t;
        words[t / 32][t % 32] = 100 * t;
        __syncthreads();
        y[t] = memory[60063 - t] + words[1 - t / 32][t % 32];";
    assert_gives(body, |t| 63 - t + 100 * (t ^ 32));
}

#[test]
fn a_warp_barrier_orders_only_its_own_lanes_and_those_that_they_met_before() {
    let exchange = |barriers: &str| {
        format!("__shared__ double s[64];\ns[t] = t;\n{barriers}\ny[t] = t % 32 == 0 ? s[t + 2] : 0;")
    };
    let first = "if (t % 32 == 1 || t % 32 == 2) __syncwarp(6);";
    let second = "if (t % 32 < 2) __syncwarp(3);";
    assert_gives(&exchange(&format!("{first}\n{second}")), |t| if t % 32 == 0 { t + 2 } else { 0 });
    assert_stops(1, &exchange(&format!("{second}\n{first}")), "race within a warp");
    assert_stops(1, &exchange("__shfl_sync(~0u, t, 0);"), "race within a warp");
}

#[test]
fn a_write_races_with_any_earlier_reader_and_not_only_the_last() {
    let read_then_write = |reader: usize, between: &str| {
        format!(
            "__shared__ double s[1];\nif (t == 0) s[0] = 1;\n__syncthreads();\n\
             y[t] = t == {reader} || t == 63 ? s[0] : 1;\n{between}\nif (t == 63) s[0] = 2;"
        )
    };
    assert_stops(1, &read_then_write(3, "__syncwarp();"), "with a read by thread 3 of block 0");
    assert_stops(1, &read_then_write(35, "__syncwarp(0xffffu << (t & 16));"), "with a read by thread 35");
    assert_gives(&read_then_write(35, "__syncwarp();"), |_| 1);
}

#[test]
fn a_race_names_both_threads_and_both_lines() {
    let body = "__shared__ double tile[64];\ntile[t] = x[t];\ny[t] = t < 32 ? 0 : tile[63 - t];";
    insta::assert_snapshot!("race", run(64, 1, 64, body).unwrap_err());
}

#[test]
fn shared_memory_is_unwritten_in_each_new_block() {
    let body = "__shared__ double s[64];\nif (blockIdx.x == 0) s[t] = 1;\ny[i] = s[t];";
    assert_stops(2, body, "thread 0 of block 1 is at line 5: y[i] = s[t];");
}

#[test]
fn a_shared_array_is_only_as_aligned_as_it_says() {
    let pairs = |aligned: &str| {
        format!(
            "__shared__ {aligned} double s[128];\n((double2*)s)[t] = make_double2(t, 1);\ny[t] = s[2 * t];"
        )
    };
    assert_gives(&pairs("__align__(16)"), |t| t);
    assert_stops(1, &pairs(""), "misaligned: a write of 16 bytes at byte 0 of shared `s`");
}

#[test]
fn what_would_kill_a_process_is_an_error() {
    #[cfg(target_arch = "x86_64")]
    assert_stops(1, "y[t] = 7 / (t - 5);", "division by zero\n  thread 5 of block 0 is at line 3");
    assert_stops(1, "y[t] = *(double*)8;", "far from any buffer\n  thread 0 of block 0 is at line 3");
    assert_stops(
        1,
        "struct F { static int f(int k) { return f(k) + 1; } };\ny[t] = F::f(t);",
        "stack overflow",
    );
    assert_stops(1, "y[t] = undeclared;", "undeclared");
}

#[test]
fn a_coalesced_copy_touches_each_sector_once() {
    // 3 blocks of 2 warps; a warp moves 256 bytes, which are 8 sectors.
    let each_way = Traffic { requests: 6, sectors: 48, useful_bytes: 1536, block_sectors: 48 };
    let expected = Counts { reads: each_way, writes: each_way, launches: 1, ..Counts::default() };
    assert_eq!(counts(192, 3, 64, "y[i] = x[i];"), expected);
    // The same in 16-byte pieces takes half the threads and requests.
    let each_way = Traffic { requests: 3, ..each_way };
    let expected = Counts { reads: each_way, writes: each_way, ..expected };
    assert_eq!(counts(192, 3, 32, "((double2*)y)[i] = ((const double2*)x)[i];"), expected);
}

#[test]
fn a_row_for_each_thread_wastes_its_requests_and_not_its_block() {
    // Rows are one sector. Each of a warp's 4 requests takes 8 bytes from each of 32 sectors.
    let counts = counts(256, 2, 32, "for (int j = 0; j < 4; j++) y[4 * i + j] = x[4 * i + j];");
    let each_way = Traffic { requests: 8, sectors: 256, useful_bytes: 2048, block_sectors: 64 };
    assert_eq!((counts.reads, counts.writes), (each_way, each_way));
    assert_eq!((counts.useful_share(), counts.block_bytes()), (0.25, 4096));
}

#[test]
fn a_sector_counts_again_for_each_block_and_each_direction() {
    // All read x[0]: 1 sector and 8 bytes for each of 4 warps, in 2 blocks. Each reads back what it wrote.
    let counts = counts(128, 2, 64, "y[i] = x[0];\ny[i] += 1;");
    let reads = Traffic { requests: 4 + 4, sectors: 4 + 32, useful_bytes: 32 + 1024, block_sectors: 2 + 32 };
    let writes = Traffic { requests: 8, sectors: 64, useful_bytes: 2048, block_sectors: 32 };
    assert_eq!((counts.reads, counts.writes), (reads, writes));
}

#[test]
fn bank_conflicts_follow_the_stride() {
    // One warp writes a column and reads it back. Doubles go by half warps, over 16 pairs of banks.
    let column = |ty: &str, stride: usize| {
        let counts =
            counts(32, 1, 32, &format!("__shared__ {ty} s[32][{stride}];\ns[t][0] = t;\ny[t] = s[t][0];"));
        (counts.shared_requests, counts.wavefronts, counts.ideal_wavefronts)
    };
    assert_eq!([column("float", 32), column("float", 33)], [(2, 64, 2), (2, 2, 2)]);
    assert_eq!([column("double", 4), column("double", 5)], [(2, 16, 4), (2, 4, 4)]);
    // Lanes that want one word share its wavefront.
    let broadcast = counts(32, 1, 32, "__shared__ char s[32];\ns[t] = t;\n__syncwarp();\ny[t] = s[7];");
    assert_eq!((broadcast.wavefronts, broadcast.conflict_ratio()), (2, 1.0));
}

#[test]
fn meetings_are_counted_once_for_all_who_take_part() {
    let body = "for (int k = 0; k < 5; k++) __syncthreads();
        __syncwarp(0xffffu << (t & 16));
        y[i] = __shfl_xor_sync(~0u, t, 1) + __any_sync(~0u, t);";
    // 3 blocks, the second warp of each with one half.
    let counts = counts(144, 3, 48, body);
    assert_eq!((counts.barriers, counts.warp_syncs, counts.shuffles), (3 * 5, 3 * 3, 3 * 2 * 2));
}
