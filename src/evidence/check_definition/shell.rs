//! Splits a shell script into its simple commands. Nothing is expanded.

use std::iter::Peekable;
use std::str::Chars;

/// Stands for the output of a command inside a word.
const SUBSTITUTION: &str = "$_";
const MAX_NESTING: usize = 20;

/// Programs that examine what is piped to them.
const EXAMINERS: &[&str] = &["grep", "diff", "cmp"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub words: Vec<String>,
    /// Whether the script looks at its output, which makes it the thing under test.
    pub is_examined: bool,
}

pub fn commands(script: &str) -> Vec<Command> {
    let mut parser = Parser {
        chars: script.chars().peekable(),
        commands: Vec::new(),
    };
    parser.read_list(None, 0);
    parser.commands
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    commands: Vec<Command>,
}

impl Parser<'_> {
    /// Reads commands up to `closer`, which ends a substitution.
    fn read_list(&mut self, closer: Option<char>, depth: usize) {
        let mut words = Vec::new();
        let mut piped_from: Option<usize> = None;

        loop {
            let next = self.chars.peek().copied();
            let is_end = next.is_none() || next == closer;
            match next {
                Some(' ' | '\t' | '\r' | '<') => drop(self.chars.next()),
                Some('#') => while self.chars.next_if(|&next| next != '\n').is_some() {},
                Some('>') => {
                    while self.chars.next_if(|next| ">& ".contains(*next)).is_some() {}
                    self.read_word(closer, depth);
                }
                Some(next) if !is_end && !"\n;&|()".contains(next) => {
                    let word = self.read_word(closer, depth);
                    words.extend((!word.is_empty()).then_some(word));
                }
                _ => {
                    self.chars.next();
                    let is_pipe = next == Some('|') && self.chars.next_if_eq(&'|').is_none();
                    if let Some(program) = words.first() {
                        if let Some(source) = piped_from {
                            self.commands[source].is_examined |=
                                EXAMINERS.contains(&program.as_str());
                        }
                        piped_from = is_pipe.then_some(self.commands.len());
                        self.commands.push(Command {
                            words: std::mem::take(&mut words),
                            is_examined: closer.is_some(),
                        });
                    }
                    if is_end {
                        return;
                    }
                }
            }
        }
    }

    /// Reads the commands of a substitution, and returns what stands for their output.
    fn read_substitution(&mut self, closer: char, depth: usize) -> &'static str {
        let start = self.commands.len();
        self.read_list(Some(closer), depth + 1);
        match &self.commands[start..] {
            [only] if only.words == ["pwd"] => "$PWD",
            _ => SUBSTITUTION,
        }
    }

    fn read_word(&mut self, closer: Option<char>, depth: usize) -> String {
        let mut word = String::new();
        let mut quote = None;

        while let Some(next) = self.chars.next_if(|&next| {
            quote.is_some() || !(" \t\r\n;&|()<>".contains(next) || Some(next) == closer)
        }) {
            match next {
                _ if Some(next) == quote => quote = None,
                _ if quote == Some('\'') => word.push(next),
                '\'' | '"' if quote.is_none() => quote = Some(next),
                '\\' => word.extend(self.chars.next().filter(|&escaped| escaped != '\n')),
                '`' if depth < MAX_NESTING => {
                    word.push_str(self.read_substitution('`', depth));
                }
                '$' if depth < MAX_NESTING && self.chars.next_if_eq(&'(').is_some() => {
                    word.push_str(self.read_substitution(')', depth));
                }
                _ => word.push(next),
            }
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_split_into_commands() {
        let script = "a 'b c' >out && \"$(dirname \"$0\")/d\" \\\n e # it's f\ng | grep h || i";

        let found: Vec<(String, bool)> = commands(script)
            .into_iter()
            .map(|command| (command.words.join(","), command.is_examined))
            .collect();

        let expected = [
            ("a,b c", false),
            ("dirname,$0", true),
            ("$_/d,e", false),
            ("g", true),
            ("grep,h", false),
            ("i", false),
        ];
        assert_eq!(found, expected.map(|(words, is)| (words.to_owned(), is)));
    }
}
