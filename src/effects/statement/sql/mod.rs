//! Parses the text of a statement, as far as it is known.

mod clauses;
mod functions;
mod tables;

use sqlparser::ast;
use sqlparser::dialect::{MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Statement;
use super::text::HOLE;
use crate::config::Dialect;

/// sqlparser's trees are dropped by recursion, and each token can add a level.
const TOKEN_LIMIT: usize = 50_000;
/// sqlparser tries some parentheses in several ways, so its time can double with each level.
const NESTING_LIMIT: usize = 16;
/// How many tokens are dropped ahead of an unknown piece, in search of a start that parses.
const DANGLING_LIMIT: usize = 8;

pub(super) fn read(sql: &str, dialect: Dialect) -> Statement {
    let grammar: &dyn sqlparser::dialect::Dialect = match dialect {
        Dialect::MySql => &MySqlDialect {},
        Dialect::Sqlite => &SQLiteDialect {},
        Dialect::Postgres | Dialect::MongoDb => &PostgreSqlDialect {},
    };
    let unreadable = |why: &str| Statement {
        unknown: Some(why.to_owned()),
        is_loose: true,
        ..Statement::default()
    };
    let Ok(mut tokens) = Tokenizer::new(grammar, sql).tokenize() else {
        return unreadable("this statement does not parse");
    };
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    if tokens.len() > TOKEN_LIMIT || nesting(&tokens) > NESTING_LIMIT {
        return unreadable("this statement is too large");
    }
    let (tokens, has_shared_lock) = rewrite_locks(number_parameters(tokens));
    let parse = |tokens: &[Token]| {
        Parser::new(grammar).with_tokens(tokens.to_vec()).parse_statements().ok()
    };
    let read = |parsed: Vec<ast::Statement>| tables::read(&parsed, dialect, has_shared_lock);

    if !sql.contains(HOLE) {
        return parse(&tokens).map_or_else(|| unreadable("this statement does not parse"), read);
    }
    let why = "a part of this statement is only known at run time";
    let is_value = |position: usize| {
        position > 0
            && !matches!(
                tokens[position - 1],
                Token::Word(_) | Token::RParen | Token::Placeholder(_) | Token::Number(..)
            )
    };
    if let Some(parsed) = parse(&tokens) {
        let is_loose =
            (0..tokens.len()).any(|position| is_hole(&tokens[position]) && !is_value(position));
        return Statement { unknown: Some(why.into()), is_loose, ..read(parsed) };
    }
    let fixed: Vec<_> = tokens.iter().filter(|token| !is_hole(token)).cloned().collect();
    let start = tokens.iter().position(is_hole).unwrap_or(0);
    let mut starts = (start.saturating_sub(DANGLING_LIMIT)..=start).rev().map(|end| &tokens[..end]);
    // Without its name, the word after `from` would be taken for a table.
    let names_table = |position: usize| {
        matches!(
            keyword(&tokens[position - 1]),
            Keyword::FROM | Keyword::JOIN | Keyword::INTO | Keyword::UPDATE
        )
    };
    let can_drop =
        !(1..tokens.len()).any(|position| is_hole(&tokens[position]) && names_table(position));
    let parsed = can_drop.then(|| parse(&fixed)).flatten().or_else(|| starts.find_map(parse));
    Statement { unknown: Some(why.into()), is_loose: true, ..parsed.map(read).unwrap_or_default() }
}

fn is_hole(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.value.contains(HOLE))
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn nesting(tokens: &[Token]) -> usize {
    let depths = tokens.iter().scan(0_usize, |depth, token| {
        *depth = (*depth + usize::from(*token == Token::LParen))
            .saturating_sub(usize::from(*token == Token::RParen));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// Gives each `?` its number. After an unknown piece, which may hold more of them, that is 0.
fn number_parameters(mut tokens: Vec<Token>) -> Vec<Token> {
    let mut count = Some(0);
    for token in &mut tokens {
        if is_hole(token) {
            count = None;
        } else if matches!(token, Token::Placeholder(text) if text == "?") {
            count = count.map(|count| count + 1);
            *token = Token::Placeholder(format!("?{}", count.unwrap_or(0)));
        }
    }
    tokens
}

/// sqlparser knows only `FOR UPDATE` and `FOR SHARE`, of one table each. Every lock that keeps
/// writers out becomes the first, and `FOR KEY SHARE`, which does not, becomes the second.
/// Also returns whether one of the former is shared.
fn rewrite_locks(tokens: Vec<Token>) -> (Vec<Token>, bool) {
    use Keyword::{FOR, IN, KEY, LOCK, MODE, NO, OF, SHARE, UPDATE};

    let keywords: Vec<_> = tokens.iter().map(keyword).collect();
    let mut rewritten = Vec::new();
    let mut position = 0;
    let mut has_shared_lock = false;
    while position < tokens.len() {
        let (length, strength) = match keywords[position..] {
            [FOR, NO, KEY, UPDATE, ..] => (4, "UPDATE"),
            [FOR, UPDATE, ..] => (2, "UPDATE"),
            [FOR, KEY, SHARE, ..] => (3, "SHARE"),
            [FOR, SHARE, ..] | [LOCK, IN, SHARE, MODE, ..] => {
                has_shared_lock = true;
                (if keywords[position] == FOR { 2 } else { 4 }, "UPDATE")
            }
            _ => {
                rewritten.push(tokens[position].clone());
                position += 1;
                continue;
            }
        };
        rewritten.extend(["FOR", strength].map(Token::make_keyword));
        position += length;
        if keywords.get(position) == Some(&OF) {
            rewritten.push(tokens[position].clone());
            position += 1;
            while let [table, Token::Comma, ..] = &tokens[position..] {
                rewritten.push(table.clone());
                rewritten.extend(["FOR", strength, "OF"].map(Token::make_keyword));
                position += 2;
            }
        }
    }
    (rewritten, has_shared_lock)
}
