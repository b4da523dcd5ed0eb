//! Keeps syn's recursion within the workers' stacks.
//!
//! Delimiters are not the only thing that nests: `<`, `&`, `->` and most operators do too. But each
//! level of any of them takes a token, and no nesting crosses the end of a statement or of a list's
//! element. So the tokens since the last such end, summed over the open groups, bound the depth.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};

use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::INPUT_TOO_LARGE;
use crate::ident::is_keyword;

const LIMIT: usize = 2048;

pub(super) fn too_deep(span: &crate::source::Span) -> Diagnostic {
    INPUT_TOO_LARGE
        .at(span, "this is nested too deeply")
        .note(format!("the limit is {LIMIT} tokens in one type or expression"))
}

/// `outer` is the count of the groups around `tokens`. The error is the token past the limit.
pub(super) fn check(tokens: TokenStream, outer: usize) -> Result<(), Span> {
    let mut run = 0;
    let mut angles = 0_usize;
    let mut saw_bar = false;
    let mut previous = Previous::Other;
    for token in tokens {
        let starts_item = previous == Previous::Braces
            && match &token {
                TokenTree::Ident(word) => word != "else" && word != "as" && word != "in",
                TokenTree::Punct(punct) => punct.as_char() == '#',
                _ => false,
            };
        let punct = if let TokenTree::Punct(punct) = &token { punct.as_char() } else { ' ' };
        // Inside generic arguments or a closure's parameters, a comma ends nothing.
        if starts_item || punct == ';' || (punct == ',' && angles == 0 && !saw_bar) {
            (run, angles, saw_bar) = (0, 0, false);
        }
        // Attributes are a list, and do not nest.
        run += usize::from(punct != '#' && previous != Previous::Pound);
        if outer + run > LIMIT {
            return Err(token.span());
        }
        previous = match (token, punct, previous) {
            (TokenTree::Group(group), ..) => {
                // To syn, a macro's input is a flat stream.
                if !matches!(previous, Previous::Bang | Previous::Defining) {
                    check(group.stream(), outer + run + 1)?;
                }
                if group.delimiter() == Delimiter::Brace {
                    Previous::Braces
                } else {
                    Previous::Other
                }
            }
            (TokenTree::Ident(_), _, Previous::Bang) => Previous::Defining,
            (TokenTree::Ident(word), ..)
                if !is_keyword(&word.to_string()) && previous != Previous::Quote =>
            {
                Previous::Name
            }
            (_, '!', Previous::Name) => Previous::Bang,
            (_, '#', _) => Previous::Pound,
            (_, '-' | '=', _) => Previous::Arrow,
            (_, '\'', _) => Previous::Quote,
            _ => {
                angles += usize::from(punct == '<');
                angles =
                    angles.saturating_sub(usize::from(punct == '>' && previous != Previous::Arrow));
                saw_bar |= punct == '|';
                Previous::Other
            }
        };
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Previous {
    Name,
    /// The `!` of a macro.
    Bang,
    /// The name after `macro_rules!`.
    Defining,
    Pound,
    /// The first half of `->` or `=>`.
    Arrow,
    Quote,
    Braces,
    Other,
}
