package chains

import (
	"os"
	"path/filepath"

	dbm "github.com/cosmos/cosmos-db"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
)

// writePebble writes a pruned home with a snapshot, both on cosmos-db's Pebble backend.
func writePebble(dir string, chain model.Chain) {
	h := home{dir: dir, chain: chain}
	open := func() dbm.DB { return must.Get(dbm.NewDB("application", dbm.PebbleDBBackend, h.dataDir())) }
	snapshots := h.openSnapshots(dbm.PebbleDBBackend)
	defer snapshots.close()

	// Each restart turns the log into a table.
	startNode(open(), chain).runTo(30).pruneTo(20).stop()
	n := startNode(open(), chain)
	snapshots.take(n.runTo(newSnapshot))
	n.runTo(lastInTables).pruneTo(lastPruned).stop()
	startNode(open(), chain).runTo(latestHeight).stop()
	tables := must.Get(filepath.Glob(filepath.Join(h.dbPath(), "*.sst")))
	must.Hold(len(tables) > 0, "pebble: no table")

	// The survey opens a copy, so that the last blocks stay in the log.
	scratch := must.Get(os.MkdirTemp("", "pebble"))
	defer os.RemoveAll(scratch)
	must.Do(os.CopyFS(filepath.Join(scratch, "application.db"), os.DirFS(h.dbPath())))
	db := must.Get(dbm.NewDB("application", dbm.PebbleDBBackend, scratch))
	defer db.Close()
	h.writeExpected(scenario{name: "pebble", snapshots: []int64{newSnapshot}}, takeSurvey(db, chain, latestHeight))
}
