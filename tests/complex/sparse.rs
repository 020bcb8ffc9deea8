//! Complex sparse matrices: their files, their promises and their solvers.

use fusemat::complex::*;
use fusemat::io::read_matrix_market;
use fusemat::ndarray::array;
use fusemat::{Algorithm, Device, Matrix, Structure, Vector, internals, krylov};

use crate::common::data_dir;
use crate::{C, matrix, random, size, systems};

#[test]
fn a_file_is_mirrored_as_its_symmetry_says() {
    let folder = tempfile::tempdir().unwrap();
    let (path, z) = (folder.path().join("a.mtx"), C::new(2.0, -3.0));
    for (text, expected) in [
        ("coordinate complex hermitian\n2 2 2\n1 1 1 0\n2 1 2 -3", [C::ONE, z.conj(), z, C::ZERO]),
        ("coordinate complex symmetric\n2 2 1\n2 1 2 -3", [C::ZERO, z, z, C::ZERO]),
        ("array complex skew-symmetric\n2 2\n2 -3", [C::ZERO, -z, z, C::ZERO]),
        ("array complex hermitian\n2 2\n1 0\n2 -3\n1 0", [C::ONE, z.conj(), z, C::ONE]),
        ("coordinate real general\n2 2 1\n1 2 1", [C::ZERO, C::ONE, C::ZERO, C::ZERO]),
    ] {
        std::fs::write(&path, format!("%%MatrixMarket matrix {text}\n")).unwrap();
        assert_eq!(
            read_matrix_market::<C>(&path).unwrap().eval().unwrap().as_slice().unwrap(),
            expected,
            "{text}"
        );
    }
    std::fs::write(&path, "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 4\n").unwrap();
    let error = read_matrix_market::<C>(&path).unwrap_err().to_string();
    assert!(error.contains("line 3") && error.contains("imaginary part"), "{error}");
}

#[test]
fn a_sparse_matrix_means_what_its_dense_form_does() {
    let (values, x) = (matrix::<f64>(&random(1, 7, 1)).col(0), matrix::<f64>(&random(2, 4, 2)));
    let sparse = Matrix::csr(4, 4, &[0, 2, 4, 5, 7], &[0, 3, 0, 1, 0, 1, 3], &values);
    let dense = Matrix::new(sparse.eval().unwrap());
    type Form = fn(&Matrix<C>) -> Matrix<C>;
    let forms: [Form; 8] = [
        |a| a.h(),
        |a| a.assume(Structure::Symmetric),
        |a| a.assume(Structure::Hermitian),
        |a| (a * C::i()).t().assume(Structure::Hermitian).assume(Structure::PositiveDefinite),
        |a| (Matrix::eye(4) + a.assume(Structure::Hermitian) * C::i()).t(),
        |a| a.assume(Structure::Hermitian).conj().dot(a),
        |a| a.assume(Structure::Hermitian).assume(Structure::Symmetric),
        |a| a.t().dot(a).assume(Structure::Hermitian),
    ];
    for (k, form) in forms.into_iter().enumerate() {
        let uses = |a: Matrix<C>| {
            let diagonals = Vector::concat(&[&a.diagonal(-1), &a.diagonal(0), &a.diagonal(1)]);
            let band = a.assume(Structure::Banded { lower: 1, upper: 2 });
            vec![a.dot(&x), diagonals.as_column() * a.norm().to_complex(), band.dot(&x)]
        };
        let [found, expected] =
            [&sparse, &dense].map(|a| internals::interpreter().eval(&uses(form(a))).unwrap());
        for (used, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let errors = systems(&(found - expected));
            assert!(errors.iter().all(|error| size(error) < 1e-13), "use {used} of form {k}");
        }
    }
}

#[test]
fn structure_is_detected_and_corners_are_kept() {
    let (z, device) = (C::new(1.0, 0.5), Device::cpu());
    let three = C::from(3.0);
    let a = device
        .detect_structure(&Matrix::new(array![[three, z, C::ZERO], [z, three, z], [C::ZERO, z, three]]))
        .unwrap();
    assert_eq!(device.plan(&a.solve(&Vector::ones(3))).unwrap().algorithms(), [Algorithm::Thomas]);
    assert_eq!(a.eval().unwrap()[[0, 1]], z);

    let diagonal =
        |value: C, k: isize| Matrix::from_diagonal(&(Vector::ones(10 - k.unsigned_abs()) * value), k);
    let ring =
        (diagonal(three, 0) + diagonal(z, -1) + diagonal(z.conj(), -9)).assume(Structure::PositiveDefinite);
    let x = ring.solve(&Vector::ones(10));
    assert!(!device.plan(&x).unwrap().algorithms().contains(&Algorithm::Cholesky));
    assert!((x - C::from(0.2)).norm().eval().unwrap()[[]] < 1e-15);
}

#[test]
#[ignore = "needs the real data"]
fn real_data_is_solved_directly_and_by_krylov_solvers() {
    for name in ["young1c", "arrowc", "hermitian3"] {
        let a = read_matrix_market::<C>(data_dir().join(format!("matrices/{name}.mtx"))).unwrap();
        let b = a.dot(&Vector::ones(a.nrows()));
        let settings = &krylov::Settings::new().tolerance(1e-10);
        let direct = Device::cpu().detect_structure(&a).unwrap().solve(&b);
        let mut solutions = vec![
            (direct, 1e-13),
            (krylov::bicgstab(&a, &b, settings).x, 1e-10),
            (krylov::bicg(&a, &b, settings).x, 1e-10),
        ];
        solutions.extend((name == "hermitian3").then(|| (krylov::cg(&a, &b, settings).x, 1e-10)));
        for (k, (x, tolerance)) in solutions.into_iter().enumerate() {
            let residual = ((a.dot(&x) - &b).norm() / b.norm())
                .eval()
                .unwrap_or_else(|error| panic!("{name}, solver {k}: {error}"));
            assert!(residual[[]] <= tolerance, "{name}, solver {k}: {residual}");
        }
    }
}
