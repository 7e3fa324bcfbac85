//! Changes that leave a file readable, so that they reach the code behind the reader.

use fastrand::Rng;

/// Half of the time `change`, and otherwise libFuzzer's own changes of bytes. Returns the new size.
pub fn mutate(change: fn(&[u8], &mut Rng) -> Vec<u8>, file: &mut [u8], size: usize, room: usize, seed: u32) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    if size < 4 || rng.bool() {
        return libfuzzer_sys::fuzzer_mutate(file, size, room);
    }
    let mut changed = change(&file[..size], &mut rng);
    changed.truncate(room);
    file[..changed.len()].copy_from_slice(&changed);
    changed.len()
}

/// Gives one word of a flatbuffer another value.
pub fn words(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut file = file.to_vec();
    let words = file.as_chunks_mut::<4>().0;
    let at = rng.usize(..words.len());
    words[at] = if rng.u8(..5) == 0 { real(rng).to_le_bytes() } else { (integer(rng, 32) as u32).to_le_bytes() };
    file
}

/// Replaces one number of a text by another, or one word by another of its words.
pub fn tokens(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    let class = |byte: &u8| match byte {
        b'0'..=b'9' | b'-' | b'.' => 0,
        b'a'..=b'z' | b'A'..=b'Z' | b'_' => 1,
        _ => 2,
    };
    let mut tokens: Vec<Vec<u8>> = file.chunk_by(|a, b| class(a) == class(b)).map(Vec::from).collect();
    let wanted = usize::from(rng.u8(..4) == 0);
    let places: Vec<usize> = (0..tokens.len()).filter(|&at| class(&tokens[at][0]) == wanted).collect();
    let [Some(&at), Some(&other)] = [(); 2].map(|()| rng.choice(&places)) else { return file.to_vec() };
    let (old, bits) = (tokens[at].clone(), if rng.u8(..4) == 0 { 64 } else { 32 });
    let new: Vec<u8> = match wanted {
        0 if old.contains(&b'.') => format!("{:?}", real(rng)).into(),
        0 => integer(rng, bits).to_string().into(),
        _ => tokens[other].clone(),
    };
    // An extent or a type mostly has to change everywhere for the graph to stay valid.
    let places = if rng.u8(..3) == 0 { places } else { vec![at] };
    for at in places {
        if tokens[at] == old {
            tokens[at] = new.clone();
        }
    }
    tokens.concat()
}

/// A small integer, or one next to a power of two.
fn integer(rng: &mut Rng, bits: u32) -> i128 {
    let power = match rng.u8(..4) {
        0 => rng.u32(..=bits),
        1 => bits - rng.u32(..=1),
        _ => return rng.i128(-2..10),
    };
    ((1 << power) + rng.i128(-1..=1)) * if rng.u8(..5) == 0 { -1 } else { 1 }
}

fn real(rng: &mut Rng) -> f32 {
    let edges = [0.0, 1e-45, f32::MIN_POSITIVE, 1.0, f32::MAX, f32::INFINITY, f32::NAN];
    let magnitude = match rng.u8(..3) {
        0 => edges[rng.usize(..edges.len())],
        1 => 2f32.powi(rng.i32(-40..40)),
        _ => rng.f32() * 2f32.powi(rng.i32(-126..128)),
    };
    if rng.u8(..5) == 0 { -magnitude } else { magnitude }
}
