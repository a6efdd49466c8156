package main

import (
	"fmt"

	dbm "github.com/cometbft/cometbft-db"
	"google.golang.org/protobuf/encoding/protowire"
)

type storeRoot struct {
	name string
	hash []byte
}

// writeCommitInfo does the bookkeeping of the SDK's root store, which for this iavl version is
// only available as part of the whole SDK.
func writeCommitInfo(db dbm.DB, b block, roots []storeRoot) error {
	info := varintField(1, b.Height)
	for _, root := range roots {
		id := appendBytesField(varintField(1, b.Height), 2, root.hash)
		store := appendBytesField(appendBytesField(nil, 1, []byte(root.name)), 2, id)
		info = appendBytesField(info, 2, store)
	}
	info = appendBytesField(info, 3, varintField(1, b.Time.Unix()))

	batch := db.NewBatch()
	defer batch.Close()
	if err := batch.Set(fmt.Appendf(nil, "s/%d", b.Height), info); err != nil {
		return err
	}
	if err := batch.Set([]byte("s/latest"), varintField(1, b.Height)); err != nil {
		return err
	}
	return batch.WriteSync()
}

func varintField(field protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(n))
}

func appendBytesField(msg []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(msg, field, protowire.BytesType), value)
}
