//! One statement as it was typed.

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Statement, Visit, Visitor};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use crate::Names;

const MAX_BYTES: usize = 1 << 20;
/// Not counting literals and commas, of which a list may have many.
const MAX_TERMS: usize = 20_000;
/// Planning recurses as deeply, and `a + b + c` is three deep.
const MAX_DEPTH: usize = 256;

pub struct Text {
    tokens: Vec<TokenWithSpan>,
}

impl Text {
    pub fn new(sql: &str) -> Result<Self, String> {
        if sql.len() > MAX_BYTES {
            return Err("the SQL is longer than 1 MiB".into());
        }
        let tokens = Tokenizer::new(&GenericDialect, sql.trim_start_matches('\u{feff}'))
            .tokenize_with_location();
        let mut tokens = tokens.map_err(|error| error.to_string())?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        let is_term = |token: &&TokenWithSpan| {
            !matches!(token.token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        };
        if tokens.iter().filter(is_term).count() > MAX_TERMS {
            return Err(format!("the SQL has more than {MAX_TERMS} names and operators"));
        }
        Ok(Self { tokens: without_pitfalls(tokens) })
    }

    pub fn as_typed(&self) -> Result<Statement, String> {
        parse(self.tokens.clone())
    }

    /// With its names in lower case, as DataFusion sees the columns.
    pub fn respelled(&self) -> Result<Statement, String> {
        let mut tokens = self.tokens.clone();
        for token in &mut tokens {
            if let Token::Word(word) = &mut token.token {
                word.value = word.value.to_lowercase();
            }
        }
        parse(tokens)
    }

    /// As its alias has it, or else its table. `None` for a name that DataFusion has made up.
    pub fn output_name<'a>(&'a self, names: &'a Names, lower: &str) -> Option<&'a str> {
        let is_it = |word: &&Word| word.value.to_lowercase() == lower;
        let alias = self.aliases().filter(is_it).last().map(|word| &*word.value);
        let any = || self.tokens.iter().filter_map(as_word).find(is_it).map(|word| &*word.value);
        alias.or(names.column(lower)).or_else(any)
    }

    pub(crate) fn aliases(&self) -> impl Iterator<Item = &Word> {
        let is_as = |token| as_word(token).is_some_and(|word| word.keyword == Keyword::AS);
        let is_type = |at: usize| {
            let next = self.tokens.get(at + 1).map(|next| &next.token);
            matches!(next, Some(Token::LParen | Token::RParen | Token::LBracket))
        };
        (1..self.tokens.len())
            .filter(move |at| is_as(&self.tokens[at - 1]) && !is_type(*at))
            .filter_map(|at| as_word(&self.tokens[at]))
    }
}

/// The parser takes `user` for a function, and DataFusion has `list[1]['name']` but not `list[1].name`.
fn without_pitfalls(typed: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut tokens: Vec<TokenWithSpan> = Vec::new();
    for token in typed {
        let with = |new| TokenWithSpan::new(new, token.span);
        match (&*tokens, as_word(&token)) {
            ([.., outer, dot], Some(member))
                if dot.token == Token::Period
                    && matches!(outer.token, Token::RBracket | Token::RParen) =>
            {
                tokens.pop();
                tokens.extend(
                    [
                        Token::LBracket,
                        Token::SingleQuotedString(member.value.clone()),
                        Token::RBracket,
                    ]
                    .map(with),
                );
            }
            (_, Some(word)) if word.keyword == Keyword::USER => {
                tokens.push(with(Token::make_word(&word.value, Some('"'))))
            }
            _ => tokens.push(token),
        }
    }
    tokens
}

fn as_word(token: &TokenWithSpan) -> Option<&Word> {
    if let Token::Word(word) = &token.token { Some(word) } else { None }
}

fn parse(tokens: Vec<TokenWithSpan>) -> Result<Statement, String> {
    let parsed = Parser::new(&GenericDialect).with_tokens_with_locations(tokens).parse_statements();
    let mut statements = parsed.map_err(|error| match error {
        ParserError::RecursionLimitExceeded => "the SQL is nested too deeply".into(),
        ParserError::ParserError(why) | ParserError::TokenizerError(why) => why,
    })?;
    match (statements.pop(), statements.is_empty()) {
        (Some(statement), true) if statement.visit(&mut Depth(0)).is_continue() => Ok(statement),
        (Some(_), true) => Err(format!("an expression is more than {MAX_DEPTH} operators deep")),
        (Some(_), false) => Err("give one statement at a time".into()),
        (None, _) => Err("the SQL is empty".into()),
    }
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
