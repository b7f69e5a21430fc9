//! Splits a script into simple commands. It knows as much of `sh` as package scripts use.

use crate::init::project::pattern;

/// One word, with its quotes removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    /// Whether the shell would replace the word with the files that match it.
    pub is_glob: bool,
    /// Whether the shell would fill in a variable or a command's output.
    pub is_computed: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), is_glob: false, is_computed: false }
    }
}

/// A simple command, without its redirections and whatever it is piped into.
pub struct Command {
    /// The command as it is written, with all of those.
    pub text: String,
    pub words: Vec<Word>,
}

/// The commands between the `&&` and `;` of a script, or nothing if a quote is not closed.
pub fn commands(script: &str) -> Option<Vec<Command>> {
    let token = pattern(
        r#"(?xs) (?<end> && | ; | \n )
        | (?<redirection> [0-9]? (?: >& | >> | > | < ) \ * [^\s;&|]+ )
        | (?<rest> \|\|? | & )
        | (?<word> (?: "(?:[^"\\]|\\.)*" | '[^']*' | \$\([^)]*\) | `[^`]*` | \\. | [^\s;&|<>"'\\] )+ )
        | (?<unclosed> \S )"#,
    );
    let (quoted, literal) = (pattern(r#""[^"]*"|'[^']*'|\\."#), pattern(r"'[^']*'|\\."));
    let (mut commands, mut words, mut start, mut is_piped) = (Vec::new(), Vec::new(), 0, false);
    let script = format!("{script}\n");
    for found in token.captures_iter(&script) {
        if let Some(end) = found.name("end") {
            let text = script[start..end.start()].trim().to_owned();
            commands.push(Command { text, words: std::mem::take(&mut words) });
            (start, is_piped) = (end.end(), false);
        } else if let Some(raw) = found.name("word").filter(|_| !is_piped) {
            let raw = raw.as_str();
            words.push(Word {
                text: shlex::split(raw)?.join(" "),
                is_glob: quoted.replace_all(raw, "").contains(['*', '?']),
                is_computed: has_expansion(&literal.replace_all(raw, "")),
            });
        } else if found.name("unclosed").is_some() {
            return None;
        }
        is_piped |= found.name("rest").is_some();
    }
    commands.retain(|it| !it.words.is_empty());
    Some(commands)
}

/// A `$` at the end of a word, as in a regular expression, is no expansion.
fn has_expansion(text: &str) -> bool {
    let starts_name = |c: char| c.is_ascii_alphanumeric() || "_{(@*".contains(c);
    text.contains('`') || text.split('$').skip(1).any(|rest| rest.starts_with(starts_name))
}

/// Whether `word` is one of the words of `list`.
pub fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|it| it == word)
}
