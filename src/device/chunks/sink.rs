//! Where the results of chunks go on the host: side by side, or added up.

use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::subbatch::Subbatch;
use crate::Result;
use crate::graph::{Data, Node, Op, Ty};
use crate::runtime::host::{Block, Pool, out_of_memory};

/// A failure code for each system, unless none has failed.
pub type Codes = Option<Vec<u8>>;

type Stored = Arc<dyn Data>;

/// Fills some bytes from a result, wherever that lies.
pub(super) type Read<'a> = &'a dyn Fn(&dyn Data, &mut [MaybeUninit<u8>]) -> Result<()>;

/// A value's storage, and its failures.
pub struct Kept {
    pub block: Block,
    pub codes: Codes,
}

/// A sum so far. It is kept in `f64`, so that a sum of `f32` over many chunks does not stall.
pub(super) struct Total {
    entries: Vec<f64>,
    codes: Codes,
}

/// One value that a pass over a batch gives.
pub(super) struct Sink<'a> {
    /// What the chunks are subbatches of.
    pub sources: Vec<Arc<Node>>,
    /// The value: the sources, under each of the `folds` in turn.
    pub value: Arc<Node>,
    folds: Vec<Op>,
    entries: Entries<'a>,
    codes: &'a mut Codes,
}

enum Entries<'a> {
    Copied(&'a mut [MaybeUninit<u8>]),
    Added(&'a mut [f64]),
}

fn zeros<E: Clone + Default>(len: usize) -> Result<Vec<E>> {
    let mut entries = Vec::new();
    entries.try_reserve_exact(len).map_err(|_| out_of_memory(len.saturating_mul(size_of::<E>())))?;
    entries.resize(len, E::default());
    Ok(entries)
}

/// Calls `take` with the bytes of a result, which are copied only if they are not on the host.
fn with_bytes(data: &dyn Data, read: Read, take: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
    let mut copy;
    let bytes = match data.on_host() {
        Some(bytes) => bytes,
        None => {
            copy = Pool::default().allocate(data.len())?;
            read(data, copy.bytes_mut())?;
            copy.bytes_mut()
        }
    };
    // SAFETY: a kernel has written all of a result.
    take(unsafe { bytes.assume_init_ref() })
}

impl Kept {
    pub(super) fn unwritten(node: &Node) -> Result<Kept> {
        Ok(Kept { block: Pool::default().allocate(node.ty.bytes().eval(&[]) as usize)?, codes: None })
    }

    /// Its storage and its status, as data.
    pub fn into_data(self) -> Result<(Stored, Option<Stored>)> {
        let status = self.codes.map(|codes| {
            let mut block = Pool::default().allocate(codes.len())?;
            block.bytes_mut().write_copy_of_slice(&codes);
            Ok(Arc::new(block) as Stored)
        });
        Ok((Arc::new(self.block), status.transpose()?))
    }

    /// An input to stand for the node whose value this is.
    pub(super) fn into_node(self, node: &Node) -> Result<Arc<Node>> {
        let (value, status) = self.into_data()?;
        Ok(Arc::new(Node::stored(value, status, node.ty.clone(), node.facts)))
    }
}

impl Total {
    pub fn zero(sum: &Node) -> Result<Total> {
        let mut entries = zeros(sum.ty.bytes().eval(&[]) as usize / sum.ty.core.ty.real().bytes())?;
        entries.fill(sum.op.fold().expect("a total is of a fold").identity(sum.ty.core.ty));
        Ok(Total { entries, codes: None })
    }

    pub fn rounded(self, sum: &Node) -> Result<Kept> {
        let mut kept = Kept::unwritten(sum)?;
        for (bytes, entry) in
            kept.block.bytes_mut().chunks_mut(sum.ty.core.ty.real().bytes()).zip(self.entries)
        {
            match sum.ty.core.ty.real() {
                Ty::F32 => bytes.write_copy_of_slice(&(entry as f32).to_ne_bytes()),
                Ty::Int => bytes.write_copy_of_slice(&(entry as i32).to_ne_bytes()),
                _ => bytes.write_copy_of_slice(&entry.to_ne_bytes()),
            };
        }
        Ok(Kept { codes: self.codes, ..kept })
    }
}

impl<'a> Sink<'a> {
    pub fn copy(value: Arc<Node>, region: &'a mut [MaybeUninit<u8>], codes: &'a mut Codes) -> Sink<'a> {
        Sink {
            sources: vec![value.clone()],
            value,
            folds: Vec::new(),
            entries: Entries::Copied(region),
            codes,
        }
    }

    pub fn sum(value: &Arc<Node>, total: &'a mut Total) -> Sink<'a> {
        let ((sources, folds), entries) = (super::round::summed(value), Entries::Added(&mut total.entries));
        Sink { sources, value: value.clone(), folds, entries, codes: &mut total.codes }
    }

    /// A chunk's share of the value, given its subbatch of the sources.
    pub fn share(&self, sources: SmallVec<[Arc<Node>; 2]>) -> Result<Arc<Node>> {
        let fold = |operands, op: &Op| Ok(smallvec![Arc::new(Node::new(op.clone(), operands)?)]);
        self.folds.iter().try_fold(sources, fold).map(|mut folded| folded.remove(0))
    }

    /// Takes in the share of a subbatch whose systems follow each other in row-major order.
    pub fn take(
        &mut self,
        subbatch: &Subbatch,
        share: &dyn Data,
        status: Option<&dyn Data>,
        read: Read,
    ) -> Result<()> {
        let (ty, mut subbatch) = (&self.value.ty, subbatch.clone());
        for fold in &self.folds {
            match *fold {
                Op::ReduceBatch { axis, .. } => drop(subbatch.0.remove(axis)),
                _ => subbatch.0.last_mut().into_iter().for_each(|positions| *positions = 0..0),
            }
        }
        let system = subbatch.first(&ty.batch);
        let first = system * ty.core.stored();
        match &mut self.entries {
            Entries::Copied(region) => read(share, &mut region[first * ty.core.ty.bytes()..][..share.len()])?,
            Entries::Added(totals) => with_bytes(share, read, |bytes| {
                // Complex sums are those of their parts.
                let first = first * if ty.core.ty.is_complex() { 2 } else { 1 };
                let (ty, op) = (ty.core.ty.real(), self.value.op.fold().expect("a total is of a fold"));
                let decode = |bytes: &[u8]| match ty {
                    Ty::F64 => f64::from_ne_bytes(bytes.as_chunks().0[0]),
                    Ty::F32 => f32::from_ne_bytes(bytes.as_chunks().0[0]).into(),
                    _ => i32::from_ne_bytes(bytes.as_chunks().0[0]).into(),
                };
                let pairs = totals[first..].iter_mut().zip(bytes.chunks(ty.bytes()));
                pairs.for_each(|(total, entry)| *total = op.apply(ty, *total, decode(entry)));
                Ok(())
            })?,
        }
        let Some(status) = status else { return Ok(()) };
        with_bytes(status, read, |new| {
            if self.codes.is_none() && new.iter().fold(0, |any, code| any | code) != 0 {
                *self.codes = Some(zeros(ty.typical_systems() as usize)?);
            }
            // Where systems meet, the highest code stands, as it does in a kernel.
            let codes = self.codes.iter_mut().flat_map(|codes| &mut codes[system..]);
            codes.zip(new).for_each(|(code, new)| *code = (*code).max(*new));
            Ok(())
        })
    }
}
