// Command psql-sink writes blocks with CometBFT's own stores, and feeds them to its own PostgreSQL event sink.
//
//	psql-sink write DATA TRANSACTIONS
//	psql-sink feed DATA BLOCKS URL SCHEMA
//
// write makes blockstore.db and state.db in the folder DATA. A shorter chain is the beginning of a longer one.
// It prints the count of transactions, the count of events, and the SHA-256 of the transactions' hashes, one a line.
//
// feed gives the sink the first BLOCKS blocks, and prints the seconds that its calls took and the count of transactions.
// SCHEMA must have the tables of CometBFT's state/indexer/sink/psql/schema.sql.
//
// go.mod has CometBFT 0.38, whose sink inserts each row by itself. With -modfile=bulk.mod it is 0.39, whose sink uses COPY.
package main

import (
	"log"
	"os"
	"strconv"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/store"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

const chainID = "bench-1"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// node has the two stores of a data folder.
type node struct {
	blocks *store.BlockStore
	states state.Store
}

func openNode(data string, options opt.Options) node {
	return node{
		blocks: store.NewBlockStore(must(dbm.NewGoLevelDBWithOpts("blockstore", data, &options))),
		states: state.NewStore(must(dbm.NewGoLevelDBWithOpts("state", data, &options)), state.StoreOptions{}),
	}
}

func (n node) close() {
	check(n.blocks.Close())
	check(n.states.Close())
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "write":
		write(args[1], must(strconv.Atoi(args[2])))
	case len(args) == 5 && args[0] == "feed":
		feed(args[1], must(strconv.ParseInt(args[2], 10, 64)), args[3], args[4])
	default:
		log.Fatal("usage: psql-sink write DATA TRANSACTIONS | feed DATA BLOCKS URL SCHEMA")
	}
}
