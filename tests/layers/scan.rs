//! Finds what a source file refers to. It reads tokens, so it sees into macro calls, and is not
//! misled by comments or strings.

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// One mention of something outside the code at hand.
pub struct Reference {
    /// A path such as `crate::git::Repo`, a method such as `.exists`, a macro such as `println!`,
    /// or `unsafe`. A path that starts with `self` or `super` is given from `crate`.
    pub path: String,
    pub line: usize,
}

/// The references in `code`, the text of `module`. Items marked `#[cfg(test)]` are left out.
pub fn references(code: &str, module: &[String]) -> Vec<Reference> {
    let mut found = Vec::new();
    scan(code.parse().unwrap(), module, &mut found);
    found
}

fn scan(stream: TokenStream, module: &[String], found: &mut Vec<Reference>) {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    let mut rest = tokens.as_slice();

    while let Some(first) = rest.first() {
        let line = first.span().start().line;
        let mut add = |path| found.push(Reference { path, line });

        let used = match rest {
            [hash, TokenTree::Group(attribute), ..]
                if is(hash, "#") && is_cfg_test(attribute.stream()) =>
            {
                item_length(rest)
            }
            [keyword, name, TokenTree::Group(body), ..] if is(keyword, "mod") => {
                scan(
                    body.stream(),
                    &[module, &[name.to_string()]].concat(),
                    found,
                );
                3
            }
            [
                dot,
                TokenTree::Ident(method),
                TokenTree::Group(arguments),
                ..,
            ] if is(dot, ".") && arguments.delimiter() == Delimiter::Parenthesis => {
                add(format!(".{method}"));
                2
            }
            [TokenTree::Ident(name), bang, ..] if is(bang, "!") => {
                add(format!("{name}!"));
                2
            }
            [keyword, ..] if is(keyword, "unsafe") => {
                add("unsafe".to_owned());
                1
            }
            [TokenTree::Ident(_), after @ ..] if starts_with_separator(after) => {
                let mut paths = Vec::new();
                let used = expand(rest, Vec::new(), &mut paths);
                for path in paths {
                    add(resolve(&path, module));
                }
                used
            }
            [TokenTree::Group(group), ..] => {
                scan(group.stream(), module, found);
                1
            }
            _ => 1,
        };
        rest = &rest[used..];
    }
}

/// Reads the path at the start of `tokens`, and adds one to `paths` for each name in its braces.
/// Returns how many tokens it took.
fn expand(tokens: &[TokenTree], mut prefix: Vec<String>, paths: &mut Vec<Vec<String>>) -> usize {
    match tokens {
        [TokenTree::Ident(name), after @ ..] if starts_with_separator(after) => {
            prefix.push(name.to_string());
            3 + expand(&after[2..], prefix, paths)
        }
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            let inner: Vec<TokenTree> = group.stream().into_iter().collect();
            for branch in inner.split(|token| is(token, ",")) {
                expand(branch, prefix.clone(), paths);
            }
            1
        }
        [last, ..] => {
            prefix.push(last.to_string());
            paths.push(prefix);
            1
        }
        [] => 0,
    }
}

fn resolve(path: &[String], module: &[String]) -> String {
    if path[0] != "self" && path[0] != "super" {
        return path.join("::");
    }

    let levels_up = path.iter().take_while(|part| *part == "super").count();
    let ancestor = &module[..module.len() - levels_up];
    [&["crate".to_owned()], ancestor, &path[levels_up.max(1)..]]
        .concat()
        .join("::")
}

/// The number of tokens up to the end of the item or statement that `tokens` starts with.
fn item_length(tokens: &[TokenTree]) -> usize {
    let last = tokens.iter().position(|token| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        _ => is(token, ";"),
    });
    last.map_or(tokens.len(), |index| index + 1)
}

fn is_cfg_test(attribute: TokenStream) -> bool {
    let text = attribute.to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    // In `name: ::std::fs`, the first colon stands alone.
    matches!(tokens, [TokenTree::Punct(first), second, ..]
        if first.as_char() == ':' && first.spacing() == Spacing::Joint && is(second, ":"))
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}
