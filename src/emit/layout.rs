//! Improves prettyplease's layout: it adds comments, and joins what fits on one line.

use proc_macro2::TokenStream;
use quote::quote;

/// As rustfmt has it. prettyplease breaks lines earlier, and has no setting for that.
const WIDTH: usize = 100;
const STEP: usize = 4;

/// A statement that is printed as a comment, after an empty line. Tokens cannot hold one.
pub(super) fn comment(text: &str) -> TokenStream {
    quote!(__comment!(#text);)
}

/// A statement that is printed as an empty line.
pub(super) fn gap() -> TokenStream {
    comment("")
}

/// Appends the text of an item. No literal in it may span lines.
pub(super) fn push(out: &mut String, item: &str) {
    let lines: Vec<_> = item.lines().collect();
    let mut rest = &lines[..];
    while let [line, ..] = *rest {
        let comment = line
            .trim_start()
            .strip_prefix("__comment!(\"")
            .and_then(|call| call.strip_suffix("\");"));
        let mut used = 1;
        if let Some(comment) = comment {
            if !out.ends_with("{\n") && !out.ends_with("\n\n") {
                out.push('\n');
            }
            if !comment.is_empty() {
                out.extend([&line[..indent(line)], "// ", comment, "\n"]);
            }
        } else if let Some((joined, count)) = join(rest, WIDTH).or_else(|| after_equals_sign(rest))
        {
            out.extend([&joined, "\n"]);
            used = count;
        } else if let Some(count) = overindented_call(rest) {
            let inside: Vec<_> = rest[1..count].iter().map(|line| &line[STEP..]).collect();
            out.extend([line, "\n"]);
            push(out, &inside.join("\n"));
            used = count;
        } else {
            out.extend([line, "\n"]);
        }
        rest = &rest[used..];
    }
}

/// A `let` on two lines, if its value fits on the second.
fn after_equals_sign(lines: &[&str]) -> Option<(String, usize)> {
    let (joined, count) = join(lines, 2 * WIDTH)?;
    let (pattern, value) = joined.split_once(" = ")?;
    let margin = &joined[..indent(&joined)];
    let value = match pattern.trim_start() {
        plain if plain.starts_with("let ") && value.ends_with(';') => value.to_owned(),
        test if test.starts_with("if let ") => format!("{}\n{margin}{{", value.strip_suffix(" {")?),
        _ => return None,
    };
    let fits = margin.len() + STEP + value.lines().next()?.len() <= WIDTH;
    (fits && !pattern.contains('"'))
        .then(|| (format!("{pattern} =\n{margin}{:STEP$}{value}", ""), count))
}

/// prettyplease indents the arguments twice if `.await` follows a call. Returns the statement's lines.
fn overindented_call(lines: &[&str]) -> Option<usize> {
    let depth = indent(lines[0]);
    let is_overindented = lines[0].ends_with('(') && indent(lines.get(1)?) == depth + 2 * STEP;
    is_overindented
        .then(|| 1 + lines[1..].iter().take_while(|line| indent(line) >= depth + STEP).count())
}

/// The statement, argument or header that `lines` start with, on one line, and how many lines it
/// had. One that is too wide is joined only as far as that leaves no `<..>` broken.
fn join(lines: &[&str], width: usize) -> Option<(String, usize)> {
    let depth = indent(lines[0]);
    let width = if lines[0].starts_with("impl ") { usize::MAX } else { width };
    if closes(lines[0]) {
        return None;
    }
    let mut joined = lines[0][..depth].to_owned();
    // The lines that open the brackets which are still open, each with the commas in it so far.
    let mut open: Vec<(usize, usize)> = Vec::new();
    let mut without_broken_generics = None;
    for (number, line) in lines.iter().enumerate() {
        let text = line.trim_start();
        if text.starts_with(['#', '/']) || text.starts_with("__comment") {
            break;
        }
        if closes(line) {
            let (opener, commas) = open.pop()?;
            let is_one_tuple = commas == 1 && opens_tuple(lines[opener]);
            if joined.ends_with(',') && !is_one_tuple {
                joined.pop();
            }
        }
        let is_tight = number == 0
            || joined.ends_with(['(', '[', '<'])
            || joined.ends_with("::{")
            || (text.starts_with(['.', ')', ']', '>']) && !text.starts_with(".."))
            || (text.starts_with('}') && lines[0].trim_start().starts_with("use "));
        joined.extend([if is_tight { "" } else { " " }, text]);

        let starts_block = text.ends_with('{') && !opens_list(text);
        if text.ends_with(['(', '[', '<', '{']) && !starts_block {
            open.push((number, 0));
        } else if let Some((_, commas)) = open.last_mut() {
            *commas += usize::from(text.ends_with(','));
        }
        let next_is_inside = lines.get(number + 1).is_some_and(|next| {
            indent(next) > depth || next.trim_start() == "{" || next.starts_with("for ")
        });
        let is_whole =
            open.is_empty() && (starts_block || text.ends_with([';', ',']) || !next_is_inside);
        let in_generics = open.iter().any(|&(opener, _)| lines[opener].ends_with('<'));
        if text.starts_with('>') && !in_generics && (open.is_empty() || indent(line) == depth) {
            without_broken_generics = Some((joined.clone(), number + 1));
        }
        if (joined.len() > width && !in_generics)
            || (starts_block && (!is_whole || indent(line) != depth))
        {
            break;
        }
        if is_whole {
            return Some((joined, number + 1));
        }
    }
    without_broken_generics
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn closes(line: &str) -> bool {
    line.trim_start().starts_with([')', ']', '>', '}'])
}

fn opens_tuple(line: &str) -> bool {
    line.strip_suffix('(').is_some_and(|before| {
        !before.ends_with(|last: char| last.is_alphanumeric() || "_>!".contains(last))
    })
}

/// Whether the `{` that ends `text` starts a list of imports or of settings, and not a block.
fn opens_list(text: &str) -> bool {
    ["::{", "glue::Batch {", "glue::Queue {"].iter().any(|end| text.ends_with(end))
}

#[cfg(test)]
mod tests {
    use quote::ToTokens;

    /// Also checks that the layout has changed no token but a trailing comma.
    fn laid_out(source: &str) -> String {
        let pretty = |source: &str| prettyplease::unparse(&syn::parse_file(source).unwrap());
        let mut text = String::new();
        super::push(&mut text, &pretty(source));
        let tokens =
            |source: &str| syn::parse_file(&pretty(source)).unwrap().to_token_stream().to_string();
        assert_eq!(tokens(&text), tokens(source));
        text
    }

    #[test]
    fn what_fits_in_a_hundred_columns_has_one_line() {
        let name = "x".repeat(76);
        for statement in [
            format!("let a = {name}.b().c(1);"),
            format!("let pair = ({name}, 1);"),
            format!("let only_one = ({name},);"),
            "app.queue(glue::Queue { name: \"a\", ..DEFAULTS });".to_owned(),
        ] {
            let function =
                format!("fn f() {{\n    {statement}\n    if a {{\n        b\n    }}\n}}\n");
            assert_eq!(laid_out(&function), function);
        }
    }

    #[test]
    fn a_long_turbofish_is_not_broken() {
        let path = format!("{}::Message", "a".repeat(100));
        let text = laid_out(&format!("fn f() {{ app.saga::<{path}>(\"name\"); }}"));
        assert!(text.contains(&format!("app.saga::<{path}>(")), "{text}");
    }
}
