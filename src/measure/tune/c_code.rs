//! The lines of C that make a rewrite.

use crate::model::{RewriteKind, Slot};

const HELPER: &str = "bpf_tail_call";
const STATIC_CALL: &str = "bpf_tail_call_static";

/// What is known of a site's source.
#[derive(Clone, Copy)]
pub enum Line<'a> {
    Text(&'a str),
    /// The compiler has merged several calls into it.
    Merged,
    Unknown,
}

/// The arguments of a call of the helper, as they were written.
#[derive(Clone, Copy)]
struct Call<'a> {
    context: &'a str,
    array: &'a str,
    index: &'a str,
}

const STAND_INS: Call = Call { context: "ctx", array: "map", index: "index" };

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether it is a variable, a field or a number, which can be read twice. A name in capitals may be a macro.
fn is_plain(expression: &str) -> bool {
    expression.replace("->", ".").chars().all(|c| is_in_word(c) || c == '.')
        && (expression.contains(char::is_lowercase) || !expression.contains(char::is_alphabetic))
}

fn is_fixed_array(expression: &str) -> bool {
    expression.strip_prefix('&').is_some_and(|name| name.chars().all(is_in_word))
}

impl<'a> Call<'a> {
    /// The line's one tail call, if it is whole and calls the helper itself. A wrapper may do anything with its arguments.
    fn in_line(line: &'a str) -> Option<Call<'a>> {
        let (before, after) = line.split_once(HELPER).filter(|_| line.matches("tail_call").count() == 1)?;
        let rest = after.trim_start().strip_prefix('(').filter(|_| !before.ends_with(is_in_word))?;
        let (mut arguments, mut start, mut depth) = (Vec::new(), 0, 0u32);
        for (at, c) in rest.char_indices() {
            match c {
                // These can hide a bracket or a comma.
                '"' | '\'' => return None,
                '/' if rest[at..].starts_with("/*") || rest[at..].starts_with("//") => return None,
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' if depth > 0 => depth -= 1,
                ',' | ')' if depth == 0 => {
                    arguments.push(rest[start..at].trim());
                    start = at + 1;
                    if c == ')' {
                        let [context, array, index] = arguments.try_into().ok()?;
                        return Some(Call { context, array, index });
                    }
                }
                _ => {}
            }
        }
        None
    }

    /// Whether its own arguments make the choice among a split's cases. If not, it is only one of the merged calls.
    fn chooses(&self, array_count: usize) -> bool {
        let has_constant_index =
            self.index.chars().all(|c| is_in_word(c) && !c.is_lowercase()) || self.index.starts_with("0x");
        if array_count > 1 { !is_fixed_array(self.array) } else { !has_constant_index }
    }

    /// An `if` for each case, and the call itself for the rest. A case names its array if the call can have several.
    fn guarded(self, cases: &[(Option<&str>, Slot)]) -> Vec<String> {
        let Call { context, mut array, mut index } = self;
        // Each argument is worked out once, as it was.
        let mut declarations = Vec::new();
        if !is_plain(array) && !is_fixed_array(array) {
            declarations.push(format!("void *tail_map = {};", std::mem::replace(&mut array, "tail_map")));
        }
        if !is_plain(index) {
            declarations.push(format!("__u32 tail_index = {};", std::mem::replace(&mut index, "tail_index")));
        }
        let mut lines = Vec::new();
        for (own_array, slot) in cases {
            let index_test = (index != slot.to_string() || own_array.is_none()).then(|| format!("{index} == {slot}"));
            let tests =
                Vec::from_iter(index_test.into_iter().chain(own_array.map(|own| format!("(void *){array} == {own}"))));
            lines.push(format!("{} ({})", if lines.is_empty() { "if" } else { "else if" }, tests.join(" && ")));
            lines.push(format!("    {STATIC_CALL}({context}, {}, {slot});", own_array.unwrap_or(array)));
        }
        lines.extend(["else".to_owned(), format!("    {HELPER}({context}, {array}, {index});")]);
        if declarations.is_empty() {
            return lines;
        }
        let body = declarations.into_iter().chain(lines).map(|line| format!("    {line}"));
        ["{".to_owned()].into_iter().chain(body).chain(["}".to_owned()]).collect()
    }
}

/// The static calls that merged ones become. With several arrays and several indexes, nothing shows which go together.
fn static_calls(slots: &[Slot], arrays: &[String]) -> Vec<String> {
    let mut slots = slots.to_vec();
    slots.sort();
    let indexes = match (arrays.len(), &slots[..]) {
        (2.., [_, _, ..]) => vec!["INDEX".to_owned()],
        _ => slots.iter().map(Slot::to_string).collect(),
    };
    arrays
        .iter()
        .flat_map(|array| indexes.iter().map(move |index| format!("{STATIC_CALL}(ctx, {array}, {index});")))
        .collect()
}

/// Where the lines go, and the lines. `arrays` are the names of the site's arrays.
pub fn advice(kind: RewriteKind, slots: &[Slot], arrays: &[String], line: Line) -> (&'static str, Vec<String>) {
    // A chain of several files may name an array FILE:NAME.
    let arrays: Vec<String> =
        arrays.iter().map(|name| format!("&{}", name.rsplit(':').next().unwrap_or(name))).collect();
    let own_arrays: Vec<Option<&str>> =
        if arrays.len() > 1 { arrays.iter().map(|array| Some(array.as_str())).collect() } else { vec![None] };
    let cases: Vec<_> = slots.iter().flat_map(|slot| own_arrays.iter().map(|array| (*array, *slot))).collect();
    let call = if let Line::Text(text) = line { Call::in_line(text) } else { None };
    match (call, line) {
        (Some(call), _) if kind != RewriteKind::Split || call.chooses(arrays.len()) => {
            ("in place of that call", call.guarded(&cases))
        }
        _ if kind == RewriteKind::Split => (
            "in place of the calls that the compiler merged, each with its own arguments",
            static_calls(slots, &arrays),
        ),
        (_, Line::Merged) => (
            "in place of each of the calls that the compiler merged here, with its own arguments",
            STAND_INS.guarded(&cases),
        ),
        _ => (
            "in place of the bpf_tail_call() that this comes to, with that call's own arguments",
            STAND_INS.guarded(&cases),
        ),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn code(kind: RewriteKind, line: &str) -> String {
        advice(kind, &[Slot(17), Slot(6)], &["b.o:jumps".to_owned()], Line::Text(line)).1.join("\n")
    }

    #[test]
    fn a_guard_has_the_words_of_its_line() {
        assert_eq!(
            code(RewriteKind::GuardTwo, "if (ok) bpf_tail_call (skb, calls, ip->protocol); // go"),
            "if (ip->protocol == 17)\n    bpf_tail_call_static(skb, calls, 17);\n\
             else if (ip->protocol == 6)\n    bpf_tail_call_static(skb, calls, 6);\n\
             else\n    bpf_tail_call(skb, calls, ip->protocol);"
        );
    }

    #[test]
    fn an_argument_that_may_do_something_is_worked_out_once() {
        for (array, index) in [("pick(a, b[i++])", "NEXT_STAGE"), ("ARRAY", "pick(a, b[i++]) & 31")] {
            let text = code(RewriteKind::GuardTwo, &format!("bpf_tail_call(ctx, {array}, {index});"));
            let start = format!(
                "{{\n    void *tail_map = {array};\n    __u32 tail_index = {index};\n    if (tail_index == 17)"
            );
            assert!(
                text.starts_with(&start) && text.matches(array).count() + text.matches(index).count() == 2,
                "{text}"
            );
        }
    }

    #[test]
    fn a_line_that_does_not_show_the_helper_s_own_arguments_gives_stand_ins() {
        for line in [
            "bpf_tail_call(ctx, &jumps,",
            "NEXT(ctx, protocol);",
            "tail_call(ctx, jumps, stage);",
            "my_bpf_tail_call(ctx, &jumps, stage);",
            "bpf_tail_call_or_drop(ctx, &jumps, stage);",
            "bpf_tail_call(ctx, &jumps, c - ',');",
            "bpf_tail_call(ctx, &jumps, i /* ) */ + 1);",
            "bpf_tail_call(ctx, &a, i); bpf_tail_call(ctx, &jumps, j);",
        ] {
            assert!(code(RewriteKind::Guard, line).ends_with("bpf_tail_call(ctx, map, index);"), "{line}");
        }
        assert!(advice(RewriteKind::Guard, &[Slot(1)], &[], Line::Merged).0.contains("each of the calls"));
    }

    #[test]
    fn merged_calls_each_get_a_static_one_and_a_choice_gets_a_test() {
        let each = "bpf_tail_call_static(ctx, &jumps, 6);\nbpf_tail_call_static(ctx, &jumps, 17);";
        assert_eq!(code(RewriteKind::Split, "bpf_tail_call(skb, &jumps, PARSE_IP);"), each);
        assert!(
            code(RewriteKind::Split, "bpf_tail_call(skb, &jumps, udp ? 17 : 6);").contains("if (tail_index == 17)")
        );
        let (_, of_two) = advice(RewriteKind::Split, &[Slot(1), Slot(2)], &["a", "b"].map(String::from), Line::Merged);
        assert_eq!(of_two, ["bpf_tail_call_static(ctx, &a, INDEX);", "bpf_tail_call_static(ctx, &b, INDEX);"]);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_line_gives_a_static_call(before in "[aé_ (]{0,4}", after in "[aé(),\\[\\] /*']{0,24}") {
            let line = format!("{before}bpf_tail_call{after}");
            prop_assert!(code(RewriteKind::Guard, &line).contains(STATIC_CALL));
        }
    }
}
