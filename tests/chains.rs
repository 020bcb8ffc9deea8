//! Long lazy chains of every kind of operation are planned, run and dropped on an ordinary stack, in a few kernels.

use std::collections::HashSet;

use fusemat::ndarray::{Array2, array};
use fusemat::{ErrorKind, FailureKind, Matrix, Scalar, Structure, Vector, internals, iterate, repeat};

/// What Rust gives a new thread.
const STACK_BYTES: usize = 2 << 20;
/// More than any one kernel holds, which is as deep as planning recurses.
const LENGTH: usize = 1000;

/// Each link, given the identity, leaves the 2×2 identity as it is.
type Link = fn(&Matrix<f64>, &Matrix<f64>) -> Matrix<f64>;

const LINKS: &[(&str, Link)] = &[
    ("transpose", |x, _| x.t()),
    ("label", |x, _| x.named("x")),
    ("promise", |x, _| x.assume(Structure::Symmetric)),
    ("slice", |x, _| x.submatrix(0..2, 0..2)),
    ("cast", |x, _| x.cast::<f32>().cast()),
    ("scale", |x, _| x * 1.0),
    ("select", |x, one| x.gt(-1.0).select(x, one)),
    ("failure", |x, one| x.fail_where(&one.trace().lt(0.0), FailureKind::Breakdown)),
    ("product", |x, one| one.dot(x)),
    ("solve", |x, one| one.solve(x)),
    ("inverse", |x, _| x.inv()),
    ("block", |x, one| Matrix::block(&[&[x, one]]).submatrix(0..2, 0..2)),
    ("diagonal", |x, _| Matrix::from_diagonal(&x.diagonal(0), 0)),
    ("rows", |x, _| Matrix::from_rows(&x.to_rows())),
    ("batch slice", |x, _| x.slice_batch(0, 0..1)),
    ("batch sum", |x, _| x.sum_batch().insert_batch_axis(0)),
    ("norm", |x, _| x / x.row(0).norm()),
    ("loop", |x, one| repeat(1, x.clone(), |_, x| x * one)),
    ("iteration", |x, _| iterate(1, x.clone(), |x| x.sum().gt(0.0), |x| -x).0),
];

/// Their kernels take long to plan in a debug build.
const HEAVY: &[&str] = &["product", "solve", "rows", "norm", "iteration"];

fn on_a_small_stack(name: &str, test: impl FnOnce() + Send) {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    std::thread::scope(|scope| drop(thread.spawn_scoped(scope, test).unwrap()));
}

fn check(name: &str, start: Matrix<f64>, link: Link) {
    on_a_small_stack(name, || {
        let (device, one) = (internals::interpreter(), Matrix::new(Array2::eye(2)));
        let x = (0..LENGTH).fold(start, |x, _| link(&x, &one));
        assert_eq!(device.eval(&x).unwrap(), array![[[1.0, 0.0], [0.0, 1.0]]].into_dyn(), "{name}");
        // The rewriter regroups products once in each of its windows, whose ends drift against the kernels' ends.
        let plan = device.with_rewriting(name != "product").plan(&x).unwrap();
        let kernels: HashSet<_> = plan.kernels().iter().map(|kernel| kernel.source()).collect();
        assert!(kernels.len() <= 8, "{name} takes {} different kernels", kernels.len());
    });
}

fn check_links(heavy: bool) {
    for (name, link) in LINKS.iter().filter(|(name, _)| HEAVY.contains(name) == heavy) {
        check(name, Matrix::new(array![[[1.0, 0.0], [0.0, 1.0]]]), *link);
    }
}

#[test]
fn chains_of_light_operations() {
    check_links(false);
}

#[test]
#[ignore = "on request: takes a minute in a debug build"]
fn on_request_chains_of_heavy_operations() {
    check_links(true);
}

#[test]
fn a_chain_on_a_sparse_matrix() {
    let sparse = Matrix::csr(2, 2, &[0, 1, 2], &[0, 1], &Vector::new(array![[1.0, 1.0]]));
    check("sparse", sparse, |x, _| x.t() * 1.0);
}

#[test]
fn loops_nest_to_the_limit_and_no_further() {
    fn nest(x: &Scalar<f64>, depth: usize) -> Scalar<f64> {
        if depth == 0 { x + 1.0 } else { repeat(1, x.clone(), |_, x| nest(x, depth - 1)) }
    }
    on_a_small_stack("nest", || {
        let x = Scalar::new(array![1.0, 2.0]);
        let error = nest(&x, usize::MAX).shape().unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains("32 deep"), "{error}");
        for fusion in [true, false] {
            let device = internals::interpreter().with_fusion(fusion);
            assert_eq!(device.eval(&nest(&x, 32)).unwrap(), array![2.0, 3.0].into_dyn());
        }
    });
}
