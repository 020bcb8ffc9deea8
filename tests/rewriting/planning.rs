//! Plans as wholes: that they repeat, explain themselves, and cope with long programs.

use std::process::Command;

use fusemat::{Algorithm, Device, Matrix, Plan, Scalar, Vector, internals};

use crate::harness::{Given, M, as_written, assert_agrees, chain, definite, plan, section};

fn kalman_step(x: &M, p: &M, [h, r, z]: [&M; 3]) -> [M; 2] {
    let k = chain(&[p, &h.t(), &(chain(&[h, p, &h.t()]) + r).inv()]);
    [x + k.dot(&(z - h.dot(x))), (Matrix::eye(p.nrows()) - k.dot(h)).dot(p)]
}

fn kalman_plan() -> Plan {
    let input = |name: &str, rows, cols| M::placeholder(&[100_000, rows, cols]).named(name);
    let (p, r) = (definite(&input("P", 8, 8)), definite(&input("R", 4, 4)));
    plan(&Device::cpu(), &kalman_step(&input("x", 8, 1), &p, [&input("H", 4, 8), &r, &input("z", 4, 1)]))
}

#[test]
fn ridge_regression_is_one_kernel_that_explains_itself() {
    // ANCHOR: ridge
    let a = Matrix::<f64>::placeholder(&[1_000_000, 32, 8]).named("A");
    let b = Vector::placeholder(&[1_000_000, 32]).named("b");
    let gram = (a.t().dot(&a) + Matrix::eye(8) * 0.1).named("G");
    let planned = Device::cpu().plan(&gram.inv().dot(&a.t()).dot(&b)).unwrap();
    // ANCHOR_END: ridge
    assert_eq!((planned.kernels().len(), planned.algorithms()), (1, vec![Algorithm::Cholesky]));
    let text = planned.to_string();
    let parts = ["As written", "Rewritten", "Rules", "Saved"]
        .map(|title| format!("{title}\n  {}", section(&text, title).join("\n  ")));
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("explanation", parts.join("\n\n"));
    });
}

#[test]
fn ridge_regression_takes_cholesky_at_every_order() {
    for n in 2..=6 {
        let (a, b) = (M::placeholder(&[256, n, n]), M::placeholder(&[256, n, 1]));
        let x = chain(&[&(a.t().dot(&a) + Matrix::eye(n) * 0.1).inv(), &a.t(), &b]);
        assert_eq!(plan(&Device::cpu(), &[x]).algorithms(), [Algorithm::Cholesky], "order {n}");
    }
}

#[test]
fn a_plan_names_the_promise_that_would_help() {
    let g = Given::new(4);
    let notes =
        |a: M| section(&plan(&Device::cpu(), &[a.solve(&g.column("b", 4))]).to_string(), "Notes").concat();
    let dense = notes(g.matrix("A", 4, 4));
    assert!(
        dense.contains("for A is Lu") && dense.contains("PositiveDefinite)` would give Cholesky"),
        "{dense}"
    );
    assert!(notes(g.band("T", 4, -1, 1)).contains("DiagonallyDominant)` would give Thomas"));
    assert_eq!(notes(g.definite("S", 4)), "");
}

const CHILD: &str = "FUSEMAT_TEST_PRINT_PLAN";

#[test]
fn a_plan_is_the_same_in_any_process() {
    let describe =
        |plan: Plan| plan.kernels().iter().fold(plan.to_string(), |all, kernel| all + kernel.source());
    if std::env::var_os(CHILD).is_some() {
        return print!("{}", describe(kalman_plan()));
    }
    let g = Given::new(2);
    plan(&Device::cpu(), &[chain(&[&g.matrix("Z", 1, 2), &g.definite("Y", 2).inv(), &g.column("X", 2)])]);
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "planning::a_plan_is_the_same_in_any_process", "--nocapture"])
        .env(CHILD, "1")
        .output()
        .unwrap();
    assert!(String::from_utf8(child.stdout).unwrap().contains(&describe(kalman_plan())));
}

/// The textbook's dynamic programme, in flops.
fn cheapest_order(sides: &[usize]) -> u64 {
    let n = sides.len() - 1;
    let mut cost = vec![vec![0; n + 1]; n + 1];
    for (i, j) in (2..=n).flat_map(|len| (0..=n - len).map(move |i| (i, i + len))) {
        let split = |k: usize| cost[i][k] + cost[k][j] + 2 * (sides[i] * sides[k] * sides[j]) as u64;
        cost[i][j] = (i + 1..j).map(split).min().unwrap();
    }
    cost[0][n]
}

#[test]
fn chains_of_any_length_get_the_cheapest_order() {
    let mut rng = fastrand::Rng::with_seed(5);
    for (factors, percent) in [(3, 100), (5, 100), (8, 100), (9, 100), (20, 100), (50, 100), (200, 110)] {
        let sides: Vec<usize> = (0..=factors).map(|_| rng.usize(2..12)).collect();
        let matrices: Vec<M> = sides.windows(2).map(M::placeholder).collect();
        let planned = plan(&Device::cpu(), &[chain(&matrices.iter().collect::<Vec<_>>())]);
        let best = cheapest_order(&sides);
        assert!(planned.flops() * 100 <= best * percent, "{factors}: {} flop, not {best}", planned.flops());
    }
}

#[test]
fn a_long_chain_may_hold_inverses_and_transposes() {
    let g = Given::new(2);
    let [a, b, c] = ["A", "B", "C"].map(|name| g.matrix(name, 2, 2));
    let half = || chain(&[&a.inv(), &b.t(), &c.solve(&a).t(), &b.inv().t(), &c, &a.dot(&b).t()]);
    let x = g.column("x", 2);
    for program in
        [[chain(&[&half(), &c.inv(), &b, &a, &x])], [x.t().dot(&chain(&[&a, &c.inv(), &half().t()]))]]
    {
        let planned = plan(&Device::cpu(), &program);
        assert_eq!(planned.algorithms(), [Algorithm::Lu; 3], "{planned}");
        assert!(planned.flops() * 2 < plan(&as_written(), &program).flops(), "{planned}");
        assert_agrees(&internals::interpreter(), &program, &program, "a long chain");
    }
}

#[test]
fn every_term_of_a_long_sum_is_rewritten() {
    let (a, x) = (|| M::placeholder(&[4, 4]), M::placeholder(&[4, 1]));
    let sum = |term: &dyn Fn() -> M| [(1..100).fold(term(), |sum, _| sum + term())];
    let planned = plan(&Device::cpu(), &sum(&|| chain(&[&a(), &a(), &x])));
    assert_eq!(planned.flops(), plan(&as_written(), &sum(&|| a().dot(&a().dot(&x)))).flops());
}

#[test]
fn windows_share_one_factorisation() {
    let g = Given::new(2);
    let (inverse, b) = (g.matrix("A", 2, 2).inv(), g.column("b", 2));
    let x = [(0..300).fold(b.clone(), |x, _| inverse.t().dot(&x) + &b)];
    assert_eq!(plan(&Device::cpu(), &x).algorithms(), [Algorithm::Lu]);
    assert_agrees(&internals::interpreter(), &x, &x, "300 steps");
}

#[test]
fn an_unrolled_filter_forms_no_inverse() {
    let g = Given::new(1);
    let (f, q, h, r) =
        (g.matrix("F", 4, 4) / 3.0, g.definite("Q", 4), g.matrix("H", 2, 4), g.definite("R", 2));
    let state = (0..10).fold([g.column("x", 4), g.definite("P", 4)], |[x, p], _| {
        kalman_step(&f.dot(&x), &(chain(&[&f, &p, &f.t()]) + &q), [&h, &r, &g.column("z", 2)])
    });
    let planned = plan(&Device::cpu(), &state);
    assert!(!planned.algorithms().contains(&Algorithm::Inverse), "{planned}");
    assert_agrees(&internals::interpreter(), &state, &state, "10 steps");
}

#[test]
fn work_in_a_loop_counts_once_for_each_step() {
    let g = Given::new(2);
    let (a, b, x) = (g.matrix("A", 4, 4), g.matrix("B", 4, 4), g.column("x", 4));
    let steps = |count| [fusemat::repeat(count, x.clone(), |_: &Scalar<f64>, x: &M| b.dot(&a.inv().dot(x)))];
    let rewritten = |count| section(&plan(&Device::cpu(), &steps(count)).to_string(), "Rewritten").concat();
    // B·A⁻¹ is worth forming only for many steps.
    assert!(
        rewritten(1).contains("solve(") && rewritten(40).contains("solve_transposed("),
        "{}",
        rewritten(40)
    );
    assert_eq!(plan(&Device::cpu(), &steps(40)).algorithms(), [Algorithm::Lu]);
    assert_agrees(&internals::interpreter(), &steps(40), &steps(40), "40 steps");
}

#[test]
fn a_sparse_matrix_is_only_applied_to_vectors() {
    let (g, n) = (Given::new(16), 64);
    let (indptr, indices): (Vec<usize>, Vec<usize>) =
        ((0..=n).collect(), (0..n).map(|i| i * 5 % n).collect());
    let s = Matrix::csr(n, n, &indptr, &indices, &g.around(1.0, n));
    let x = g.column("x", 4);
    for a in [s.clone(), &s * 0.5 + g.eye(4)] {
        let program = [chain(&[&a.t(), &a, &x])];
        let planned = plan(&Device::cpu(), &program);
        assert!(planned.flops() < 3 * (n * n) as u64, "{planned}");
        assert_agrees(&internals::interpreter(), &program, &program, "normal equations");
    }
    // Were it dense, a loop would repay the product of the two matrices.
    let a = &s * 0.5 + g.eye(4);
    let steps = fusemat::repeat(5000, x, |_: &Scalar<f64>, x: &M| a.t().dot(&a.dot(x)));
    assert!(plan(&Device::cpu(), &[steps]).rules().is_empty());
}

#[test]
fn a_search_that_reaches_its_limit_says_so() {
    let g = Given::new(1);
    let factor =
        |k: usize| if k.is_multiple_of(2) { g.definite("", 4).inv() } else { -g.matrix("", 4, 4).t() };
    let chain = || (0..7).map(factor).fold(g.matrix("", 4, 4), |x, a| a.dot(&x));
    let program = [(chain() + chain() + chain() + chain()).t().t().col(0).as_column()];
    let planned = plan(&Device::cpu(), &program);
    assert!(section(&planned.to_string(), "Notes").concat().contains("reached its limit"), "{planned}");
    assert!(planned.flops() < plan(&as_written(), &program).flops(), "{planned}");
    assert_agrees(&internals::interpreter(), &program, &program, "a search cut short");
    assert!(!kalman_plan().to_string().contains("limit"));
}
