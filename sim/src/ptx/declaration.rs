//! Declarations of registers, parameters and variables.

use super::lexer::{Lexer, Number, Token};
use super::{Result, Space, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub space: Space,
    pub name: String,
    /// In bytes; 0 for an array without a bound.
    pub size: u64,
    pub align: u64,
    /// `%r<5>` declares `%r0` to `%r4`.
    pub numbered: bool,
    pub initial_bytes: Vec<u8>,
    pub initial_addresses: Vec<InitialAddress>,
}

/// `size` initial bytes at `offset` are `(symbol + addend) >> shift`.
#[derive(Clone, Debug, PartialEq)]
pub struct InitialAddress {
    pub offset: usize,
    pub size: usize,
    pub symbol: String,
    pub addend: u64,
    pub shift: u32,
}

/// What stands between the state space and the name.
pub struct Qualifiers {
    space: Space,
    element: Type,
    length: u64,
    align: Option<u64>,
}

impl Qualifiers {
    /// Starts at the state space. Opaque types, such as `.texref`, count as 64-bit handles.
    pub fn parse(lexer: &mut Lexer) -> Result<Qualifiers> {
        let Token::Directive(space) = lexer.token else { return lexer.error("a state space") };
        let Some(space) = Space::from_name(space) else { return lexer.error("a state space") };
        lexer.advance();
        let mut found = Qualifiers { space, element: Type::U64, length: 1, align: None };
        let mut describes_pointee = false;
        while let Token::Directive(word) = lexer.token {
            lexer.advance();
            match word {
                "align" => match lexer.integer()? {
                    _ if describes_pointee => {}
                    align if align.is_power_of_two() && align <= 1 << 20 => {
                        found.align = Some(align)
                    }
                    _ => return lexer.error("an alignment that is a power of two"),
                },
                "attribute" => while !matches!(lexer.advance(), Token::Mark(b')') | Token::End) {},
                "ptr" => describes_pointee = true,
                "v2" | "b128" => found.length = 2,
                "v4" => found.length = 4,
                _ => found.element = Type::from_name(word).unwrap_or(found.element),
            }
        }
        Ok(found)
    }

    /// One name, with its bounds and initial value.
    pub fn declare(&self, lexer: &mut Lexer) -> Result<Declaration> {
        let size = u64::from(self.element.size()) * self.length;
        let mut declaration = Declaration {
            space: self.space,
            name: lexer.name()?.to_owned(),
            size,
            align: self.align.unwrap_or(size),
            numbered: lexer.eat(b'<'),
            initial_bytes: Vec::new(),
            initial_addresses: Vec::new(),
        };
        if declaration.numbered {
            lexer.integer()?;
            lexer.expect(b'>', "`>`")?;
        }
        while lexer.eat(b'[') {
            let bound = lexer.list(b']', Lexer::integer)?.first().copied().unwrap_or(0);
            match declaration.size.checked_mul(bound).filter(|&size| size < 1 << 48) {
                Some(size) => declaration.size = size,
                None => return lexer.error("a smaller array"),
            }
        }
        if lexer.eat(b'=') {
            declaration.parse_initial_value(lexer, self.element)?;
        }
        Ok(declaration)
    }
}

impl Declaration {
    /// A whole statement, from the state space to the semicolon.
    pub(super) fn parse_statement(lexer: &mut Lexer) -> Result<Vec<Declaration>> {
        let qualifiers = Qualifiers::parse(lexer)?;
        lexer.list(b';', |lexer| qualifiers.declare(lexer))
    }

    fn parse_initial_value(&mut self, lexer: &mut Lexer, element: Type) -> Result<()> {
        let mut depth = 0usize;
        loop {
            while lexer.eat(b'{') {
                depth += 1;
            }
            if lexer.token != Token::Mark(b'}') {
                self.parse_element(lexer, element)?;
            }
            while depth > 0 && lexer.eat(b'}') {
                depth -= 1;
            }
            if depth == 0 {
                self.size = self.size.max(self.initial_bytes.len() as u64);
                return Ok(());
            }
            lexer.expect(b',', "a comma")?;
        }
    }

    fn parse_element(&mut self, lexer: &mut Lexer, element: Type) -> Result<()> {
        let size = element.size() as usize;
        let mut bits = 0;
        if lexer.at_name() {
            self.parse_address(lexer, size, 0)?;
        } else {
            match lexer.number()? {
                // `0xFF00(symbol)` is one byte of an address in a packed structure.
                Number::Integer(mask) if mask != 0 && lexer.eat(b'(') => {
                    self.parse_address(lexer, size, mask.trailing_zeros())?;
                    lexer.expect(b')', "`)`")?;
                }
                number => bits = number.bits(element),
            }
        }
        self.initial_bytes.extend(&bits.to_le_bytes()[..size]);
        Ok(())
    }

    fn parse_address(&mut self, lexer: &mut Lexer, size: usize, shift: u32) -> Result<()> {
        let mut symbol = lexer.name()?;
        if symbol == "generic" && lexer.eat(b'(') {
            symbol = lexer.name()?;
            lexer.expect(b')', "`)`")?;
        }
        let (offset, addend) = (self.initial_bytes.len(), lexer.displacement()?);
        let symbol = symbol.to_owned();
        self.initial_addresses.push(InitialAddress { offset, size, symbol, addend, shift });
        Ok(())
    }
}
