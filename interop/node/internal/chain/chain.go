// Package chain is the smallest chain that rowcast decodes: accounts, their balances, the supply
// and module versions. Its blocks are the same on every run.
package chain

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	storetypes "cosmossdk.io/store/types"
	"github.com/cosmos/btcutil/bech32"
	"google.golang.org/protobuf/encoding/protowire"
)

const (
	denom     = "utiny"
	accounts  = 200
	transfers = 10
)

// Stores names every store that a block may write.
var Stores = []string{"acc", "bank", "upgrade"}

// Chain holds the state after Height blocks.
type Chain struct {
	Height   int64
	rng      *rand.Rand
	balances [accounts]uint64
	supply   uint64
	writes   map[string]*storetypes.StoreKVPair
}

// New returns a chain without blocks.
func New() *Chain {
	return &Chain{rng: rand.New(rand.NewPCG(1, 2))}
}

// Time returns the time of a block.
func Time(height int64) time.Time {
	return time.Unix(1_700_000_000+height, 0).UTC()
}

// Next runs a block and returns its change set, in the SDK's order. The first includes genesis.
// Every block mints, so that the balances of one height never add up to the supply of another.
func (c *Chain) Next() []*storetypes.StoreKVPair {
	c.Height++
	c.writes = map[string]*storetypes.StoreKVPair{}
	if c.Height == 1 {
		c.genesis()
	}
	c.mint(c.rng.IntN(accounts), 1000)
	for i := range transfers {
		from, to := c.rng.IntN(accounts), c.rng.IntN(accounts)
		amount := c.balances[from]
		if i > 0 { // the first deletes a balance
			amount /= 3
		}
		c.setBalance(from, c.balances[from]-amount)
		c.setBalance(to, c.balances[to]+amount)
	}
	return slices.SortedFunc(maps.Values(c.writes), func(a, b *storetypes.StoreKVPair) int {
		return cmp.Or(cmp.Compare(a.StoreKey, b.StoreKey), bytes.Compare(a.Key, b.Key))
	})
}

// Balances returns the amounts that are not zero, by address.
func (c *Chain) Balances() map[string]string {
	balances := map[string]string{}
	for account, amount := range c.balances {
		if amount > 0 {
			balances[spell(address(account))] = strconv.FormatUint(amount, 10)
		}
	}
	return balances
}

func (c *Chain) genesis() {
	for module, version := range map[string]uint64{"auth": 5, "bank": 4, "upgrade": 2} {
		c.write("upgrade", []byte("\x02"+module), binary.BigEndian.AppendUint64(nil, version))
	}
	for account := range accounts {
		base := field(1, []byte(spell(address(account))))
		base = protowire.AppendVarint(protowire.AppendTag(base, 3, protowire.VarintType), uint64(account+1))
		packed := slices.Concat(field(1, []byte("/cosmos.auth.v1beta1.BaseAccount")), field(2, base))
		c.write("acc", slices.Concat([]byte{0x01}, address(account)), packed)
		c.mint(account, 1_000_000)
	}
}

func (c *Chain) mint(account int, amount uint64) {
	c.setBalance(account, c.balances[account]+amount)
	c.supply += amount
	c.write("bank", []byte("\x00"+denom), strconv.AppendUint(nil, c.supply, 10))
}

func (c *Chain) setBalance(account int, amount uint64) {
	c.balances[account] = amount
	var value []byte
	if amount > 0 {
		value = strconv.AppendUint(nil, amount, 10)
	}
	c.write("bank", slices.Concat([]byte{0x02, 20}, address(account), []byte(denom)), value)
}

// write deletes if value is nil.
func (c *Chain) write(store string, key, value []byte) {
	c.writes[store+"/"+string(key)] = &storetypes.StoreKVPair{StoreKey: store, Key: key, Value: value, Delete: value == nil}
}

func address(account int) []byte {
	sum := sha256.Sum256(fmt.Append(nil, account))
	return sum[:20]
}

func spell(address []byte) string {
	text, err := bech32.EncodeFromBase256("tiny", address)
	if err != nil {
		panic(err)
	}
	return text
}

func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}
