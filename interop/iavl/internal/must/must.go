// Package must turns failures into panics: a half-written fixture is of no use, and the stack
// trace names the scenario and step.
package must

import "fmt"

// Do panics on an error.
func Do(err error) {
	if err != nil {
		panic(err)
	}
}

// Get returns value, or panics on an error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Hold panics with the message unless the condition is true.
func Hold(condition bool, format string, args ...any) {
	if !condition {
		panic(fmt.Sprintf(format, args...))
	}
}
