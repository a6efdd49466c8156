//go:build v038

package main

import abci "github.com/cometbft/cometbft/abci/types"

type response = abci.ResponseFinalizeBlock

func (n *node) pruneStates(from, to, firstHeader int64) {
	do(n.states.PruneStates(from, to, firstHeader))
}
