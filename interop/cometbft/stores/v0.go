//go:build !v1

package main

const resultsKeptWhenDiscarding = 0

func (n *node) openStores() {
	n.blocks = newBlockStore(n.blockDB)
	n.states = newStateStore(n.stateDB, stateOptions{DiscardABCIResponses: n.discard})
}

func (n *node) load(height int64) *block { return n.blocks.LoadBlock(height) }
