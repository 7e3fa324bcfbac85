//! TOSA text, in both directions.

use tensor::{DType, Tensor, TensorType};
use tosa_ir::text::{Error, read, snapshot, write};
use tosa_ir::*;

/// Every construct of version 1. Later releases must read it as this graph, and print it as it is.
const VERSION_1: &str = include_str!("version_1.txt");

fn parse(body: &str) -> Result<Graph, Error> {
    read(format!("tosa_text 1\n{body}").as_bytes())
}

#[track_caller]
fn assert_survives(graph: &Graph) {
    let text = write(graph);
    let read_back = read(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert!(flatbuffer::write(&read_back) == flatbuffer::write(graph), "{text}");
    assert_eq!(write(&read_back), text);
}

fn returning(constants: impl IntoIterator<Item = Tensor>) -> Graph {
    let mut b = Builder::new("main");
    for tensor in constants {
        let constant = b.constant(tensor);
        b.output(constant);
    }
    Graph::new(b.finish())
}

#[test]
fn version_1_stays_as_it_is() {
    let graph = read(VERSION_1.as_bytes()).unwrap();
    assert_eq!(write(&graph), VERSION_1.replace('\r', ""));
    assert_eq!(flatbuffer::read(&flatbuffer::write(&graph)).unwrap(), graph);
    assert_eq!(snapshot(&graph), write(&graph).split("\ndata").next().unwrap());
    assert!(graph.to_string().contains("argmax(#"));
}

#[test]
fn text_means_what_a_builder_makes() {
    let mut b = Builder::new("main");
    let x = b.input("x", TensorType::new(DType::I32, [2, 3]));
    let shape = b.constant(Tensor::from_ints(TensorType::new(DType::Shape, [1]), [6]));
    let (shift, three) = (b.constant(Tensor::new([1], &[0i8])), b.constant(Tensor::new([1, 1], &[3])));
    b.locate("layer");
    let product = b.push(Op::Mul, &[x, three, shift]).unwrap();
    let least = b.push(Op::Binary(Binary::Minimum(NanMode::Ignore)), &[three, product]).unwrap();
    let flat = b.push(Op::Reshape, &[least, shape]).unwrap();
    b.name(flat, "y");
    b.output(flat);
    let typed = "// Spacing, case, comments and last commas are free, and a number may be used again.
        region main(%x: i32[2, 3],) { at \"layer\"
          %7: i32[2x3] = MUL(%x, 3:i32,
                             [0]:i8) // the shift
          %7: i32[2x3] = minimum(#three:i32[1x1], %7)
            ignore_nan
          %\"y\":i32[6]=reshape(%7,[6]) return %y }
        data #three:i32[1x1] = \"AwAAAA==\"";
    assert_eq!(parse(typed).unwrap(), Graph::new(b.finish()));
}

#[test]
fn every_bit_of_every_type_survives() {
    let mut rng = fastrand::Rng::with_seed(1);
    for dtype in DType::ALL.into_iter().filter(|dtype| !matches!(dtype, DType::U8 | DType::I64)) {
        let random = |count| {
            let ty = TensorType::new(dtype, [count]);
            if dtype.is_float() {
                Tensor::from_bytes(ty.clone(), &Vec::from_iter((0..ty.bytes()).map(|_| rng.u8(..)))).unwrap()
            } else {
                Tensor::from_ints(ty, (0..count).map(|_| rng.i64(dtype.range())))
            }
        };
        assert_survives(&returning([1, 2, 8, 9, 2047, 2048, 2049].map(random)));
    }
    let edges = [0, 1 << 31, 1, 0x7f7f_ffff, 0x7f80_0000, 0xff80_0000, 0x7f80_0001, 0xffc0_0000].map(f32::from_bits);
    assert_survives(&returning([Tensor::new([8], &edges), Tensor::new([2], &edges[..2])]));
}

#[test]
fn constants_with_one_digest_stay_apart() {
    let colliding = [b"hhuhtvqzb", b"soohcjtgg"].map(|bytes| bytes.map(|byte| byte as i8));
    let graph = returning(colliding.map(|values| Tensor::new([9], &values)));
    assert!(graph.to_string().contains("#05ec3cc5_1"));
    assert_survives(&graph);
}

/// Another tool may name, share, place and locate constants as it likes, and use a value before its definition.
#[test]
fn any_names_and_any_order_survive() {
    for seed in 0..300 {
        let (mut rng, mut b) = (fastrand::Rng::with_seed(seed), Builder::new("main"));
        let mut values = vec![b.input("x", TensorType::new(DType::I32, [1]))];
        for _ in 0..8 {
            b.locate(["", "a", "t2"][rng.usize(..3)]);
            let operands = [0; 2].map(|_| match rng.bool() {
                true => b.constant(Tensor::new([1], &[rng.i32(0..6)])),
                false => values[rng.usize(..values.len())],
            });
            values.push(b.push(Op::Binary(Binary::Sub), &operands).unwrap());
        }
        values[6..].iter().for_each(|&value| b.output(value));
        let mut region = b.finish();
        assert!(!write(&Graph::new(region.clone())).contains("const("));
        for name in ["", "0", "t01", "t99", "return", "\"\\\n\u{0}é́ 層 // }"] {
            let [value, other] = [0; 2].map(|_| rng.usize(..region.values.len()));
            let [operator, later] = [0; 2].map(|_| rng.usize(..region.operators.len()));
            match (rng.u8(..5), &mut region.operators[operator].op) {
                (0, _) => region.values[value].name = name.into(),
                (1, _) => {
                    let name = region.values[value].name.clone();
                    region.values[value].name = std::mem::replace(&mut region.values[other].name, name);
                }
                (2, _) => region.operators.swap(operator, later),
                (3, Op::Const(tensor)) => *tensor = Tensor::new([1], &[0]),
                _ => region.operators[operator].location = Some(name.into()),
            }
            assert_survives(&Graph::new(region.clone()));
        }
    }
}

#[test]
fn a_longer_layer_changes_no_line_of_another() {
    let text = |lengths: [usize; 2]| {
        let mut b = Builder::new("main");
        let mut x = b.input("x", TensorType::new(DType::F32, [2]));
        for (name, length) in ["first", "second"].into_iter().zip(lengths) {
            b.locate(name);
            (0..length).for_each(|_| x = b.push(Op::Unary(Unary::Exp), &[x]).unwrap());
            b.name(x, name);
        }
        b.output(x);
        snapshot(&Graph::new(b.finish())).split_once("at \"second\"").unwrap().1.to_owned()
    };
    assert_eq!(text([1, 3]), text([4, 3]));
}

#[test]
fn windows_may_save_the_text() {
    let (graph, windows) =
        (read(VERSION_1.as_bytes()).unwrap(), "\u{feff}".to_owned() + &VERSION_1.replace('\n', "\r\n"));
    for file in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert!(text::is_text(&file));
        assert_eq!(read(&file).unwrap(), graph);
    }
    assert!(matches!(read(b"tosa_text 1 // caf\xe9"), Err(Error::Encoding)));
    assert!(matches!(read(b"tosa_text 2\n<new>"), Err(Error::Version(2))));
}

#[test]
fn errors_point_at_their_cause() {
    let cases = [
        ("%y: i32[2] = |plus(%x, %x)", "expected an operator of TOSA 1.0, found `plus`"),
        ("%y |= abs(%x)", "expected `:` and the value's type, found `=`"),
        ("%y: |u8[2] = cast(%x)", "expected a TOSA type"),
        ("%y: i32[|2y3] = abs(%x)", "expected extents"),
        ("%y: |shape[2x3] = const(0)", "a shape has one length"),
        ("%\"é\": i32[2] = abs(|%z)", "\"z\" is not defined"),
        ("%0: i32[2] = abs(|%0)", "no earlier result is %0"),
        ("|%x: i8[2] = cast(%x)", "\"x\" is already declared as i32[2]"),
        ("%y: i32[2] = add(%x |%x)", "expected `,` or `)`"),
        ("%y: i32[2] = add(%x, |1)", "or a constant such as `1:i32`"),
        ("%y: i32[2] = add(%x, [1, |2.5]:i32)", "a number that i32 holds, found `2.5`"),
        ("%y: i8[2] = const(|128)", "a number that i8 holds"),
        ("%y: f16[2] = const(|1e5)", "a number that f16 holds"),
        ("%y: f8e4m3[2] = const(|inf)", "a number that f8e4m3 holds"),
        ("%y: i8[2] = const(|[1, 2, 3])", "i8[2] takes 2 elements, found 3"),
        ("%y: i8[2] = const(|\"AA==\")", "i8[2] takes 2 bytes, found 1"),
        ("%y: i8[99999x99999] = const(|0)", "pass the limit of 2000 MiB"),
        ("%y: i32[2] = add(%x, |#12345678:i32[2])", "A snapshot leaves it out"),
        ("%y: i32[2] = |reverse(%x)", "reverse needs the attribute axis"),
        ("%y: i32[2] = reverse(%x) axis=0 |axis=0", "axis is given twice"),
        ("%y: i32[2] = reverse(%x) |axes=0", "an attribute of reverse (axis)"),
        ("%y: i32[2] = while_loop(%x) condition=|@c body=@c", "there is no region \"c\""),
        ("at |\"layer", "no closing quote"),
        ("at |“layer”", "unexpected character '“' (U+201C)"),
        ("%y: i32[3] = |abs(%x)", "ABS \"y\": the result is declared [3], but is [2] [ResultShape]"),
        ("variable |%v: i32[2]", "tensor \"v\": a variable holds"),
    ];
    for (marked, message) in cases {
        let error =
            parse(&format!("region main(%x: i32[2]) {{\n{}\nreturn %x }}", marked.replace('|', ""))).unwrap_err();
        let place = format!("line 3, column {}: ", marked.chars().position(|c| c == '|').unwrap() + 1);
        assert!(error.to_string().contains(&place) && error.to_string().contains(message), "{marked}: {error}");
    }
    let in_callee = parse("region f(%x: i8[2]) {\n%0: i8[2] = exp(%x) return %0 }\nregion main() { return }");
    assert!(in_callee.unwrap_err().to_string().contains("line 3, column 13: EXP \"t0\" in region \"f\""));
    assert_eq!(
        read(b"region main() {").unwrap_err().to_string(),
        "line 1, column 1: expected `tosa_text 1` as the first line, found `region`\n  region main() {\n  ^"
    );
}

#[test]
fn cut_and_mistyped_text_never_panics() {
    let text: Vec<char> = VERSION_1.trim_end().chars().collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for at in (0..text.len()).step_by(3) {
        assert!(read(String::from_iter(&text[..at]).as_bytes()).is_err());
        let mut mistyped = text.clone();
        mistyped[at] = rng.choice(" 09-x%#\"\\,)]}é".chars().collect::<Vec<_>>()).unwrap();
        if let Ok(graph) = read(String::from_iter(mistyped).as_bytes()) {
            assert_survives(&graph);
        }
    }
}
