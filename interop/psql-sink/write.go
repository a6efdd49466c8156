package main

import (
	"crypto/sha256"
	"fmt"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/types"
	"github.com/syndtr/goleveldb/leveldb/opt"
)

const (
	blockSize = 5000
	blockTime = 6 * time.Second
	// So many are written with a node's own settings, to leave the log and the newest tables as it would.
	lastBlocks = 4
)

var genesisTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// write saves each block, its results and the state after it, in the order in which a node does.
func write(data string, count int) {
	// A block's results overflow the default write buffer, and most of the time would go to compacting.
	node := openNode(data, opt.Options{ErrorIfExist: true, NoSync: true, WriteBuffer: 128 * opt.MiB})
	app := newApp()
	chain := genesis()
	check(node.states.Save(chain))

	commit, hashes, events := &types.Commit{}, sha256.New(), 0
	for height, left := int64(1), count; left > 0; height, left = height+1, left-blockSize {
		if (left-1)/blockSize == lastBlocks-1 {
			node.close()
			node = openNode(data, opt.Options{})
		}
		txs, results := app.block(min(left, blockSize))
		block := must(chain.MakeBlock(height, txs, commit, nil, chain.Validators.GetProposer().Address))
		parts := must(block.MakePartSet(types.BlockPartSizeBytes))
		id := types.BlockID{Hash: block.Hash(), PartSetHeader: parts.Header()}
		commit = commitOf(block, id, chain.Validators, app.random)
		node.blocks.SaveBlock(block, parts, commit)
		check(node.states.SaveFinalizeBlockResponse(height, results))
		chain = after(chain, block, id, results)
		check(node.states.Save(chain))

		events += len(results.Events)
		for i, tx := range txs {
			events += len(results.TxResults[i].Events)
			fmt.Fprintf(hashes, "%X\n", tx.Hash())
		}
	}
	node.close()
	fmt.Printf("%d %d %x\n", count, events, hashes.Sum(nil))
}

func genesis() state.State {
	doc := types.GenesisDoc{ChainID: chainID, GenesisTime: genesisTime}
	for i := range validatorCount {
		key := ed25519.GenPrivKeyFromSecret(fmt.Append(nil, i)).PubKey()
		doc.Validators = append(doc.Validators, types.GenesisValidator{PubKey: key, Power: 1000})
	}
	return must(state.MakeGenesisState(&doc))
}

// commitOf has random bytes for signatures, as neither side checks them.
func commitOf(block *types.Block, id types.BlockID, validators *types.ValidatorSet, random random) *types.Commit {
	commit := &types.Commit{Height: block.Height, BlockID: id}
	for _, validator := range validators.Validators {
		commit.Signatures = append(commit.Signatures, types.CommitSig{
			BlockIDFlag:      types.BlockIDFlagCommit,
			ValidatorAddress: validator.Address,
			Timestamp:        block.Time.Add(blockTime),
			Signature:        random.bytes(ed25519.SignatureSize),
		})
	}
	return commit
}

func after(chain state.State, block *types.Block, id types.BlockID, results *abci.ResponseFinalizeBlock) state.State {
	chain.LastBlockHeight, chain.LastBlockID, chain.LastBlockTime = block.Height, id, block.Time
	chain.LastValidators, chain.Validators = chain.Validators, chain.NextValidators
	chain.NextValidators = chain.NextValidators.CopyIncrementProposerPriority(1)
	chain.LastResultsHash, chain.AppHash = state.TxResultsHash(results.TxResults), results.AppHash
	return chain
}
