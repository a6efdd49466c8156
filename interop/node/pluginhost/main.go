// Command pluginhost launches $COSMOS_SDK_ABCI through the SDK's streaming client, and makes the
// calls that standard input names. See ../README.md.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"

	"cosmossdk.io/log"
	"cosmossdk.io/store/streaming"
	storetypes "cosmossdk.io/store/types"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/hashicorp/go-plugin"

	"rowcast/interop/node/internal/chain"
)

const blobSize = 10_000

type request struct {
	Call   string
	Height int64
	Empty  bool
	Blobs  int
}

type reply struct {
	Error    string            `json:"error,omitempty"`
	Balances map[string]string `json:"balances,omitempty"`
}

// blockContext stands in for the SDK's context. It does not stop on errors, so that they are reported.
type blockContext struct {
	context.Context
	height int64
}

func (c blockContext) BlockHeight() int64 { return c.height }
func (blockContext) Logger() log.Logger   { return log.NewNopLogger() }
func (blockContext) StreamingManager() storetypes.StreamingManager {
	return storetypes.StreamingManager{}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "pluginhost:", err)
		os.Exit(1)
	}
}

// run leaves the plugin running at the end of the input, as a node does when it stops.
func run() error {
	dispensed, err := streaming.NewStreamingPlugin("abci", "info")
	if err != nil {
		return err
	}
	listener := dispensed.(storetypes.ABCIListener)
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	input.DisallowUnknownFields()
	for {
		var r request
		if err := input.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := output.Encode(call(listener, r)); err != nil {
			return err
		}
	}
}

func call(listener storetypes.ABCIListener, r request) (answer reply) {
	ctx := blockContext{context.Background(), r.Height}
	var err error
	switch r.Call {
	case "finalize":
		block := abci.RequestFinalizeBlock{Height: r.Height, Time: chain.Time(r.Height), Hash: hash("block", r.Height)}
		err = listener.ListenFinalizeBlock(ctx, block, abci.ResponseFinalizeBlock{AppHash: hash("app", r.Height)})
	case "commit":
		var changes []*storetypes.StoreKVPair
		state := chain.New()
		for !r.Empty && state.Height < r.Height {
			changes = state.Next()
		}
		answer.Balances = state.Balances()
		err = listener.ListenCommit(ctx, abci.ResponseCommit{}, append(changes, blobs(r.Blobs)...))
	case "shutdown":
		plugin.CleanupClients()
	default:
		err = fmt.Errorf("no call is named %q", r.Call)
	}
	if err != nil {
		answer.Error = err.Error()
	}
	return answer
}

func hash(of string, height int64) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", of, height))
	return sum[:]
}

// blobs returns values that do not compress, in a store that sorts after the chain's.
func blobs(count int) (changes []*storetypes.StoreKVPair) {
	random := rand.NewChaCha8([32]byte{})
	for i := range count {
		value := make([]byte, blobSize)
		_, _ = random.Read(value)
		key := binary.BigEndian.AppendUint32(nil, uint32(i))
		changes = append(changes, &storetypes.StoreKVPair{StoreKey: "vault", Key: key, Value: value})
	}
	return changes
}
