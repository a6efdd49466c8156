// Package model invents a chain's history in memory. It knows nothing of trees or databases, so
// its figures are independent of what is read back from them.
package model

import (
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"time"
)

// Config selects a variant of the history. Equal configs give equal histories.
type Config struct {
	Height   int64
	Accounts int   // at genesis
	AddedAt  int64 // first height of the store "added"; zero for never
	BulkAt   int64 // height at which 21 MiB of random values enter "custom"; zero for never
}

// Write sets a key, or deletes it if Value is nil.
type Write struct{ Key, Value []byte }

// Block is one height: what it writes and the state that results.
type Block struct {
	Height int64
	Time   time.Time
	Writes map[string][]Write // by store, in key order
	State  State              `json:"-"`
}

// State is everything that is true after a block.
type State struct {
	Stores   map[string]map[string][]byte
	Supply   map[string]string
	Balances []Balance
	Counts   Counts
}

// Counts are the numbers of records of the auth and staking modules.
type Counts struct {
	Accounts    int `json:"accounts"`
	Validators  int `json:"validators"`
	Delegations int `json:"delegations"`
}

// Chain is a history that starts at height 1.
type Chain []Block

// At returns the block of a height.
func (c Chain) At(height int64) Block { return c[height-1] }

// StoreNames returns the stores that exist at a height, in name order.
func (c Chain) StoreNames(height int64) []string {
	return slices.Sorted(maps.Keys(c.At(height).State.Stores))
}

type generator struct {
	Config
	source  *rand.ChaCha8
	rng     *rand.Rand
	stores  map[string]map[string][]byte
	pending map[string]map[string][]byte // writes of the open block

	accounts   []*account
	supply     map[string]*big.Int
	counts     Counts
	customKeys [][]byte
}

// Generate returns the history that config describes.
func Generate(config Config) Chain {
	source := rand.NewChaCha8([32]byte{})
	g := &generator{
		Config: config,
		source: source,
		rng:    rand.New(source),
		stores: map[string]map[string][]byte{"empty": {}},
		supply: map[string]*big.Int{},
	}
	var chain Chain
	for height := int64(1); height <= config.Height; height++ {
		g.pending = map[string]map[string][]byte{}
		if height == 1 {
			g.bankGenesis()
			g.stakingGenesis()
			g.otherGenesis()
		} else {
			g.bankBlock(height)
			g.otherBlock(height)
		}
		chain = append(chain, g.seal(height))
	}
	return chain
}

// write sets a key in the open block, or deletes it if value is nil.
func (g *generator) write(store string, key, value []byte) {
	if g.pending[store] == nil {
		g.pending[store] = map[string][]byte{}
	}
	g.pending[store][string(key)] = value
}

func (g *generator) seal(height int64) Block {
	writes := map[string][]Write{}
	// Earlier states share these maps, so changes go to copies.
	g.stores = maps.Clone(g.stores)
	for store, pending := range g.pending {
		content := map[string][]byte{}
		maps.Copy(content, g.stores[store])
		for _, key := range slices.Sorted(maps.Keys(pending)) {
			value := pending[key]
			writes[store] = append(writes[store], Write{[]byte(key), value})
			if value == nil {
				delete(content, key)
			} else {
				content[key] = value
			}
		}
		g.stores[store] = content
	}
	supply, balances := g.bankFigures()
	return Block{
		Height: height,
		Time:   genesisTime.Add(time.Duration(height-1) * 5 * time.Second),
		Writes: writes,
		State:  State{Stores: g.stores, Supply: supply, Balances: balances, Counts: g.counts},
	}
}

var genesisTime = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

func (g *generator) randomBytes(n int) []byte {
	b := make([]byte, n)
	g.source.Read(b)
	return b
}
