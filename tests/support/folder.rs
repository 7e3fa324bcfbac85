//! Running the command as a user does.

use std::path::PathBuf;
use std::process::Command;

use tosakit::{Model, Tensor, npy};

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/tiny_int8.tflite");

/// A folder to run the command in.
pub struct Folder(pub tempfile::TempDir);

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    /// Holds the example as `model.tflite`, and an input for it as `image.npy`.
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("model.tflite", std::fs::read(EXAMPLE).unwrap());
        folder.write_tensor("image.npy", &Model::open(EXAMPLE, &Default::default()).unwrap().seeded_inputs(1)[0]);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write_tensor(&self, name: &str, tensor: &Tensor) {
        npy::write(tensor, std::fs::File::create(self.path(name)).unwrap()).unwrap();
    }

    pub fn assert_holds(&self, name: &str, tensor: &Tensor) {
        assert_eq!(&npy::read(&self.read(name), tensor.ty()).unwrap(), tensor);
    }

    /// Runs under the emulator that cargo runs this test under, if any.
    pub fn command(&self) -> Command {
        let runner = std::env::var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER")
            .ok()
            .filter(|_| cfg!(target_arch = "aarch64"));
        let runner = runner.unwrap_or_default();
        let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_tosakit")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.0.path());
        command
    }

    pub fn tosakit(&self, arguments: &str) -> Finished {
        let output = self.command().args(arguments.split(' ')).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { status: output.status.code().expect("no signal"), stdout, stderr }
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> String {
        let finished = self.tosakit(arguments);
        assert_eq!((finished.status, finished.stderr.as_str()), (0, ""));
        finished.stdout
    }

    #[track_caller]
    pub fn fails(&self, arguments: &str, status: i32, messages: &[&str]) {
        let finished = self.tosakit(arguments);
        let said = finished.stdout + &finished.stderr;
        assert!(
            finished.status == status && messages.iter().all(|message| said.contains(message)),
            "{}: {said}",
            finished.status
        );
    }
}

pub fn json(text: &str) -> serde_json::Value {
    serde_json::from_str(text).unwrap()
}
