package chains

import (
	"bytes"
	"fmt"

	"cosmossdk.io/log"
	"cosmossdk.io/store/types"
	"cosmossdk.io/store/wrapper"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/iavl"

	"rowcast/interop/iavl/internal/model"
	"rowcast/interop/iavl/internal/must"
)

// survey is what iavl can read back from a finished database.
type survey struct {
	retained     ranges // heights at which every store of that height is whole
	bankRetained ranges
	appHashes    map[int64][]byte
}

// ranges holds inclusive runs of heights, ascending.
type ranges [][2]int64

func (r *ranges) add(height int64) {
	if last := len(*r) - 1; last >= 0 && (*r)[last][1] == height-1 {
		(*r)[last][1] = height
	} else {
		*r = append(*r, [2]int64{height, height})
	}
}

// takeSurvey walks every store at every committed height.
func takeSurvey(db dbm.DB, chain model.Chain, latest int64) survey {
	s := survey{appHashes: map[int64][]byte{}}
	trees := map[string]*iavl.MutableTree{}
	for _, name := range chain.StoreNames(latest) {
		// Without the fast index, iteration has to visit the nodes.
		trees[name] = iavl.NewMutableTree(wrapper.NewDBWrapper(storeDB(db, name)), 1_000_000, true, log.NewNopLogger())
	}
	root := newRootStore(db)
	for height := int64(1); height <= latest; height++ {
		if !must.Get(db.Has(fmt.Appendf(nil, "s/%d", height))) {
			continue // before a restore
		}
		info := must.Get(root.GetCommitInfo(height))
		want := chain.At(height).State.Stores
		must.Hold(len(info.StoreInfos) == len(want), "height %d: wrong number of stores", height)
		allWhole := true
		for _, store := range info.StoreInfos {
			whole := isWhole(trees[store.Name], height, store, want[store.Name])
			allWhole = allWhole && whole
			if whole && store.Name == "bank" {
				s.bankRetained.add(height)
			}
		}
		if allWhole {
			s.retained.add(height)
			s.appHashes[height] = info.Hash()
		}
	}
	return s
}

// isWhole reports whether all of a version can be read. Missing nodes are the work of pruning;
// wrong content is a fault.
func isWhole(tree *iavl.MutableTree, height int64, store types.StoreInfo, want map[string][]byte) bool {
	version, err := tree.GetImmutable(height)
	if err != nil {
		return false
	}
	must.Hold(bytes.Equal(version.Hash(), store.CommitId.Hash), "%s at %d: root differs from the commit info", store.Name, height)
	must.Hold(version.Size() == int64(len(want)), "%s at %d: size differs from the model", store.Name, height)
	leaves := 0
	_, err = version.Iterate(func(key, value []byte) bool {
		if wanted, ok := want[string(key)]; !ok || !bytes.Equal(value, wanted) {
			panic(fmt.Sprintf("%s at %d: key %x differs from the model", store.Name, height, key))
		}
		leaves++
		return false
	})
	// The iterator can end at a missing node without an error.
	return err == nil && leaves == len(want)
}
