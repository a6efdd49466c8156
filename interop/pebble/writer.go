package main

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

const keyCount = 1500

type span struct{ start, end []byte }

// writer applies each write to a database and to a map that says what the database must hold.
// The files are in memory until they are copied, which spares thousands of syncs.
type writer struct {
	tuning
	fs      fileSystem
	db      *database
	batch   *batch
	written map[string][]byte // nil for a key that is now deleted
	writes  map[string]int
	source  *rand.ChaCha8
	rng     *rand.Rand
	serial  int

	flushes           sync.RWMutex
	lastLogIsRecycled bool
	manifests         int
}

func open(t tuning) *writer {
	source := rand.NewChaCha8([32]byte{byte(t.format)})
	w := &writer{tuning: t, fs: newMemory(), source: source, rng: rand.New(source)}
	w.written, w.writes = map[string][]byte{}, map[string]int{}
	w.db = w.openIn(w.fs, false)
	w.batch = w.db.NewBatch()
	return w
}

// holdFlushes keeps memtables from reaching tables, until its result is called.
func (w *writer) holdFlushes() func() {
	w.flushes.Lock()
	return w.flushes.Unlock
}

func (w *writer) beforeTable(reason string) {
	if reason == "flushing" {
		w.flushes.RLock()
		defer w.flushes.RUnlock()
	}
}

// numberedKey gives keys with shared prefixes, some of them a prefix of others. Their last bytes
// have the top bit, which the hash of Bloom filters treats in its own way.
func numberedKey(n int) []byte {
	return fmt.Appendf(nil, "%c/key/%03d%s", 'a'+n%3, n/12, []string{"", "\x80", "\x80\xff", "\xfe\x01\x90"}[n/3%4])
}

func (w *writer) randomBytes(n int) []byte {
	b := make([]byte, n)
	w.source.Read(b)
	return b
}

// Repetition gives the codecs something to compress.
func (w *writer) randomValue() []byte {
	return bytes.Repeat(w.randomBytes(w.rng.IntN(40)), 1+w.rng.IntN(4))
}

func (w *writer) randomSpan() span {
	n := w.rng.IntN(keyCount - 30)
	return span{numberedKey(n), numberedKey(n + 3*(1+w.rng.IntN(9)))}
}

func (w *writer) noteSet(key, value []byte) {
	w.writes[string(key)]++
	w.written[string(key)] = append([]byte{}, value...)
}

func (w *writer) noteDeleted(key []byte) {
	w.writes[string(key)]++
	w.written[string(key)] = nil
}

func (w *writer) noteCleared(s span) {
	for key := range w.written {
		if string(s.start) <= key && key < string(s.end) {
			w.noteDeleted([]byte(key))
		}
	}
}

func (w *writer) put(key, value []byte) {
	do(w.batch.Set(key, value, nil))
	w.noteSet(key, value)
}

func (w *writer) commit() {
	do(w.batch.Commit(unsynced))
	w.batch = w.db.NewBatch()
}

// churn commits batches, each with every kind of write that the format has.
func (w *writer) churn(batches int) {
	for range batches {
		for range 50 {
			key := numberedKey(w.rng.IntN(keyCount))
			switch kind := w.rng.IntN(10); {
			case kind == 0 && w.format >= sizedDeletes:
				do(w.batch.DeleteSized(key, uint32(len(w.written[string(key)])), nil))
				w.noteDeleted(key)
			case kind < 2:
				do(w.batch.Delete(key, nil))
				w.noteDeleted(key)
			default:
				w.put(key, w.randomValue())
			}
		}
		// A single delete is defined only for a key that was set once.
		w.serial++
		w.put(fmt.Appendf(nil, "once/%d", w.serial), w.randomValue())
		if w.serial%2 == 0 {
			key := fmt.Appendf(nil, "once/%d", w.serial/2)
			do(w.batch.SingleDelete(key, nil))
			w.noteDeleted(key)
		}
		s := w.randomSpan()
		do(w.batch.DeleteRange(s.start, s.end, nil))
		w.noteCleared(s)
		w.put(s.start, w.randomValue())
		if w.format >= rangeKeys {
			set, unset, deleted := w.randomSpan(), w.randomSpan(), w.randomSpan()
			do(w.batch.RangeKeySet(set.start, set.end, nil, []byte("no point"), nil))
			do(w.batch.RangeKeyUnset(unset.start, unset.end, nil, nil))
			do(w.batch.RangeKeyDelete(deleted.start, deleted.end, nil))
		}
		w.commit()
	}
}

// ingest adds a table with xxHash checksums. Its tombstone hides older writes, and not its own.
// With a span, the table replaces all that is in it.
func (w *writer) ingest(excised *span) {
	w.serial++
	path := fmt.Sprintf("ingested-%d.sst", w.serial)
	table := w.newTable(path)
	first := 3 * w.rng.IntN(keyCount/3-100)
	keys, cleared := [][]byte{}, span{numberedKey(first), numberedKey(first + 60)}
	for n := range 40 {
		keys = append(keys, numberedKey(first+6*n))
	}
	if excised == nil {
		do(table.DeleteRange(cleared.start, cleared.end))
	} else {
		keys, cleared = [][]byte{excised.start}, *excised
		// The table goes to the log only if it overlaps the memtable.
		w.put(excised.start, nil)
		w.commit()
	}
	w.noteCleared(cleared)
	for _, key := range keys {
		value := w.randomValue()
		do(table.Set(key, value))
		w.noteSet(key, value)
	}
	do(table.Close())
	w.ingestFile(path, excised)
}

// finish copies the database to dir, checks the map against Pebble's own reading of that copy, and
// writes the map out.
func (w *writer) finish(dir string) {
	var live, once, deleted, read []byte
	for _, key := range slices.Sorted(maps.Keys(w.written)) {
		if value := w.written[key]; value == nil {
			deleted = fmt.Appendf(deleted, "%x\n", key)
		} else {
			live = fmt.Appendf(live, "%x %x\n", key, value)
			if w.writes[key] == 1 {
				once = fmt.Appendf(once, "%x %x\n", key, value)
			}
		}
	}
	w.copyTo(dir)
	fs := newMemory()
	get(clone(disk, fs, filepath.Join(dir, "db"), "db"))
	db := w.openIn(fs, true)
	it := get(db.NewIter(nil))
	for it.First(); it.Valid(); it.Next() {
		read = fmt.Appendf(read, "%x %x\n", it.Key(), it.Value())
	}
	do(it.Close())
	do(db.Close())
	hold(bytes.Equal(read, live), "%s: Pebble reads something else", dir)
	do(os.WriteFile(filepath.Join(dir, "expected.txt"), live, 0o644))
	do(os.WriteFile(filepath.Join(dir, "once.txt"), once, 0o644))
	do(os.WriteFile(filepath.Join(dir, "deleted.txt"), deleted, 0o644))
}

func (w *writer) copyTo(dir string) {
	do(os.MkdirAll(dir, 0o755))
	get(clone(w.fs, disk, "db", filepath.Join(dir, "db")))
}
