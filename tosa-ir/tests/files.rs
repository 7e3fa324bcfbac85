//! Reading and writing `.tosa` files.

use schemas::tosa as fb;
use tensor::{DType, Tensor, TensorType};
use tosa_ir::flatbuffer::{Error, read, write};
use tosa_ir::*;

/// A constant of every type, a variable, attributes, a shape, a location and awkward names.
fn sample() -> Graph {
    let mut b = Builder::new("main");
    let x = b.input("image: \"раз\";/", TensorType::new(DType::F16, [1, 2, 2, 1]));
    b.locate("layer one");
    let clamped = b.push(Op::Clamp { min: -0.5, max: f64::INFINITY, nan_mode: NanMode::Ignore }, &[x]).unwrap();
    let pool = Pool { kernel: vec![2, 1], stride: vec![1, 1], pad: vec![1, 0, 0, 0] };
    let pooled = b.push(Op::MaxPool2d { pool, nan_mode: NanMode::Propagate }, &[clamped]).unwrap();
    let shape = b.constant(Tensor::from_ints(TensorType::new(DType::Shape, [1]), [4]));
    let flat = b.push(Op::Reshape, &[pooled, shape]).unwrap();
    let state = b.variable("state", b.ty(flat).clone(), Some(Tensor::from_ints(b.ty(flat).clone(), 0..4)));
    b.assign(state, flat).unwrap();
    for dtype in DType::ALL.into_iter().filter(|dtype| !matches!(dtype, DType::U8 | DType::I64 | DType::Shape)) {
        let constant = b.constant(Tensor::from_ints(TensorType::new(dtype, [3]), [-8, 0, 7]));
        b.output(constant);
    }
    Graph::new(b.finish())
}

fn block(file: &[u8]) -> fb::Block<'_> {
    fb::root_as_graph(file).unwrap().regions().unwrap().get(0).blocks().unwrap().get(0)
}

/// The sample's file, with `bytes` written where `find` points.
fn patched(find: impl Fn(&[u8]) -> usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = write(&sample());
    let at = find(&file);
    file[at..at + bytes.len()].copy_from_slice(bytes);
    file
}

fn field(table: flatbuffers::Table, slot: u16) -> usize {
    table.loc() + usize::from(table.vtable().get(slot))
}

fn position(file: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - file.as_ptr().addr()
}

fn stamped(major: i32, minor: i32, draft: bool) -> Vec<u8> {
    let version = |file: &[u8], slot| field(fb::root_as_graph(file).unwrap().version()._tab, slot);
    let mut file = patched(|file| version(file, fb::Version::VT_MAJOR), &major.to_le_bytes());
    let (minor_at, draft_at) = (version(&file, fb::Version::VT_MINOR), version(&file, fb::Version::VT_DRAFT));
    file[minor_at..minor_at + 4].copy_from_slice(&minor.to_le_bytes());
    file[draft_at] = draft.into();
    file
}

#[test]
fn a_graph_survives_a_file() {
    assert_eq!(read(&write(&sample())).unwrap(), sample());
}

#[test]
fn an_unknown_location_is_none() {
    let mut graph = sample();
    graph.regions[0].operators[0].location = Some("loc(unknown)".into());
    assert_eq!(read(&write(&graph)).unwrap().main().operators[0].location, None);
}

#[test]
fn files_have_the_form_that_every_consumer_takes() {
    let file = write(&sample());
    let version = fb::root_as_graph(&file).unwrap().version();
    assert_eq!((version.major(), version.minor(), version.patch(), version.draft()), (1, 0, 0, false));
    assert!(block(&file).operators().unwrap().iter().all(|operator| operator.inputs().is_some()));
    let data = |dtype| {
        block(&file).tensors().unwrap().iter().find(|tensor| tensor.dtype() == dtype).unwrap().data().unwrap().bytes()
    };
    assert_eq!(data(fb::DType::INT4), [0x08, 0x07]);
    assert_eq!(data(fb::DType::INT48)[..7], [0xf8, 0xff, 0xff, 0xff, 0xff, 0xff, 0]);
    for tensor in block(&file).tensors().unwrap() {
        assert_eq!(position(&file, tensor.data().unwrap().bytes()) % 8, 0);
    }
}

#[test]
fn versions() {
    for (minor, draft) in [(0, true), (1, true)] {
        assert_eq!(write(&read(&stamped(1, minor, draft)).unwrap()), write(&sample()), "only the stamp is normalized");
    }
    for (major, minor, name) in [(0, 80, "0.80.0"), (1, 1, "1.1.0"), (2, 0, "2.0.0")] {
        assert!(matches!(read(&stamped(major, minor, false)), Err(Error::Version(found)) if found == name));
    }
}

#[test]
fn a_later_operator_is_refused_by_name() {
    let first_op = |file: &[u8]| field(block(file).operators().unwrap().get(0)._tab, fb::Operator::VT_OP);
    let error = read(&patched(first_op, &fb::Op::ARGMIN.0.to_le_bytes())).unwrap_err();
    assert_eq!(error.to_string(), "the graph uses operators that TOSA 1.0 does not have: ARGMIN");
}

fn faults(file: &[u8]) -> Vec<String> {
    let Err(Error::Invalid { faults, .. }) = read(file) else { panic!("the file was not found invalid") };
    faults.0.iter().map(Fault::to_string).collect()
}

#[test]
fn short_constant_data_is_a_fault() {
    let length = |file: &[u8]| {
        let tensor = block(file).tensors().unwrap().iter().find(|tensor| tensor.dtype() == fb::DType::INT32).unwrap();
        position(file, tensor.data().unwrap().bytes()) - 4
    };
    assert_eq!(faults(&patched(length, &8u32.to_le_bytes())), ["CONST \"t7\": i32[3] takes 12 bytes, found 8 [Data]"]);
}

#[test]
fn an_unset_nan_mode_is_a_fault() {
    let nan_mode = |file: &[u8]| {
        field(block(file).operators().unwrap().get(0).attribute_as_clamp().unwrap()._tab, fb::Clamp::VT_NAN_MODE)
    };
    assert_eq!(faults(&patched(nan_mode, &[0])), ["CLAMP \"t0\": nan_mode is UNKNOWN [Attribute]"]);
}

#[test]
fn truncated_and_damaged_files_never_panic() {
    let file = write(&sample());
    // The last bytes are padding and a string's terminator.
    assert!((0..file.len() - 4).all(|len| read(&file[..len]).is_err()));
    for at in 0..file.len() {
        for byte in [0, 1, 0x7f, 0xff] {
            let mut damaged = file.clone();
            damaged[at] = byte;
            if let Ok(graph) = read(&damaged) {
                assert_eq!(graph.verify(), Ok(()));
            }
        }
    }
}
