package chains

import (
	dbm "github.com/cosmos/cosmos-db"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
)

// WritePebble writes a tiny node home on the Pebble backend.
func WritePebble(dir string) {
	h := home{dir: dir, chain: model.Generate(model.Config{Height: 3, Accounts: 20})}
	// The restart turns the first log into a table, so both kinds of file are present.
	for _, height := range []int64{2, 3} {
		db := must.Get(dbm.NewDB("application", dbm.PebbleDBBackend, h.dataDir()))
		startNode(db, h.chain).runTo(height).stop()
	}
}
