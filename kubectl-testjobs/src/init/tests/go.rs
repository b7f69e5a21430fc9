use super::{doubts, error, suite};

#[test]
fn the_image_follows_the_toolchain_and_then_the_go_line() {
    for (lines, image) in [
        ("go 1.22.3 // why", "golang:1.22"),
        ("go 1.22\ntoolchain go1.23.4", "golang:1.23.4"),
        ("go 1.24\ntoolchain go1.23.4", "golang:1.24"),
        ("go 1.13", "golang:1.26"),
        ("", "golang:1.26"),
    ] {
        let manifest = format!("module a\n{lines}\n");
        assert_eq!(suite(&[("go.mod", &manifest), ("a_test.go", "")]).image.value, image);
    }
    assert!(
        error(&[("go.mod", "module a\ngo one"), ("a_test.go", "")]).contains("no version of Go")
    );
}

#[test]
fn vendored_modules_need_no_setup() {
    let suite = suite(&[("go.mod", "module a"), ("a_test.go", ""), ("vendor/modules.txt", "")]);
    assert!(!suite.to_string().contains("setup:"));
}

#[test]
fn a_workspace_lists_each_module_and_names_the_others() {
    let work = "go 1.24\nuse (\n\t.\n\t./api // why\n)\nuse cli\n";
    let modules = [
        ("go.work", work),
        ("api/go.mod", ""),
        ("api/a_test.go", ""),
        ("x/go.mod", ""),
        ("x/a_test.go", ""),
    ];
    let suite = suite(&modules);
    assert_eq!(suite.list_args, ["./...", "./api/...", "./cli/..."]);
    assert!(doubts(&suite).ends_with("left out: x."));
}

#[test]
fn a_replacement_outside_the_folder_is_a_doubt() {
    let suite = suite(&[("go.mod", "module a\ngo 1.24\nreplace b => ../b"), ("a_test.go", "")]);
    assert!(doubts(&suite).contains("outside this folder"));
}
