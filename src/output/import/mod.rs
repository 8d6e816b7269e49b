//! Figures that were measured without tailcost, as results.

mod playbook;
mod table;

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::model::{Hops, Param, Unit, WarningCode};
use crate::results::{Environment, Measurement, Params, ResultFile};
use crate::stats::Estimate;

/// The ns per run at each length, from one sweep.
type Sweep = BTreeMap<Hops, f64>;

/// `params` describes the workload, which neither format records.
pub fn parse(text: &str, params: &Params) -> Result<Vec<ResultFile>> {
    match text.trim_start().chars().next() {
        None => bail!("the file is empty"),
        Some('{' | '[') => bail!("it is JSON; a result file needs no import"),
        _ if playbook::recognises(text) => {
            playbook::parse(text).map(|(machine, sweeps)| vec![result(machine, &sweeps, params)])
        }
        _ => {
            let column = |(kernel, sweep): (String, Sweep)| {
                result(Environment { kernel, ..Environment::default() }, &[sweep], params)
            };
            Ok(table::parse(text)?.into_iter().map(column).collect())
        }
    }
}

fn result(machine: Environment, sweeps: &[Sweep], params: &Params) -> ResultFile {
    let figure = |metric: &str, hops: Hops, of: &dyn Fn(&Sweep) -> Option<f64>| {
        let params = params.clone().with(Param::Hops, hops.get());
        match sweeps.iter().filter_map(of).collect::<Vec<f64>>().as_slice() {
            // One published mean is no sample of anything.
            [only] => Some(Measurement::new("chain", metric, params, Unit::Nanoseconds, Estimate::bare(*only))),
            samples => Measurement::of_samples("chain", metric, params, Unit::Nanoseconds, samples),
        }
    };
    let slope = |metric, hops: Hops| {
        figure(metric, hops, &|sweep| Some((sweep.get(&hops)? - sweep.get(&Hops::ZERO)?) / f64::from(hops.get())))
    };
    let lengths: Vec<Hops> = Hops::all().filter(|hops| sweeps.iter().any(|sweep| sweep.contains_key(hops))).collect();
    let mut result = ResultFile::new(machine);
    result.measurements.extend(Hops::headline(&lengths).and_then(|hops| slope("per_hop", hops)));
    if result.measurements.is_empty() {
        result.warn(
            WarningCode::NoPerHop,
            "there is no cost per hop: that needs figures at length 0 and at a longer one",
        );
    }
    result.measurements.extend(slope("first_hop", Hops::ONE));
    result
        .measurements
        .extend(lengths.iter().filter_map(|hops| figure("per_run", *hops, &|sweep| sweep.get(hops).copied())));
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn figures(text: &str) -> Result<Vec<(String, String, f64)>> {
        let results = parse(text, &Params::default())?;
        Ok(results
            .iter()
            .flat_map(|result| {
                result.measurements.iter().map(|figure| (result.label.clone(), figure.name(), figure.value))
            })
            .collect())
    }

    fn refusal(text: &str) -> String {
        format!("{:#}", figures(text).unwrap_err())
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let plain = figures("length,a,b\n0,20.5,30\n2,26.5,50\n").unwrap();
        assert_eq!(plain[0], ("a".into(), "chain per_hop hops=2".into(), 3.0));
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
        let names: Vec<String> = figures.iter().map(|(label, name, _)| format!("{label} {name}")).collect();
        assert_eq!(names, ["a chain per_run hops=1", "a chain per_run hops=2", "b chain per_run hops=0"]);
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
        assert_eq!((result.environment.kernel.as_str(), result.environment.arch.as_str()), ("5.10.0", "x86_64"));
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
