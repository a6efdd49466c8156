//go:build v1

package main

import (
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/store"
)

type response = abci.FinalizeBlockResponse

const resultsKeptWhenDiscarding = 1

func init() {
	scenarios["results-pruned"] = func(folder string, o options) {
		n := start(folder, o)
		n.runUntil(20)
		_, retained, err := n.states.PruneABCIResponses(12, false)
		do(err)
		n.firstResult = retained
		n.stop()
	}
}

func (n *node) openStores() {
	n.blocks = newBlockStore(n.blockDB, store.WithDBKeyLayout(n.layout))
	n.states = newStateStore(n.stateDB, stateOptions{DiscardABCIResponses: n.discard, DBKeyLayout: n.layout})
}

func (n *node) load(height int64) *block {
	b, _ := n.blocks.LoadBlock(height)
	return b
}

func (n *node) pruneStates(from, to, firstHeader int64) {
	get(n.states.PruneStates(from, to, firstHeader, 0))
}
