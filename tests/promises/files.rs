//! Matrix Market files as other programs write them are read, and a refusal names its true cause.

use fusemat::ndarray::array;
use fusemat::{ErrorKind, Matrix, Result, io::read_matrix_market};

use crate::common::check;

fn read(contents: impl AsRef<[u8]>) -> Result<Matrix<f64>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    read_matrix_market(&file)
}

/// A file with this end to its banner, and a line for each `;`.
fn file(text: &str) -> String {
    format!("%%MatrixMarket {}\n", text.replace("; ", "\n"))
}

#[test]
fn ordinary_files_are_read() {
    let matrices = [
        "matrix coordinate unsigned-integer general; 2 2 3; 1 1 1; 2 1 2; 1 2 2",
        "matrix array unsigned-integer symmetric; 2 2; 1; 2; 0",
        "matrix coordinate real hermitian; 2 2 2; 1 1 1; 2 1 2",
        "matrix array integer hermitian; 2 2; 1; 2; 0",
        "matrix coordinate real symmetric; 2 2 2; 1.0e+00 1.0e+00 1.0e+00; 2.000000000000000000e+00 1. 2",
        "matrix coordinate real symmetric; 2.0 2e0 0.2D+01; +1 1.0 1; 20e-1 001 2",
    ];
    for text in matrices {
        check(&read(file(text)).unwrap(), &array![[1.0, 2.0], [2.0, 0.0]], 0.0);
    }
    let vectors = [
        "vector array real general; 3; 1; 0; 1",
        "vector array integer; 3 1; 1; 0; 1",
        "vector coordinate real general; 3 2; 3 1.0; 1 1.0",
        "vector coordinate real general; 3 1 2; 3 1 1.0; 1 1 1.0",
        "vector coordinate pattern general; 3 2; 1; 3",
    ];
    for text in vectors {
        check(&read(file(text)).unwrap(), &array![[1.0], [0.0], [1.0]], 0.0);
    }
    let round_sizes = read(file("matrix coordinate real general; 1e+05 1.2e+02 0")).unwrap();
    assert_eq!(round_sizes.shape().unwrap(), [100_000, 120]);
}

#[test]
fn the_true_cause_is_named() {
    let entry =
        |line: &str| file(&format!("matrix coordinate real general; 2000000 2 1; {line}")).into_bytes();
    let utf16 =
        || file("matrix array real general; 0 0").bytes().flat_map(|byte| [byte, 0]).collect::<Vec<_>>();
    let cases = [
        (b"\x1f\x8b\x08\x00\r\xa1\n".to_vec(), "compressed with gzip"),
        (b"BZh91AY&SY\r\x00".to_vec(), "compressed with bzip2"),
        (b"\xfd7zXZ\x00\r\x00".to_vec(), "compressed with xz"),
        (b"\x28\xb5\x2f\xfd\r\x00".to_vec(), "compressed with zstd"),
        (b"PK\x03\x04\r\x00".to_vec(), "zip archive"),
        ([&b"\xff\xfe"[..], &utf16()].concat(), "UTF-16"),
        (utf16(), "not plain text"),
        (b"a/a.mtx\x00\x00\r\x00ustar".to_vec(), "not plain text"),
        (entry("1.5 1 1"), "not whole"),
        (entry("nan 1 1"), "not whole"),
        (entry("1.23457e+06 1 1"), "rounded away"),
        (file("vector coordinate real general; 3 1; 1 1 1").into_bytes(), "an index and a value"),
    ];
    for (contents, cause) in cases {
        let error = read(contents).unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.to_string().contains(cause), "{cause}: {error}");
    }
}
