// Command livedb commits blocks through the SDK's root store to a database that prunes and
// compacts all the time. See ../README.md.
package main

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"cosmossdk.io/log"
	"cosmossdk.io/store/metrics"
	pruningtypes "cosmossdk.io/store/pruning/types"
	"cosmossdk.io/store/rootmulti"
	storetypes "cosmossdk.io/store/types"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"

	"rowcast/interop/node/internal/chain"
)

var (
	home    = flag.String("home", "", "the folder in which to make data/application.db")
	backend = flag.String("backend", "goleveldb", "goleveldb or pebbledb")
	pace    = flag.Duration("pace", 20*time.Millisecond, "the pause after each block")
	keep    = flag.Uint64("keep", 100, "how many recent heights pruning keeps")
)

func main() {
	flag.Parse()
	if *home == "" || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "livedb:", err)
		os.Exit(1)
	}
}

func run() error {
	db, err := open(dbm.BackendType(*backend), filepath.Join(*home, "data"))
	if err != nil {
		return err
	}
	root := rootmulti.NewStore(db, log.NewNopLogger(), metrics.NewNoOpMetrics())
	root.SetPruning(pruningtypes.NewCustomPruningOptions(*keep, 10))
	root.SetIAVLSyncPruning(true) // background pruning would outlive the database
	for _, name := range chain.Stores {
		root.MountStoreWithDB(storetypes.NewKVStoreKey(name), storetypes.StoreTypeIAVL, nil)
	}
	if err := root.LoadLatestVersion(); err != nil {
		return err
	}

	state := chain.New()
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var target int64
		if err := input.Decode(&target); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		for state.Height < target {
			id := commit(root, state)
			if err := output.Encode(map[string]any{"height": id.Version, "app_hash": hex.EncodeToString(id.Hash)}); err != nil {
				return err
			}
			time.Sleep(*pace)
		}
	}

	summary, err := db.counters()
	if err != nil {
		return err
	}
	summary["balances"] = state.Balances()
	return errors.Join(db.Close(), output.Encode(summary))
}

func commit(root *rootmulti.Store, state *chain.Chain) storetypes.CommitID {
	cache := root.CacheMultiStore()
	for _, change := range state.Next() {
		store := cache.GetKVStore(root.StoreKeysByName()[change.StoreKey])
		if change.Delete {
			store.Delete(change.Key)
		} else {
			store.Set(change.Key, change.Value)
		}
	}
	cache.Write()
	// An app asks for the hash before it commits.
	root.WorkingHash()
	root.SetCommitHeader(cmtproto.Header{Height: state.Height, Time: chain.Time(state.Height)})
	return root.Commit()
}
