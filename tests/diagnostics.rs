//! What the compiler says of common mistakes.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

/// Each mistake, and the advice that its error must hold.
const MISTAKES: [(&str, &str); 13] = [
    ("device.eval(x)", "outputs are borrowed: write `&x`"),
    ("device.eval((&x, a))", "outputs are borrowed: write `&x`"),
    ("device.eval(&x + &x)", "outputs are borrowed: write `&x`"),
    ("a.dot(x)", "consider borrowing here"),
    ("device.eval_into(&x, vec![0.0; 3])", "destinations are borrowed mutably: write `&mut array`"),
    ("&a * &x", "the matrix product is `a.dot(&x)`"),
    ("a * x", "the matrix product is `a.dot(&x)`"),
    ("&x * 2", "write `2.0` and not `2`"),
    ("{ let mut x = x; x *= 2 }", "write `2.0` and not `2`"),
    ("&x + x.cast::<f32>()", "`x.cast::<f64>()` changes the element type"),
    ("repeat(3, 0.0, |_, y| *y)", "a plain number becomes a tensor by `Scalar::from(number)`"),
    ("Scalar::<f64>::new(1.0)", "a plain number becomes a tensor by `Scalar::from(number)`"),
    (
        "device.compile(&x, &x).unwrap().call(\"data\", &mut [0.0; 3])",
        "expected an array, a view, a slice or a tensor",
    ),
];

/// Checks a program against the library that Cargo has built for this test, or a later build of the same source.
fn errors(source: &str) -> String {
    let program = env::current_exe().unwrap();
    let folder = program.parent().unwrap();
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let is_ours = |name: &str| name.starts_with("libfusemat-") && name.ends_with(".rlib");
    let ours = files.filter(|file| file.file_name().to_str().is_some_and(is_ours));
    let library = ours.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap().path();

    let output = tempfile::tempdir().unwrap();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["-", "--edition=2024", "--crate-type=lib", "--emit=metadata", "-Awarnings", "--out-dir"]);
    rustc.arg(output.path()).arg("-L").arg(folder).arg(format!("--extern=fusemat={}", library.display()));
    let mut rustc = rustc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    rustc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn each_error_says_what_to_write() {
    let function = |(k, (mistake, _)): (usize, &(&str, _))| {
        format!("fn f{k}(device: Device, a: Matrix<f64>, x: Vector<f64>) {{ _ = {mistake}; }}\n")
    };
    let printed = errors(&format!(
        "use fusemat::*;\n{}",
        MISTAKES.iter().enumerate().map(function).collect::<String>()
    ));
    let wrong: Vec<String> = (MISTAKES.iter().enumerate())
        .filter_map(|(k, (mistake, advice))| {
            let first =
                printed.split("\nerror").find(|error| error.contains(&format!("--> <anon>:{}:", k + 2)));
            let first = first.unwrap_or(&printed);
            (!first.contains(advice)).then(|| format!("`{mistake}` gives: {first}"))
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
