fn main() -> std::process::ExitCode {
    kubectl_testjobs::main()
}
