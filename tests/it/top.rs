//! `top`. Other tests load programs meanwhile, so each looks only for its own.

use libbpf_rs::MapCore;
use serde_json::{Value, json};

use crate::inspect::{id_of, load};
use crate::stacks::while_running;
use crate::support::*;

fn chain(overview: &Value, id: u32) -> Option<&Value> {
    list(&overview["chains"]).iter().find(|chain| chain["id"] == id)
}

#[test]
#[ignore = "needs root and iproute2"]
fn each_chain_is_listed_with_its_hooks_its_sites_and_its_time() {
    need_root();
    need_program("tc");
    let sandbox = Sandbox::with_objects(&["shares", "pipeline", "inlined"]);
    // iproute2 loads only the program that it attaches, so it can fill no slot.
    for hook in ["tc", "xdp"] {
        sandbox.compile_as("hooks", &format!("'-DENTRY_SECTION=\"{hook}\"' -DVERDICT=0 -DEMPTY"), &format!("{hook}.o"));
    }
    let [shares, pipeline, inlined] = ["shares.o", "pipeline.o", "inlined.o"].map(|name| load(&sandbox, name));
    let id =
        |object: &libbpf_rs::Object, name: &str| id_of(&object.progs().find(|program| program.name() == name).unwrap());
    pipeline.maps().find(|map| map.name() == "stages").unwrap().delete(&1u32.to_ne_bytes()).unwrap();
    let script = format!(
        "tc qdisc add dev lo clsact && tc filter add dev lo egress bpf obj tc.o program entry && \
         ip link set lo xdpgeneric obj xdp.o program entry && {TAILCOST} top --json --duration 0.5"
    );
    let overview = while_running(&shares, "one", |_| {
        sandbox.run(&format!("unshare --net --mount sh -c '{script}'")).exits(0).json()
    });

    let busy = chain(&overview, id(&shares, "one")).unwrap();
    assert!(list(&busy["programs"]).len() == 4 && busy["cpu"]["low"].as_f64().unwrap() > 0.0, "{busy}");
    assert!(chain(&overview, id(&shares, "two")).is_none());
    for hook in ["lo tc egress", "lo xdpgeneric"] {
        assert!(list(&overview["chains"]).iter().any(|chain| chain["attached"] == json!([hook])), "{hook}");
    }
    if CONSTANT_FORM == "direct" {
        let idle = chain(&overview, id(&pipeline, "ingress")).unwrap();
        assert_eq!(
            (&idle["sites"], &idle["cpu"]["value"]),
            (&json!({"all": 3, "indirect": 1, "empty": 1}), &json!(0.0))
        );
        let programs = list(&chain(&overview, id(&inlined, "to_maps")).unwrap()["programs"]);
        assert_eq!(programs.iter().map(|program| &program["name"]).collect::<Vec<_>>(), ["to_maps", "maps"]);
    }
}

#[test]
#[ignore = "needs root and tmux"]
fn in_a_terminal_a_chain_opens_down_to_its_lines_and_can_go_meanwhile() {
    need_root();
    need_program("tmux");
    let sandbox = Sandbox::new();
    sandbox.compile_as("inlined", "-Dto_division=seen_in_tmux", "inlined.o");
    let tmux =
        |arguments: &str| sandbox.run(&format!("tmux -S socket -f /dev/null {arguments}")).exits(0).stdout.clone();
    let screen = || tmux("capture-pane -p");
    let wait_for = |text: &str| eventually(&format!("the screen shows {text}"), || screen().contains(text));
    tmux(&format!(
        "new-session -d -x 80 -y 24 'timeout --foreground 200 {TAILCOST} top --duration 0.3; echo status $?; sleep 20'"
    ));
    wait_for("q quit");
    let object = load(&sandbox, "inlined.o");
    while_running(&object, "seen_in_tmux", |_| {
        // Other tests' chains come and go in the list, so this walks down it until the right one opens.
        eventually("the chain is open", || {
            tmux("send-keys BSpace Home");
            (0..4).any(|_| {
                // The key does nothing while the list is still empty.
                eventually("the screen shows Esc back", || {
                    tmux("send-keys l");
                    screen().contains("Esc back")
                });
                let is_open = screen().contains("seen_in_tmux (id");
                if !is_open {
                    tmux("send-keys BSpace Down");
                    wait_for("Enter open");
                }
                is_open
            })
        });
        wait_for("/= 3");
    });
    drop(object);
    wait_for("This chain has gone");
    tmux("send-keys q");
    wait_for("status 0");
    tmux("kill-server");
}
