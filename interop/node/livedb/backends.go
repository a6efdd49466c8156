package main

import (
	"fmt"
	"path/filepath"
	"unsafe"

	"github.com/cockroachdb/pebble"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

const (
	memtableSize = 32 << 10
	tableSize    = 16 << 10
)

// A database also counts what it has done in the background.
type database interface {
	dbm.DB
	counters() (map[string]any, error)
}

func open(backend dbm.BackendType, data string) (database, error) {
	switch backend {
	case dbm.GoLevelDBBackend:
		return openLevel(data)
	case dbm.PebbleDBBackend:
		return openPebble(data)
	}
	return nil, fmt.Errorf("unknown backend %q", backend)
}

type levelDB struct{ *dbm.GoLevelDB }

func openLevel(data string) (database, error) {
	db, err := dbm.NewGoLevelDBWithOpts("application", data, &opt.Options{
		ErrorIfExist:                  true,
		Filter:                        filter.NewBloomFilter(10),
		NoSync:                        true,
		WriteBuffer:                   memtableSize,
		CompactionTableSize:           tableSize,
		CompactionTotalSize:           2 * tableSize,
		CompactionTotalSizeMultiplier: 3,
	})
	return levelDB{db}, err
}

func (db levelDB) counters() (map[string]any, error) {
	var stats leveldb.DBStats
	err := db.DB().Stats(&stats)
	return map[string]any{"compactions": stats.Level0Comp + stats.NonLevel0Comp}, err
}

type pebbleDB struct {
	*dbm.PebbleDB
	recycledLogs int
}

func openPebble(data string) (database, error) {
	db := &pebbleDB{}
	inner, err := pebble.Open(filepath.Join(data, "application.db"), &pebble.Options{
		ErrorIfExists: true,
		MemTableSize:  4 * memtableSize, // a batch of over half of it would bypass the memtable
		LBaseMaxBytes: 2 * tableSize,
		Levels:        []pebble.LevelOptions{{TargetFileSize: tableSize}},
		EventListener: &pebble.EventListener{WALCreated: func(log pebble.WALCreateInfo) {
			if log.RecycledFileNum != 0 {
				db.recycledLogs++
			}
		}},
	})
	// cosmos-db takes no options for Pebble, and its type is nothing but this pointer.
	db.PebbleDB = (*dbm.PebbleDB)(unsafe.Pointer(&inner))
	return db, err
}

func (db *pebbleDB) counters() (map[string]any, error) {
	return map[string]any{"compactions": db.DB().Metrics().Compact.Count, "recycled_logs": db.recycledLogs}, nil
}
