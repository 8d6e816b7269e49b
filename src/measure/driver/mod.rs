//! The ways to make a chain run: test runs, system calls and traffic. None knows whose chain it drives.

pub mod attachment;
pub mod command;
pub mod packet_timer;
pub mod process_tree;
pub mod producers;
pub mod readers;
pub mod receive_hook;
pub mod replay;
pub mod sys_enter;
pub mod test_run;
pub mod traffic;
