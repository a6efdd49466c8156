package chains

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"cosmossdk.io/store/snapshots/types"

	"rowcast/interop/iavl/internal/must"
)

// wasmExtension stands in for wasmd's snapshot extension: one gzipped module per payload.
type wasmExtension struct{}

func (wasmExtension) SnapshotName() string       { return "wasm" }
func (wasmExtension) SnapshotFormat() uint32     { return 1 }
func (wasmExtension) SupportedFormats() []uint32 { return []uint32{1} }

func (wasmExtension) SnapshotExtension(_ uint64, write types.ExtensionPayloadWriter) error {
	for _, name := range []string{"a", "b", "c"} {
		var payload bytes.Buffer
		compressor := gzip.NewWriter(&payload)
		// The module header, then an empty custom section with a one-letter name.
		must.Get(io.WriteString(compressor, "\x00asm\x01\x00\x00\x00"+"\x00\x02\x01"+name))
		must.Do(compressor.Close())
		if err := write(payload.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func (wasmExtension) RestoreExtension(_ uint64, _ uint32, read types.ExtensionPayloadReader) error {
	for {
		if _, err := read(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
