//! The conventions of libbpf's and libc's calls.

use std::ffi::{CString, c_char, c_int};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;

/// The kernel's internal "not supported", which BPF leaks to user space and libc has no text for.
pub const ENOTSUPP: i32 = 524;

/// Turns a call's failure into an error. libbpf and libc both return a negative number and set `errno`.
pub fn check(returned: c_int) -> io::Result<c_int> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// # Safety
///
/// `returned` must come straight from a call that opens a descriptor.
pub unsafe fn owned(returned: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the caller vouches that the descriptor is new, so nothing else owns it.
    check(returned).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    Ok(CString::new(bytes)?)
}

/// The text of a fixed-size name field.
pub fn name(field: &[c_char]) -> String {
    let bytes: Vec<u8> = field.iter().map(|c| c.to_ne_bytes()[0]).take_while(|byte| *byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// One of libbpf's option structures, with its size filled in and zeros for the rest.
macro_rules! options {
    ($name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        libbpf_sys::$name { sz: size_of::<libbpf_sys::$name>() as _, $($field $(: $value)?,)* ..Default::default() }
    };
}
pub(super) use options;

/// Opens what is pinned at `path`. It fails with `InvalidData` unless `/proc` calls that a `kind`.
pub fn open_pin(path: &Path, kind: &str, file_flags: u32) -> io::Result<OwnedFd> {
    let path = c_string(path.as_os_str().as_encoded_bytes())?;
    let options = options!(bpf_obj_get_opts { file_flags });
    // SAFETY: the path and the options outlive the call, which opens a descriptor.
    let fd = unsafe { owned(libbpf_sys::bpf_obj_get_opts(path.as_ptr(), &options)) }?;
    let found = std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))?;
    if found.to_string_lossy().ends_with(kind) { Ok(fd) } else { Err(io::ErrorKind::InvalidData.into()) }
}

/// All ids of one kind of object, from libbpf's call for the next.
pub fn ids(next: unsafe extern "C" fn(u32, *mut u32) -> c_int) -> io::Result<Vec<u32>> {
    let mut ids = Vec::new();
    let mut id = 0;
    loop {
        // SAFETY: each such call writes one integer.
        match check(unsafe { next(id, &mut id) }) {
            Ok(_) => ids.push(id),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ids),
            Err(error) => return Err(error),
        }
    }
}

/// An error's text without its number.
pub fn reason(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(errno) => nix::errno::Errno::from_raw(errno).desc().to_lowercase(),
        None => error.to_string(),
    }
}
