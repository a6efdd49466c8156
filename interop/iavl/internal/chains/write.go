// Package chains writes node homes with the SDK's store module, and what a reader must find there.
package chains

import (
	"fmt"
	"path/filepath"
	"slices"

	"cosmossdk.io/store/rootmulti"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
	"rowcast/interop/iavl/internal/tuning"
)

// WriteAll writes one home per scenario under dir. legacyWriter is the iavl-legacy program.
func WriteAll(dir, legacyWriter string) {
	histories := map[model.Config]model.Chain{}
	for _, sc := range scenarios {
		// The block past the latest is the one that a crash interrupts.
		config := model.Config{Height: latestHeight + 1, Accounts: 1200, AddedAt: sc.addedAt, BulkAt: sc.bulkAt}
		if histories[config] == nil {
			histories[config] = model.Generate(config)
		}
		h := home{filepath.Join(dir, sc.name), histories[config], legacyWriter}
		sc.write(h)
		h.writeExpected(sc, h.check(sc))
	}
	writePebble(filepath.Join(dir, "pebble"), histories[model.Config{Height: latestHeight + 1, Accounts: 1200}])
}

// check makes sure that the database shows what its scenario promises.
func (h home) check(sc scenario) survey {
	db := h.openDB(tuning.ReadOnly())
	defer db.Close()

	must.Hold(rootmulti.GetLatestVersion(db) == latestHeight, "%s: wrong latest height", sc.name)
	must.Hold(tuning.InLog(h.dbPath(), []byte("s/latest")), "%s: no block in the log", sc.name)
	tables, levels := tuning.Tables(db.DB())
	must.Hold(levels >= 2, "%s: tables per level are %v", sc.name, tables)

	traits := census(db, h.chain.StoreNames(latestHeight), latestHeight)
	for _, t := range sc.has {
		must.Hold(traits[t] > 0, "%s: no %s", sc.name, t)
	}
	for _, t := range sc.lacks {
		must.Hold(traits[t] == 0, "%s: unexpected %s", sc.name, t)
	}

	found := takeSurvey(db, h.chain, latestHeight)
	must.Hold(slices.Equal(found.retained, sc.retained), "%s: retains %v, not %v", sc.name, found.retained, sc.retained)
	fmt.Printf("chains/%s: heights %v, tables per level %v\n", sc.name, found.retained, tables)
	return found
}
