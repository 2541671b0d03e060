package stdlib

// makeWritable has nothing to do, because WebAssembly has no read-only memory.
func makeWritable(*uintptr) error { return nil }
