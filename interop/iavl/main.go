// Command iavl writes the fixtures described in ../README.md. Run it through ../write-fixtures.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"rowcast/interop/iavl/internal/chains"
	"rowcast/interop/iavl/internal/plaindb"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintf(os.Stderr, "usage: %s LEGACY_WRITER OUT_DIR\n", os.Args[0])
		os.Exit(2)
	}
	legacyWriter, out := os.Args[1], os.Args[2]
	plaindb.WriteAll(filepath.Join(out, "leveldb"))
	chains.WriteAll(filepath.Join(out, "chains"), legacyWriter)
}
