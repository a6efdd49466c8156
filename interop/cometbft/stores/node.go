package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	dbm "github.com/cometbft/cometbft-db"
)

const genesis = `{"genesis_time": "2024-01-01T00:00:00Z", "chain_id": "interop-1", "initial_height": "%d",
"validators": [{"power": "10", "pub_key":
  {"type": "tendermint/PubKeyEd25519", "value": "AQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyA="}}]}`

// node calls the two stores in the order in which consensus does.
type node struct {
	options
	folder           string
	blockDB, stateDB dbm.DB
	blocks           *blockStore
	states           stateStore
	state            chainState
	// The lowest height whose results are kept.
	firstResult int64
}

func (o options) backend() dbm.BackendType {
	if o.onPebble {
		return "pebbledb"
	}
	return dbm.GoLevelDBBackend
}

// start opens the databases in folder, or begins a chain there.
func start(folder string, o options) *node {
	do(os.MkdirAll(folder, 0o755))
	n := &node{options: o, folder: folder}
	n.blockDB = get(dbm.NewDB("blockstore", o.backend(), folder))
	n.stateDB = get(dbm.NewDB("state", o.backend(), folder))
	n.openStores()
	file := filepath.Join(folder, "genesis.json")
	do(os.WriteFile(file, fmt.Appendf(nil, genesis, o.initialHeight), 0o644))
	n.state = get(n.states.LoadFromDBOrGenesisFile(file))
	do(os.Remove(file))
	do(n.states.Save(n.state))
	return n
}

func (n *node) timeOf(height int64) time.Time {
	return time.Unix(1_704_067_200+height, 123_456_000).UTC()
}

// Nothing checks the signature.
func (n *node) commitFor(height int64, id blockID) *commit {
	if height < n.state.InitialHeight {
		return &commit{}
	}
	vote := commitSig{
		BlockIDFlag:      votedForBlock,
		ValidatorAddress: n.state.Validators.Validators[0].Address,
		Timestamp:        n.timeOf(height),
		Signature:        make([]byte, 64),
	}
	return &commit{Height: height, BlockID: id, Signatures: []commitSig{vote}}
}

// store saves the next block, and does not run it.
func (n *node) store() *block {
	s := n.state
	height := max(s.LastBlockHeight+1, s.InitialHeight)
	b := makeBlock(height, transactions(height), n.commitFor(height-1, s.LastBlockID), nil)
	b.Populate(s.Version.Consensus, s.ChainID, n.timeOf(height), s.LastBlockID,
		s.Validators.Hash(), s.NextValidators.Hash(), make([]byte, 32),
		s.AppHash, s.LastResultsHash, s.Validators.Validators[0].Address)
	parts := partsOf(b)
	n.blocks.SaveBlock(b, parts, n.commitFor(height, blockID{Hash: b.Hash(), PartSetHeader: parts.Header()}))
	return b
}

func (n *node) runUntil(last int64) {
	for n.state.LastBlockHeight < last {
		height := n.store().Height
		n.advance(height, n.blocks.LoadBlockMeta(height).BlockID, n.saveResults(height))
		do(n.states.Save(n.state))
	}
}

func (n *node) advance(height int64, id blockID, resultsHash []byte) {
	s := &n.state
	s.LastBlockHeight, s.LastBlockID, s.LastBlockTime = height, id, n.timeOf(height)
	s.LastValidators, s.LastResultsHash, s.AppHash = s.Validators.Copy(), resultsHash, n.appHash(height)
}

// syncTo leaves what state sync does: a state and a commit, and no block.
func (n *node) syncTo(height int64) {
	id := blockID{Hash: n.appHash(-1)}
	id.PartSetHeader.Total, id.PartSetHeader.Hash = 1, n.appHash(-2)
	n.advance(height, id, n.appHash(-3))
	do(n.states.Bootstrap(n.state))
	do(n.blocks.SaveSeenCommit(height, n.commitFor(height, id)))
}

func (n *node) stop() {
	n.writeExpected()
	do(n.blockDB.Close())
	do(n.stateDB.Close())
	// Opening them again moves the journals into tables.
	for _, name := range []string{"blockstore", "state"} {
		do(get(dbm.NewDB(name, n.backend(), n.folder)).Close())
	}
}
