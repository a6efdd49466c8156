//go:build v038 || v1

package main

import (
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/state"
)

type txResult = abci.ExecTxResult

func init() {
	rollBack := func(removesBlock bool) func(string, options) {
		return func(folder string, o options) {
			n := start(folder, o)
			n.runUntil(11)
			_, _, err := state.Rollback(n.blocks, n.states, removesBlock)
			do(err)
			n.state = get(n.states.Load())
			n.stop()
		}
	}
	scenarios["rolled-back"], scenarios["rolled-back-hard"] = rollBack(false), rollBack(true)
}

// saveResults returns their hash. The SDK marks a block's own events as here.
func (n *node) saveResults(height int64) []byte {
	mark := func(events []event, mode string) []event {
		for index := range events {
			events[index].Attributes = append(events[index].Attributes, pair("mode", mode))
		}
		return events
	}
	begin, end := ownEvents(height)
	all := &response{
		Events:    append(mark(begin, "BeginBlock"), mark(end, "EndBlock")...),
		TxResults: results(height),
		AppHash:   n.appHash(height),
	}
	if changesParams(height) {
		params := n.state.ConsensusParams.ToProto()
		all.ConsensusParamUpdates = &params
	}
	if updatesValidator(height) {
		all.ValidatorUpdates = []abci.ValidatorUpdate{{Power: 10}}
	}
	do(n.states.SaveFinalizeBlockResponse(height, all))
	return state.TxResultsHash(all.TxResults)
}

// Evidence may still name the pruned blocks, so their headers stay.
func (n *node) prune(retain int64) {
	base := n.blocks.Base()
	_, firstHeader, err := n.blocks.PruneBlocks(retain, n.state)
	do(err)
	n.pruneStates(base, retain, firstHeader)
}
