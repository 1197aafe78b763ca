use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use cudbg_tests::{Program, sample};

use crate::tree::{Findings, H100, Tree};

fn examine(tree: &Tree, program: impl AsRef<Path>) -> Findings {
    Findings::of(tree.doctor().arg(program.as_ref())).about(&["program."])
}

#[test]
fn debug_info_is_judged() {
    let tree = Tree::healthy();
    examine(&tree, sample("matrixMul")).are(&[]);
    examine(&tree, Program::build("samples/language.cu -O3"))
        .are(&["warning program.host-debug-info", "warning program.device-debug-info"])
        .mention("-G");
    examine(&tree, Program::build("samples/matrixMul.cu -O3 -lineinfo"))
        .are(&["warning program.host-debug-info", "note program.device-debug-info"]);
}

#[test]
fn architectures_and_versions_are_compared_with_the_machine() {
    let with_gpu = |pci_id| Tree::healthy().card("0000:65:00.0", "A GPU", H100, pci_id, 0);
    examine(&with_gpu("0x20b0"), sample("matrixMul"))
        .are(&["error program.architecture"])
        .mention("-arch=sm_80");
    examine(&with_gpu("0x2b85"), sample("matrixMul"))
        .are(&["note program.architecture"])
        .mention("PTX");
    examine(&Tree::healthy().driver("575.57.08"), sample("matrixMul"))
        .are(&["error program.cuda-version"]);
}

#[test]
fn what_stops_injection_is_named() {
    let tree = Tree::healthy();
    let copy = tree.path("program");
    fs::copy(sample("matrixMul"), &copy).unwrap();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o4755)).unwrap();
    examine(&tree, &copy).are(&["error program.injection"]).mention("setuid");
    let library = Program::build("tests/fixtures/mockDriver.c -shared -fPIC -o libcuda.so.1");
    examine(&tree, library).about(&["program.injection"]).are(&[]);
    examine(&tree, tree.path("absent")).are(&["error program.injection"]);
    examine(&tree, Program::build("tests/fixtures/nothing.c -g -static"))
        .are(&["error program.injection", "note program.device-debug-info"])
        .mention("statically linked");
}

#[test]
fn cupti_is_noticed() {
    let program = Program::build(
        "tests/fixtures/nothing.c -g -Wl,--no-as-needed -L{cuda}/lib -l:libcupti.so.13",
    );
    examine(&Tree::healthy(), program).about(&["program.cupti"]).are(&["note program.cupti"]);
}
