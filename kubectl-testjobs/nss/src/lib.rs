//! Keeps the statically linked plugin from loading the host's name service (NSS) modules.
//!
//! A static glibc program still loads the modules that the host's `nsswitch.conf` names, and crashes
//! in a module that was built for another glibc (rust-lang/rust#100711). Since glibc 2.34, the
//! services `files` and `dns` are built in. This is a crate of its own because the call is unsafe,
//! and the rest of the workspace forbids unsafe code.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Makes this process look up hosts only in `/etc/hosts` and DNS, and users only in `/etc/passwd`.
pub fn use_no_modules() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: both strings end in NUL and are static, which is all that `nss.h` requires.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    use std::net::ToSocketAddrs;
    use std::process::Command;
    use std::{env, fs};

    #[test]
    fn names_resolve_whatever_the_host_has_configured() {
        let resolves = || "localhost:1".to_socket_addrs().is_ok();
        if env::var_os("NSSWITCH").is_some() {
            assert!(!resolves());
            super::use_no_modules();
            assert!(resolves());
            return;
        }
        let config = tempfile::NamedTempFile::new().unwrap();
        fs::write(&config, "hosts: absent\n").unwrap();
        let again = Command::new("unshare")
            .args(["--map-root-user", "--mount", "--net", "sh", "-c"])
            .arg(r#"mount --bind "$NSSWITCH" /etc/nsswitch.conf && exec "$0""#)
            .arg(env::current_exe().unwrap())
            .env("NSSWITCH", config.path())
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&again.stdout).contains("1 passed"), "{again:?}");
    }
}
