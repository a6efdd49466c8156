package chains

import (
	"os"
	"path/filepath"

	dbm "github.com/cosmos/cosmos-db"

	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
)

const (
	latestHeight = 60
	lastInTables = 57 // later blocks stay in the LevelDB log

	lastLegacy  = 25
	lastPruned  = 40
	addedAt     = 30
	restoredAt  = 50
	oldSnapshot = 20
	newSnapshot = 50
)

type scenario struct {
	name            string
	write           func(home)
	addedAt, bulkAt int64 // see model.Config

	// What the finished database is checked for.
	retained   ranges
	has, lacks []trait

	// Heights that expected.json describes besides the oldest and the latest.
	between, snapshots []int64
}

var scenarios = []scenario{
	{
		name:     "v1-pruned",
		write:    writeV1Pruned,
		retained: ranges{{lastPruned + 1, latestHeight}},
		has:      []trait{nonceZero, nonceZeroChild, referenceRoot},
		lacks:    []trait{legacyNode},
		between:  []int64{52},
	},
	{
		name:     "migrated",
		write:    writeMigrated,
		retained: ranges{{1, latestHeight}},
		has:      []trait{legacyRoot, legacyChild, nonceZero, referenceRoot},
		between:  []int64{lastLegacy, lastLegacy + 1, 40},
	},
	{
		name:     "migrated-pruned",
		write:    writeMigratedPruned,
		retained: ranges{{lastPruned + 1, latestHeight}},
		has:      []trait{legacyNode, legacyChild, nonceZero},
		lacks:    []trait{legacyRoot},
		between:  []int64{52},
	},
	{
		name:     "legacy-pruned",
		write:    writeLegacyPruned,
		retained: ranges{{10, 10}, {20, 20}, {30, 30}, {40, 40}, {50, 50}, {55, latestHeight}},
		has:      []trait{legacyRoot},
		lacks:    []trait{v1Node},
		between:  []int64{30},
	},
	{
		name:     "partly-pruned",
		write:    writePartlyPruned,
		retained: ranges{{lastPruned + 1, latestHeight}},
		between:  []int64{52},
	},
	{
		name:     "added-store",
		write:    writeAddedStore,
		addedAt:  addedAt,
		retained: ranges{{1, latestHeight}},
		has:      []trait{uncommitted},
		between:  []int64{addedAt - 1, addedAt},
	},
	{
		name:     "restored",
		write:    writeRestored,
		retained: ranges{{restoredAt, latestHeight}},
		has:      []trait{referenceRoot},
		between:  []int64{55},
	},
	{
		name:      "snapshots",
		write:     writeSnapshots,
		bulkAt:    newSnapshot - 2,
		retained:  ranges{{1, latestHeight}},
		between:   []int64{40},
		snapshots: []int64{oldSnapshot, newSnapshot},
	},
}

func (h home) finish() {
	h.startInLog().runTo(latestHeight).stop()
}

func writeV1Pruned(h home) {
	// The second round meets roots that the first has already moved to nonce 0.
	h.start().runTo(30).pruneTo(20).runTo(lastInTables).pruneTo(lastPruned).stop()
	h.finish()
}

func writeMigrated(h home) {
	h.runLegacy(tuning.Cramped(), 1, lastLegacy, nil)
	h.start().runTo(lastInTables).stop()
	h.finish()
}

func writeMigratedPruned(h home) {
	h.runLegacy(tuning.Cramped(), 1, lastLegacy, nil)
	h.start().runTo(lastInTables).pruneTo(lastPruned).stop()
	h.finish()
}

func writeLegacyPruned(h home) {
	const keepRecent, keepEvery = 5, 10
	prune := map[int64]int64{}
	for version := int64(1); version < latestHeight-keepRecent; version++ {
		if version%keepEvery != 0 {
			prune[version+keepRecent+1] = version
		}
	}
	h.runLegacy(tuning.Cramped(), 1, lastInTables, prune)
	tuning.Settle(h.dbPath(), tuning.Cramped())
	h.runLegacy(tuning.Roomy(), lastInTables+1, latestHeight, prune)
}

func writePartlyPruned(h home) {
	h.start().runTo(lastInTables).pruneTo(lastPruned, "bank").stop()
	h.finish()
}

func writeAddedStore(h home) {
	h.start().runTo(addedAt - 1).stop()
	h.start().runTo(lastInTables).stop()
	h.startInLog().runTo(latestHeight).crashAfter("bank")
}

func writeRestored(h home) {
	donor := home{dir: must.Get(os.MkdirTemp("", "rowcast-donor")), chain: h.chain}
	defer os.RemoveAll(donor.dir)
	dir := donor.openSnapshots(dbm.GoLevelDBBackend)
	defer dir.close()
	source := startNode(donor.openDB(tuning.Roomy()), h.chain).runTo(restoredAt)
	snapshot := dir.take(source)
	source.stop()

	n := h.start()
	dir.restore(snapshot, n)
	n.runTo(lastInTables).stop()
	h.finish()
}

func writeSnapshots(h home) {
	dir := h.openSnapshots(dbm.GoLevelDBBackend)
	defer dir.close()
	n := h.start()
	dir.take(n.runTo(oldSnapshot))
	newest := dir.take(n.runTo(newSnapshot))
	must.Hold(newest.Chunks >= 3, "the newest snapshot has only %d chunks", newest.Chunks)
	dir.dump(newest, filepath.Join(h.dir, "dump.tar.gz"))
	n.runTo(lastInTables).stop()
	h.finish()
}
