//! The top of `tailcost --help`: the commands, under the questions that they answer.

use clap::Command;

/// clap has only one heading for all commands.
pub const QUESTIONS: [(&str, &[&str]); 5] = [
    ("What does a tail call cost here, and why?", &["chain", "explain", "spread", "syscall", "net"]),
    ("Where does my chain's time go, and what would a change gain?", &["inspect", "profile", "tune", "top"]),
    ("Which kernel, commit or host changed the cost?", &["matrix", "fleet", "bisect"]),
    ("Is it worse than before, and how do I show that?", &["compare", "report", "export", "import"]),
    ("How do I get started?", &["doctor", "example", "completions", "man", "help"]),
];

/// `root` with its commands grouped in its help.
pub fn grouped(root: Command) -> Command {
    let styles = root.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut listing = String::new();
    for (question, names) in QUESTIONS {
        listing += &format!("{header}{question}{header:#}\n");
        for name in names {
            // clap adds `help` only when it parses.
            let about = root.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string);
            let about = about.unwrap_or("Print the flags and the examples of a command".to_owned());
            listing += &format!("  {literal}{name:12}{literal:#} {about}\n");
        }
        listing += "\n";
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{header}Options:{header:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
}
