//! What the first lines of a Matrix Market file promise.

use num_complex::Complex;

use super::lines::{Lines, quoted};
use crate::{ErrorKind, Real, Result};

/// The most rows or columns of any matrix.
const MAX_SIDE: usize = i32::MAX as usize;
/// The most rows or columns beyond those that the entries could fill. Each takes memory, and no room in the file.
const MAX_EMPTY: usize = 1 << 22;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    /// Each line is a value, column by column.
    Array,
    /// Each line is a row, a column and a value.
    Coordinate,
    /// Each line is the row and column of a 1.
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Hermitian,
    Skew,
}

impl Symmetry {
    /// The entry across the diagonal from this one.
    pub fn mirror<T: Real>(self, entry: Complex<T>) -> Complex<T> {
        match self {
            Symmetry::General | Symmetry::Symmetric => entry,
            Symmetry::Hermitian => entry.conj(),
            Symmetry::Skew => -entry,
        }
    }
}

pub(super) struct Header {
    pub format: Format,
    pub symmetry: Symmetry,
    /// Whether each value is two numbers.
    pub is_complex: bool,
    /// Whether this is a vector whose entries give a row and no column.
    pub rows_only: bool,
    pub rows: usize,
    pub cols: usize,
    /// How many lines of data follow.
    pub entries: usize,
}

impl Header {
    pub fn read(lines: &mut Lines, takes_complex: bool) -> Result<Header> {
        let (is_vector, is_complex, format, symmetry) = banner(lines)?;
        if is_complex && !takes_complex {
            return Err(
                lines.malformed("the field is \"complex\", so read it as `Complex<f32>` or `Complex<f64>`")
            );
        }
        if !lines.advance_to_data()? {
            return Err(lines.malformed("the file ends before the line that gives the sizes"));
        }
        // Some programs give a vector the sizes and indices of a matrix.
        let rows_only = is_vector && lines.all_words().count() < if format == Format::Array { 2 } else { 3 };
        let [rows, cols, listed] = match format {
            Format::Array if rows_only => lines.words("the length").map(|[rows]| [rows, "1", "0"]),
            _ if rows_only => {
                lines.words("the length and the number of entries").map(|[rows, listed]| [rows, "1", listed])
            }
            Format::Array => {
                lines.words("the numbers of rows and columns").map(|[rows, cols]| [rows, cols, "0"])
            }
            _ => lines.words("the numbers of rows, columns and entries"),
        }?;
        let (rows, cols, listed) = (lines.count(rows)?, lines.count(cols)?, lines.count(listed)?);
        if symmetry != Symmetry::General && rows != cols {
            return Err(lines.malformed(format!("a matrix of {rows} by {cols} cannot have a symmetry")));
        }
        let side = rows.max(cols);
        let Some(whole) = rows.checked_mul(cols).filter(|_| side <= MAX_SIDE) else {
            let fault = format!("a matrix of {rows} by {cols} is past the limit of {MAX_SIDE} a side");
            return Err(lines.error(ErrorKind::Limit, fault));
        };
        let entries = match (format, symmetry) {
            (Format::Array, Symmetry::General) => whole,
            (Format::Array, Symmetry::Symmetric | Symmetry::Hermitian) => (whole + rows) / 2,
            (Format::Array, Symmetry::Skew) => (whole - rows) / 2,
            _ => listed,
        };
        if side.saturating_sub(MAX_EMPTY) / 2 > entries {
            let fault = format!(
                "{entries} entries leave more than {MAX_EMPTY} rows or columns of {rows} by {cols} empty"
            );
            return Err(lines.error(ErrorKind::Limit, fault));
        }
        Ok(Header { format, symmetry, is_complex, rows_only, rows, cols, entries })
    }
}

/// Whether the file holds a vector, whether its entries are complex, and how it lists its entries.
fn banner(lines: &mut Lines) -> Result<(bool, bool, Format, Symmetry)> {
    lines.advance()?;
    let banner = lines.text().to_ascii_lowercase();
    let mut words: Vec<&str> = banner.trim_start_matches('%').split_whitespace().collect();
    if let [_, "vector", _, _] = words[..] {
        words.push("general");
    }
    let ["matrixmarket", object @ ("matrix" | "vector"), format, field, symmetry] = words[..] else {
        return Err(lines.malformed(format!(
            "expected a banner such as \"%%MatrixMarket matrix coordinate real general\", \
             in ASCII or UTF-8, but found {}",
            quoted(lines.text())
        )));
    };
    let refuse = |what: &str, word: &str, known: &str| {
        Err(lines.malformed(format!("the {what} is {}, and only {known} can be read", quoted(word))))
    };
    let format = match (format, field) {
        ("array", "real" | "double" | "complex" | "integer" | "unsigned-integer") => Format::Array,
        ("coordinate", "real" | "double" | "complex" | "integer" | "unsigned-integer") => Format::Coordinate,
        ("coordinate", "pattern") => Format::Pattern,
        ("array", _) => return refuse("field", field, "real, complex or integer arrays"),
        ("coordinate", _) => return refuse("field", field, "real, complex, integer or pattern"),
        _ => return refuse("format", format, "coordinate or array"),
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" => Symmetry::Symmetric,
        "hermitian" => Symmetry::Hermitian,
        "skew-symmetric" => Symmetry::Skew,
        _ => return refuse("symmetry", symmetry, "general, symmetric, hermitian or skew-symmetric"),
    };
    Ok((object == "vector", field == "complex", format, symmetry))
}
