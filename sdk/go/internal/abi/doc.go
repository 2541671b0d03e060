// Package abi implements the world capwasm:plugin@1.0.0 in the component model's canonical ABI. It
// is empty except on wasip1.
//
// Parameters are flattened into numbers. A result of more than one number arrives in a
// [reply], and its strings and lists in memory that the host gets from cabi_realloc.
package abi
