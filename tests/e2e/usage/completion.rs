//! Tests completion by calling it as kubectl's and the plugin's own shell scripts do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use testjobs_tests::{CommandExt, Namespace, Shell, busybox};

use super::plugin;

/// What kubectl offers for the last of these words.
fn offers(shell: &Shell, words: &str) -> Vec<String> {
    let mut kubectl = shell.command("sh");
    kubectl.args(["-c", r#"PATH=$PWD:$PATH exec kubectl __complete testjobs "$@""#, "sh"]);
    let output = kubectl.args(words.split(' ')).run().success();
    let offers = output.stdout.lines().filter(|line| !line.starts_with(':'));
    offers.map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

#[test]
fn kubectl_completes_commands_flags_values_run_ids_and_tests() {
    let ns = Namespace::new();
    let elsewhere = ns.editor().with_kubeconfig(|config| {
        config["contexts"][0]["context"]["namespace"] = "default".into();
    });
    for shell in [ns.editor(), &elsewhere] {
        let hook = shell.dir().join("kubectl_complete-testjobs");
        fs::write(&hook, &plugin(shell, "completion kubectl").run().success().stdout).unwrap();
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let user = ns.editor();
    for id in ["shop-1", "other"] {
        let words =
            format!("submit --image {} --run-id {id} --test cart --test pay -- true", busybox());
        plugin(user, &words).run().success();
    }
    user.write("suite.yaml", "");

    assert_eq!(offers(user, "s"), ["submit", "status"]);
    assert_eq!(offers(user, "run --fram"), ["--framework"]);
    assert_eq!(offers(user, "run --framework g"), ["go", "gtest"]);
    assert_eq!(offers(user, "run --keep=f"), ["failed"]);
    assert_eq!(offers(user, "run -f su"), ["suite.yaml"]);
    assert_eq!(offers(user, "wait sh"), ["shop-1"]);
    assert_eq!(offers(user, "delete shop-1 o"), ["other"]);
    assert_eq!(offers(user, "logs shop-1 "), ["cart", "pay"]);
    assert_eq!(offers(&elsewhere, &format!("-n {} status sh", ns.name())), ["shop-1"]);
    // This user may not list Jobs in `default`, and an error must not be offered as a completion.
    assert_eq!(offers(&elsewhere, "status sh"), [""; 0]);
}

#[test]
fn bash_completes_the_plugin_under_its_own_name() {
    let ns = Namespace::new();
    let session = r#"
        source <(kubectl testjobs completion bash)
        function=$(complete -p kubectl-testjobs | sed 's/.*-F \([^ ]*\).*/\1/')
        COMP_WORDS=(kubectl-testjobs disc) COMP_CWORD=1 COMP_TYPE=9
        "$function" kubectl-testjobs disc kubectl-testjobs
        echo "${COMPREPLY[@]}""#;

    assert_eq!(ns.editor().command("bash").args(["-c", session]).run().text(), "discover");
}

#[test]
fn fish_completes_the_plugin_under_its_own_name() {
    let ns = Namespace::new();
    let session = "kubectl testjobs completion fish | source; complete -C 'kubectl-testjobs run --framework gt'";

    ns.editor().command("fish").args(["--no-config", "-c", session]).run().prints("gtest");
}

#[test]
fn zsh_completes_the_plugin_under_its_own_name() {
    let ns = Namespace::new();
    // Completion needs a line editor, so the keys are sent to a pseudo-terminal.
    let session = r"
        zmodload zsh/zpty && zpty shell zsh -fi
        zpty -w shell 'autoload compinit; compinit -uD; source <(kubectl testjobs completion zsh)'
        zpty -w shell $'kubectl-testjobs disc\t\C-aprint -r -- >line '
        zpty -w shell exit
        zpty -r shell >/dev/null
        cat line";

    let mut zsh = ns.editor().command("zsh");
    assert_eq!(zsh.args(["-fc", session]).run().text(), "kubectl-testjobs discover");
}
