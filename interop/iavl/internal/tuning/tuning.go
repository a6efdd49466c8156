// Package tuning gives a goleveldb database of a few megabytes the shape of a large one.
package tuning

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/must"
)

// Cramped returns options that spread data over many tables and levels.
func Cramped() *opt.Options {
	o := base()
	o.WriteBuffer = 128 * opt.KiB
	o.CompactionTableSize = 64 * opt.KiB
	o.CompactionTotalSize = 64 * opt.KiB
	o.CompactionTotalSizeMultiplier = 5
	return o
}

// Roomy returns options under which up to 4 MiB of writes stay in the log and no table moves.
func Roomy() *opt.Options {
	o := base()
	o.CompactionL0Trigger = 1000
	o.WriteL0SlowdownTrigger = 1000
	o.WriteL0PauseTrigger = 1000
	o.CompactionTotalSize = opt.GiB
	o.CompactionTotalSizeMultiplier = 1
	return o
}

// ReadOnly returns options that leave the log in place; a normal open turns it into a table.
func ReadOnly() *opt.Options {
	o := base()
	o.ReadOnly = true
	return o
}

func base() *opt.Options {
	// The filter is the one cosmos-db sets.
	return &opt.Options{Filter: filter.NewBloomFilter(10), NoSync: true, DisableSeeksCompaction: true}
}

// Settle runs the compactions due in a closed database, so that its depth does not depend on how
// far the background thread got.
func Settle(path string, o *opt.Options) {
	db := must.Get(leveldb.OpenFile(path, o))
	for deadline := time.Now().Add(2 * time.Minute); compactionDue(db, o); time.Sleep(5 * time.Millisecond) {
		must.Hold(time.Now().Before(deadline), "%s: compaction does not finish", path)
	}
	must.Do(db.Close())
}

func compactionDue(db *leveldb.DB, o *opt.Options) bool {
	var stats leveldb.DBStats
	must.Do(db.Stats(&stats))
	for level, size := range stats.LevelSizes {
		if level == 0 && stats.LevelTablesCounts[0] >= o.GetCompactionL0Trigger() ||
			level > 0 && size >= o.GetCompactionTotalSize(level) {
			return true
		}
	}
	return false
}

// Tables returns the number of tables on each level, and how many levels have any.
func Tables(db *leveldb.DB) (perLevel []int, levels int) {
	var stats leveldb.DBStats
	must.Do(db.Stats(&stats))
	for _, n := range stats.LevelTablesCounts {
		if n > 0 {
			levels++
		}
	}
	return stats.LevelTablesCounts, levels
}

// InLog reports whether a log file of the database contains text.
func InLog(path string, text []byte) bool {
	for _, entry := range must.Get(os.ReadDir(path)) {
		if filepath.Ext(entry.Name()) == ".log" &&
			bytes.Contains(must.Get(os.ReadFile(filepath.Join(path, entry.Name()))), text) {
			return true
		}
	}
	return false
}
