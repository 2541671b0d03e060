//! Tests of the limits, on the real engine with guests of a few lines.

use super::call::{Call, HostCalls, Reply};
use super::limits::LimitOverrides;
use super::{Budget, Engine, Fault, Program};
use crate::capi::Outcome;
use crate::kube::CallResult;
use crate::util::{Size, yaml};

/// Both exports run `body`, in which `$log` logs a line and `$random` is a host call.
fn program(body: &str) -> Program {
    program_for(&Engine::on_demand().unwrap(), body)
}

fn program_for(engine: &Engine, body: &str) -> Program {
    let text = format!(
        r#"(component
            (import "capwasm:plugin/runtime@1.0.0" (instance $runtime
                (type $l (enum "debug" "info" "warn" "error"))
                (export "level" (type $level (eq $l)))
                (export "log" (func (param "level" $level) (param "message" string)))
                (export "random" (func (param "length" u32) (result (list u8))))))
            (core module $libc
                (memory (export "memory") 1)
                (data (i32.const 64) "last words")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024)))
            (core instance $libc (instantiate $libc))
            (alias core export $libc "memory" (core memory $memory))
            (alias core export $libc "realloc" (core func $realloc))
            (core func $log (canon lower (func $runtime "log") (memory $memory)))
            (core func $random (canon lower (func $runtime "random") (memory $memory) (realloc $realloc)))
            (core module $main
                (import "env" "memory" (memory 1))
                (import "env" "log" (func $write (param i32 i32 i32)))
                (import "env" "random" (func $fill (param i32 i32)))
                (func $log (call $write (i32.const 3) (i32.const 64) (i32.const 10)))
                (func $random (call $fill (i32.const 1) (i32.const 128)))
                (func $run (export "run") (param i32 i32) (result i32) {body} (i32.const 0)))
            (core instance $main (instantiate $main (with "env" (instance
                (export "memory" (memory $memory))
                (export "log" (func $log))
                (export "random" (func $random))))))
            (type $w (record (field "reason" string) (field "message" string) (field "delay-ms" (option u64))))
            (type $f (record (field "reason" string) (field "message" string) (field "retry" bool)))
            (export $wait "wait" (type $w))
            (export $failure "failure" (type $f))
            (type $o (variant (case "done") (case "wait" $wait) (case "failure" $failure)))
            (export $outcome "outcome" (type $o))
            (func (export "describe") (param "settings" string) (result (result string (error string)))
                (canon lift (core func $main "run") (memory $memory) (realloc $realloc)))
            (func (export "reconcile") (param "controller" string) (result $outcome)
                (canon lift (core func $main "run") (memory $memory) (realloc $realloc))))"#
    );
    let bytes = wat::parse_str(text).unwrap();
    let component = wasmtime::component::Component::new(engine.linker.engine(), bytes).unwrap();
    Program::link(engine, &component).unwrap()
}

/// A host that answers each call at once, or never.
struct Host {
    hangs: bool,
}

#[async_trait::async_trait]
impl HostCalls for Host {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        match call {
            _ if self.hangs => std::future::pending().await,
            Call::Random(length) => Ok(Reply::Bytes(vec![0; length])),
            _ => Ok(Reply::Nothing),
        }
    }
}

/// Runs the code of both compilers, which must end in the same way.
async fn run(body: &str, hangs: bool, limits: &str) -> Result<Outcome, Fault> {
    let limits = yaml::read::<LimitOverrides>(limits).unwrap().resolve();
    let run_on = async |engine: &Engine| {
        let budget = Budget::new("the budget", Size(512 << 20));
        let program = program_for(engine, body);
        let run = program.reconcile("A", Host { hangs }, limits, vec![budget]);
        run.await.result
    };
    let engine = Engine::on_demand().unwrap();
    let result = run_on(&engine).await;
    assert_eq!(run_on(&engine.for_baseline().unwrap()).await, result);
    result
}

#[tokio::test]
async fn each_runaway_is_stopped_by_its_own_limit() {
    let grow = "(loop (drop (memory.grow (i32.const 64))) (br 0))";
    let spin = "(loop (br 0))";
    let wait = "(call $random)";
    let log = "(loop (call $log) (br 0))";
    let call = "(loop (call $random) (br 0))";
    for (body, limits, expected) in [
        (spin, "cpuTime: 50ms", "limits.cpuTime, 50ms"),
        (wait, "wallTime: 50ms", "limits.wallTime, 50ms"),
        (grow, "{}", "limits.memory, 256Mi"),
        (grow, "memory: 1Gi", "it went past the budget, 512Mi"),
        (log, "{}", "limits.logVolume, 64Ki"),
        (call, "{}", "limits.hostCalls, 10000"),
    ] {
        let hangs = body == wait;
        let fault = run(body, hangs, limits).await.unwrap_err();
        assert!(matches!(fault, Fault::Limit(_) | Fault::Timeout(_)));
        assert!(fault.to_string().ends_with(expected), "{fault}");
        assert_eq!(fault.is_plugins_fault(), !hangs, "{expected}");
    }
}

#[tokio::test]
async fn a_trap_is_shown_with_the_last_error_logged() {
    assert_eq!(run("(call $log)", false, "{}").await, Ok(Outcome::Done));
    let result = run("(call $log) unreachable", false, "{}").await;
    let expected = "wasm `unreachable` instruction executed, after saying: last words";
    assert_eq!(result, Err(Fault::Trap(expected.into())));
}

#[tokio::test]
async fn endless_recursion_traps_without_crashing_the_host() {
    let recurse = "(drop (call $run (i32.const 0) (i32.const 0)))";
    let result = run(recurse, false, "{}").await;
    assert_eq!(result, Err(Fault::Trap("call stack exhausted".into())));
}

#[tokio::test]
async fn describe_may_log_but_make_no_other_host_call() {
    let describe = async |body| program(body).describe("{}").await;
    assert_eq!(describe("(call $log)").await, Ok(Ok(String::new())));
    let fault = describe("(call $log) unreachable").await.unwrap_err();
    let said = fault.to_string();
    assert!(said.ends_with("after saying: last words"), "{said}");
    let refused = Fault::Trap("describe may make no host call but log".into());
    assert_eq!(describe("(call $random)").await, Err(refused));
}
