//! Each check, on a fault planted in a generated solve that is clean without it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fusemat::internals::simulator::{Edited, Shape};
use fusemat::{Device, ErrorKind, Matrix, Vector};

use crate::common::{Dense, assert_close, each, needing_pivots, random, stack, tensor};

/// An order for each mapping, and a batch of several blocks with a ragged tail.
const THREAD: (usize, usize) = (4, 150);
const SUB_WARP: (usize, usize) = (16, 21);
const BLOCK: (usize, usize) = (56, 2);
const SCRATCH: (usize, usize) = (180, 1);

/// A solve whose right-hand sides have entries under `scale`, and its answers.
fn solve((n, systems): (usize, usize), scale: f64) -> (Vector<f64>, Vec<Dense>) {
    let (a, b) = (needing_pivots(1, systems, n), random(2, systems, n, 1));
    let b = each(systems, |s| &b[s] * scale);
    let (matrix, vector): (Matrix<f64>, Vector<f64>) = (tensor(&a), tensor(&b));
    // LU of that order would be several kernels, none of which has scratch memory.
    let x = if n == SCRATCH.0 { matrix.lstsq(&vector) } else { matrix.solve(&vector) };
    (x, each(systems, |s| a[s].clone().lu().solve(&b[s]).unwrap()))
}

#[track_caller]
fn assert_solves(device: &Device, case: (usize, usize)) {
    let (x, expected) = solve(case, 1.0);
    assert_close(&device.eval(&x).unwrap(), &stack(&expected, 1), 64.0, "the solve");
}

/// The error from the edited solve, which must name the kernel, the thread and a line that it quotes rightly.
/// It gives the first line of the message, and the line of CUDA.
#[track_caller]
fn plant(case: (usize, usize), edit: impl Fn(&str) -> String + Send + Sync + 'static) -> (String, String) {
    let edited = Arc::new(OnceLock::new());
    let remember = {
        let edited = edited.clone();
        move |source: &str| edited.get_or_init(|| edit(source)).clone()
    };
    let (device, _) = Edited::new(remember).with_patience(Duration::from_millis(500)).open();
    let error = device.eval(&solve(case, 1.0).0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    let message = error.to_string();
    let parts = || {
        let (what, rest) =
            message.strip_prefix("the simulator stopped kernel `fused_")?.split_once("\n  thread ")?;
        let (number, line) = rest.lines().next()?.split_once(" is at line ")?.1.split_once(": ")?;
        let source_line = edited.get()?.lines().nth(number.parse::<usize>().ok()? - 1)?;
        (source_line.trim() == line).then(|| (what.to_string(), line.to_string()))
    };
    parts().unwrap_or_else(|| panic!("{message}"))
}

/// Asserts that replacing every `from` gives a fault of this kind, on a line that holds `on`.
#[track_caller]
fn assert_caught(case: (usize, usize), [from, to]: [&'static str; 2], kind: &str, on: &str) {
    let (what, line) = plant(case, move |source| source.replace(from, to));
    assert!(what.contains(kind) && line.contains(on), "{what}\n{line}");
}

/// The source with a statement at the start of the kernel.
fn starting_with(source: &str, statement: &str) -> String {
    let team_loop = "for (long long team";
    assert!(source.contains(team_loop));
    source.replacen(team_loop, &format!("{statement}\n{team_loop}"), 1)
}

#[test]
fn the_unchanged_kernels_are_clean() {
    for case in [THREAD, SUB_WARP, BLOCK, SCRATCH] {
        assert_solves(&Device::simulator(), case);
    }
}

#[test]
fn so_they_are_with_one_block_for_the_whole_batch() {
    let (device, _) = Edited::new(str::to_string).with_shape(|shape| shape.blocks = 1).open();
    [THREAD, SUB_WARP, BLOCK].into_iter().for_each(|case| assert_solves(&device, case));
}

#[test]
fn out_of_bounds() {
    assert_caught(
        THREAD,
        ["in0[", "in0[1 + "],
        "out of bounds: a read of 8 bytes at byte 19200 of global `in0`",
        "in0[",
    );
    assert_caught(
        SUB_WARP,
        ["out0[", "out0[-1 + "],
        "a write of 8 bytes at byte -8 of global `out0`",
        "out0[",
    );
    assert_caught(
        BLOCK,
        ["status_out[", "status_out[1 + "],
        "at byte 2 of global `status_out`",
        "status_out[",
    );
    assert_caught(BLOCK, ["(shared + ", "(shared + 65536 + "], "of shared `shared`", "[");
    assert_caught(THREAD, ["lu_reg[16]", "lu_reg[15]"], "an index outside its array", "lu_reg[");
    assert_caught(BLOCK, ["out0[", "((double*)in1)["], "read-only memory", "in1");
}

#[test]
fn misaligned() {
    assert_caught(BLOCK, ["in0[", "((const double*)((const char*)in0 + 4))["], "misaligned", "in0");
    assert_caught(THREAD, ["(double*)(shared", "(double*)(4 + shared"], "misaligned", "_tile[");
}

#[test]
fn unwritten_memory() {
    assert_caught(
        SUB_WARP,
        ["in1[", "out0["],
        "unwritten memory: a read of 16 bytes at byte 0 of global",
        "out0[",
    );
    let (what, line) = plant(BLOCK, |source| {
        let kept: Vec<_> = source.lines().filter(|line| !line.contains("&in1[")).collect();
        kept.join("\n")
    });
    assert!(
        what.contains("unwritten memory") && what.contains("shared") && line.contains("in1_tile["),
        "{what}\n{line}"
    );

    let (device, _) =
        Edited::new(|source| source.replace("team = blockIdx.x", "team = blockIdx.x + 1")).open();
    let error = device.eval(&solve(BLOCK, 1.0).0).unwrap_err().to_string();
    assert!(
        error.contains("unwritten memory: kernel `fused_") && error.contains("skipped byte 0"),
        "{error}"
    );
}

#[test]
fn pooled_memory_and_scratch_are_unwritten_again() {
    for (case, name) in [(THREAD, "out0"), (SCRATCH, "scratch")] {
        let peek = format!("if (fabs(in1[0]) > 1 && {name}[0] == 1) return;");
        let (device, _) = Edited::new(move |source| starting_with(source, &peek)).open();
        assert_solves(&device, case);
        let error = device.eval(&solve(case, 1e9).0).unwrap_err().to_string();
        assert!(error.contains("unwritten memory") && error.contains(&format!("`{name}`")), "{error}");
    }
}

#[test]
fn races() {
    // The first lane runs on alone, so it finds the others' share of the tile unwritten unless it is cleared.
    let (what, _) = plant(THREAD, |source| {
        let clear =
            "for (int k = threadIdx.x; k < 680; k += blockDim.x) ((double*)shared)[k] = 0; __syncthreads();";
        starting_with(&source.replace("__syncwarp();", ""), clear)
    });
    assert!(what.contains("race within a warp"), "{what}");
    let (what, _) = plant(BLOCK, |source| {
        let (before, after) = source.split_once("// Back substitution").unwrap();
        format!("{before}{}", after.replace("__syncthreads();", "__syncwarp();"))
    });
    assert!(what.contains("race within a block"), "{what}");
    assert_caught(SUB_WARP, ["    wait_for_copies();", ""], "race with an asynchronous copy", "_tile[");
    assert_caught(SUB_WARP, ["team = blockIdx.x", "team = 0"], "race between blocks", "out0[");
}

#[test]
fn barriers_and_shuffles_that_some_threads_miss() {
    let barrier = "divergent barrier: thread 5";
    assert_caught(
        BLOCK,
        ["    wait_for_copies();", "wait_for_copies(); if (threadIdx.x == 5) return;"],
        barrier,
        "__sync",
    );
    let apart = "if (threadIdx.x == 5) __syncthreads(); else __syncthreads();";
    assert_caught(BLOCK, ["__syncthreads();", apart], barrier, "__sync");
    assert_caught(
        THREAD,
        ["__syncwarp();", "if (threadIdx.x == 5) return; __syncwarp();"],
        barrier,
        "__sync",
    );
    let skipped = ["__shfl_xor_sync(", "threadIdx.x == 5 ? 0 : __shfl_xor_sync("];
    assert_caught(
        SUB_WARP,
        skipped,
        "divergent shuffle or vote: thread 5 waits elsewhere",
        "__shfl_xor_sync",
    );
    let narrow = ["__shfl_xor_sync(ALL_LANES", "__shfl_xor_sync(1u << threadIdx.x % 32"];
    assert_caught(SUB_WARP, narrow, "which takes no part", "__shfl_xor_sync");
    assert_caught(SUB_WARP, ["0xffffffff", "0xffff"], "not in its own mask", "ALL_LANES");
}

#[test]
fn launch_limits() {
    let refusal = |bounds: &'static str, change: fn(&mut Shape)| {
        let (device, _) =
            Edited::new(move |source| source.replace("__launch_bounds__(", bounds)).with_shape(change).open();
        device.eval(&solve(THREAD, 1.0).0).unwrap_err().to_string()
    };
    let (same, wide) = ("__launch_bounds__(", "__launch_bounds__(4096, ");
    let refusals = [
        (refusal(same, |shape| shape.threads = 1024), "1024 threads"),
        (refusal(wide, |shape| shape.threads = 1025), "1025 threads"),
        (refusal(same, |shape| shape.blocks = 1 << 31), "2147483648 blocks"),
        (refusal(same, |shape| shape.shared_bytes = 227 * 1024 + 1), "232449 bytes of shared memory"),
    ];
    for (error, words) in refusals {
        assert!(
            error.contains("kernel `fused_") && error.contains(&format!("launch limit: {words}")),
            "{error}"
        );
    }
    let (what, line) = plant(THREAD, |source| starting_with(source, "__shared__ double large[6145];"));
    assert!(what.contains("launch limit: 49160 bytes of static") && line.contains("large"), "{what}");
}

#[test]
fn a_hang() {
    let (what, line) = plant(THREAD, |source| starting_with(source, "while (threadIdx.x == 3) {}"));
    assert!(what.contains("a hang") && line.contains("while"), "{what}\n{line}");
    assert_caught(SUB_WARP, ["distance /= 2", "distance /= 1"], "a hang", "");
}

#[test]
fn the_device_works_after_a_fault() {
    let stray = "if (fabs(in1[0]) > 1) out0[1LL << 50] = 0;";
    let (device, _) = Edited::new(|source| starting_with(source, stray)).open();
    assert!(device.eval(&solve(THREAD, 1e9).0).unwrap_err().to_string().contains("out of bounds"));
    assert_solves(&device, THREAD);
}
