//! Gives each operation a kernel, working back from the outputs.
//!
//! Kernels are numbered by *depth*, their distance from the end, and run deepest first. An operation goes as late
//! as it can: into its earliest reader's kernel, or one deeper if a [`Boundary`] lies between them. Every edge
//! between kernels leads to a shallower one, so they cannot form a cycle. What costs nothing (a view, a constant)
//! gets no kernel of its own, and is repeated in each one that reads it. A loop that is a sequence of launches
//! counts as one kernel from outside, and numbers its own from 0.

use petgraph::Direction::Outgoing;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cluster::{Cluster, Sheet};
use super::teamwork::Teamwork;
use super::weight::{CAPACITY, is_heavy, weight};
use super::{Boundary, feeders, forward};
use crate::graph::{Access, Batch, Id, Op, Program, Ty};
use crate::teams::Sharing;

/// A kernel that needs a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Reader {
    cluster: usize,
    /// Why it can only read the value from memory, if that is so.
    apart: Option<Boundary>,
    /// Whether it needs rows other than the one that it is computing.
    other_rows: bool,
}

type Readers = SmallVec<[Reader; 1]>;

struct Drawing<'a> {
    sheet: Sheet<'a>,
    /// Edges lead from a value to its users, and say which operand it is. A node holds the kernels that compute it.
    dag: DiGraph<Readers, usize>,
    clusters: Vec<Cluster>,
    /// The kernels of each scope and depth.
    levels: FxHashMap<(Option<Id>, usize), Vec<usize>>,
    /// The least depth of some terms.
    floors: FxHashMap<Id, usize>,
    /// The terms that a fold over a batch axis computes as it goes, each with that fold.
    feeders: FxHashMap<Id, Id>,
}

pub(super) fn draw(sheet: Sheet) -> Vec<Cluster> {
    let first = Drawing::new(sheet, FxHashMap::default());
    let floors = forward::floors(sheet.program, &first.clusters);
    let second = (!floors.is_empty()).then(|| Drawing::new(sheet, floors));
    second.filter(|second| second.clusters.len() <= first.clusters.len()).unwrap_or(first).clusters
}

impl<'a> Drawing<'a> {
    fn new(sheet: Sheet<'a>, floors: FxHashMap<Id, usize>) -> Drawing<'a> {
        let terms = &sheet.program.terms;
        let mut dag = DiGraph::with_capacity(terms.len(), terms.len());
        for term in terms {
            let user = dag.add_node(Readers::new());
            dag.extend_with_edges(
                term.operands.iter().enumerate().map(|(k, operand)| (NodeIndex::new(*operand), user, k)),
            );
        }
        let (levels, feeders) = (FxHashMap::default(), feeders::find(sheet));
        let mut drawing = Drawing { sheet, dag, clusters: Vec::new(), levels, floors, feeders };
        (0..terms.len()).rev().for_each(|id| drawing.dag[NodeIndex::new(id)] = drawing.place(id));
        drawing
    }

    fn home_of(&self, id: Id) -> usize {
        self.dag[NodeIndex::new(id)][0].cluster
    }

    fn readers(&self, id: Id) -> Readers {
        let Sheet { program, loops, .. } = self.sheet;
        let mut readers = Readers::new();
        for edge in self.dag.edges_directed(NodeIndex::new(id), Outgoing) {
            let (user, position) = (edge.target().index(), *edge.weight());
            let apart = match program[user].op {
                // Next and emitted values are roots of the loop's body, and no inputs of the loop.
                _ if loops.is_launched(program, user) && position >= program.loop_at(user).0.members => {
                    continue;
                }
                _ if program[user].op.blocked().is_some() => Some(Boundary::Panels),
                Op::Take if position == 0 => Some(Boundary::CrossesSystems),
                _ if self.feeders.contains_key(&user) => {
                    (!program[id].operands.is_empty()).then_some(Boundary::CrossesSystems)
                }
                _ if loops.is_launched(program, user) || loops.is_source(program, user) => {
                    Some(Boundary::Loop)
                }
                Op::AtStep { .. } | Op::AtTurn { .. } => Some(Boundary::Series),
                _ if matches!(program[id].op, Op::Stacked { .. }) => Some(Boundary::Series),
                Op::ReduceBatch { .. } | Op::PartialBatch { .. } | Op::Scatter { .. }
                    if position == 0 && program[id].operands.is_empty() =>
                {
                    None
                }
                Op::Combine { .. } => Some(Boundary::Reduced),
                ref op if op.crosses_systems() || program.sharing(user) == Sharing::Alone => {
                    Some(Boundary::CrossesSystems)
                }
                _ => None,
            };
            let is_member = program[user].op.is_member();
            let other_rows = !is_member
                && (program.sharing(user) == Sharing::Redone || !program.keeps_rows(user, position));
            let through = |reader: &Reader| Reader {
                apart: reader.apart.max(apart),
                other_rows: reader.other_rows || other_rows,
                ..*reader
            };
            readers.extend(self.dag[edge.target()].iter().map(through));
        }
        readers.sort_unstable();
        readers.dedup();
        readers
    }

    /// Puts a term in its kernels, and gives them.
    fn place(&mut self, id: Id) -> Readers {
        let Sheet { program, loops, is_root, .. } = self.sheet;
        let mut readers = self.readers(id);
        let own = |cluster| Reader { cluster, apart: None, other_rows: false };
        if let Some(around) = loops.chip_around(id).or(self.feeders.get(&id).copied()) {
            let home = self.home_of(around);
            self.join(home, id);
            return [Reader { other_rows: true, ..own(home) }].into();
        }
        let is_source = loops.is_source(program, id);
        if is_source && !is_root[id] || !is_source && program[id].op.is_member() {
            // A member of a tuple is placed with the tuple, which is thus read wherever its members are.
            return readers;
        }
        if !is_root[id] && self.is_repeated(id, &readers) {
            let mut clusters: SmallVec<[usize; 2]> = readers.iter().map(|reader| reader.cluster).collect();
            clusters.dedup();
            clusters.into_iter().for_each(|cluster| self.join(cluster, id));
            return readers;
        }
        let outer: Readers =
            readers.iter().map(|reader| self.seen_from(loops.scopes.of(id), *reader)).collect();
        let home = self.home(id, &outer);
        self.join(home, id);
        self.store_results(id, home);
        // A source that is a root is only copied out, and its other readers still find it where it was.
        readers.retain(|_| is_source);
        readers.push(own(home));
        readers
    }

    /// A reader in an inner loop counts as that loop.
    fn seen_from(&self, scope: Option<Id>, mut reader: Reader) -> Reader {
        while let Some(inner) = self.clusters[reader.cluster].scope.filter(|inner| Some(*inner) != scope) {
            reader = Reader { cluster: self.home_of(inner), apart: Some(Boundary::Hoisted), ..reader };
        }
        reader
    }

    fn is_repeated(&self, id: Id, readers: &[Reader]) -> bool {
        let Sheet { program, loops, .. } = self.sheet;
        let term = &program[id];
        let restrides =
            term.operands.first().is_some_and(|operand| term.op.restrides(program[*operand].ty.core));
        // The library reads a triangle where it lies, and computes no other view.
        let in_place = match term.op {
            Op::Assume(structure) if structure.mirrors() => false,
            Op::Assume(_) | Op::Transpose => term.ty.core.is_dense() || term.ty.core.is_triangle(),
            _ => false,
        };
        let can_hold = |reader: &Reader| in_place || !self.clusters[reader.cluster].teamwork.library;
        let beside = readers.iter().all(|reader| reader.apart.is_none() && can_hold(reader));
        // Putting sparse values in order pays only if they are then used again and again.
        let gathers_once = term.op == Op::Gather
            && readers.len() == 1
            && self.clusters[readers[0].cluster].scope == loops.scopes.of(id);
        let has_room = readers.iter().all(|reader| self.clusters[reader.cluster].load < 3 * CAPACITY);
        let follows_step = loops.launched_step(program, id).is_some() && readers.iter().all(can_hold);
        // Beside all the steps of a scan, a little shared work is nothing for each system to redo.
        let scans = |reader: &Reader| {
            let mut members = self.clusters[reader.cluster].members.iter();
            members.any(|member| {
                matches!(program[*member].op, Op::AtStep { .. }) && loops.chip_around(*member).is_some()
            })
        };
        let is_formula = term.op.is_elementwise() || term.op.describe().access == Access::Contraction;
        let is_little = is_formula && term.ty.systems().is_empty() && program.sharing(id) == Sharing::Redone;
        has_room
            && (restrides
                || beside && is_little && readers.iter().all(scans)
                || follows_step
                || beside && (term.op.is_view() || term.operands.is_empty() || gathers_once))
    }

    /// A kernel's teamwork with the term in it, or what keeps the term out.
    fn admit(&self, id: Id, cluster: usize, readers: &[Reader]) -> Result<Teamwork, Boundary> {
        let Sheet { program, loops, is_root, fusion } = self.sheet;
        let (term, kernel) = (&program[id], &self.clusters[cluster]);
        let here = || readers.iter().filter(|reader| reader.cluster == cluster);
        let heavy = is_heavy(&term.op);
        let library = kernel.teamwork.library || program.sharing(id) == Sharing::Library;
        // Cheap work on a smaller batch is redone for each system, which saves a kernel.
        let redone = (!heavy || folds_few_statuses(program, id, kernel))
            && !is_root[id]
            && !readers.is_empty()
            && here().count() == readers.len();
        match here().filter_map(|reader| reader.apart).max() {
            _ if !fusion => Err(Boundary::Disabled),
            Some(apart) => Err(apart),
            _ if loops.is_launched(program, id) => Err(Boundary::Loop),
            _ if kernel.batch[..] != *term.ty.systems() && !redone => Err(Boundary::Shared),
            _ if library && here().count() == 0 => Err(Boundary::Library),
            _ if kernel.load >= CAPACITY => Err(Boundary::Full),
            _ if kernel.load + kernel.bodies >= CAPACITY && term.op.as_loop().is_some() => {
                Err(Boundary::Full)
            }
            _ => kernel
                .teamwork
                .with(program, id, (heavy, here().any(|reader| reader.other_rows)), false)
                .ok_or(if library { Boundary::Library } else { Boundary::Rows }),
        }
    }

    fn home(&mut self, id: Id, readers: &[Reader]) -> usize {
        let Sheet { program, loops, fusion, .. } = self.sheet;
        let scope = loops.scopes.of(id);
        let floor = self.floors.get(&id).copied().unwrap_or(0);
        let depth_of = |reader: &Reader| self.clusters[reader.cluster].depth;
        let (mut depth, mut reason) =
            (floor, if scope.is_some() { Boundary::Loop } else { Boundary::Outputs });
        let mut candidates = Vec::new();
        if let Some(earliest) = readers.iter().max_by_key(|reader| depth_of(reader)) {
            let alone = readers
                .iter()
                .all(|reader| reader.cluster == earliest.cluster || depth_of(reader) < depth_of(earliest));
            candidates.extend((alone && depth_of(earliest) >= floor).then_some(earliest.cluster));
            depth = depth.max(depth_of(earliest) + 1);
            reason = self.admit(id, earliest.cluster, readers).err().unwrap_or(Boundary::Reused);
        }
        let level = self.levels.get(&(scope, depth)).filter(|_| fusion);
        candidates.extend(level.into_iter().flat_map(|level| level.iter().rev().take(16)));
        if let Some((home, teamwork)) =
            candidates.iter().find_map(|c| Some((*c, self.admit(id, *c, readers).ok()?)))
        {
            self.clusters[home].teamwork = teamwork;
            return home;
        }

        let teamwork = Teamwork::default().with(program, id, (is_heavy(&program[id].op), false), true);
        let teamwork = teamwork.filter(|_| !loops.is_launched(program, id)).unwrap_or(Teamwork::closed());
        let mut batch: Batch = program[id].ty.systems().into();
        if let Op::PartialBatch { axis, .. } = program[id].op {
            batch = program[id].ty.batch.clone();
            batch.remove(axis);
        } else if let Op::Scatter { .. } = program[id].op {
            batch = program[program[id].operands[0]].ty.batch.clone();
            batch.pop();
        }
        let boundary = if fusion { reason } else { Boundary::Disabled };
        self.levels.entry((scope, depth)).or_default().push(self.clusters.len());
        self.clusters.push(Cluster {
            batch,
            members: Vec::new(),
            stored: Vec::new(),
            boundary,
            teamwork,
            scope,
            depth,
            load: 0,
            bodies: 0,
        });
        self.clusters.len() - 1
    }

    fn join(&mut self, cluster: usize, id: Id) {
        let Cluster { members, load, bodies, .. } = &mut self.clusters[cluster];
        members.push(id);
        *(if self.sheet.loops.chip_around(id).is_some() { bodies } else { load }) +=
            weight(self.sheet.program, id);
    }

    /// Marks the term, or the members of its tuple, for memory if anything outside its kernel needs them.
    fn store_results(&mut self, id: Id, home: usize) {
        let Sheet { program, loops, is_root, .. } = self.sheet;
        let results: SmallVec<[Id; 3]> = match program[id].op.bare() {
            _ if loops.is_launched(program, id) || program[id].op.blocked().is_some() => return,
            Op::Routine(_) | Op::Loop { .. } => {
                self.dag.neighbors(NodeIndex::new(id)).map(NodeIndex::index).collect()
            }
            _ => [id][..].into(),
        };
        for result in results {
            let leaves = is_root[result] || self.readers(result).iter().any(|reader| reader.cluster != home);
            let cluster = &mut self.clusters[home];
            cluster.members.extend((result != id).then_some(result));
            cluster.stored.extend(leaves.then_some(result));
        }
    }
}

/// Whether a term folds no more bytes of statuses than some value of a kernel takes for each system.
fn folds_few_statuses(program: &Program, id: Id, kernel: &Cluster) -> bool {
    let entries = |id: &Id| program[*id].ty.core.stored();
    matches!(program[id].op, Op::Reduce(_))
        && program[id].ty.core.ty == Ty::Status
        && kernel.members.iter().any(|member| 4 * entries(member) >= entries(&program[id].operands[0]))
}
