//! Telling which format a text has, and reading it.

use anyhow::{Result, bail, ensure};

use super::{playbook, sweep, table};
use crate::results::{Environment, Params, ResultFile};

/// `params` describes the workload, which neither format records.
pub fn parse(text: &str, params: &Params) -> Result<Vec<ResultFile>> {
    ensure!(!text.trim_start().is_empty(), "the file is empty");
    if text.trim_start().starts_with(['{', '[']) {
        bail!("it is JSON; a result file needs no import");
    }
    if playbook::recognises(text) {
        let file = playbook::parse(text)?;
        return Ok(vec![sweep::result(file.machine, &file.sweeps, params)]);
    }
    let mut results = Vec::new();
    for column in table::parse(text)? {
        let machine = Environment { kernel: column.heading, ..Environment::default() };
        results.push(sweep::result(machine, &[column.sweep], params));
    }
    Ok(results)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each figure as its result's label, its name and its value.
    fn figures(text: &str) -> Result<Vec<String>> {
        let mut figures = Vec::new();
        for result in parse(text, &Params::default())? {
            for figure in &result.measurements {
                figures.push(format!("{} {} = {}", result.label, figure.name(), figure.value));
            }
        }
        Ok(figures)
    }

    fn refusal(text: &str) -> String {
        format!("{:#}", figures(text).unwrap_err())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let plain = figures("length,a,b\n0,20.5,30\n2,26.5,50\n").unwrap();
        assert_eq!(plain[0], "a chain per_hop hops=2 = 3");
        for saved in [
            "length,a,Remarks,b\n0,20.5,checked,30\n2,26.5,,50\n",
            "Length;a;b\n0;20,5;30\n2;26,5;50\n",
            "sep=;\nMy \"figures; mostly\n\n LENGTH ; a ; b ;\n;;\n0; 20,5 ;30;\n2;26,5;50;\n\n",
            "a\tlength\tb\n20.5\t0\t30\n26.5 ns\t2.0\t50",
            "\"length\", \"a\", \"b\"\n\"2\", \"26,5\", \"50\"\n\"0\", \"20,5\", \"30\"\n",
            "| length | a | b |\n|---|--:|---|\n| 0 | 20.5 | 30 |\n| 2 | 26.5 | 50 |\n",
        ] {
            assert_eq!(figures(saved).unwrap(), plain, "{saved}");
        }
    }

    #[test]
    fn a_missing_cell_is_missing() {
        let figures = figures("length,a,b\n0,,30\n1,5,n/a\n2,7\n").unwrap();
        assert_eq!(
            figures,
            ["a chain per_run hops=1 = 5", "a chain per_run hops=2 = 7", "b chain per_run hops=0 = 30"]
        );
    }

    #[test]
    fn what_could_be_misread_is_refused_by_line() {
        for (text, cause) in [
            ("length;a\n0;1.234\n", "line 2"),
            ("length,a\n0,\"1,234\"\n", "thousands"),
            ("length,a\n0,20,5\n", "more cells"),
            ("length,a\n\n0,1\n0,2\n", "line 4"),
            ("length,a,A\n0,1,2\n", "twice"),
            ("length,a\n#REF!,1\n1,2\n", "line 2"),
            ("length,a\n34,1\n", "33"),
            ("length,a\n0,-1\n", "line 2"),
            ("length,a (ms)\n0,1\n", "ns"),
            ("hops,a\n0,1\n", "`length`"),
        ] {
            assert!(refusal(text).contains(cause), "{text}: {}", refusal(text));
        }
    }

    #[test]
    fn a_playbook_file_gives_samples_and_no_host_name() {
        let row = |start: u32| {
            format!("481 [ {}]\n", (0..34).map(|hops| format!("{}, ", start + 3 * hops)).collect::<String>())
        };
        let head = "Linux secret 5.10.0 #1 SMP Mon x86_64 GNU/Linux\nMitigation: Full generic retpoline\n";
        let result = parse(&format!("{head}{}{}", row(20), row(22)), &Params::default()).unwrap().remove(0);
        assert_eq!(result.environment.kernel, "5.10.0");
        assert_eq!(result.environment.arch, "x86_64");
        assert_eq!(result.measurements[0].samples, [3.0, 3.0]);
        assert!(!result.to_json().contains("secret"));
        assert!(refusal(&format!("{head}481 [ 21, 34,")).contains("line 3"));
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded_cases())]

        #[test]
        fn any_table_is_refused_or_gives_results_that_read_back(body in "[0-9,;.\"a \\n-]{0,60}") {
            for result in parse(&format!("length,a,b\n{body}"), &Params::default()).unwrap_or_default() {
                prop_assert_eq!(&ResultFile::parse(&result.to_json()).unwrap()[0], &result);
            }
        }
    }
}
