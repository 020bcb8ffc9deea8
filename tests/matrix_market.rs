//! Matrix Market files as people save them, and as they get damaged.

mod common;

use fusemat::ndarray::{Array2, Ix2, array};
use fusemat::{ErrorKind, Matrix, Real, Result, internals, io::read_matrix_market};

fn read<T: Real>(contents: impl AsRef<[u8]>) -> Result<Matrix<T>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    std::fs::write(&path, contents).unwrap();
    read_matrix_market(path)
}

fn entries(matrix: Result<Matrix<f64>>) -> Array2<f64> {
    internals::interpreter().eval(&matrix.unwrap()).unwrap().into_dimensionality::<Ix2>().unwrap()
}

/// A file with this end to its banner, and a line for each `;`.
fn file(text: &str) -> String {
    format!("%%MatrixMarket matrix {}\n", text.replace("; ", "\n"))
}

fn forms() -> Vec<(String, Array2<f64>)> {
    let forms = [
        (
            "coordinate real general; 2 3 3; 2 3 -.5; 1 1 1.25e1; 1 2 +3",
            array![[12.5, 3., 0.], [0., 0., -0.5]],
        ),
        ("coordinate integer general; 1 2 3; 1 2 5; 1 1 1; 1 2 -2", array![[1., 3.]]),
        ("coordinate pattern symmetric; 2 2 2; 2 1; 2 2", array![[0., 1.], [1., 1.]]),
        ("coordinate real symmetric; 2 2 2; 1 1 4; 1 2 7", array![[4., 7.], [7., 0.]]),
        ("coordinate real skew-symmetric; 2 2 1; 2 1 3", array![[0., -3.], [3., 0.]]),
        ("coordinate real general; 2 1 0", array![[0.], [0.]]),
        ("array real general; 2 3; 1; 2; 3; 4; 5; 6", array![[1., 3., 5.], [2., 4., 6.]]),
        ("array integer symmetric; 3 3; 1; 2; 3; 4; 5; 6", array![[1., 2., 3.], [2., 4., 5.], [3., 5., 6.]]),
        ("array real skew-symmetric; 3 3; 1; 2; 3", array![[0., -1., -2.], [1., 0., -3.], [2., 3., 0.]]),
        (
            "array real general; 1 4; 1.5D+03; -2d-1; 0.5-100; -inf",
            array![[1500., -0.2, 0.5e-100, -f64::INFINITY]],
        ),
        ("array real general; 0 2", Array2::zeros((0, 2))),
    ];
    forms.map(|(text, expected)| (file(text), expected)).into()
}

#[test]
fn every_form_reads_the_same_however_it_was_saved() {
    let savings: [fn(&str) -> Vec<u8>; 9] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.to_uppercase().into(),
        |text| text.replace(' ', " \t ").into(),
        |text| format!("\n{}", text.replace('\n', "  \n\n % 1 1 1\n\t")).into(),
        |text| text.trim_end().into(),
        |text| format!("{} % the last\n", text.trim_end()).into(),
        |text| [text.as_bytes(), b"% Latin-1: caf\xe9\n"].concat(),
    ];
    for (text, expected) in forms() {
        for saved in savings.map(|save| save(&text)) {
            assert_eq!(entries(read(&saved)), expected, "{}", saved.escape_ascii());
        }
    }
}

#[test]
fn a_malformed_file_gets_an_error_with_its_path_line_and_cause() {
    use ErrorKind::{Format, Limit};
    let cases = [
        ("coordinate complex general; 1 1 1; 1 1 1 0", Format, 1, "\"complex\""),
        ("array pattern general; 1 1", Format, 1, "\"pattern\""),
        ("coordinate real diagonal; 1 1 0", Format, 1, "\"diagonal\""),
        ("array real general\r1 1\r1", Format, 1, "carriage return"),
        ("coordinate real; 1 1 0", Format, 1, "banner"),
        ("coordinate real general; % only a comment", Format, 2, "before the line that gives the sizes"),
        ("coordinate real general; 2 2", Format, 2, "rows, columns and entries"),
        ("coordinate real general; 2 -2 0", Format, 2, "\"-2\""),
        ("coordinate real symmetric; 2 3 0", Format, 2, "2 by 3"),
        ("coordinate real general; 2 2 3; 1 1 1; 2 2 1", Format, 4, "after 2 of its 3"),
        ("coordinate real general; 2 2 1; 1 1 1; 2 2 1", Format, 4, "more entries"),
        ("coordinate real general; 2 2 1; 1 1", Format, 3, "a value"),
        ("coordinate real general; 2 2 1; 1 1 1 0", Format, 3, "\"1 1 1 0\""),
        ("coordinate real general; 2 2 1; 3 1 1", Format, 3, "(3, 1) is outside"),
        ("coordinate real general; 2 2 1; 1 0 1", Format, 3, "start at 1"),
        ("coordinate real general; 2 2 1; 1 1 1,5", Format, 3, "decimal point"),
        ("coordinate real general; 2 2 1; 1 1 1-5", Format, 3, "not a number"),
        ("coordinate real general; 2 2 1; 1 1 1e39", Format, 3, "too large for f32"),
        ("coordinate real symmetric; 2 2 2; 2 1 1; 1 2 1", Format, 4, "one triangle"),
        ("coordinate real skew-symmetric; 2 2 1; 1 1 1", Format, 3, "diagonal"),
        ("array real general; 2 2; 1 2; 3 4", Format, 3, "one value"),
        ("array real symmetric; 2000000000 2000000000; 1", Format, 3, "after 1 of its"),
        ("coordinate real general; 9 9 18446744073709551615; 1 1 1", Format, 3, "after 1 of its"),
        ("coordinate real general; 2000000000 2000000000 1; 1 1 1", Limit, 2, "empty"),
        ("array real general; 99999999999 99999999999", Limit, 2, "limit"),
    ];
    let bare = [("", Format, 1, "banner"), ("1 2\n3 4\n", Format, 1, "banner")];
    let cases = cases.map(|(text, kind, line, cause)| (file(text), kind, line, cause));
    for (text, kind, line, cause) in cases.into_iter().chain(bare.map(|(t, k, l, c)| (t.into(), k, l, c))) {
        let error = read::<f32>(&text).unwrap_err();
        let message = error.to_string();
        assert!(
            message.contains(&format!("a.mtx, line {line}: ")) && message.contains(cause),
            "{text}{message}"
        );
        assert_eq!(error.kind(), kind, "{message}");
    }
    assert!(read::<f32>(vec![0; 2 << 20]).unwrap_err().to_string().contains("longer than 1 MiB"));
}

#[test]
fn a_coordinate_file_stays_sparse() {
    let a = read::<f64>(file("coordinate real symmetric; 200000 200000 2; 200000 1 3; 2 2 4")).unwrap();
    let sums = fusemat::Device::cpu().eval(&a.dot(&fusemat::Vector::ones(200_000))).unwrap();
    assert_eq!((sums[0], sums[1], sums[199_999], sums.sum()), (3.0, 4.0, 3.0, 10.0));
}

#[test]
fn a_path_that_is_no_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().join("missing.mtx"), folder.path().into()] {
        let error = read_matrix_market::<f64>(&path).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}

#[test]
fn damaged_files_give_a_matrix_of_the_stated_size_or_an_error_with_a_line() {
    let splices =
        ["\n", " ", "0", "7", "-", "%", "D", ".", "é", "\0", "nan", "4294967296", "18446744073709551615"];
    let (mut rng, forms, mut accepted) = (fastrand::Rng::with_seed(1), forms(), 0);
    for _ in 0..3000 {
        let mut bytes = forms[rng.usize(..forms.len())].0.clone().into_bytes();
        for _ in 0..rng.usize(1..4) {
            // Most damage falls after the banner, or little would get past it.
            let start =
                rng.usize(..=bytes.len()).max(rng.usize(..=bytes.len())).max(rng.usize(..=bytes.len()));
            let end = (start + rng.usize(..3)).min(bytes.len());
            match rng.u8(..8) {
                0 => bytes.truncate(start),
                1 => drop(bytes.splice(start..end, [rng.u8(..)])),
                _ => drop(bytes.splice(start..end, splices[rng.usize(..splices.len())].bytes())),
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        match read::<f64>(&bytes) {
            Ok(matrix) => {
                let sizes =
                    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('%'));
                let words = sizes.flat_map(|line| line.split('%').next().unwrap().split_whitespace());
                let stated: Vec<usize> = words
                    .filter_map(|word| Some(word.replace('D', "e").parse::<f64>().ok()? as usize))
                    .take(2)
                    .collect();
                assert_eq!(matrix.shape().unwrap(), stated, "{text}");
                accepted += 1;
            }
            Err(error) => assert!(error.to_string().contains("a.mtx, line "), "{text}{error}"),
        }
    }
    assert!((100..2000).contains(&accepted), "{accepted} of the damaged files were accepted");
}

#[test]
#[ignore = "needs the real data"]
fn files_of_the_suitesparse_collection() {
    let read =
        |name: &str| read_matrix_market::<f64>(common::data_dir().join(format!("matrices/{name}.mtx")));
    let nonzeros = |a: &Array2<f64>| a.iter().filter(|x| **x != 0.0).count();
    let [pattern, integer, symmetric, skew] =
        ["ash219", "Ragusa16", "bcsstk02_converted", "plskz362_converted"].map(|name| entries(read(name)));
    assert_eq!((pattern.dim(), pattern.sum()), ((219, 85), 438.0));
    assert_eq!((nonzeros(&integer), integer[[13, 1]]), (81, 1.0));
    assert_eq!((nonzeros(&symmetric), symmetric[[0, 0]]), (66 * 66, 1990.33328612));
    assert_eq!(symmetric, symmetric.t());
    assert_eq!((nonzeros(&skew), skew[[130, 0]]), (2 * 880, 0.178_943_867_466_703_2));
    assert_eq!(skew, -&skew.t());
    assert!(read("young1c").unwrap_err().to_string().contains("line 1: the field is \"complex\""));
}
