;; The smallest component that the host accepts as a plugin. guest.rs fills in the words in capitals.
(component
  (import "wasi:io/poll@0.2.0" (instance $poll
    (export "pollable" (type $p (sub resource)))
    (export "[method]pollable.block" (func (param "self" (borrow $p))))))
  (alias export $poll "pollable" (type $pollable))
  (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock
    (export "pollable" (type $p (eq $pollable)))
    (export "subscribe-duration" (func (param "when" u64) (result (own $p))))))
  (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
  (alias export $errors "error" (type $error))
  (import "wasi:io/streams@0.2.0" (instance $streams
    (export "error" (type $e (eq $error)))
    (export "output-stream" (type $o (sub resource)))
    (type $v (variant (case "last-operation-failed" (own $e)) (case "closed")))
    (export "stream-error" (type $s (eq $v)))
    (export "[method]output-stream.blocking-write-and-flush"
      (func (param "self" (borrow $o)) (param "contents" (list u8)) (result (result (error $s)))))))
  (alias export $streams "output-stream" (type $output))
  (import "wasi:cli/stdout@0.2.0" (instance $stdout
    (export "output-stream" (type $o (eq $output)))
    (export "get-stdout" (func (result (own $o))))))

  (core module $heap (memory (export "memory") 1))
  (core instance $heap (instantiate $heap))
  (alias core export $heap "memory" (core memory $memory))
  (core func $block (canon lower (func $poll "[method]pollable.block")))
  (core func $subscribe (canon lower (func $clock "subscribe-duration")))
  (core func $stdout (canon lower (func $stdout "get-stdout")))
  (core func $print
    (canon lower (func $streams "[method]output-stream.blocking-write-and-flush") (memory $memory)))

  (core module $main
    (import "host" "memory" (memory 1))
    (import "host" "block" (func $block (param i32)))
    (import "host" "subscribe" (func $subscribe (param i64) (result i32)))
    (import "host" "stdout" (func $stdout (result i32)))
    (import "host" "print" (func $print (param i32 i32 i32 i32)))
    (data (i32.const 512) "tiny guest speaking\n")
    (data (i32.const 1024) "DESCRIPTION")
    ;; Each call has one argument, which nothing reads.
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 8192))
    (func (export "describe") (param i32 i32) (result i32)
      (i32.store (i32.const 20) (i32.const 1024))
      (i32.store (i32.const 24) (i32.const LENGTH))
      (i32.const 16))
    ;; Zeroed memory reads as `done`.
    (func (export "reconcile") (param i32 i32) (result i32) BODY (i32.const 128)))
  (core instance $main (instantiate $main (with "host" (instance
    (export "memory" (memory $memory))
    (export "block" (func $block))
    (export "subscribe" (func $subscribe))
    (export "stdout" (func $stdout))
    (export "print" (func $print))))))
  (alias core export $main "realloc" (core func $realloc))

  (type $wait' (record (field "reason" string) (field "message" string) (field "delay-ms" (option u64))))
  (export $wait "wait" (type $wait'))
  (type $failure' (record (field "reason" string) (field "message" string) (field "retry" bool)))
  (export $failure "failure" (type $failure'))
  (type $outcome' (variant (case "done") (case "wait" $wait) (case "failure" $failure)))
  (export $outcome "outcome" (type $outcome'))
  (func (export "describe") (param "settings" string) (result (result string (error string)))
    (canon lift (core func $main "describe") (memory $memory) (realloc $realloc)))
  (func (export "reconcile") (param "controller" string) (result $outcome)
    (canon lift (core func $main "reconcile") (memory $memory) (realloc $realloc))))
