package main

import (
	"fmt"
	"log"
	"net/url"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/state/indexer/sink/psql"
	"github.com/cometbft/cometbft/state/txindex"
	"github.com/cometbft/cometbft/types"
	_ "github.com/lib/pq"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

// feed makes the two calls for each block that a node's indexer service does.
func feed(data string, blocks int64, server, schema string) {
	address := must(url.Parse(server))
	options := address.Query()
	options.Set("search_path", schema)
	options.Set("sslmode", "disable")
	address.RawQuery = options.Encode()
	sink := must(psql.NewEventSink(address.String(), chainID))
	check(sink.DB().Ping())

	// Otherwise goleveldb compacts, which would change the input and compete with the sink.
	node := openNode(data, opt.Options{ReadOnly: true})
	defer node.close()

	var spent time.Duration
	var count int
	for height := int64(1); height <= blocks; height++ {
		block := node.blocks.LoadBlock(height)
		if block == nil {
			log.Fatalf("%s has no block %d", data, height)
		}
		results := must(node.states.LoadFinalizeBlockResponse(height))
		events := types.EventDataNewBlockEvents{Height: height, Events: results.Events, NumTxs: int64(len(block.Txs))}
		batch := txindex.NewBatch(events.NumTxs)
		for i, tx := range block.Txs {
			check(batch.Add(&abci.TxResult{Height: height, Index: uint32(i), Tx: tx, Result: *results.TxResults[i]}))
		}

		started := time.Now()
		check(sink.BlockIndexer().Index(events))
		check(sink.TxIndexer().AddBatch(batch))
		spent += time.Since(started)
		count += batch.Size()
	}
	check(sink.Stop())
	fmt.Println(spent.Seconds(), count)
}
