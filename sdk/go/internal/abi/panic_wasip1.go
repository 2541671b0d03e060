package abi

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// exitOnPanic traps, so that the host discards what the pass has staged. The host shows
// the last error in the log on the subject.
func exitOnPanic() {
	if cause := recover(); cause != nil {
		imports{}.Log(host.LevelWarn, string(debug.Stack()))
		imports{}.Log(host.LevelError, describePanic(cause))
		os.Exit(2)
	}
}

// describePanic returns the message of the running panic with its file and line. If those are in a
// library, it adds the last call that the plugin's own module made.
func describePanic(cause any) string {
	var module string
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Path
	}
	callers := make([]uintptr, 128)
	// This skips Callers, this function and the deferred one.
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var places []string
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		file, isOwn := strings.CutPrefix(frame.File, module+"/")
		isRuntime := strings.HasPrefix(frame.File, "runtime/") || strings.HasPrefix(frame.File, "internal/")
		if isOwn || !isRuntime && places == nil {
			places = append(places, fmt.Sprint(file, ":", frame.Line))
		}
		if isOwn {
			break
		}
	}
	return fmt.Sprintf("panic at %s: %v", strings.Join(places, ", called from "), cause)
}
