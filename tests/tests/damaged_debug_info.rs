//! Whatever a damaged file holds, reading it gives an error or an answer, never a panic.

mod properties {
    use std::fs;
    use std::sync::LazyLock;

    use cudbg_dwarf::{Fatbin, Image, Kind, Machine, Type};
    use cudbg_tests::Program;
    use proptest::prelude::*;
    use proptest::sample::Index;

    fn built(line: &str) -> Vec<u8> {
        fs::read(Program::build(line)).unwrap()
    }

    static FATBINS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
        ["none", "speed", "size"]
            .map(|mode| built(&format!("samples/scale.cu -fatbin -G --compress-mode={mode}")))
    });
    static CUBINS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        ["-G -arch=sm_120", "-lineinfo -arch=sm_75"]
            .map(|flags| built(&format!("samples/inlinedFault.cu -cubin {flags}")))
    });
    static HOST: LazyLock<Vec<u8>> =
        LazyLock::new(|| built("gcc tests/fixtures/values/optimised.c -g -O2"));

    type Damage = Vec<(Index, Index, u8)>;

    /// For each byte to change: a section, a place in it, and the new value.
    fn damage() -> impl Strategy<Value = Damage> {
        let byte = prop_oneof![Just(0), Just(0xff), Just(0x80), any::<u8>()];
        prop::collection::vec((any::<Index>(), any::<Index>(), byte), 1..12)
    }

    /// Every section is as likely to be hit as the file as a whole, however small it is.
    fn damaged(original: &[u8], damage: &Damage) -> Vec<u8> {
        let image = Image::from_bytes(original.to_vec()).unwrap();
        let parts = image.sections().iter().map(|section| image.section_data(section));
        let parts: Vec<_> = parts.chain([image.bytes()]).filter(|part| !part.is_empty()).collect();
        let mut bytes = original.to_vec();
        for (part, place, byte) in damage {
            let part = part.get(&parts);
            bytes[part.as_ptr().addr() - image.bytes().as_ptr().addr() + place.index(part.len())] =
                *byte;
        }
        bytes
    }

    struct Blank;

    impl Machine for Blank {
        fn register(&mut self, _: u16) -> Option<u64> {
            Some(0)
        }
        fn read(&mut self, _: u64, _: u8) -> Result<u64, String> {
            Ok(0)
        }
        fn cfa(&mut self) -> Result<u64, String> {
            Ok(0)
        }
        fn bias(&mut self) -> u64 {
            0
        }
        fn thread_local(&mut self, offset: u64) -> Result<u64, String> {
            Ok(offset)
        }
    }

    fn unfold(ty: &Type) {
        ty.size();
        if let Kind::Pointer { target, .. } = ty.plain().kind() {
            target.size();
        }
    }

    fn ask_about(image: &Image, pc: u64) {
        if let Some(line) = image.line_at(pc) {
            assert!(line.range.contains(&pc), "{line:?} at {pc:#x}");
        }
        let frames = image.frames_at(pc);
        assert!(frames.last().is_some_and(|frame| !frame.inlined));
        for scope in frames.iter().filter_map(|frame| frame.scope) {
            for variable in image.parameters(scope, pc).into_iter().chain(image.locals(scope, pc)) {
                let _ = variable.locate(&mut Blank);
                unfold(&variable.type_in(&mut Blank));
            }
        }
        if image.is_device() {
            image.device_frame_rule(pc);
            image.caller_stack_pointer(pc, 0, [Some((image, pc))]);
        } else {
            let _ = image.unwind(pc, &cudbg_dwarf::HostRegisters([Some(0); 17]), &mut |_| Some(0));
        }
    }

    fn ask_everything(image: &Image) {
        for symbol in image.symbols().filter(|symbol| symbol.is_code()) {
            for eighth in 0..8 {
                ask_about(image, symbol.address.wrapping_add(symbol.size / 8 * eighth));
            }
            assert!(image.after_prologue(symbol.address) >= symbol.address);
            let _ = (image.register_map(symbol.name), image.kernel_info(symbol.name));
            let _ = image.depot_offset(symbol.address);
        }
        for file in image.source_files().iter().take(2) {
            for line in image.rows_of_line(&file.name, 10).unwrap_or_default() {
                assert!(line.position.line >= 10);
            }
            let _ = image.resolve_line(&file.name, 10);
        }
        let _ = (image.ptx_units(), image.resolve_function("scale"), image.function_names());
        image.global("whole", None).inspect(|variable| unfold(&variable.ty));
    }

    proptest! {
        #[test]
        fn fatbins(which in 0..3usize, damage in damage(), length in any::<Index>()) {
            let mut bytes = FATBINS[which].clone();
            prop_assert!(Fatbin::parse(&bytes[..length.index(bytes.len())]).is_err());
            for (index, (_, place, byte)) in damage.iter().enumerate() {
                // Every other change falls in the headers.
                let span = if index % 2 == 0 { 160 } else { bytes.len() };
                bytes[place.index(span)] = *byte;
            }
            for entry in Fatbin::parse(&bytes).map_or(Vec::new(), |fatbin| fatbin.entries) {
                prop_assert!(entry.contents().map_or(0, |contents| contents.len()) <= 1 << 30);
            }
        }

        #[test]
        fn register_maps(damage in damage()) {
            let (mut bytes, whole) = (CUBINS[0].clone(), Image::from_bytes(CUBINS[0].clone()).unwrap());
            let map = whole.section_data(whole.section(".nv_debug_info_reg_sass").unwrap());
            let start = map.as_ptr().addr() - whole.bytes().as_ptr().addr();
            for (_, place, byte) in damage {
                bytes[start + place.index(map.len())] = byte;
            }
            let image = Image::from_cubin(&bytes).unwrap();
            let functions = || image.symbols().filter(|symbol| symbol.is_code());
            let entries: usize = functions().map(|it| image.register_map(it.name).len()).sum();
            // Four words and a terminator are the least that an entry takes.
            prop_assert!(entries <= map.len() / 17);
            for function in functions() {
                prop_assert!(image.after_prologue(function.address) >= function.address);
            }
        }

        /// This covers the call frames, both line tables and the attributes.
        #[test]
        fn cubins(which in 0..2usize, damage in damage()) {
            if let Ok(image) = Image::from_cubin(&damaged(&CUBINS[which], &damage)) {
                ask_everything(&image);
            }
        }

        #[test]
        fn host_files(damage in damage()) {
            if let Ok(image) = Image::from_bytes(damaged(&HOST, &damage)) {
                ask_everything(&image);
            }
        }
    }

    #[test]
    fn an_entry_that_claims_a_huge_size_is_refused() {
        let mut bytes = FATBINS[2].clone();
        bytes[Fatbin::HEADER_SIZE + 56..][..8].copy_from_slice(&(1u64 << 40).to_le_bytes());
        let error = Fatbin::parse(&bytes).unwrap().entries[0].contents().unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }
}
