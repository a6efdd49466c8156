package chains

import (
	"bytes"
	"encoding/binary"

	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/iavl"

	"rowcast/interop/iavl/internal/must"
)

// trait is a kind of database entry that a scenario exists to provide.
type trait string

const (
	legacyRoot     trait = "legacy root"
	legacyNode     trait = "legacy node"
	legacyChild    trait = "v1 node with a legacy child"
	v1Node         trait = "v1 node"
	nonceZero      trait = "node under nonce 0"
	nonceZeroChild trait = "child that moved to nonce 0"
	referenceRoot  trait = "reference root"
	uncommitted    trait = "version above s/latest"
)

func storeDB(db dbm.DB, name string) dbm.DB {
	return dbm.NewPrefixDB(db, []byte("s/k:"+name+"/"))
}

// census counts the traits in the raw entries of the named stores.
func census(db dbm.DB, names []string, latest int64) map[trait]int {
	found := map[trait]int{}
	for _, name := range names {
		store := storeDB(db, name)
		it := must.Get(store.Iterator(nil, nil))
		for ; it.Valid(); it.Next() {
			switch key := it.Key(); key[0] {
			case 'r':
				found[legacyRoot]++
			case 'n':
				found[legacyNode]++
			case 's':
				countV1Entry(found, store, key, it.Value(), latest)
			}
		}
		must.Do(it.Error())
		must.Do(it.Close())
	}
	return found
}

func countV1Entry(found map[trait]int, store dbm.DB, key, value []byte, latest int64) {
	if int64(binary.BigEndian.Uint64(key[1:])) > latest {
		found[uncommitted]++
	}
	if len(value) == 0 {
		return // the root of an empty tree
	}
	if value[0] == 's' {
		found[referenceRoot]++
		return
	}
	found[v1Node]++
	if binary.BigEndian.Uint32(key[9:]) == 0 {
		found[nonceZero]++
	}

	r := bytes.NewBuffer(value)
	signed := func() int64 { return must.Get(binary.ReadVarint(r)) }
	skipBytes := func() { r.Next(int(must.Get(binary.ReadUvarint(r)))) }
	if height := signed(); height == 0 {
		return
	}
	signed()    // size
	skipBytes() // key
	skipBytes() // hash
	mode := signed()
	for _, legacyBit := range []int64{iavl.ModeLegacyLeftNode, iavl.ModeLegacyRightNode} {
		if mode&legacyBit != 0 {
			found[legacyChild]++
			skipBytes()
			continue
		}
		version, nonce := signed(), signed()
		if nonce == 1 && !hasNode(store, version, 1) && hasNode(store, version, 0) {
			found[nonceZeroChild]++
		}
	}
}

func hasNode(store dbm.DB, version int64, nonce uint32) bool {
	key := binary.BigEndian.AppendUint64([]byte{'s'}, uint64(version))
	return must.Get(store.Has(binary.BigEndian.AppendUint32(key, nonce)))
}
