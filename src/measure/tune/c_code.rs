//! The lines of C that make a rewrite.

use crate::model::{RewriteKind, Slot};

const STATIC_CALL: &str = "bpf_tail_call_static";
/// The variable for an index that must be worked out only once.
const INDEX_VARIABLE: &str = "tail_index";

/// A call such as `bpf_tail_call(ctx, &jumps, index)`, as it was written.
#[derive(Debug, PartialEq)]
struct Call<'a> {
    function: &'a str,
    context: &'a str,
    array: &'a str,
    index: &'a str,
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Call<'a> {
    /// The line's one tail call, if that is whole. A project's own wrapper will do, if it has the helper's arguments.
    fn in_line(line: &'a str) -> Option<Call<'a>> {
        let [(name_at, _)] = line.match_indices("tail_call").collect::<Vec<_>>()[..] else { return None };
        let (function, rest) = line[line[..name_at].trim_end_matches(is_in_word).len()..].split_once('(')?;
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
                        let ([context, array, index], function) = (arguments.try_into().ok()?, function.trim_end());
                        return function.chars().all(is_in_word).then_some(Call { function, context, array, index });
                    }
                }
                _ => {}
            }
        }
        None
    }

    /// Whether its index is a number or has the look of a named constant.
    fn has_constant_index(&self) -> bool {
        self.index.chars().all(|c| is_in_word(c) && !c.is_lowercase()) || self.index.starts_with("0x")
    }

    /// Whether its own arguments make the choice among a split's cases. If not, it is only one of the merged calls.
    fn chooses(&self, array_count: usize) -> bool {
        let has_fixed_array = self.array.strip_prefix('&').is_some_and(|name| name.chars().all(is_in_word));
        match array_count {
            0 | 1 => !self.has_constant_index(),
            _ => !has_fixed_array,
        }
    }

    /// An `if` for each case, and the call itself for the rest. A case names its array if the call can have several.
    fn guarded(&self, cases: &[(Option<&str>, Slot)]) -> Vec<String> {
        let Call { function, context, array, index } = *self;
        let is_plain = index.replace("->", ".").chars().all(|c| is_in_word(c) || c == '.');
        let variable = if is_plain { index } else { INDEX_VARIABLE };
        let mut lines = Vec::new();
        for (own_array, slot) in cases {
            let keyword = if lines.is_empty() { "if" } else { "else if" };
            let index_test =
                (own_array.is_none() || !self.has_constant_index()).then(|| format!("{variable} == {slot}"));
            let tests = Vec::from_iter(
                index_test.into_iter().chain(own_array.map(|own| format!("(void *)({array}) == {own}"))),
            );
            lines.push(format!("{keyword} ({})", tests.join(" && ")));
            lines.push(format!("    {STATIC_CALL}({context}, {}, {slot});", own_array.unwrap_or(array)));
        }
        lines.extend(["else".to_owned(), format!("    {function}({context}, {array}, {variable});")]);
        if is_plain {
            return lines;
        }
        let body = [format!("__u32 {variable} = {index};")].into_iter().chain(lines).map(|line| format!("    {line}"));
        ["{".to_owned()].into_iter().chain(body).chain(["}".to_owned()]).collect()
    }
}

/// Where the lines go, and the lines. `line` is the text of the site's own line, and `arrays` are its arrays' names.
pub fn advice(kind: RewriteKind, slots: &[Slot], arrays: &[String], line: Option<&str>) -> (&'static str, Vec<String>) {
    // A chain of several files may name an array FILE:NAME.
    let addresses: Vec<String> =
        arrays.iter().map(|name| format!("&{}", name.rsplit(':').next().unwrap_or(name))).collect();
    let own_arrays: Vec<Option<&str>> =
        if addresses.len() > 1 { addresses.iter().map(|address| Some(address.as_str())).collect() } else { vec![None] };
    let cases: Vec<_> = slots.iter().flat_map(|slot| own_arrays.iter().map(|array| (*array, *slot))).collect();
    let array = if let [only] = &addresses[..] { only } else { "map" };
    match line.and_then(Call::in_line) {
        Some(call) if kind != RewriteKind::Split || call.chooses(addresses.len()) => {
            ("in place of that call", call.guarded(&cases))
        }
        _ if kind == RewriteKind::Split => {
            let mut cases = cases;
            cases.sort();
            let call =
                |(own, slot): (Option<&str>, Slot)| format!("{STATIC_CALL}(ctx, {}, {slot});", own.unwrap_or(array));
            (
                "in place of the calls that the compiler merged, each with its own context",
                cases.into_iter().map(call).collect(),
            )
        }
        _ => {
            let call = Call { function: "bpf_tail_call", context: "ctx", array, index: "index" };
            ("in place of that call, with its own context and index", call.guarded(&cases))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn code(kind: RewriteKind, line: &str) -> String {
        advice(kind, &[Slot(17), Slot(6)], &["b.o:jumps".to_owned()], Some(line)).1.join("\n")
    }

    #[test]
    fn a_guard_has_the_words_of_its_line() {
        assert_eq!(
            code(RewriteKind::GuardTwo, "if (ok) tail_call (skb, calls, ip->protocol); // go"),
            "if (ip->protocol == 17)\n    bpf_tail_call_static(skb, calls, 17);\n\
             else if (ip->protocol == 6)\n    bpf_tail_call_static(skb, calls, 6);\n\
             else\n    tail_call(skb, calls, ip->protocol);"
        );
    }

    #[test]
    fn an_index_that_is_an_expression_is_worked_out_once() {
        let text = code(RewriteKind::GuardTwo, "bpf_tail_call(ctx, &jumps, pick(a, b[i++]) & 31);");
        assert!(
            text.starts_with("{\n    __u32 tail_index = pick(a, b[i++]) & 31;\n    if (tail_index == 17)"),
            "{text}"
        );
        assert_eq!(text.matches("i++").count(), 1);
    }

    #[test]
    fn a_line_that_does_not_show_its_call_gives_stand_ins() {
        for line in [
            "bpf_tail_call(ctx, &jumps,",
            "NEXT(ctx, protocol);",
            "ep_tail_call(ctx, protocol);",
            "bpf_tail_call(ctx, &jumps, c - ',');",
            "bpf_tail_call(ctx, &jumps, i /* ) */ + 1);",
            "bpf_tail_call(ctx, &a, i); bpf_tail_call(ctx, &jumps, j);",
            "tail_calls += f(a, b, c);",
        ] {
            assert!(code(RewriteKind::Guard, line).ends_with("bpf_tail_call(ctx, &jumps, index);"), "{line}");
        }
    }

    #[test]
    fn merged_calls_each_get_a_static_one_and_a_choice_gets_a_test() {
        let each = "bpf_tail_call_static(ctx, &jumps, 6);\nbpf_tail_call_static(ctx, &jumps, 17);";
        assert_eq!(code(RewriteKind::Split, "bpf_tail_call(skb, &jumps, PARSE_IP);"), each);
        assert!(
            code(RewriteKind::Split, "bpf_tail_call(skb, &jumps, udp ? 17 : 6);").contains("if (tail_index == 17)")
        );
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_line_gives_a_static_call(before in "[aé_ (]{0,4}", after in "[aé(),\\[\\] /*']{0,24}") {
            let line = format!("{before}tail_call{after}");
            prop_assert!(code(RewriteKind::Guard, &line).contains(STATIC_CALL));
        }
    }
}
