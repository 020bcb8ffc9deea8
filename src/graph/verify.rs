//! Checks that a program is well formed. Debug builds do so after every pass, which names the pass at fault.

use super::{Access, Id, Op, Program, Stage, Type};

impl Program {
    /// The program, which `pass` has just brought to `stage`.
    #[track_caller]
    pub fn verified(self, pass: &str, stage: Stage) -> Program {
        if cfg!(debug_assertions)
            && let Err(fault) = self.verify(stage)
        {
            panic!("the pass `{pass}` left a malformed program: {fault}\n{}", self.formulas().join("\n"));
        }
        self
    }

    fn verify(&self, stage: Stage) -> Result<(), String> {
        for id in 0..self.terms.len() {
            self.verify_term(id, stage).map_err(|fault| format!("t{id}, {}, {fault}", self[id].op.name()))?;
        }
        match () {
            _ if self.outputs.iter().any(|id| *id >= self.terms.len()) => Err("an output is no term".into()),
            _ if self.outputs.iter().any(|id| self.is_tuple(*id)) => Err("an output is a tuple".into()),
            _ if self.scopes().escaped => Err("a state is used outside its loop".into()),
            _ => Ok(()),
        }
    }

    fn verify_term(&self, id: Id, stage: Stage) -> Result<(), String> {
        let (term, description) = (&self[id], self[id].op.describe());
        if !description.stages.contains(&stage) {
            return Err(format!("may not occur at the stage {stage:?}"));
        }
        if term.operands.iter().any(|operand| *operand >= id) {
            return Err("comes before its operand".into());
        }
        if term.operands.is_empty() != (description.access == Access::Source) {
            return Err(format!("has {} operands", term.operands.len()));
        }
        if term
            .operands
            .iter()
            .any(|operand| self.is_tuple(*operand) != (description.access == Access::Member))
        {
            return Err("mistakes a tuple for a value, or a value for a tuple".into());
        }
        if !self.has_loop_types(id) {
            return Err("has a type that its loop does not carry".into());
        }
        let types: Vec<&Type> = term.operands.iter().map(|operand| &self[*operand].ty).collect();
        match term.op.infer(&types) {
            Ok(ty) if ty == term.ty => Ok(()),
            Ok(ty) => Err(format!("has the type {}, where its operands give {ty}", term.ty)),
            Err(fault) => Err(format!("does not suit its operands: {fault}")),
        }
    }

    /// Whether a loop's members keep their types, and its results have those of its operands.
    fn has_loop_types(&self, id: Id) -> bool {
        let term = &self[id];
        match term.op {
            Op::Loop(own) => {
                let roles = own.roles(&term.operands);
                roles
                    .initial
                    .iter()
                    .zip(roles.next)
                    .all(|(initial, next)| self[*initial].ty == self[*next].ty)
            }
            Op::Final { index, .. } => self[self.loop_at(term.operands[0]).1.next[index]].ty == term.ty,
            Op::Stacked { index, .. } => {
                let (own, roles) = self.loop_at(term.operands[0]);
                own.stacked(index, &self[roles.emitted[index]].ty) == term.op
            }
            _ => true,
        }
    }

    fn is_tuple(&self, id: Id) -> bool {
        matches!(self[id].op.bare(), Op::Routine(_) | Op::Loop { .. })
    }
}

#[cfg(test)]
mod tests {
    use crate::graph::{Binary, Op, Program, Stage, Ty, Writer};

    fn norm_of_a_sum() -> Program {
        let mut w = Writer::default();
        let x = w.add(Op::fill(1.0, Ty::F64, 3, 1), &[]);
        let sum = w.with_number(Binary::Add, x, 2.0);
        let norm = w.add(Op::Norm, &[sum]);
        w.finish(vec![norm])
    }

    #[test]
    fn each_kind_of_damage_is_named() {
        let fault = |stage, damage: fn(&mut Program)| {
            let mut program = norm_of_a_sum();
            damage(&mut program);
            program.verify(stage).unwrap_err()
        };
        assert_eq!(norm_of_a_sum().verify(Stage::Rewritten), Ok(()));
        assert!(fault(Stage::Expanded, |_| ()).contains("norm, may not occur"));
        assert!(fault(Stage::Captured, |p| p.terms[2].operands[0] = 3).contains("before its operand"));
        assert!(fault(Stage::Captured, |p| p.terms[2].ty.core.rows = 4).contains("has the type"));
        assert!(fault(Stage::Captured, |p| p.terms[3].operands.clear()).contains("has 0 operands"));
        assert!(
            fault(Stage::Captured, |p| p.terms[2].op = Op::Binary(Binary::And)).contains("does not suit")
        );
        assert!(fault(Stage::Captured, |p| p.outputs[0] = 4).contains("no term"));
    }

    #[test]
    #[cfg(debug_assertions)]
    #[should_panic(expected = "the pass `norm` left a malformed program")]
    fn the_pass_at_fault_is_named() {
        norm_of_a_sum().verified("norm", Stage::Norms);
    }
}
