// Command pebble writes the databases described under `pebble/` in ../README.md.
// It uses Pebble 1.1, or Pebble 2 under the build tag v2.
package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// Format major versions, by the feature that each brings.
const (
	blockProperties = 5
	rangeKeys       = 8
	valueBlocks     = 12
	flushableIngest = 13
	sizedDeletes    = 15
	virtualTables   = 16
	flushableExcise = 18
	columnar        = 19
	checkedFooter   = 21
	footerFlags     = 23
)

// tuning is what a scenario chooses. The rest is Pebble's default, at a smaller scale.
type tuning struct {
	format                 int
	compression            string
	bloom, twoLevels       bool
	comparer, walDir       string
	keepsValuesInBlobFiles bool
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: pebble OUT_DIR")
	}
	out := os.Args[1]
	for format := oldestFormat; format <= newestFormat; format++ {
		t := tuning{format: format, compression: []string{"NoCompression", "Snappy", "Snappy"}[format%3]}
		// Without C, Pebble is slow at zstd.
		if format == 16 || format == 24 {
			t.compression = "ZSTD"
		}
		t.bloom, t.twoLevels = format%2 == 0, format%4 != 3
		writeEverything(filepath.Join(out, fmt.Sprintf("format-%d", format)), t)
	}
	plain := tuning{format: oldestFormat, compression: "Snappy"}
	writeClosed(filepath.Join(out, "closed"), plain)
	writeReopened(filepath.Join(out, "reopened"), plain)
	for name, t := range variants(plain) {
		writeClosed(filepath.Join(out, name), t)
	}
	plain.comparer = "interop.Other"
	writeClosed(filepath.Join(out, "comparer"), plain)
	plain.comparer = ""
	for _, place := range []string{"log", "table"} {
		w := open(plain)
		do(w.db.Merge([]byte("key"), []byte("operand"), nil))
		if place == "table" {
			do(w.db.Flush())
		}
		do(w.db.Close())
		w.copyTo(filepath.Join(out, "merge-in-"+place))
	}
}

// writeClosed leaves a table and a log, as a node that was shut down does.
func writeClosed(dir string, t tuning) {
	w := open(t)
	w.churn(10)
	w.put([]byte("large"), bytes.Repeat([]byte("compressible"), 500))
	w.commit()
	do(w.db.Flush())
	w.churn(20)
	w.put([]byte("spans blocks"), w.randomBytes(70_000))
	w.commit()
	w.churn(3)
	do(w.db.Close())
	w.finish(dir)
}

// writeReopened restarts with writes in the log. The manifest of Pebble 2 then names a log that never exists.
func writeReopened(dir string, t tuning) {
	t.bloom = true
	w := open(t)
	w.churn(10)
	do(w.db.Close())
	w.db = w.openIn(w.fs, false)
	w.batch = w.db.NewBatch()
	w.churn(3)
	do(w.db.Close())
	w.finish(dir)
}

// writeEverything uses all that the format has, and copies the database while it is open.
func writeEverything(dir string, t tuning) {
	w := open(t)
	w.churn(40)
	w.compact()

	// A snapshot makes tables keep tombstones, and the writes that are hidden.
	snapshot := w.db.NewSnapshot()
	w.churn(10)
	second := w.db.NewSnapshot()
	w.churn(10)
	w.ingest(nil)
	w.compact()
	if t.format >= virtualTables {
		w.ingest(&span{numberedKey(300), numberedKey(330)})
	}
	w.churn(10)
	do(w.db.Flush())
	w.ingest(nil)

	// Logs that pile up are recycled later, and these are longer than the later ones.
	release := w.holdFlushes()
	for range 8 {
		w.churn(8)
		get(w.db.AsyncFlush())
	}
	release()
	do(w.db.Flush())

	release = w.holdFlushes()
	w.churn(2)
	get(w.db.AsyncFlush())
	w.churn(2)
	if t.format >= flushableIngest {
		before := len(w.tables())
		w.ingest(nil)
		if t.format >= flushableExcise {
			w.churn(1)
			w.ingest(&span{numberedKey(601), numberedKey(691)})
		}
		hold(len(w.tables()) == before, "%s: a table was ingested past the log", dir)
	}
	w.churn(2)
	do(w.db.LogData([]byte("no write"), synced))
	w.finish(dir)
	w.prove(dir)
	release()
	do(snapshot.Close())
	do(second.Close())
	do(w.db.Close())
}

// A half-written fixture is of no use, so every failure is a panic.
func do(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	do(err)
	return value
}

func hold(condition bool, format string, arguments ...any) {
	if !condition {
		panic(fmt.Sprintf(format, arguments...))
	}
}
