//! Evaluates the CEL expressions of validation rules and admission policies.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, Program, extensions, extractors::This, objects::Key};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    auth::{Action, Permissions},
    status::{Result, Status},
};

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(extensions::strings)
        .expect("the extension is added once");
    Arc::new(env)
});

/// All servers of a process share the programs, because parsing is slow.
static PROGRAMS_BY_SOURCE: LazyLock<Mutex<HashMap<String, Arc<Program>>>> =
    LazyLock::new(Mutex::default);

/// An expression's value, or the error that a real API server would meet too.
pub type Outcome = std::result::Result<cel::Value, String>;

/// The variables that expressions can use.
pub struct Scope(Context<'static, 'static>);

impl Scope {
    pub fn new() -> Self {
        Self(Context::with_env(ENV.clone()))
    }

    pub fn bind(&mut self, name: &str, value: &Value) {
        self.bind_value(name, from_json(value));
    }

    pub fn bind_value(&mut self, name: &str, value: cel::Value) {
        self.0.add_variable_from_value(name, value);
    }

    /// Binds `authorizer`. Each call in a chain such as `authorizer.group(…).resource(…)` adds
    /// its argument to a map, and `allowed()` asks RBAC about that map.
    pub fn bind_authorizer(&mut self, permissions: Permissions) {
        const DECLARED_ONCE: &str = "the function's name is free";
        self.bind("authorizer", &serde_json::json!({}));
        for method in ["group", "resource", "namespace", "name", "check"] {
            let add = move |This(question): This<cel::Value>, argument: Arc<String>| {
                let mut fields = match question {
                    cel::Value::Map(question) => HashMap::clone(&question.map),
                    _ => HashMap::new(),
                };
                fields.insert(method.into(), cel::Value::String(argument));
                cel::Value::from(fields)
            };
            self.0.add_function(method, add).expect(DECLARED_ONCE);
        }
        let allowed = move |This(question): This<cel::Value>| {
            let cel::Value::Map(question) = question else {
                return false;
            };
            let field = |name: &str| match question.map.get(&Key::from(name)) {
                Some(cel::Value::String(text)) => text.as_str(),
                _ => "",
            };
            permissions.allow(&Action {
                verb: field("check"),
                group: field("group"),
                resource: field("resource"),
                namespace: field("namespace"),
                name: field("name"),
            })
        };
        self.0
            .add_function("allowed", allowed)
            .expect(DECLARED_ONCE);
    }

    /// Fails as unsupported if the expression needs syntax or a function that the simulator lacks.
    pub fn evaluate(&self, source: &str) -> Result<Outcome> {
        let unsupported =
            |why: String| Status::unsupported(format!("the CEL in `{source}`: {why}"));
        let program = compile(source).map_err(unsupported)?;
        match program.execute(&self.0) {
            Ok(value) => Ok(Ok(value)),
            Err(ExecutionError::NoSuchKey(key)) => Ok(Err(format!("no such key: {key}"))),
            Err(error) => Err(unsupported(error.to_string())),
        }
    }
}

fn compile(source: &str) -> std::result::Result<Arc<Program>, String> {
    let mut programs = PROGRAMS_BY_SOURCE.lock();
    if !programs.contains_key(source) {
        // Kubernetes escapes fields whose names are reserved words.
        let program = ENV.compile(&source.replace("__namespace__", "namespace"));
        let program = program.map_err(|error| error.to_string())?;
        programs.insert(source.into(), Arc::new(program));
    }
    Ok(programs[source].clone())
}

fn from_json(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => cel::Value::Int(integer),
            None => cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(from_json)).into(),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, it)| (key.as_str(), from_json(it)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}
