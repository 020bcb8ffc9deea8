//! The entries of a Matrix Market file. Memory grows with what has been read, never with what was promised.

use std::path::Path;

use ndarray::{Array1, Array2, ShapeBuilder};
use num_complex::Complex;

use super::header::{Format, Header, Symmetry};
use super::lines::Lines;
use crate::tensor::Field;
use crate::{Matrix, Real, Result, Vector};

/// Reads one matrix or vector from a Matrix Market file: coordinate or array; real, complex, integer or pattern;
/// general, symmetric, skew-symmetric or Hermitian. A complex file needs a complex `T`, which reads any.
///
/// A coordinate file gives a sparse matrix, and repeated entries are summed. Of a matrix with a symmetry, the
/// file gives one triangle and the result has both. A vector is a matrix of one column: take its `col(0)`.
/// An error names the file and the line.
///
/// ```
/// use fusemat::{io::read_matrix_market, ndarray::array};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("a.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4.0\n2 1 -1.5\n")?;
/// let a = read_matrix_market::<f64>(&path)?;
/// assert_eq!(a.eval()?, array![[4.0, -1.5], [-1.5, 0.0]].into_dyn());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_matrix_market<T: Field>(path: impl AsRef<Path>) -> Result<Matrix<T>> {
    let lines = &mut Lines::open(path.as_ref())?;
    let header = Header::read(lines, T::TY.is_complex())?;
    let matrix = match header.format {
        Format::Array => array(lines, &header)?,
        Format::Coordinate | Format::Pattern => coordinates(lines, &header)?,
    };
    matrix.shape().map(|_| matrix)
}

/// Calls `entry` at each line of data, and checks their number.
fn each_entry(lines: &mut Lines, promised: usize, mut entry: impl FnMut(&Lines) -> Result<()>) -> Result<()> {
    for read in 0..promised {
        if !lines.advance_to_data()? {
            return Err(lines.malformed(format!("the file ends after {read} of its {promised} entries")));
        }
        entry(lines)?;
    }
    match lines.advance_to_data()? {
        true => {
            Err(lines.malformed(format!("there are more entries than the {promised} that the sizes give")))
        }
        false => Ok(()),
    }
}

fn number<T: Real>(line: &Lines, [re, im]: [&str; 2]) -> Result<Complex<T>> {
    Ok(Complex::new(line.real(re)?, line.real(im)?))
}

fn array<T: Field>(lines: &mut Lines, header: &Header) -> Result<Matrix<T>> {
    let Header { rows, cols, symmetry, .. } = *header;
    let mut values = Vec::new();
    each_entry(lines, header.entries, |line| {
        let parts = match header.is_complex {
            true => line.words("a real and an imaginary part"),
            false => line.words("one value").map(|[re]| [re, "0"]),
        }?;
        number(line, parts).map(|value| values.push(T::from_complex(value)))
    })?;
    if symmetry == Symmetry::General {
        return Ok(Matrix::new(Array2::from_shape_vec((rows, cols).f(), values).expect("they were counted")));
    }
    let skew = symmetry == Symmetry::Skew;
    let lower = (0..cols).flat_map(|j| (j + usize::from(skew)..rows).map(move |i| (i, j)));
    let mut dense = Array2::default((rows, cols));
    for ((i, j), value) in lower.zip(values) {
        (dense[[j, i]], dense[[i, j]]) = (T::from_complex(symmetry.mirror(value.as_complex())), value);
    }
    Ok(Matrix::new(dense))
}

fn coordinates<T: Field>(lines: &mut Lines, header: &Header) -> Result<Matrix<T>> {
    let Header { rows, cols, symmetry, format, rows_only, is_complex, .. } = *header;
    let (mut entries, mut lower) = (Vec::new(), None);
    each_entry(lines, header.entries, |line| {
        let [i, j, re, im] = match format {
            Format::Pattern if rows_only => line.words("an index").map(|[i]| [i, "1", "1", "0"]),
            _ if rows_only && is_complex => {
                line.words("an index and two parts").map(|[i, re, im]| [i, "1", re, im])
            }
            _ if is_complex => line.words("a row, a column, a real and an imaginary part"),
            _ if rows_only => line.words("an index and a value").map(|[i, value]| [i, "1", value, "0"]),
            Format::Pattern => line.words("a row and a column").map(|[i, j]| [i, j, "1", "0"]),
            _ => line.words("a row, a column and a value").map(|[i, j, value]| [i, j, value, "0"]),
        }?;
        let (i, j, value) = (line.count(i)?, line.count(j)?, number(line, [re, im])?);
        if !(1..=rows).contains(&i) || !(1..=cols).contains(&j) {
            return Err(line.malformed(format!(
                "entry ({i}, {j}) is outside the {rows} by {cols} matrix, whose indices start at 1"
            )));
        }
        entries.push((i - 1, j - 1, T::from_complex(value)));
        match symmetry {
            Symmetry::Skew if i == j && value != Complex::default() => {
                return Err(line.malformed("the diagonal of a skew-symmetric matrix must be zero"));
            }
            Symmetry::General => {}
            _ if i == j => {}
            // Mirroring a file that lists both triangles would double its entries.
            _ if *lower.get_or_insert(i > j) != (i > j) => {
                return Err(line.malformed(format!(
                    "entry ({i}, {j}) is across the diagonal from earlier ones; \
                     list one triangle, or declare the matrix general"
                )));
            }
            _ => entries.push((j - 1, i - 1, T::from_complex(symmetry.mirror(value)))),
        }
        Ok(())
    })?;
    Ok(compressed(rows, cols, entries))
}

fn compressed<T: Field>(rows: usize, cols: usize, mut entries: Vec<(usize, usize, T)>) -> Matrix<T> {
    entries.sort_by_key(|(row, ..)| *row);
    let mut indptr = vec![0; rows + 1];
    entries.iter().for_each(|(row, ..)| indptr[row + 1] += 1);
    (0..rows).for_each(|row| indptr[row + 1] += indptr[row]);
    let (indices, values): (Vec<_>, Vec<_>) = entries.into_iter().map(|(_, col, value)| (col, value)).unzip();
    Matrix::csr(rows, cols, &indptr, &indices, &Vector::new(Array1::from(values)))
}
