//! Gives windows a local copy, so that main memory is touched only by whole-tile loads and stores.

use std::slice;

use crate::ir::analyse::{accesses, statements};
use crate::ir::team::{Array, ArrayDecl, Kernel, Stmt};

/// Stages each window that is `wanted`, loading it just before its first use or storing it just after its last.
pub(crate) fn stage(kernel: &mut Kernel, wanted: impl Fn(&ArrayDecl) -> bool) {
    for id in 0..kernel.arrays.len() {
        let decl = kernel.arrays[id].clone();
        let Some(window) = decl.window.as_ref().filter(|_| wanted(&decl)) else { continue };
        if kernel.moves_with_a_loop(&decl) || only_tile_moves(kernel, decl.array) {
            continue;
        }
        // The old handle becomes the local copy, so no statement needs rewriting.
        let (local, global) = (decl.array, Array { id: kernel.arrays.len(), ..decl.array });
        let uses = |stmt: &Stmt| accesses(slice::from_ref(stmt)).iter().any(|access| access.array == local);
        let (at, copy) = if kernel.signature.buffers[window.buffer].written {
            (kernel.body.iter().rposition(uses).map(|last| last + 1), Stmt::Copy { to: global, from: local })
        } else {
            (kernel.body.iter().position(uses), Stmt::Copy { to: local, from: global })
        };
        kernel.body.insert(at.expect("a window that is not only copied has a use"), copy);
        kernel.arrays[id].window = None;
        kernel.arrays.push(ArrayDecl { array: global, ..decl });
    }
}

/// Whether the window is never touched but by copies to or from a local array.
fn only_tile_moves(kernel: &Kernel, window: Array) -> bool {
    let is_tile_move = |stmt: &&Stmt| match stmt {
        Stmt::Copy { to, from } => {
            [to, from].contains(&&window) && kernel.is_global(*to) != kernel.is_global(*from)
        }
        _ => false,
    };
    let moves = statements(&kernel.body).into_iter().filter(is_tile_move).count();
    moves == accesses(&kernel.body).iter().filter(|access| access.array == window).count()
}
