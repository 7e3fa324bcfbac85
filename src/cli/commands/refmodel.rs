//! A stand-in for Arm's `tosa_reference_model`, with its flags, test description and exit statuses.

use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use serde::Deserialize;

use crate::cli::arguments::{LevelName, Machine};
use crate::cli::{Outcome, files};
use crate::tosa::verify::Level;
use crate::tosa::{Graph, Rule};
use crate::{Engine, Error, LoadError, Model, Port, RunError};

#[derive(Args)]
#[command(rename_all = "snake_case", args_override_self = true)]
pub struct Refmodel {
    /// A JSON file with the fields tosa_file, ifm_name, ifm_file, ofm_name and ofm_file
    #[arg(long, value_name = "FILE")]
    test_desc: Option<PathBuf>,
    /// The folder of the graph, the inputs and the variables [default: that of --test_desc]
    #[arg(long, value_name = "DIR")]
    flatbuffer_dir: Option<PathBuf>,
    /// The folder of the outputs [default: that of --test_desc]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    #[command(flatten)]
    overrides: Description,
    /// The level whose limits the graph must keep: EIGHTK or NONE
    #[arg(long, default_value = "EIGHTK", ignore_case = true, value_name = "LEVEL", hide_possible_values = true)]
    tosa_level: LevelName,
    #[command(flatten)]
    switches: Switches,
    /// Run TOSA one element at a time, as the specification has it
    #[arg(long)]
    reference: bool,
    #[command(flatten)]
    machine: Machine,
    /// Print the version
    #[arg(short, long)]
    version: bool,
    #[command(flatten)]
    _inert: Inert,
    #[command(flatten)]
    refused: Refused,
}

/// What to run, from the test description or from the flags that override it.
#[derive(Args, Default, Deserialize)]
#[command(rename_all = "snake_case")]
#[serde(default)]
struct Description {
    /// The graph
    #[arg(long, value_name = "FILE")]
    tosa_file: Option<PathBuf>,
    /// The inputs' names, with commas between them
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    ifm_name: Vec<String>,
    /// Their .npy files
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    ifm_file: Vec<String>,
    /// The names of the outputs to write
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    ofm_name: Vec<String>,
    /// Their .npy files
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    ofm_file: Vec<String>,
    /// The names of the variables to keep in files
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    variable_name: Vec<String>,
    /// Their .npy files, which are updated in place
    #[arg(long, value_delimiter = ',', value_name = "FILES")]
    variable_file: Vec<String>,
}

/// Declares flags that take 0 or 1.
macro_rules! switches {
    ($(#[doc = $help:literal] $name:ident = $default:literal,)*) => {
        #[derive(Args)]
        #[command(rename_all = "snake_case")]
        struct Switches {$(
            #[arg(long, help = $help.trim(), action = ArgAction::Set, value_parser = BoolishValueParser::new())]
            #[arg(default_value = $default, value_name = "0|1", hide_possible_values = true)]
            $name: bool,
        )*}
    };
}

switches! {
    /// Only validate the graph
    validate_only = "0",
    /// Run the graph
    eval = "1",
    /// Write the outputs and variables
    output_tensors = "1",
    /// Start variables from their files, not from the graph
    initialize_variable_tensor_from_numpy = "0",
}

/// Flags that cannot affect results here, and are taken so that scripts need no change.
#[derive(Args)]
#[command(rename_all = "snake_case")]
struct Inert {
    #[arg(long, hide = true)]
    operator_fbs: Option<String>,
    #[arg(long, hide = true)]
    fp_format: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true)]
    terminate_early: Option<Option<String>>,
    #[arg(short = 'l', long, hide = true)]
    loglevel: Option<String>,
    #[arg(short = 'o', long, hide = true)]
    logfile: Option<String>,
    #[arg(short = 'd', long, hide = true)]
    debugmask: Option<String>,
}

/// Flags that would change results, and that tosakit does not honour.
#[derive(Args)]
#[command(rename_all = "snake_case")]
struct Refused {
    #[arg(short = 'p', long, hide = true, value_parser = BoolishValueParser::new())]
    precise_mode: Option<bool>,
    #[arg(long, hide = true, value_parser = BoolishValueParser::new())]
    dump_intermediates: Option<bool>,
    #[arg(short = 'i', long, hide = true)]
    input_tensor_file: Option<String>,
    #[arg(long, hide = true)]
    custom_op_lib_path: Option<String>,
}

impl Refused {
    fn check(&self) -> Result<(), Error> {
        let flags = [
            (self.precise_mode == Some(true), "--precise_mode"),
            (self.dump_intermediates == Some(true), "--dump_intermediates"),
            (self.input_tensor_file.is_some(), "--input_tensor_file"),
            (self.custom_op_lib_path.is_some(), "--custom_op_lib_path"),
        ];
        let given: Vec<&str> = flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1).collect();
        if given.is_empty() {
            Ok(())
        } else {
            Err(Error::Usage(format!("tosakit does not support {}", given.join(", "))))
        }
    }
}

/// Tensors' names, each with its file.
type Bindings = Vec<(String, PathBuf)>;

struct Test {
    description: Option<PathBuf>,
    graph: PathBuf,
    inputs: Bindings,
    outputs: Bindings,
    variables: Bindings,
}

impl Refmodel {
    pub fn execute(self) -> Result<Outcome, Error> {
        if self.version {
            return Ok(Outcome::fine(format!("tosakit {}, TOSA 1.0.2\n", env!("CARGO_PKG_VERSION"))));
        }
        self.refused.check()?;
        let test = self.test()?;
        let graph = Model::open(&test.graph, &Default::default())?.lower()?;
        check_level(&graph, self.tosa_level.into())
            .map_err(|error| if error.is_unpredictable() { error } else { Error::in_file(&test.graph, error) })?;
        if !self.switches.validate_only {
            self.run(&test, graph)?;
        }
        Ok(Outcome::fine(String::new()))
    }

    fn test(&self) -> Result<Test, Error> {
        let flags = &self.overrides;
        let default = Some(Path::new("desc.json")).filter(|_| flags.tosa_file.is_none());
        let path = self.test_desc.as_deref().or(default);
        let file = path.map(read_description).transpose()?.unwrap_or_default();
        let home = path.and_then(Path::parent).unwrap_or(Path::new(""));
        let [given, results] = [&self.flatbuffer_dir, &self.output_dir].map(|folder| folder.as_deref().unwrap_or(home));

        let bind = |role: &str, folder: &Path, fields: fn(&Description) -> [&Vec<String>; 2]| {
            let [names, files] = [0, 1].map(|field| {
                let from_flags: Vec<&String> = fields(flags)[field].iter().filter(|entry| !entry.is_empty()).collect();
                if from_flags.is_empty() { fields(&file)[field].iter().collect() } else { from_flags }
            });
            if names.len() != files.len() {
                return Err(Error::Usage(format!(
                    "{role}_name has {} entries, but {role}_file {}",
                    names.len(),
                    files.len()
                )));
            }
            Ok(names.into_iter().zip(files).map(|(name, file)| (name.clone(), folder.join(file))).collect())
        };
        let graph = flags.tosa_file.as_ref().or(file.tosa_file.as_ref()).map(|graph| given.join(graph));
        Ok(Test {
            description: path.map(Into::into),
            graph: graph.ok_or_else(|| Error::Usage("no tosa_file is given".into()))?,
            inputs: bind("ifm", given, |d| [&d.ifm_name, &d.ifm_file])?,
            outputs: bind("ofm", results, |d| [&d.ofm_name, &d.ofm_file])?,
            variables: bind("variable", given, |d| [&d.variable_name, &d.variable_file])?,
        })
    }

    fn run(&self, test: &Test, graph: std::sync::Arc<Graph>) -> Result<(), Error> {
        let variables: Bindings =
            test.variables.iter().map(|(name, file)| (variable_name(&graph, name), file.clone())).collect();
        let engine = if self.reference { Engine::Reference } else { Engine::Interpreter };
        let mut options = self.machine.options()?;
        options.runs_once = true;
        let mut runner = Model::Tosa(graph).load(engine, &options)?;

        positions("input", runner.inputs(), &test.inputs)?;
        let read_input = |port: &Port| match test.inputs.iter().find(|(name, _)| *name == port.name) {
            Some((_, file)) => files::read_tensor(file, &port.ty),
            None => Err(Error::Usage(format!("no file is given for input {:?}", port.name))),
        };
        let inputs = runner.inputs().iter().map(read_input).collect::<Result<Vec<_>, _>>()?;
        let wanted = positions("output", runner.outputs(), &test.outputs)?;
        let ports: Vec<Port> = runner.variables().cloned().collect();
        for (position, (name, file)) in positions("variable", &ports, &variables)?.into_iter().zip(&variables) {
            if self.switches.initialize_variable_tensor_from_numpy {
                runner.set_variable(name, files::read_tensor(file, &ports[position].ty)?)?;
            }
        }
        let read: Vec<&Path> = test
            .inputs
            .iter()
            .map(|(_, file)| file)
            .chain([&test.graph])
            .chain(&test.description)
            .map(PathBuf::as_path)
            .collect();
        files::protect(
            &read,
            &test.outputs.iter().chain(&variables).map(|(_, file)| file.clone()).collect::<Vec<_>>(),
        )?;
        if !self.switches.eval {
            return Ok(());
        }

        let outputs = runner.run(&inputs)?;
        if self.switches.output_tensors {
            wanted
                .into_iter()
                .zip(&test.outputs)
                .try_for_each(|(position, (_, file))| files::write_tensor(file, &outputs[position]))?;
            for (name, file) in &variables {
                runner.variable(name)?.map(|value| files::write_tensor(file, value)).transpose()?;
            }
        }
        Ok(())
    }
}

/// As Arm's model has it, a rank is part of an operator's signature, and any other limit only makes the result
/// unpredictable.
pub fn check_level(graph: &Graph, level: Level) -> Result<(), Error> {
    level.check(graph).map_err(|faults| match faults.0.iter().any(|fault| fault.rule == Rule::LevelRank) {
        true => LoadError::Invalid(faults).into(),
        false => RunError::Unpredictable { place: "the level check".into(), detail: faults.to_string() }.into(),
    })
}

fn read_description(path: &Path) -> Result<Description, Error> {
    let text = std::fs::read_to_string(path).map_err(|error| Error::in_file(path, error))?;
    let description = serde_json::from_str(text.trim_start_matches('\u{feff}'));
    description.map_err(|error| Error::in_file(path, Error::Usage(format!("not a test description: {error}"))))
}

/// Arm's model names a variable by a tensor that stands for it.
fn variable_name(graph: &Graph, name: &str) -> String {
    let mut values = graph.regions.iter().flat_map(|region| &region.values).filter(|value| value.name == name);
    values.find_map(|value| value.variable.as_ref()).map_or(name, |variable| &variable.name).into()
}

/// Where each bound name is among `ports`.
fn positions(role: &str, ports: &[Port], bindings: &Bindings) -> Result<Vec<usize>, Error> {
    let find = |(name, _): &(String, PathBuf)| {
        ports.iter().position(|port| port.name == *name).ok_or_else(|| {
            let names: Vec<&String> = ports.iter().map(|port| &port.name).collect();
            Error::Usage(format!("the graph has no {role} {name:?}; it has {names:?}"))
        })
    };
    bindings.iter().map(find).collect()
}
