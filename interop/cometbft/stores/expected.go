package main

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

type row = map[string]any

// writeExpected lists the rows of the blocks that have run. The blocks are read back from the store.
func (n *node) writeExpected() {
	tables := map[string][]row{"blocks": {}, "transactions": {}, "events": {}}
	for height := n.blocks.Base(); height > 0 && height <= n.state.LastBlockHeight; height++ {
		b := n.load(height)
		var appHash any
		if !n.noAppHash {
			appHash = hex.EncodeToString(n.appHash(height))
		}
		tables["blocks"] = append(tables["blocks"], row{
			"height": height, "hash": hex.EncodeToString(b.Hash()), "app_hash": appHash,
			"time": b.Time.Format("2006-01-02T15:04:05.000000Z"), "tx_count": len(b.Txs),
		})

		hasResults, count := height >= n.firstResult, 0
		addEvents := func(index any, events []event) {
			for _, each := range events {
				if hasResults {
					tables["events"] = append(tables["events"],
						row{"height": height, "event_index": count, "tx_index": index, "type": each.Type})
				}
				count++
			}
		}
		begin, end := ownEvents(height)
		addEvents(nil, begin)
		for index, result := range results(height) {
			made := row{
				"height": height, "tx_index": index, "hash": fmt.Sprintf("%X", b.Txs[index].Hash()),
				"code": nil, "gas_wanted": nil, "gas_used": nil,
			}
			if hasResults {
				made["code"], made["gas_wanted"], made["gas_used"] = result.Code, result.GasWanted, result.GasUsed
			}
			tables["transactions"] = append(tables["transactions"], made)
			addEvents(index, result.Events)
		}
		addEvents(nil, end)
	}
	do(os.WriteFile(filepath.Join(n.folder, "expected.json"), get(json.Marshal(tables)), 0o644))
}
