//! The patterns of the LAMP benchmark (Psarras, Barthels and Bientinesi), and those of LU and of bands.

use fusemat::{Algorithm, Device, Matrix, Scalar, Structure, Vector, internals};

use crate::harness::{Given, M, assert_agrees, chain, definite, forms, plan, problems, triangle};

fn boxed(x: Scalar<f64>) -> M {
    Matrix::from_scalars(&[&[&x]])
}

problems! {
    fn gemm(g) {
        let (a, b, c) = (g.matrix("A", 2, 4), g.matrix("B", 4, 2), g.matrix("C", 2, 2));
        let (alpha, beta) = (g.scalar("alpha"), g.scalar("beta"));
        forms([(&alpha * &a).dot(&b) + &beta * &c], [(&a * &alpha).dot(&b) + &c * &beta])
    }

    fn gemv(g) {
        let (a, x, y) = (g.matrix("A", 4, 3), g.column("x", 4), g.column("y", 3));
        forms([2.0 * a.t().dot(&x) + 0.5 * &y], [a.t().dot(&x) * 2.0 + &y * 0.5])
    }

    fn syrk(g) {
        let a = g.matrix("A", 3, 4);
        forms([a.dot(&a.t())], [triangle(&a, &a.t())])
    }

    fn syr2k(g) {
        let (a, b) = (g.matrix("A", 3, 4), g.matrix("B", 3, 4));
        let (ab, ba) = (Matrix::block(&[&[&a, &b]]), Matrix::block(&[&[&b, &a]]));
        forms([a.dot(&b.t()) + b.dot(&a.t())], [triangle(&ab, &ba.t())])
    }

    fn inverse_on_the_left(g) {
        let (a, b) = (g.matrix("A", 3, 3), g.matrix("B", 3, 1));
        forms([a.inv().dot(&b)], [a.solve(&b)])
    }

    fn inverse_on_the_right(g) {
        let (a, b) = (g.matrix("A", 3, 3), g.matrix("B", 1, 3));
        forms([b.dot(&a.inv())], [a.t().solve(&b.t()).t()])
    }

    fn transposed_inverse(g) {
        let (a, b) = (g.matrix("A", 3, 3), g.column("b", 3));
        forms([a.inv().t().dot(&b)], [a.t().solve(&b)])
    }

    fn chain_from_the_left(g) {
        let (y, a, b) = (g.column("y", 3), g.matrix("A", 3, 3), g.matrix("B", 3, 3));
        forms([y.t().dot(&a.dot(&b))], [y.t().dot(&a).dot(&b)])
    }

    fn chain_from_the_right(g) {
        let (a, b, x) = (g.matrix("A", 3, 3), g.matrix("B", 3, 3), g.column("x", 3));
        forms([chain(&[&a, &b, &x])], [a.dot(&b.dot(&x))])
    }

    fn chain_from_both_ends(g) {
        let (a, x, y, d) = (g.matrix("A", 3, 3), g.column("x", 3), g.column("y", 3), g.matrix("D", 3, 3));
        forms([chain(&[&a, &x, &y.t(), &d])], [a.dot(&x).dot(&y.t().dot(&d))])
    }

    fn chain_with_unbatched_factors(g) {
        let (u, v, x) = (g.shared("U", 2), g.shared("V", 2), g.matrix("X", 2, 2));
        forms([u.dot(&v.dot(&x))], [u.dot(&v).dot(&x)])
    }

    fn structured_times_dense(g) {
        let (l, d, t, b) = (g.lower("L", 3), g.band("D", 3, 0, 0), g.band("T", 3, -1, 1), g.matrix("B", 3, 3));
        // The expert reads only what is not zero, a row at a time.
        let n = g.size(3);
        let by_rows = |a: &M, below: usize, above: usize| {
            let row = |i: usize| {
                let near = i.saturating_sub(below)..n.min(i + above + 1);
                a.submatrix(i..i + 1, near.clone()).dot(&b.submatrix(near, 0..n)).t()
            };
            let rows: Vec<M> = (0..n).map(row).collect();
            Matrix::block(&[&rows.iter().collect::<Vec<_>>()]).t()
        };
        forms([l.dot(&b), d.dot(&b), t.dot(&b)], [by_rows(&l, n, 0), by_rows(&d, 0, 0), by_rows(&t, 1, 1)])
    }

    fn structured_solves(g) {
        let matrices = [g.definite("S", 4), g.lower("L", 4), g.band("D", 4, 0, 0), g.band("B", 4, -2, 1)];
        let b = g.column("b", 4);
        forms(matrices.each_ref().map(|a| a.inv().dot(&b)), matrices.each_ref().map(|a| a.solve(&b)))
    }

    fn common_subexpressions(g) {
        let (a, b) = (g.matrix("A", 3, 3), g.matrix("B", 3, 3));
        let ab = a.dot(&b);
        forms([a.dot(&b) + a.dot(&b), b.t().dot(&a.t())], [&ab + &ab, ab.t()])
    }

    fn unbatched_factorisation(g) {
        let (u, v, x) = (g.shared("U", 3), g.shared("V", 3), g.column("x", 3));
        forms([(&u + &v * 0.1).inv().dot(&x)], [(&u + &v * 0.1).solve(&x)])
    }

    fn block_diagonal(g) {
        let (a, d, b) = (g.matrix("A", 2, 2), g.matrix("D", 3, 3), g.column("b", 5));
        let (m, n) = (g.size(2), g.size(3));
        let whole = Matrix::block(&[&[&a, &Matrix::zeros(m, n)], &[&Matrix::zeros(n, m), &d]]);
        let (top, bottom) = (a.solve(&b.submatrix(0..m, 0..1)), d.solve(&b.submatrix(m..m + n, 0..1)));
        forms([whole.solve(&b)], [Matrix::block(&[&[&top], &[&bottom]])])
    }

    fn entry_and_column_of_a_product(g) {
        let (a, b) = (g.matrix("A", 3, 4), g.matrix("B", 4, 3));
        let ab = a.dot(&b);
        forms(
            [boxed(ab.row(1).at(2)), ab.col(4).as_column()],
            [boxed(a.row(1).dot(&b.col(2))), a.dot(&b.col(4)).as_column()],
        )
    }

    fn diagonal_of_a_product(g) {
        let (a, b) = (g.matrix("A", 3, 4), g.matrix("B", 4, 3));
        let sums = Vector::from_elements(&(&a * b.t()).to_rows().sum());
        forms([a.dot(&b).diagonal(0).as_column()], [sums.as_column()])
    }

    fn trace_of_a_product(g) {
        let (a, b) = (g.matrix("A", 3, 4), g.matrix("B", 4, 3));
        forms([boxed(a.dot(&b).trace())], [boxed((&a * b.t()).sum())])
    }

    fn parts_of_a_sum(g) {
        let (a, b) = (g.matrix("A", 3, 3), g.matrix("B", 3, 3));
        let (sum, diagonal) = (&a + &b, a.diagonal(0) + b.diagonal(0));
        forms(
            [boxed(sum.row(1).at(2)), sum.col(4).as_column(), sum.diagonal(0).as_column(), boxed(sum.trace())],
            [
                boxed(a.row(1).at(2) + b.row(1).at(2)),
                (a.col(4) + b.col(4)).as_column(),
                diagonal.as_column(),
                boxed(diagonal.sum()),
            ],
        )
    }
}

/// Asserts a program's algorithms, and that its values are those as written.
#[track_caller]
fn assert_uses(outputs: &[M], algorithms: &[Algorithm]) {
    let planned = plan(&Device::cpu(), outputs);
    assert_eq!(planned.algorithms(), algorithms, "{planned}");
    assert_agrees(&internals::interpreter(), outputs, outputs, &planned.to_string());
}

#[test]
fn one_factorisation_serves_every_use() {
    let g = Given::new(2);
    let (a, b) = (g.matrix("A", 3, 3), g.column("b", 3));
    let uses = [a.solve(&b), a.t().solve(&b), b.t().dot(&a.t().inv()), boxed(a.det() + a.t().det())];
    assert_uses(&uses, &[Algorithm::Lu]);
    assert_uses(&[a.t().inv(), a.solve(&b)], &[Algorithm::Lu, Algorithm::Inverse]);
    assert_uses(&[a.inv(), a.solve(&b), a.lu().2], &[Algorithm::Lu, Algorithm::Inverse]);
    let s = g.definite("S", 3);
    assert_uses(
        &[s.inv().dot(&b), s.t().solve(&b), s.cholesky(), boxed(s.slogdet().1)],
        &[Algorithm::Cholesky],
    );
}

#[test]
fn blocks_serve_solves_from_either_side() {
    let g = Given::new(2);
    let (zero, b) = (Matrix::zeros(4, 4), g.column("b", 4));
    let a = Matrix::block(&[&[&g.matrix("A", 2, 2), &zero], &[&zero, &g.definite("S", 2)]]);
    assert_uses(&[a.solve(&b), b.t().dot(&a.inv())], &[Algorithm::Lu, Algorithm::Cholesky]);
}

#[test]
fn factors_are_not_factored_again() {
    let g = Given::new(2);
    let (a, s, b) = (g.matrix("A", 3, 3), g.definite("S", 3), g.column("b", 3));
    let ((p, l, u), c, (q, r)) = (a.lu(), s.cholesky(), a.qr());
    assert_uses(&[u.solve(&l.solve(&p.solve(&b)))], &[Algorithm::Lu]);
    assert_uses(&[chain(&[&p, &l, &u]).solve(&b)], &[Algorithm::Lu]);
    assert_uses(&[c.dot(&c.t()).inv().dot(&b)], &[Algorithm::Cholesky]);
    assert_uses(&[r.solve(&q.solve(&b)), q.dot(&r).solve(&b)], &[Algorithm::Qr]);
}

#[test]
fn bands_need_no_annotation() {
    let g = Given::new(10);
    let (n, b) = (g.size(4), g.column("b", 4));
    let (t, d) = (g.band("T", 4, -1, 1), g.band("D", 4, 0, 0));
    assert_uses(&[t.inv().dot(&b)], &[Algorithm::TridiagonalLu]);
    assert_uses(&[(g.eye(4) - &t * 0.1).inv().dot(&b)], &[Algorithm::TridiagonalLu]);
    assert_uses(&[(d.dot(&g.band("B", 4, -2, 1)) + g.eye(4)).solve(&b)], &[Algorithm::BandLu]);
    assert_uses(&[(t.assume(Structure::DiagonallyDominant) * 2.0).t().solve(&b)], &[Algorithm::Thomas]);

    let first = (Matrix::from_diagonal(&Vector::ones(n - 1), 1) - g.eye(4)).submatrix(0..n - 1, 0..n);
    let second = first.submatrix(0..n - 2, 0..n - 1).dot(&first);
    let smoother = |d: &M| (g.eye(4) + d.t().dot(d) * 5.0).inv().dot(&b);
    assert_uses(&[smoother(&second)], &[Algorithm::BandCholesky]);
    let planned = plan(&Device::cpu(), &[smoother(&first)]);
    assert!(matches!(planned.algorithms()[..], [Algorithm::Thomas | Algorithm::BandCholesky]), "{planned}");
}

#[test]
fn definiteness_is_inferred_and_never_guessed() {
    let g = Given::new(2);
    let (h, p, r, b) = (g.matrix("H", 3, 4), g.definite("P", 4), g.definite("R", 3), g.column("b", 3));
    let (hh, hph, i) = (h.dot(&h.t()), chain(&[&h, &p, &h.t()]), g.eye(3));
    let weights = Matrix::from_diagonal(&g.around(0.0, g.size(4)).exp(), 0);
    for a in [hh.clone(), &hph + &r, &hh + &i * 0.1, &r - &i * -0.1, chain(&[&h, &weights, &h.t()]), &r * &hh]
    {
        assert_uses(&[a.solve(&b)], &[Algorithm::Cholesky]);
    }
    let unknown = chain(&[&h, &g.matrix("M", 4, 4), &h.t()]);
    let other = h.dot(&g.matrix("G", 3, 4).t());
    for a in [&hh - &i * 0.1, &hh + &i * -0.1, &hh + &i * g.scalar("s"), -&r, &hph * 9.0 - &r, unknown, other]
    {
        assert_uses(&[a.solve(&b)], &[Algorithm::Lu]);
    }
    // A promise is about one use of a matrix.
    let a = g.matrix("A", 3, 3);
    assert_uses(&[definite(&a).solve(&b), a.solve(&b)], &[Algorithm::Cholesky, Algorithm::Lu]);
}
