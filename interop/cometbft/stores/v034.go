//go:build v034

package main

import (
	abci "github.com/tendermint/tendermint/abci/types"
	stored "github.com/tendermint/tendermint/proto/tendermint/state"
	"github.com/tendermint/tendermint/state"
)

type txResult = abci.ResponseDeliverTx

// saveResults returns their hash.
func (n *node) saveResults(height int64) []byte {
	begin, end := ownEvents(height)
	ended := &abci.ResponseEndBlock{Events: end}
	if changesParams(height) {
		ended.ConsensusParamUpdates = &abci.ConsensusParams{}
	}
	if updatesValidator(height) {
		ended.ValidatorUpdates = []abci.ValidatorUpdate{{Power: 10}}
	}
	all := &stored.ABCIResponses{BeginBlock: &abci.ResponseBeginBlock{Events: begin}, DeliverTxs: results(height), EndBlock: ended}
	do(n.states.SaveABCIResponses(height, all))
	return state.ABCIResponsesResultsHash(all)
}

func (n *node) prune(retain int64) {
	base := n.blocks.Base()
	get(n.blocks.PruneBlocks(retain))
	do(n.states.PruneStates(base, retain))
}
