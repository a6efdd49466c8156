package chains

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
)

type expected struct {
	Height       int64           `json:"height"`
	Retained     ranges          `json:"retained"`
	BankRetained ranges          `json:"bank_retained"`
	Snapshots    []int64         `json:"snapshots"`
	States       []expectedState `json:"states"`
}

type expectedState struct {
	Height   int64                    `json:"height"`
	AppHash  string                   `json:"app_hash"`
	Stores   map[string]expectedStore `json:"stores"`
	Supply   map[string]string        `json:"supply"`
	Balances []model.Balance          `json:"balances"`
	Counts   model.Counts             `json:"counts"`
}

type expectedStore struct {
	LeafCount int `json:"leaf_count"`
}

func (h home) writeExpected(sc scenario, found survey) {
	e := expected{
		Height:       latestHeight,
		Retained:     found.retained,
		BankRetained: found.bankRetained,
		Snapshots:    append([]int64{}, sc.snapshots...),
	}
	heights := slices.Concat([]int64{found.retained[0][0], latestHeight}, sc.between, sc.snapshots)
	slices.Sort(heights)
	for _, height := range slices.Compact(heights) {
		appHash, ok := found.appHashes[height]
		must.Hold(ok, "%s: height %d is not retained", sc.name, height)
		state := h.chain.At(height).State
		stores := map[string]expectedStore{}
		for name, content := range state.Stores {
			stores[name] = expectedStore{len(content)}
		}
		e.States = append(e.States, expectedState{
			Height:   height,
			AppHash:  hex.EncodeToString(appHash),
			Stores:   stores,
			Supply:   state.Supply,
			Balances: state.Balances,
			Counts:   state.Counts,
		})
	}
	text := must.Get(json.MarshalIndent(e, "", " "))
	must.Do(os.WriteFile(filepath.Join(h.dir, "expected.json"), append(text, '\n'), 0o644))
}
