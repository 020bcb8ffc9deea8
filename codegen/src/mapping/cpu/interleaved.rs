//! Moves of long systems that lie interleaved, as the lines of a grid do along any axis but its last.
//!
//! Each entry of a tile is then a vector already, in a cache line and often a page of its own. So all the tiles of a
//! team take their part of a line at once, and ask for the next team's.

use super::Translator;
use super::translate::Iteration;
use crate::Mapping;
use crate::ir::Index;
use crate::ir::loops::{Expr, Stmt};
use crate::ir::team::{Array, SYSTEM, SYSTEMS};

impl Translator<'_> {
    /// Writes a copy for all the `tiles`, if it is such a move, and says whether it is.
    pub(super) fn move_interleaved(&mut self, to: Array, from: Array, tiles: &[Iteration]) -> bool {
        let loading = self.kernel.is_global(from);
        let (window, local) = if loading { (from, to) } else { (to, from) };
        let is_whole_team = self.schedule.mapping == Mapping::Lanes
            && tiles.iter().map(|it| it.tile).eq(0..self.schedule.tiles)
            && !self.kernel.moves_with_a_loop(&self.kernel.arrays[window.id]);
        let Some(run) = self.kernel.interleaved(window).filter(|_| is_whole_team) else { return false };

        let (lanes, systems, global) = (self.lanes, self.lanes * tiles.len(), self.place(window).clone());
        let then = self.nested(|t| {
            let first = t.out.define("at", global.origin.clone());
            t.each("i", (0.into(), window.rows.into()), 1, None, |t, i| {
                t.each("j", (0.into(), window.cols.into()), 1, None, |t, j| {
                    let at = first + &i * &global.row_stride + &j * &global.col_stride;
                    for tile in 0..tiles.len() {
                        t.tile = tile;
                        match loading {
                            true => {
                                t.store(local, &i, &j, t.out.load(global.memory, &at + tile * lanes, lanes))
                            }
                            false => t.out.store(global.memory, &at + tile * lanes, t.load(local, &i, &j)),
                        }
                    }
                    if t.schedule.prefetch > 0 {
                        let byte = (at + (2 * systems - 1)) * window.ty.bytes();
                        t.out.push(Stmt::Prefetch { memory: global.memory, byte });
                    }
                })
            });
        });
        let otherwise = self.nested(|t| {
            for it in tiles {
                t.tile = it.tile;
                t.copy(to, from, it);
            }
        });
        let tests = vec![Index::size(SYSTEMS) - SYSTEM - systems, run - systems];
        self.out.push(Stmt::If { condition: Expr::holds(tests), then, otherwise });
        true
    }
}
