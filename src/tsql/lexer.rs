//! Splits T-SQL into tokens as SQL Server does, and refuses text that could be split two ways.

use unicode_normalization::UnicodeNormalization;

use super::flaw::{Flaw, MAX_BYTES, Place, Unreadable};
use super::keywords::{self, is_controlled};
use super::tokens::{Token, TokenKind, Tokens};

type Result<T> = std::result::Result<T, Unreadable>;

pub const MAX_NESTING: u16 = 256;
const CONTINUATIONS: [&str; 2] = ["\\\n", "\\\r\n"];
const SQLCMD_COMMANDS: &str =
    "connect ed error exit help list listvar on out perftrace quit r reset serverlist setvar xml";
/// Characters that some engines take as the end of a line, and others do not.
const AMBIGUOUS_LINE_ENDS: [char; 6] = ['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];

pub fn lex(text: &str) -> Result<Tokens> {
    if text.len() > MAX_BYTES {
        return Err(Unreadable::TooLong { bytes: text.len() });
    }
    let mut lexer = Lexer {
        text,
        at: 0,
        tokens: Vec::new(),
        open_groups: Vec::new(),
        placeholders: 0,
    };
    if let Some(at) = text.find('\0') {
        return Err(lexer.refuse(at, "A NUL character", Flaw::NulCharacter));
    }
    while let Some(first) = lexer.peek() {
        let start = lexer.at;
        if let Some(kind) = lexer.token(first)? {
            lexer.push(kind, start)?;
        }
    }
    Ok(Tokens::new(text, lexer.tokens))
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    tokens: Vec<Token>,
    /// The index of each `(` that is not closed yet.
    open_groups: Vec<usize>,
    placeholders: u32,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn skip_while(&mut self, wanted: impl Fn(char) -> bool) {
        self.at += self
            .rest()
            .find(|c| !wanted(c))
            .unwrap_or(self.rest().len());
    }

    /// Steps over the next character if it is one of these, which must be ASCII.
    fn skip_one(&mut self, wanted: &[char]) -> bool {
        let found = self.rest().starts_with(wanted);
        if found {
            self.at += 1;
        }
        found
    }

    fn refuse(&self, at: usize, found: &str, flaw: Flaw) -> Unreadable {
        Unreadable::At {
            found: found.to_owned(),
            place: Place::of(self.text, at),
            flaw,
        }
    }

    /// Reads one token, or skips one space or comment.
    fn token(&mut self, first: char) -> Result<Option<TokenKind>> {
        let start = self.at;
        let rest = self.rest();
        let kind = match first {
            _ if is_space(first) => {
                self.at += first.len_utf8();
                return Ok(None);
            }
            // Microsoft's lexer reads what follows as code, where others see a comment.
            '-' if rest.starts_with("--(*") => {
                let found = "The ODBC escape `--(*`";
                return Err(self.refuse(start, found, Flaw::OdbcCommentEscape));
            }
            '-' if rest.starts_with("--") => {
                self.line_comment()?;
                return Ok(None);
            }
            '/' if rest.starts_with("/*") => {
                self.block_comment()?;
                return Ok(None);
            }
            '\'' => self.quoted('\'', TokenKind::Text)?,
            'N' | 'n' if rest[1..].starts_with('\'') => {
                self.at += 1;
                self.quoted('\'', TokenKind::Text)?
            }
            '"' => self.quoted('"', TokenKind::Quoted)?,
            '[' => self.quoted(']', TokenKind::Quoted)?,
            '0'..='9' => self.number()?,
            '.' if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => self.number()?,
            // Microsoft's lexer reads up to the next `)` as one name, even past a quote or the
            // start of a comment.
            '$' if rest.starts_with("$(") => {
                let found = "The sqlcmd variable `$(…)`";
                return Err(self.refuse(start, found, Flaw::SqlcmdVariable));
            }
            _ if is_currency(first) => self.number()?,
            '@' => {
                self.skip_while(is_word_part);
                TokenKind::Variable
            }
            '?' => {
                self.at += 1;
                TokenKind::Placeholder
            }
            _ if first.is_alphabetic() || first == '_' || first == '#' => self.word()?,
            ':' if rest.starts_with("::") => {
                self.at += 2;
                TokenKind::Symbol
            }
            ':' if let Some(command) = self.sqlcmd_command() => {
                let found = format!("The sqlcmd command `:{command}`");
                return Err(self.refuse(start, &found, Flaw::SqlcmdCommand));
            }
            '!' if rest.starts_with("!!") => {
                return Err(self.refuse(start, "The sqlcmd command `!!`", Flaw::SqlcmdCommand));
            }
            '`' | '~' if self.is_at_markdown() => {
                return Err(self.refuse(start, "Markdown", Flaw::Markdown));
            }
            '`' => return Err(self.refuse(start, "A backtick", Flaw::Backtick)),
            _ if "(),;.+-*/%&|^~=<>!:{}".contains(first) => {
                self.at += 1;
                TokenKind::Symbol
            }
            _ => {
                let found = format!("The character U+{:04X}", u32::from(first));
                return Err(self.refuse(start, &found, Flaw::UnknownCharacter));
            }
        };
        Ok(Some(kind))
    }

    /// The word after this colon, if the two start a line as a command of sqlcmd does.
    fn sqlcmd_command(&self) -> Option<&'a str> {
        let before = self.text[..self.at].trim_end_matches([' ', '\t', '\u{feff}']);
        let starts_line = before.is_empty() || before.ends_with('\n');
        let word = self.rest()[1..].split(|c| !is_word_part(c)).next()?;
        let is_command = self.open_groups.is_empty() && keywords::listed(word, SQLCMD_COMMANDS);
        (starts_line && is_command).then_some(word)
    }

    /// Whether a code fence starts here, or a code span around the whole text. Later in the text,
    /// `~~~1` is a T-SQL expression.
    fn is_at_markdown(&self) -> bool {
        let rest = self.rest();
        let opens_text =
            self.tokens.is_empty() && (rest.starts_with('`') || rest.starts_with("~~~"));
        opens_text || rest.starts_with("```")
    }

    fn push(&mut self, kind: TokenKind, start: usize) -> Result<()> {
        let text = &self.text[start..self.at];
        let index = self.tokens.len();
        if text == ")" {
            let Some(opening) = self.open_groups.pop() else {
                return Err(self.refuse(start, "A `)` with no `(`", Flaw::UnopenedParenthesis));
            };
            self.tokens[opening].number = (index - opening) as u32;
        }
        let mut number = 0;
        if kind == TokenKind::Placeholder {
            self.placeholders += 1;
            number = self.placeholders;
        }
        self.tokens.push(Token {
            kind,
            start: start as u32,
            end: self.at as u32,
            depth: self.open_groups.len() as u16,
            number,
            is_starter: false,
        });
        if text == "(" {
            self.open_groups.push(index);
            if self.open_groups.len() > MAX_NESTING.into() {
                let found = format!("Nesting deeper than {MAX_NESTING} parentheses");
                return Err(self.refuse(start, &found, Flaw::NestedTooDeeply));
            }
        }
        Ok(())
    }

    fn line_comment(&mut self) -> Result<()> {
        let start = self.at;
        self.skip_while(|c| c != '\n');
        let comment = self.text[start..self.at].trim_end();
        if let Some(offset) = comment.find(AMBIGUOUS_LINE_ENDS) {
            let found = "A `--` comment that may or may not end";
            return Err(self.refuse(start + offset, found, Flaw::AmbiguousCommentEnd));
        }
        Ok(())
    }

    fn block_comment(&mut self) -> Result<()> {
        let start = self.at;
        let mut open = 0;
        loop {
            match self.text.as_bytes().get(self.at..self.at + 2) {
                Some(b"/*") => {
                    open += 1;
                    self.at += 2;
                }
                Some(b"*/") => {
                    open -= 1;
                    self.at += 2;
                }
                Some(_) => self.at += 1,
                None => {
                    return Err(self.refuse(start, "An unclosed comment", Flaw::UnclosedComment));
                }
            }
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// Reads a string or a quoted name. Inside it, a doubled `closer` stands for one.
    fn quoted(&mut self, closer: char, kind: TokenKind) -> Result<TokenKind> {
        let start = self.at;
        self.at += 1;
        loop {
            let Some(offset) = self.rest().find(closer) else {
                let flaw = Flaw::UnclosedQuote { closer };
                return Err(self.refuse(start, "An unclosed quote", flaw));
            };
            self.at += offset + 1;
            let is_doubled = self.skip_one(&[closer]);
            if !is_doubled {
                return Ok(kind);
            }
        }
    }

    /// Reads a decimal, money or binary value.
    fn number(&mut self) -> Result<TokenKind> {
        let start = self.at;
        if self.rest().starts_with("0x") || self.rest().starts_with("0X") {
            self.at += 2;
            self.binary_digits()?;
        } else {
            self.decimal_digits()?;
        }
        if let Some(keyword) = self.keyword_touching_number(start) {
            let found = format!("A number that runs into `{keyword}`");
            return Err(self.refuse(start, &found, Flaw::NumberTouchesKeyword));
        }
        Ok(TokenKind::Number)
    }

    /// Reads a currency sign, digits, a fraction and an exponent, each of which may be missing.
    fn decimal_digits(&mut self) -> Result<()> {
        let start = self.at;
        if let Some(sign) = self.peek().filter(|&c| is_currency(c)) {
            self.at += sign.len_utf8();
        }
        let digits_start = self.at;
        self.skip_while(|c| c.is_ascii_digit());
        if self.skip_one(&['.']) {
            self.skip_while(|c| c.is_ascii_digit());
        }

        // After a lone currency sign or an `e`, the first `-` of a comment could be a minus sign.
        let mut runs_into_comment = false;
        if self.at == digits_start {
            runs_into_comment = self.rest().trim_start_matches(is_space).starts_with("--");
        } else if self.skip_one(&['e', 'E']) {
            runs_into_comment = self.rest().starts_with("--");
            self.skip_one(&['+', '-']);
            self.skip_while(|c| c.is_ascii_digit());
        }
        if runs_into_comment {
            let found = "A number that runs into `--`";
            return Err(self.refuse(start, found, Flaw::NumberTouchesComment));
        }
        Ok(())
    }

    /// A number may touch the next word, and engines differ on where `1EXEC` or `0xDELETE` splits.
    /// Returns the keyword that some split inside the number just read would make.
    fn keyword_touching_number(&self, number_start: usize) -> Option<&'a str> {
        if !self.rest().starts_with(is_word_part) {
            return None;
        }
        let touching_bytes: usize = self
            .rest()
            .chars()
            .take(keywords::LONGEST)
            .take_while(|&c| is_word_part(c))
            .map(char::len_utf8)
            .sum();
        let word_end = self.at + touching_bytes;
        let first_split = number_start.max(self.at.saturating_sub(keywords::LONGEST));
        (first_split..self.at)
            .filter_map(|split| self.text.get(split..word_end))
            .find(|word| is_controlled(word))
    }

    /// Reads the digits after `0x`. A backslash at the end of a line continues them on the next.
    fn binary_digits(&mut self) -> Result<()> {
        self.skip_while(|c| c.is_ascii_hexdigit());
        while let Some(continuation) = CONTINUATIONS.iter().find(|it| self.rest().starts_with(*it))
        {
            self.at += continuation.len();
            let line_start = self.at;
            self.skip_while(|c| c.is_ascii_hexdigit());
            // `DELETE` starts with two hexadecimal digits, and `DBCC` is four of them.
            let digits = &self.text[line_start..self.at];
            if self.rest().starts_with(is_word_part) || is_controlled(digits) {
                let found = "A binary value that is continued into a word";
                return Err(self.refuse(line_start, found, Flaw::BinaryContinuesIntoWord));
            }
        }
        Ok(())
    }

    fn word(&mut self) -> Result<TokenKind> {
        let start = self.at;
        self.skip_while(is_word_part);
        let word = &self.text[start..self.at];
        let disguised = !word.is_ascii()
            && (is_controlled(&word.nfkc().collect::<String>())
                || word.split(is_mark).any(is_controlled));
        if disguised {
            let found = "A word that could be read as a keyword";
            return Err(self.refuse(start, found, Flaw::DisguisedKeyword));
        }
        Ok(TokenKind::Word(keywords::classify(word)))
    }
}

pub fn is_space(c: char) -> bool {
    c.is_whitespace() || c.is_control() || matches!(c, '\u{180e}' | '\u{200b}' | '\u{feff}')
}

fn is_mark(c: char) -> bool {
    unicode_normalization::char::is_combining_mark(c)
}

fn is_word_part(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '@' | '#' | '$') || (!c.is_ascii() && is_mark(c))
}

fn is_currency(c: char) -> bool {
    matches!(c, '$' | '¢'..='¥' | '\u{9f2}' | '\u{9f3}' | '฿' | '៛')
        || matches!(c, '\u{20a0}'..='\u{20b1}' | '\u{fdfc}' | '﹩')
        || matches!(c, '＄' | '￠' | '￡' | '￥' | '￦')
}
