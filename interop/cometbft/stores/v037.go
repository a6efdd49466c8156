//go:build v037

package main

import (
	abci "github.com/cometbft/cometbft/abci/types"
	stored "github.com/cometbft/cometbft/proto/tendermint/state"
	params "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/state"
)

type txResult = abci.ResponseDeliverTx

// saveResults returns their hash.
func (n *node) saveResults(height int64) []byte {
	begin, end := ownEvents(height)
	ended := &abci.ResponseEndBlock{Events: end}
	if changesParams(height) {
		ended.ConsensusParamUpdates = &params.ConsensusParams{}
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
