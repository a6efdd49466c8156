package model

import (
	"cmp"
	"maps"
	"math/big"
	"slices"
	"strings"
)

const (
	stakeDenom = "ustake"
	wideDenom  = "awide" // amounts above 2^64
	ibcDenom   = "ibc/0123456789ABCDEF0123456789ABCDEF0123456789ABCDEF0123456789ABCDEF"
	briefDenom = "ubrief" // exists only from briefFrom until just before briefUntil

	briefFrom, briefUntil = 15, 45
)

// Balance is one account's holding of one denom.
type Balance struct {
	Address string `json:"address"`
	Denom   string `json:"denom"`
	Amount  string `json:"amount"`
}

func (g *generator) bankGenesis() {
	g.write("bank", key(0x05), message{}.uint(2, 1)) // params: sending is enabled
	for i := range g.Accounts {
		a := g.newAccount()
		g.mint(a, stakeDenom, g.randomAmount(5))
		if i%2 == 0 {
			g.mint(a, wideDenom, g.randomAmount(7+i%5))
		}
		if i%3 == 0 {
			g.mint(a, ibcDenom, g.randomAmount(3))
		}
	}
}

func (g *generator) bankBlock(height int64) {
	switch {
	case height%13 == 0:
		return // an idle block, so that busy stores get reference roots too
	case height == briefFrom:
		g.mint(g.randomAccount(), briefDenom, g.randomAmount(4))
	case height == briefUntil:
		for _, a := range g.accounts {
			if held := a.coins[briefDenom]; held != nil {
				g.mint(a, briefDenom, new(big.Int).Neg(held))
			}
		}
	}
	g.mint(g.accounts[0], stakeDenom, g.randomAmount(2))
	for i := range 12 {
		from, to := g.randomAccount(), g.randomAccount()
		if i%6 == 0 {
			to = g.newAccount()
		}
		g.send(from, to, i%3 == 1)
	}
}

// send moves one denom: all of it, which deletes the balance, or else a third.
func (g *generator) send(from, to *account, all bool) {
	denoms := slices.Sorted(maps.Keys(from.coins))
	if len(denoms) == 0 {
		return
	}
	denom := denoms[g.rng.IntN(len(denoms))]
	amount := new(big.Int).Set(from.coins[denom])
	if !all {
		amount.Div(amount, big.NewInt(3))
	}
	g.sign(from)
	g.credit(from, denom, new(big.Int).Neg(amount))
	g.credit(to, denom, amount)
}

// mint burns if amount is negative.
func (g *generator) mint(a *account, denom string, amount *big.Int) {
	g.credit(a, denom, amount)
	g.write("bank", key(0x00, []byte(denom)), add(g.supply, denom, amount))
}

func (g *generator) credit(a *account, denom string, amount *big.Int) {
	value := add(a.coins, denom, amount)
	g.write("bank", key(0x02, lengthPrefixed(a.address), []byte(denom)), value)
	var indexValue []byte
	if value != nil {
		indexValue = []byte{}
	}
	g.write("bank", key(0x03, []byte(denom), []byte{0}, lengthPrefixed(a.address)), indexValue)
}

// add returns the new total as the bank stores it: decimal text, or nil for zero.
func add(coins map[string]*big.Int, denom string, amount *big.Int) []byte {
	total := new(big.Int).Add(cmp.Or(coins[denom], new(big.Int)), amount)
	if total.Sign() == 0 {
		delete(coins, denom)
		return nil
	}
	coins[denom] = total
	return total.Append(nil, 10)
}

func (g *generator) randomAmount(size int) *big.Int {
	n := new(big.Int).SetBytes(g.randomBytes(size))
	return n.Add(n, big.NewInt(1))
}

func (g *generator) bankFigures() (supply map[string]string, balances []Balance) {
	supply = map[string]string{}
	for denom, amount := range g.supply {
		supply[denom] = amount.String()
	}
	for _, a := range g.accounts {
		for denom, amount := range a.coins {
			balances = append(balances, Balance{a.bech32, denom, amount.String()})
		}
	}
	slices.SortFunc(balances, func(a, b Balance) int {
		return cmp.Or(strings.Compare(a.Address, b.Address), strings.Compare(a.Denom, b.Denom))
	})
	return supply, balances
}
