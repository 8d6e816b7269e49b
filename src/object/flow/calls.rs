//! What a walk does at a call: of a site, of a function, or of the kernel.

use libbpf_sys as bpf;

use super::choices::Choices;
use super::held::Effect;
use super::place::SiteAt;
use super::state::{Exactness, State};
use super::trail::Trail;
use super::value::{ANY, ScalarId, Value};
use super::walk::{CallFrame, Callback, Entry, NotAMap, Step, TailCall, Walk};
use crate::bpf::insn::{Helper, R0, R1, R2, R3};
use crate::object::{FunctionIndex, Link};

impl Walk<'_> {
    /// Notes the arguments, and leaves `state` as it is when the call falls through.
    pub fn tail_call(&mut self, Step { function, at, .. }: Step, frame: &mut CallFrame, state: &mut State) {
        let site = SiteAt { function, insn: at };
        let tail_call = TailCall {
            map: state.get(R2).with_id(None),
            index: state.get(R3).with_id(None),
            not_a_map: self.not_a_map(function, state.get(R2)),
            is_in_doubt: state.exactness == Exactness::InDoubt,
            held: state.held.clone(),
            choices: state.choices.clone(),
        };
        // A hop that is taken ends the function, and its caller gets whatever the last program returns.
        let mut taken = state.returning(function, ANY);
        taken.held.forget_taken_in(function);
        if let Some(onward) = self.plan.hop_counter.and_then(|count| count(&tail_call)) {
            taken.trail.push(onward);
        }
        frame.leave(&taken, ANY);
        self.tail_calls.entry(site).or_default().insert(tail_call);
        state.return_from_call(Value::NoResult(site));
    }

    fn not_a_map(&self, function: FunctionIndex, value: Value) -> Option<NotAMap> {
        let function = self.plan.object.function(function);
        match value {
            Value::Known(number) => Some(NotAMap::Number(number)),
            Value::Stack(_) | Value::ReadOnly { .. } => Some(NotAMap::Variable),
            _ => {
                let ScalarId(made_at) = value.id()?;
                if function.links.get(&(made_at as usize)) == Some(&Link::Variable) {
                    return Some(NotAMap::Variable);
                }
                (function.insns[made_at as usize].helper() == Some(Helper::MapLookupElem)).then_some(NotAMap::LookedUp)
            }
        }
    }

    /// A callee may write wherever an argument points on the stack, and from there up unless a size says otherwise.
    fn lend_stack(&mut self, Step { function, insn, .. }: Step, state: &mut State) {
        let arguments = state.arguments();
        for (nth, argument) in arguments.into_iter().enumerate() {
            let Some(offset) = self.stack_access(function, state, argument, 0) else { continue };
            let mut end = 0;
            match insn.helper() {
                Some(helper) if helper.only_reads() => continue,
                Some(helper) if helper.fills_buffer() => {
                    state.forget(offset);
                    if let Some(size) = arguments.get(nth + 1).and_then(|size| size.bounds()) {
                        end = offset.saturating_add_unsigned(size.high).min(0);
                    }
                }
                _ => {}
            }
            state.doubt_constants_in(offset..end);
        }
    }

    /// The loader's choices matter within a callee only at its sites.
    fn choices_for(&self, callee: FunctionIndex, state: &State) -> Choices {
        if self.plan.leading_to_sites.contains(&callee) { state.choices.clone() } else { Choices::default() }
    }

    /// Goes on after the call once for each way in which the callee returns.
    pub fn call_function(&mut self, step: Step, frame: &mut CallFrame, mut state: State, callee: FunctionIndex) {
        self.lend_stack(step, &mut state);
        let mut entry = Entry::on_its_own(callee, self.choices_for(callee, &state));
        // The verifier checks a global function on its own (Linux 5.6, 51c39bb1d5d1), so nothing that is known goes in
        // or comes out.
        let is_static = !self.plan.object.function(callee).global;
        if is_static {
            state.held.forget_untested();
            let arguments = state.arguments().map(Value::in_another_function);
            entry = Entry {
                arguments,
                is_part_of_caller: true,
                exactness: state.exactness,
                held: state.held.clone(),
                ..entry
            };
        }
        for returned in self.function(entry, frame.depth + 1).iter() {
            let mut after = state.clone();
            after.return_from_call(if is_static { returned.get(R0) } else { ANY });
            after.trail.extend(&returned.trail, 1);
            if is_static {
                after.exactness = returned.exactness;
                after.held = returned.held.clone();
                after.held.take_over(SiteAt { function: step.function, insn: step.at });
                after.give_id(R0, step.at);
            }
            if self.spend(1) && after.choices.make_all(&returned.choices) {
                frame.go_on_at(step.at + 1, after);
            }
        }
    }

    /// A call of a helper or a kfunc.
    pub fn call_kernel(&mut self, step: Step, frame: &CallFrame, state: &mut State) {
        let Step { function, at, insn } = step;
        self.lend_stack(step, state);
        let arguments = state.arguments();
        for argument in arguments {
            if let Value::Function(callback) = argument {
                self.call_back(step, frame, state, callback);
            }
        }
        let is_on_socket_map =
            matches!(arguments[0], Value::Map(map) if self.plan.object.map(map).shape.holds_sockets());
        let effect = match self.plan.object.function(function).externs.get(&at) {
            Some(kfunc) => Some(Effect::of_kfunc(kfunc)),
            None => insn.helper_number().and_then(|helper| Effect::of_helper(helper, is_on_socket_map)),
        };
        if let Some(effect) = effect {
            state.held.apply(effect, SiteAt { function, insn: at }, &arguments);
        }
        self.conduct.overrides_return |= insn.helper_number() == Some(bpf::BPF_FUNC_override_return);
        state.return_from_call(ANY);
        if matches!(effect, Some(Effect::Takes(_))) || insn.helper() == Some(Helper::MapLookupElem) {
            state.give_id(R0, at);
        }
    }

    fn call_back(&mut self, step: Step, frame: &CallFrame, state: &mut State, callback: FunctionIndex) {
        let kfunc = self.plan.object.function(step.function).externs.get(&step.at);
        let is_later = step.insn.helper_number() == Some(bpf::BPF_FUNC_timer_set_callback)
            || kfunc.is_some_and(|name| name.starts_with("bpf_wq_") || name.starts_with("bpf_task_work_"));
        self.conduct.callbacks.insert(callback, if is_later { Callback::Later } else { Callback::AtOnce });
        let times = match (step.insn.helper_number(), state.get(R1)) {
            _ if is_later => 0,
            (Some(bpf::BPF_FUNC_loop), rounds) => rounds.bounds().map_or(u64::MAX, |bounds| bounds.high),
            (Some(bpf::BPF_FUNC_for_each_map_elem), Value::Map(map)) => {
                self.plan.object.map(map).shape.with_default_size().max_entries.into()
            }
            _ => 1,
        };
        let mut longest = Trail::default();
        let entry = Entry::on_its_own(callback, self.choices_for(callback, state));
        self.function(entry, frame.depth + 1).iter().for_each(|returned| longest.join(&returned.trail));
        state.trail.extend(&longest, times);
    }
}
