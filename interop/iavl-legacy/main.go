// Command iavl-legacy commits blocks to application.db in the node format of iavl 0.20. It is a
// program of its own because one build cannot hold two versions of iavl. The job comes as JSON on
// standard input.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cosmos/iavl"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

type job struct {
	DataDir string
	Options opt.Options
	Stores  []string // in name order
	Blocks  []block
	// Prune maps a height to the version deleted right after it is committed.
	Prune map[int64]int64
}

type block struct {
	Height int64
	Time   time.Time
	Writes map[string][]write
}

// A write with a nil value is a delete.
type write struct{ Key, Value []byte }

func main() {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		log.Fatalf("reading the job: %v", err)
	}
	if err := run(j); err != nil {
		log.Fatal(err)
	}
}

func run(j job) error {
	j.Options.Filter = filter.NewBloomFilter(10)
	db, err := dbm.NewGoLevelDBWithOpts("application", j.DataDir, &j.Options)
	if err != nil {
		return err
	}
	trees := map[string]*iavl.MutableTree{}
	for _, name := range j.Stores {
		tree, err := iavl.NewMutableTree(dbm.NewPrefixDB(db, []byte("s/k:"+name+"/")), 100_000, false)
		if err != nil {
			return err
		}
		if _, err := tree.Load(); err != nil {
			return fmt.Errorf("loading %s: %w", name, err)
		}
		trees[name] = tree
	}
	for _, b := range j.Blocks {
		var roots []storeRoot
		for _, name := range j.Stores {
			hash, err := commit(trees[name], b.Writes[name], b.Height, j.Prune[b.Height])
			if err != nil {
				return fmt.Errorf("store %s at height %d: %w", name, b.Height, err)
			}
			roots = append(roots, storeRoot{name, hash})
		}
		if err := writeCommitInfo(db, b, roots); err != nil {
			return err
		}
	}
	return db.Close()
}

// commit saves writes as version height, then deletes version prune unless that is zero.
func commit(tree *iavl.MutableTree, writes []write, height, prune int64) ([]byte, error) {
	for _, w := range writes {
		var err error
		if w.Value == nil {
			_, _, err = tree.Remove(w.Key)
		} else {
			_, err = tree.Set(w.Key, w.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	hash, version, err := tree.SaveVersion()
	if err != nil {
		return nil, err
	}
	if version != height {
		return nil, fmt.Errorf("saved as version %d", version)
	}
	if prune != 0 {
		err = tree.DeleteVersion(prune)
	}
	return hash, err
}
