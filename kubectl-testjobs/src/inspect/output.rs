//! Takes the marks that testjobs' own scripts write out of a log, for people to read the rest.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// A mark such as `[testjobs 5f3a9c01] PASSED 2 0.0013s`, which can follow output that did not end
/// its line. Stored logs may have `testjobs-report` in place of `testjobs`.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\[testjobs(?:-report)? (?:[0-9a-f]+|-)\] (\S*) ?(.*)")
        .expect("a valid pattern")
});

/// The lines of `log` without marks. Section titles and failure texts are kept as plain lines.
pub fn without_marks(log: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for line in log.split_inclusive(|&byte| byte == b'\n') {
        let Some(mark) = MARK.captures(line) else {
            kept.extend(line);
            continue;
        };
        let output = &line[..mark.get(0).map_or(0, |whole| whole.start())];
        let text = match mark.get(1).map(|word| word.as_bytes()) {
            Some(b"----") => [&b"---- "[..], &mark[2]].concat(),
            Some(b"START" | b"FILE" | b"TITLE" | b"|") => Vec::new(),
            // A mark whose text is a JSON string holds a message for people.
            _ => serde_json::from_slice::<String>(&mark[2]).unwrap_or_default().into_bytes(),
        };
        for piece in [output, text.trim_ascii_end()].into_iter().filter(|it| !it.is_empty()) {
            kept.extend(piece);
            kept.push(b'\n');
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_removed_and_what_a_test_printed_or_failed_with_stays() {
        let log = r#"@START 2 test_cart.py::test_total
@---- Traceback
E   assert 4 == 5

no newline@FAILED 2 0.0013s assert 4 == 5
@FAILED "cart adds:\u000aexpected 5"
[testjobs-report 0a1b2c] | H4sIAAAA
[testjobs 0a1b2c] | H4sIAAAA
[testjobs -] collected
[testjobs is not a mark]"#
            .replace('@', "[testjobs 0123abcd] ");
        assert_eq!(
            String::from_utf8(without_marks(log.as_bytes())).unwrap(),
            "---- Traceback\nE   assert 4 == 5\n\nno newline\ncart adds:\nexpected 5\n\
             [testjobs is not a mark]"
        );
    }
}
