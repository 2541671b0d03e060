package abi

import (
	"strings"
	"sync"
	"time"
	"unsafe"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

var (
	// calling guards area and held: another goroutine can run at any allocation.
	calling sync.Mutex
	// area receives the result of a call. It is not on a stack, because a stack could move while
	// the host is in cabi_realloc.
	area reply
	// held keeps alive what only the host's 32-bit addresses refer to.
	held []unsafe.Pointer
)

// begin starts a call of the host. Its results must be lifted before [end].
func begin() *reply {
	calling.Lock()
	area = reply{}
	return &area
}

func end() {
	clear(held)
	held = held[:0]
	calling.Unlock()
}

// The WASI adapter allocates a page of stack and a page of state at the Go runtime's
// first system call, when there is no heap yet.
var (
	early     [2*64<<10 + 64]byte
	earlyUsed uintptr
	heapReady bool
)

func init() { heapReady = true }

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// realloc may call no import, or the instance traps, yet the collector reads both clocks.
// A pinned goroutine neither starts nor assists a collection, which leaves that to the next
// ordinary allocation. The allocator still times its scavenging, on the paused clock.
//
// Nothing is ever resized, since both sides use UTF-8.
//
//go:wasmexport cabi_realloc
func realloc(_ unsafe.Pointer, _, align, size uintptr) unsafe.Pointer {
	if !heapReady {
		start := earlyUsed + -(uintptr(unsafe.Pointer(&early))+earlyUsed)&(align-1)
		earlyUsed = start + size
		return unsafe.Pointer(&early[start:earlyUsed][0])
	}
	pauseClock(true)
	procPin()
	block := unsafe.Pointer(unsafe.SliceData(make([]uint64, size/8+1)))
	held = append(held, block)
	procUnpin()
	pauseClock(false)
	return block
}

// reply is the result of a call, as 32-bit words. A tag takes one word, and a string or a list
// takes two.
type reply [7]uint32

func (r *reply) isSet(word int) bool { return r[word]&0xff != 0 }

func (r *reply) bytes(word int) []byte { return lift[byte](r[word], r[word+1]) }

func (r *reply) text(word int) string { return string(r.bytes(word)) }

func (r *reply) optionalBytes(word int) []byte {
	if !r.isSet(word) {
		return nil
	}
	return r.bytes(word + 1)
}

func lift[T any](address, length uint32) []T {
	return unsafe.Slice((*T)(unsafe.Add(nil, address)), length)
}

// valid replaces invalid UTF-8 in a string, which would otherwise trap.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// raw passes bytes as they are, since a list<u8> has the layout of a string.
func raw(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// words is the content of a list or a record on its way to the host.
type words []uint32

func (w words) text(text string) words {
	text = valid(text)
	return append(w, hold(unsafe.StringData(text)), uint32(len(text)))
}

func (w words) address() uint32 { return hold(unsafe.SliceData(w)) }

func hold[T any](pointer *T) uint32 {
	held = append(held, unsafe.Pointer(pointer))
	return uint32(uintptr(unsafe.Pointer(pointer)))
}

func lowerTexts(texts []string) (address, length uint32) {
	var list words
	for _, text := range texts {
		list = list.text(text)
	}
	return list.address(), uint32(len(texts))
}

func lowerPairs(pairs []host.Pair) (address, length uint32) {
	var list words
	for _, pair := range pairs {
		list = list.text(pair.Key).text(pair.Value)
	}
	return list.address(), uint32(len(pairs))
}

func lowerBool(flag bool) uint32 {
	if flag {
		return 1
	}
	return 0
}

// millis rounds up, so that a short duration does not become zero.
func millis(d time.Duration) uint64 {
	return (uint64(max(d, 0)) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}
