//go:build v034

package main

import (
	abci "github.com/tendermint/tendermint/abci/types"
	"github.com/tendermint/tendermint/state"
	"github.com/tendermint/tendermint/store"
	"github.com/tendermint/tendermint/types"
)

// The names that the other files use, as 0.34 has another import path than later releases.
type (
	attribute    = abci.EventAttribute
	block        = types.Block
	blockID      = types.BlockID
	blockStore   = store.BlockStore
	chainState   = state.State
	commit       = types.Commit
	commitSig    = types.CommitSig
	event        = abci.Event
	stateOptions = state.StoreOptions
	stateStore   = state.Store
	tx           = types.Tx
)

const votedForBlock = types.BlockIDFlagCommit

var (
	makeBlock     = types.MakeBlock
	newBlockStore = store.NewBlockStore
	newStateStore = state.NewStore
)

func partsOf(b *block) *types.PartSet {
	return b.MakePartSet(types.BlockPartSizeBytes)
}
