//! A text file as numbered lines, and the numbers in them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use crate::{Error, ErrorKind, Real, Result};

/// No line of text is longer, and a file with no line ends must not fill the memory.
const LONGEST_LINE: u64 = 1 << 20;

/// How files that are not plain text begin, and what to say of each.
const SIGNATURES: [(&[u8], &str); 8] = [
    (b"\x1f\x8b", "the file is compressed with gzip; unpack it first"),
    (b"BZh", "the file is compressed with bzip2; unpack it first"),
    (b"\xfd7zXZ", "the file is compressed with xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "the file is compressed with zstd; unpack it first"),
    (b"PK\x03\x04", "the file is compressed, as a zip archive; unpack it first"),
    (b"7z\xbc\xaf", "the file is compressed, as a 7z archive; unpack it first"),
    (b"\xff\xfe", "the file is in UTF-16; save it as UTF-8"),
    (b"\xfe\xff", "the file is in UTF-16; save it as UTF-8"),
];

pub(super) struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<File>,
    /// The current line, counted from 1.
    number: usize,
    bytes: Vec<u8>,
    text: String,
}

fn unreadable(path: &Path, fault: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot read {}: {fault}", path.display()))
}

/// The start of some text from a file, quoted for a message.
pub(super) fn quoted(text: &str) -> String {
    let cut = text.char_indices().nth(60).map_or(text.len(), |(at, _)| at);
    format!("{:?}{}", &text[..cut], if cut < text.len() { "..." } else { "" })
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let reader = BufReader::new(File::open(path).map_err(|fault| unreadable(path, fault))?);
        let mut lines = Lines { path, reader, number: 0, bytes: Vec::new(), text: String::new() };
        let start = lines.reader.fill_buf().map_err(|fault| unreadable(path, fault))?;
        match SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature)) {
            Some((_, fault)) => Err(lines.malformed(fault)),
            None => Ok(lines),
        }
    }

    /// Moves to the next line that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.text.clear();
        while self.text.is_empty() {
            self.bytes.clear();
            let read = (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut self.bytes);
            if read.map_err(|fault| unreadable(self.path, fault))? == 0 {
                return Ok(false);
            }
            self.number += 1;
            if self.bytes.len() as u64 == LONGEST_LINE {
                return Err(self.malformed("the line is longer than 1 MiB"));
            }
            if self.number == 1 && self.bytes.contains(&0) {
                return Err(
                    self.malformed("the file is not plain text in ASCII or UTF-8: it holds zero bytes")
                );
            }
            // Comments come in any encoding.
            self.text += String::from_utf8_lossy(&self.bytes).trim_start_matches('\u{feff}').trim();
        }
        match self.text.contains('\r') {
            true => Err(self.malformed("lines end in a bare carriage return; save the file with LF or CRLF")),
            false => Ok(true),
        }
    }

    /// Moves to the next line that is neither blank nor a comment, if there is one.
    pub fn advance_to_data(&mut self) -> Result<bool> {
        while self.advance()? && self.text.starts_with('%') {}
        Ok(!self.text.is_empty())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line's words, before any comment.
    pub fn all_words(&self) -> impl Iterator<Item = &str> {
        self.text.split('%').next().unwrap_or_default().split_whitespace()
    }

    /// The same, of which there must be exactly `N`, which `expected` describes.
    pub fn words<const N: usize>(&self, expected: &str) -> Result<[&str; N]> {
        let mut words = self.all_words();
        let found = std::array::from_fn(|_| words.next().unwrap_or_default());
        if found.contains(&"") || words.next().is_some() {
            return Err(self.malformed(format!("expected {expected}, but found {}", quoted(&self.text))));
        }
        Ok(found)
    }

    /// A size or an index, which programs that hold them in floating point write as `12.0` or `1.2e+01`.
    pub fn count(&self, word: &str) -> Result<usize> {
        word.parse().or_else(|fault| {
            let refuse =
                |why: &dyn Display| self.malformed(format!("{} is no size or index: {why}", quoted(word)));
            let number: f64 = from_fortran(word).parse().map_err(|_| refuse(&fault))?;
            if !(0.0..2f64.powi(53)).contains(&number) || number.fract() != 0.0 {
                return Err(refuse(&"it is negative, too large or not whole"));
            }
            match has_lost_digits(word, number) {
                true => Err(refuse(&"its last digits have been rounded away; write it as an integer")),
                false => Ok(number as usize),
            }
        })
    }

    /// A number, as C or Fortran prints it.
    pub fn real<T: Real>(&self, word: &str) -> Result<T> {
        let Some(number) = word.parse::<f64>().ok().or_else(|| from_fortran(word).parse().ok()) else {
            let advice = if word.contains(',') { "; write a decimal point and no commas" } else { "" };
            return Err(self.malformed(format!("{} is not a number{advice}", quoted(word))));
        };
        let in_digits = word.contains(|c: char| c.is_ascii_digit());
        T::from(number).filter(|number| number.is_finite() || !in_digits).ok_or_else(|| {
            self.malformed(format!("{} is too large for {}", quoted(word), std::any::type_name::<T>()))
        })
    }

    pub fn malformed(&self, fault: impl Display) -> Error {
        self.error(ErrorKind::Format, fault)
    }

    pub fn error(&self, kind: ErrorKind, fault: impl Display) -> Error {
        Error::new(kind, format!("{}, line {}: {fault}", self.path.display(), self.number.max(1)))
    }
}

/// Whether a whole number has more digits than were printed, as when `%g` turns 1234567 into `1.23457e+06`.
/// A short form such as `1e+06` is taken at its word.
fn has_lost_digits(word: &str, number: f64) -> bool {
    let mantissa = word.split(['e', 'E', 'd', 'D']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').len() >= 5 && digits.trim_start_matches('0').len() < number.to_string().len()
}

/// Respells Fortran's exponents: `1.5D+03`, and `1.5-103`, where a third digit has taken the letter's place.
fn from_fortran(word: &str) -> String {
    match word.rfind(['+', '-']).map(|sign| word.split_at(sign)) {
        Some((mantissa, exponent))
            if exponent.len() == 4 && mantissa.contains('.') && !word.contains(['d', 'D']) =>
        {
            format!("{mantissa}e{exponent}")
        }
        _ => word.replace(['d', 'D'], "e"),
    }
}
