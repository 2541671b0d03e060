//go:build !linux && !darwin && !wasip1

package stdlib

import "errors"

func makeWritable(*uintptr) error { return errors.ErrUnsupported }
