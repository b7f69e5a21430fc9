fn main() -> std::process::ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static") {
        testjobs_nss::use_no_modules();
    }
    kubectl_testjobs::main()
}
