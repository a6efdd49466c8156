package plaindb

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
)

// writer applies each write to a database and to a map that says what the database must hold.
type writer struct {
	dir     string
	db      *leveldb.DB
	batch   leveldb.Batch
	written map[string][]byte // nil for a key that is now deleted
	writes  map[string]int
	source  *rand.ChaCha8
	rng     *rand.Rand
}

func newWriter(dir string) *writer {
	source := rand.NewChaCha8([32]byte{})
	return &writer{dir: dir, written: map[string][]byte{}, writes: map[string]int{}, source: source, rng: rand.New(source)}
}

func (w *writer) path() string { return filepath.Join(w.dir, "db") }

// with opens the database for the duration of work.
func (w *writer) with(o *opt.Options, work func()) {
	w.db = must.Get(leveldb.OpenFile(w.path(), o))
	work()
	must.Do(w.db.Close())
}

func (w *writer) put(key string, value []byte) {
	w.batch.Put([]byte(key), value)
	w.writes[key]++
	w.written[key] = append([]byte{}, value...)
}

func (w *writer) delete(key string) {
	w.batch.Delete([]byte(key))
	w.writes[key]++
	if _, ok := w.written[key]; ok {
		w.written[key] = nil
	}
}

func (w *writer) commit() {
	must.Do(w.db.Write(&w.batch, nil))
	w.batch.Reset()
}

// churn commits batches of random sets and deletes among the first keys numbered keys.
func (w *writer) churn(batches, size, keys int) {
	for range batches {
		for range size {
			key := numberedKey(w.rng.IntN(keys))
			switch kind := w.rng.IntN(20); {
			case kind < 5:
				w.delete(key)
			case kind == 5:
				w.put(key, nil)
			default:
				// Repetition makes Snappy emit copies as well as literals.
				w.put(key, bytes.Repeat(w.randomBytes(1+w.rng.IntN(100)), 1+w.rng.IntN(3)))
			}
		}
		w.commit()
	}
}

// numberedKey gives keys with shared prefixes, some of them a prefix of others.
func numberedKey(n int) string {
	return fmt.Sprintf("%c/key/%d", 'a'+n%3, n/3)
}

func (w *writer) randomBytes(n int) []byte {
	b := make([]byte, n)
	w.source.Read(b)
	return b
}

// finish checks the map against goleveldb's own reading, writes it out and returns what
// tuning.Tables says of the database.
func (w *writer) finish() (tables []int, levels int) {
	var live, once, deleted []byte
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
	w.with(tuning.ReadOnly(), func() {
		var read []byte
		it := w.db.NewIterator(nil, nil)
		defer it.Release()
		for it.Next() {
			read = fmt.Appendf(read, "%x %x\n", it.Key(), it.Value())
		}
		must.Do(it.Error())
		must.Hold(bytes.Equal(read, live), "%s: goleveldb reads something else", w.dir)
		tables, levels = tuning.Tables(w.db)
	})
	must.Do(os.WriteFile(filepath.Join(w.dir, "expected.txt"), live, 0o644))
	must.Do(os.WriteFile(filepath.Join(w.dir, "once.txt"), once, 0o644))
	must.Do(os.WriteFile(filepath.Join(w.dir, "deleted.txt"), deleted, 0o644))
	fmt.Printf("leveldb/%s: tables per level %v\n", filepath.Base(w.dir), tables)
	return tables, levels
}
