use super::*;

fn instruction(text: &str) -> Instruction<'_> {
    match parse_body(text, 1).pop() {
        Some(Statement::Instruction(instruction)) => instruction,
        other => panic!("{other:?} is not an instruction"),
    }
}

#[test]
fn reads_guards_vectors_and_addresses() {
    let read = instruction("\n.loc 1 2 3\n@!%p1 ld.shared::cta.v2.u32 {%r1, _}, [tile+-8]; // x");
    assert_eq!(
        (read.line, read.guard, read.opcode),
        (3, Some(("%p1", true)), "ld.shared::cta.v2.u32")
    );
    let pair = Operand::List(vec![Operand::Name("%r1"), Operand::Name("_")]);
    assert_eq!(read.operands.unwrap(), [pair, Operand::Address(Some("tile"), -8i64 as u64)]);
}

#[test]
fn reads_every_kind_of_literal() {
    let numbers = [
        Number::Integer(255),
        Number::Integer(8),
        Number::Integer(5),
        Number::Integer(u64::MAX),
        Number::Single(1f32.to_bits()),
        Number::Double(2.0),
        Number::Double(-0.0015),
    ];
    let read = instruction("x 0xffU, 010, 0b101, -1, 0f3F800000, 0d4000000000000000, -1.5e-3;");
    assert_eq!(read.operands.unwrap(), numbers.map(Operand::Number));
}

#[test]
fn an_unreadable_statement_keeps_its_name_and_spares_the_next() {
    let body = parse_body("tex.2d.v4.f32.f32 {a,b,c,d}, [t, {x,y}];\nret;", 7);
    let unread = Instruction { line: 7, guard: None, opcode: "tex.2d.v4.f32.f32", operands: None };
    let next = Instruction { line: 8, guard: None, opcode: "ret", operands: Some(Vec::new()) };
    assert_eq!(body, [unread, next].map(Statement::Instruction));
}

#[test]
fn reads_initial_values_that_hold_addresses() {
    let module =
        Module::parse(".global .align 2 .u8 packed[4] = {7, 0xFF00(generic(x)+4)};").unwrap();
    let packed = &module.variables[0].declaration;
    assert_eq!((packed.size, packed.align, &packed.initial_bytes[..]), (4, 2, &[7, 0][..]));
    let address = &packed.initial_addresses[0];
    assert_eq!((address.offset, &*address.symbol, address.addend, address.shift), (1, "x", 4, 8));
}

#[test]
fn a_cut_module_names_the_line() {
    let error = Module::parse(".version 9.0\n.entry k()\n{\nret;").unwrap_err();
    assert_eq!(error.to_string(), "PTX line 4: expected a closing brace");
}

mod properties {
    use super::*;
    use crate::exec::Program;
    use proptest::prelude::*;

    const WORDS: &str = ".entry .func .extern .visible .reg .param .local .shared .global .const \
        .align .b8 .u32 .f64 .v4 .pred .section .loc .maxntid .branchtargets k f x %r1 %r %tid.x _ \
        generic 0 1 8 0xFF00 0f3F800000 1e+9 18446744073709551615 { } ( ) [ ] < > , ; : :: @ ! | \
        + - = \" /* */ // \n é";
    const OPCODES: &str = "mov ld st atom red cvt cvta add addc sub mul mad madc div min setp set \
        selp slct bra brx call ret bar mbarrier shfl vote match redux elect cp alloca lop3 prmt \
        bfi bfe shf shl fma testp dp4a";
    const MODIFIERS: &str = "u8 s16 b32 s32 u64 f16 f16x2 bf16 f32 f64 e4m3x2 tf32 pred v2 v4 param \
        shared local global rn rzi sat cc lo hi wide eq and sync idx all add cas async pack init";
    const OPERANDS: &str = "%r1 %r2 %tid.x _ 0 4 -1 0f3F800000 !%r1 %r1|%r2 {%r1,%r2} {} (a) () \
        [%r1+4] [a] [a+12] [p] [s] [d+8] s+4 L f a p";

    fn word(words: &'static str) -> impl Strategy<Value = &'static str> {
        prop::sample::select(words.split(' ').collect::<Vec<_>>())
    }

    fn statement() -> impl Strategy<Value = String> {
        let (modifiers, operands) = (word(MODIFIERS), word(OPERANDS));
        (
            word(OPCODES),
            prop::collection::vec(modifiers, 0..4),
            prop::collection::vec(operands, 0..5),
        )
            .prop_map(|(opcode, modifiers, operands)| {
                let opcode = [&[opcode][..], &modifiers].concat().join(".");
                format!("{opcode} {};\n", operands.join(", "))
            })
    }

    /// Links the text and lowers its kernel `k`; returns whether there is one.
    fn load(text: &str) -> bool {
        let program = Program::link(None, Some(text), &mut |_| Some(0x1000));
        program.is_ok_and(|program| program.kernel("k").is_some())
    }

    proptest! {
        #[test]
        fn any_tokens_are_read_or_refused(words in prop::collection::vec(word(WORDS), 0..60)) {
            let text = words.join(" ");
            let lines = text.matches('\n').count() as u32 + 1;
            if let Err(error) = Module::parse(&text) {
                prop_assert!((1..=lines).contains(&error.line));
            }
            load(&text);
            load(&format!(".entry k() {{ {text} }}"));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "\\PC{0,80}") {
            load(&text);
            prop_assert!(parse_body(&text, 1).len() <= text.len());
        }

        #[test]
        fn any_instructions_are_lowered(body in prop::collection::vec(statement(), 0..200)) {
            let text = format!(
                ".func f() {{ ret; }} .shared .b32 s; .entry k(.param .u64 p) {{ .reg .b64 %r<3>; \
                 .param .b8 a[16]; .local .b8 d[16]; L: {} }}",
                body.concat()
            );
            prop_assert!(load(&text));
        }

        #[test]
        fn lines_and_numbers_survive(value: i64, blank in 0u32..50) {
            let text = format!("/*{}*/ mov.b64 %r1, {value};", "\r\n".repeat(blank as usize));
            let read = instruction(&text);
            prop_assert_eq!(read.line, blank + 1);
            prop_assert_eq!(&read.operands.unwrap()[1], &Operand::Number(Number::Integer(value as u64)));
        }
    }
}
