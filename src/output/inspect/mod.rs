//! A description of users' programs: as text, as a Graphviz graph, and as annotations for a pull request.

mod dot;
mod findings;
mod github;
mod sarif;
mod text;
mod tree;

pub use self::dot::dot;
pub use self::findings::Locator;
pub use self::github::github;
pub use self::sarif::sarif;
pub use self::text::text;
