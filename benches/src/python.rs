//! NumPy, JAX and PyTorch as contenders. They run in one Python process, which `frameworks.py` describes.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::contest::{Contender, Entrant};
use crate::data::Input;

pub const FRAMEWORKS: [&str; 3] = ["NumPy", "jax.jit", "PyTorch"];

pub struct Python {
    child: Child,
    pipes: RefCell<(ChildStdin, BufReader<ChildStdout>)>,
    pub versions: String,
}

impl Python {
    /// Starts the interpreter that `PYTHON` names, or `python3`.
    pub fn start() -> Result<Python, String> {
        let program = std::env::var("PYTHON").unwrap_or("python3".into());
        let unusable =
            format!("PYTHON must name a Python that has NumPy, JAX and PyTorch, and `{program}` does not");
        let mut command = Command::new(&program);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/frameworks.py"));
        command.arg(rayon::current_num_threads().to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().map_err(|fault| format!("{unusable}: {fault}"))?;
        let pipes = RefCell::new((child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap())));
        let mut python = Python { child, pipes, versions: String::new() };
        python.versions = python.reply().ok_or(unusable)?;
        Ok(python)
    }

    fn reply(&self) -> Option<String> {
        (&mut self.pipes.borrow_mut().1).lines().next()?.ok()
    }

    fn ask(&self, request: &str, inputs: &[Input<f64>]) -> String {
        let send = |pipe: &mut ChildStdin| {
            writeln!(pipe, "{request}")?;
            inputs
                .iter()
                .try_for_each(|input| pipe.write_all(bytemuck::cast_slice(input.as_slice().unwrap())))
        };
        let sent = send(&mut self.pipes.borrow_mut().0).ok();
        sent.and_then(|()| self.reply()).unwrap_or_else(|| panic!("Python failed at `{request}`"))
    }

    /// Gives the frameworks a copy of the inputs of the routine of this name.
    pub fn load(&self, routine: &str, inputs: &[Input<f64>]) -> Vec<Entrant<'_>> {
        self.load_for(&FRAMEWORKS, routine, inputs)
    }

    /// As [`load`](Self::load), for only some of them.
    pub fn load_for(
        &self,
        frameworks: &[&'static str],
        routine: &str,
        inputs: &[Input<f64>],
    ) -> Vec<Entrant<'_>> {
        let shape =
            |input: &Input<f64>| input.shape().iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        self.ask(
            &format!("load {routine} {}", inputs.iter().map(shape).collect::<Vec<_>>().join(" ")),
            inputs,
        );
        frameworks.iter().map(|name| (*name, Box::new(Framework(self, name)) as Box<dyn Contender>)).collect()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

struct Framework<'a>(&'a Python, &'a str);

impl Contender for Framework<'_> {
    fn run(&mut self) {
        self.0.ask(&format!("run {}", self.1), &[]);
    }

    fn answer(&mut self, system: usize) -> Vec<f64> {
        let mut entries = vec![0.0; self.0.ask(&format!("answer {} {system}", self.1), &[]).parse().unwrap()];
        self.0.pipes.borrow_mut().1.read_exact(bytemuck::cast_slice_mut(&mut entries)).unwrap();
        entries
    }
}
