//! The plans and the CUDA of one small program under each GPU mapping. Snapshots catch change; `solve.rs` checks values.

use std::fs;
use std::path::Path;

use fusemat::internals::cuda::resources;
use fusemat::{Device, Matrix, Plan, Vector};

fn solve(n: usize) -> Plan {
    let a = Matrix::<f64>::placeholder(&[100_000, n, n]).named("A");
    let b = Vector::placeholder(&[100_000, n]).named("b");
    Device::simulator().plan(&a.inv().dot(&b).named("x")).unwrap()
}

fn only_source(plan: &Plan) -> &str {
    assert_eq!(plan.kernels().len(), 1, "{plan}");
    plan.kernels()[0].source()
}

#[test]
fn a_thread_per_system() {
    insta::assert_snapshot!("thread_cuda", only_source(&solve(4)));
}

#[test]
fn a_sub_warp_per_system() {
    insta::assert_snapshot!("sub_warp_cuda", only_source(&solve(12)));
}

#[test]
fn a_block_per_system() {
    let a = Matrix::<f32>::placeholder(&[100_000, 48, 48]).named("A");
    let y = a.dot(&Vector::placeholder(&[100_000, 48]).named("x")).named("y");
    let plan = Device::simulator().plan(&(&y / y.dot(&y).sqrt()).named("unit")).unwrap();
    insta::assert_snapshot!("block_cuda", only_source(&plan));
}

#[test]
fn a_panel_of_a_blocked_lu() {
    let plan = Device::simulator().plan(&Matrix::<f64>::placeholder(&[4096, 256, 256]).det()).unwrap();
    insta::assert_snapshot!("lu_panel_cuda", plan.kernels()[1].source());
}

/// The simulator cannot hold such operands, so this reads the types of their offsets' terms.
#[test]
fn offsets_past_32_bits_are_wide() {
    let large = Matrix::<f32>::placeholder(&[50_000, 50_000]);
    let many = Matrix::<f32>::placeholder(&[(1 << 25) + 1, 8, 8]);
    for (output, stride) in
        [(large.det(), " * 5000"), (large.cholesky().trace(), " * 5000"), (many.det(), "first * 64")]
    {
        let mut checked = 0;
        for kernel in Device::simulator().plan(&output).unwrap().kernels() {
            let terms = kernel.source().split(['[', ']', '+']).map(str::trim);
            for term in terms.filter(|term| term.contains(stride)) {
                let name = term.split(' ').next().unwrap();
                let is_wide =
                    term.contains("(long long)") || kernel.source().contains(&format!("long long {name} ="));
                assert!(is_wide, "`{term}` in\n{}", kernel.source());
                checked += 1;
            }
        }
        assert!(checked > 0, "no offset has `{stride}`");
    }
}

/// The simulator cannot see a load that NVRTC drops across a barrier, so this reads the parameters.
#[test]
fn only_what_is_never_written_is_restricted() {
    let in_place = Device::simulator().plan(&Matrix::<f64>::placeholder(&[4096, 256, 256]).det()).unwrap();
    for plan in [in_place, solve(4), solve(12), solve(64)] {
        for source in plan.kernels().iter().map(|kernel| kernel.source()) {
            let mut restricted = source.lines().map(str::trim).filter(|line| line.contains("__restrict__"));
            assert!(restricted.all(|parameter| parameter.starts_with("const ")), "{source}");
        }
    }
}

#[test]
fn the_mapping_follows_the_live_data() {
    let with_product = |n: usize| {
        let a = Matrix::<f64>::placeholder(&[100_000, n, n]);
        let product = a.dot(&Matrix::placeholder(&[100_000, n, n]));
        Device::simulator().plan(&a.solve(&product)).unwrap()
    };
    let solves = [8, 9, 16, 32, 33, 48, 49, 100].map(|n| (format!("solve, n = {n}"), solve(n)));
    let chains = [4, 6].map(|n| (format!("solve with a product, n = {n}"), with_product(n)));
    let line = |(name, plan): &(String, Plan)| {
        let mapping = only_source(plan).lines().find_map(|line| line.strip_prefix("        // ")).unwrap();
        format!("{name}: {mapping}\n")
    };
    insta::assert_snapshot!("mappings", solves.iter().chain(&chains).map(line).collect::<String>());
}

#[test]
fn few_long_vectors_are_spread_over_more_blocks() {
    let blocks = |shape: &[usize]| {
        let x = Vector::<f64>::placeholder(shape);
        // The second kernel reads one partial sum of each block, and writes their total.
        let plan = Device::simulator().plan(&x.dot(&x)).unwrap();
        plan.kernels()[1].bytes() as usize / 8 / shape.iter().rev().skip(1).product::<usize>() - 1
    };
    let shapes: [&[usize]; 5] = [&[10_000], &[8, 10_000], &[100, 300_000], &[100_000], &[10_000_000]];
    assert_eq!(shapes.map(blocks), [32, 16, 64, 128, 512]);
}

#[test]
fn a_plan_names_its_mapping() {
    let plan = solve(12).to_string();
    insta::assert_snapshot!("plan", &plan[plan.find("Kernel 0").unwrap()..]);
}

#[test]
fn labels_stay_text() {
    let x = Vector::<f64>::placeholder(&[100, 3]).named("\n#error \\\n*/ int");
    let plan = Device::simulator().plan(&(x * 2.0).named("double")).unwrap();
    let source = only_source(&plan);
    assert!(source.lines().all(|line| !line.contains("#error") || line.starts_with("//")), "{source}");
    assert!(!source.contains('\\'), "{source}");
}

#[test]
#[ignore = "needs NVRTC"]
fn nvrtc_builds_every_cuda_snapshot() {
    let mut built = 0;
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots")).unwrap() {
        let path = entry.unwrap().path();
        let snapshot = fs::read_to_string(&path).unwrap();
        if let Some((_, source)) = snapshot.split_once("\n---\n").filter(|_| snapshot.contains("__global__"))
        {
            let used = resources(source, 90).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            assert!(used.warnings.is_empty(), "{}: {}", path.display(), used.log);
            built += 1;
        }
    }
    assert!(built >= 3, "only {built} snapshots hold CUDA");
}
