//go:build linux || darwin

package stdlib

import (
	"os"
	"syscall"
	"unsafe"
)

func makeWritable(word *uintptr) error {
	size := os.Getpagesize()
	page := unsafe.Add(unsafe.Pointer(word), -int(uintptr(unsafe.Pointer(word))%uintptr(size)))
	return syscall.Mprotect(unsafe.Slice((*byte)(page), size), syscall.PROT_READ|syscall.PROT_WRITE)
}
