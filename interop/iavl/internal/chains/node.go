package chains

import (
	"path/filepath"
	"slices"

	"cosmossdk.io/log"
	iavlstore "cosmossdk.io/store/iavl"
	"cosmossdk.io/store/metrics"
	"cosmossdk.io/store/rootmulti"
	"cosmossdk.io/store/types"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
)

// home is a node's directory together with the history it replays.
type home struct {
	dir          string
	chain        model.Chain
	legacyWriter string
}

func (h home) dataDir() string { return filepath.Join(h.dir, "data") }
func (h home) dbPath() string  { return filepath.Join(h.dataDir(), "application.db") }

func (h home) openDB(o *opt.Options) *dbm.GoLevelDB {
	return must.Get(dbm.NewGoLevelDBWithOpts("application", h.dataDir(), o))
}

// start runs a node that fills many small tables.
func (h home) start() *node {
	return startNode(h.openDB(tuning.Cramped()), h.chain)
}

// startInLog runs a node whose writes all stay in the LevelDB log.
func (h home) startInLog() *node {
	tuning.Settle(h.dbPath(), tuning.Cramped())
	return startNode(h.openDB(tuning.Roomy()), h.chain)
}

// node drives the SDK's root store the way a running app does.
type node struct {
	db    dbm.DB
	root  *rootmulti.Store
	chain model.Chain
}

func newRootStore(db dbm.DB) *rootmulti.Store {
	return rootmulti.NewStore(db, log.NewNopLogger(), metrics.NewNoOpMetrics())
}

// startNode mounts the stores of the next block. Those that are new in it come in as an upgrade.
func startNode(db dbm.DB, chain model.Chain) *node {
	root := newRootStore(db)
	root.SetIAVLSyncPruning(true) // background pruning would stop at an arbitrary point
	latest := rootmulti.GetLatestVersion(db)
	var upgrades types.StoreUpgrades
	for _, name := range chain.StoreNames(latest + 1) {
		root.MountStoreWithDB(types.NewKVStoreKey(name), types.StoreTypeIAVL, nil)
		if latest > 0 && !slices.Contains(chain.StoreNames(latest), name) {
			upgrades.Added = append(upgrades.Added, name)
		}
	}
	must.Do(root.LoadLatestVersionAndUpgrade(&upgrades))
	return &node{db, root, chain}
}

func (n *node) runTo(height int64) *node {
	for n.root.LatestVersion() < height {
		n.finalizeNextBlock()
		n.root.Commit()
	}
	return n
}

func (n *node) finalizeNextBlock() {
	block := n.chain.At(n.root.LatestVersion() + 1)
	cache := n.root.CacheMultiStore()
	for name, writes := range block.Writes {
		store := cache.GetKVStore(n.root.StoreKeysByName()[name])
		for _, w := range writes {
			if w.Value == nil {
				store.Delete(w.Key)
			} else {
				store.Set(w.Key, w.Value)
			}
		}
	}
	cache.Write()
	// An app asks for the hash before it commits, and iavl keeps the node hashes made here.
	n.root.WorkingHash()
	n.root.SetCommitHeader(cmtproto.Header{Height: block.Height, Time: block.Time})
}

// crashAfter commits the next block to the stores up to last, in name order, and no further.
func (n *node) crashAfter(last string) {
	n.finalizeNextBlock()
	for _, name := range n.chain.StoreNames(n.root.LatestVersion() + 1) {
		if name <= last {
			n.store(name).Commit()
		}
	}
	n.stop()
}

// pruneTo deletes the versions up to height from the named stores, or from all if none is named.
// It goes store by store because the root store only logs most pruning errors.
func (n *node) pruneTo(height int64, names ...string) *node {
	if len(names) == 0 {
		names = n.chain.StoreNames(n.root.LatestVersion())
	}
	for _, name := range names {
		must.Do(n.store(name).DeleteVersionsTo(height))
	}
	return n
}

func (n *node) store(name string) *iavlstore.Store {
	return n.root.GetStoreByName(name).(*iavlstore.Store)
}

func (n *node) stop() {
	must.Do(n.db.Close())
}
