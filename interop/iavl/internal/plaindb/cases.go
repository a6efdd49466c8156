// Package plaindb writes goleveldb databases of arbitrary keys, with lists of their content.
package plaindb

import (
	"path/filepath"

	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
)

// WriteAll writes one directory per case under dir.
func WriteAll(dir string) {
	writeLevels(newWriter(filepath.Join(dir, "levels")), func(o *opt.Options) *opt.Options { return o })
	writeLevels(newWriter(filepath.Join(dir, "plain")), func(o *opt.Options) *opt.Options {
		o.Compression, o.Filter = opt.NoCompression, nil
		return o
	})
	writeLogOnly(newWriter(filepath.Join(dir, "log-only")))
	writeBigBatch(newWriter(filepath.Join(dir, "big-batch")))
}

// writeLevels leaves versions of the same keys in deep levels, in overlapping level 0 tables and
// in the log.
func writeLevels(w *writer, adjust func(*opt.Options) *opt.Options) {
	const keys = 40_000
	w.with(adjust(tuning.Cramped()), func() {
		for _, key := range []string{"\x00", "\x00\x00", "\xff", "\xff\xff\xff"} {
			w.put(key, []byte("edge"))
		}
		w.put("larger than a block", w.randomBytes(70_000))
		w.churn(800, 100, keys)
	})
	tuning.Settle(w.path(), adjust(tuning.Cramped()))
	// Each open turns the previous log into a level 0 table.
	for range 4 {
		w.with(adjust(tuning.Roomy()), func() { w.churn(10, 100, keys) })
	}
	tables, levels := w.finish()
	must.Hold(levels >= 3 && tables[0] >= 3, "%s: too shallow", w.dir)
}

func writeLogOnly(w *writer) {
	const blockSize, fragmentHeader = 32 << 10, 7
	// Sequence number and count, then the kind, a one-byte key and the two lengths.
	const batchOverhead = 12 + 1 + 2 + 3
	fill := func(key string, room int) {
		w.put(key, w.randomBytes(room-fragmentHeader-batchOverhead))
		w.commit()
	}
	w.with(tuning.Roomy(), func() {
		fill("0", blockSize)                // ends with its block
		fill("1", blockSize-3)              // leaves padding
		fill("2", blockSize-fragmentHeader) // makes the next record start with an empty fragment
		w.churn(50, 10, 600)
		w.put("spans blocks", w.randomBytes(150_000))
		w.commit()
		w.churn(1, 1500, 600)
		w.churn(50, 1, 600)
	})
	_, levels := w.finish()
	must.Hold(levels == 0, "%s: has tables", w.dir)
}

func writeBigBatch(w *writer) {
	const keys = 4000
	o := tuning.Roomy()
	o.WriteBuffer = 128 * opt.KiB
	w.with(o, func() {
		w.churn(30, 20, keys)
		w.put("big", []byte("written by the big batch"))
		w.churn(1, 8000, keys)
		w.put("small", []byte("written after it"))
		w.churn(20, 20, keys)
	})
	w.finish()
	must.Hold(!tuning.InLog(w.path(), []byte("written by the big batch")), "%s: the batch is in the log", w.dir)
	must.Hold(tuning.InLog(w.path(), []byte("written after it")), "%s: nothing is in the log", w.dir)
}
