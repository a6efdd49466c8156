package model

import (
	"crypto/sha256"
	"fmt"
	"strconv"
)

const (
	validators     = 4
	delegatorsEach = 5
	tokensPerPower = 1_000_000
	statusBonded   = 3
)

// stakingGenesis is the only writer of its store, so every later root refers back to version 1.
func (g *generator) stakingGenesis() {
	var totalPower uint64
	for i := range validators {
		operator := g.accounts[i].address
		var power uint64
		for j := range delegatorsEach {
			stake := 1 + g.rng.Uint64N(1000)
			g.writeDelegation(g.accounts[i+j*validators], operator, stake*tokensPerPower)
			power += stake
		}
		g.writeValidator(fmt.Sprintf("validator-%d", i), operator, power)
		totalPower += power
	}
	g.write("staking", key(0x12), message{}.text(1, strconv.FormatUint(totalPower, 10)))

	unbondingTime := message{}.uint(1, 21*24*60*60)
	g.write("staking", key(0x51),
		message{}.bytes(1, unbondingTime).uint(2, 100).uint(3, 7).text(5, stakeDenom).text(6, "0"))
}

func (g *generator) writeDelegation(delegator *account, operator []byte, tokens uint64) {
	g.counts.Delegations++
	g.write("staking", key(0x31, lengthPrefixed(delegator.address), lengthPrefixed(operator)),
		message{}.text(1, delegator.bech32).text(2, bech32(operatorPrefix, operator)).text(3, percent(100*tokens)))
	g.write("staking", key(0x71, lengthPrefixed(operator), delegator.address), []byte{})
}

func (g *generator) writeValidator(moniker string, operator []byte, power uint64) {
	g.counts.Validators++
	tokens := power * tokensPerPower
	pubKey := g.randomBytes(32)
	rates := message{}.text(1, percent(10)).text(2, percent(20)).text(3, percent(1))
	commission := message{}.bytes(1, rates).bytes(2, message{}.uint(1, uint64(genesisTime.Unix())))
	g.write("staking", key(0x21, lengthPrefixed(operator)), message{}.
		text(1, bech32(operatorPrefix, operator)).
		bytes(2, packAny("cosmos.crypto.ed25519.PubKey", message{}.bytes(1, pubKey))).
		uint(4, statusBonded).
		text(5, strconv.FormatUint(tokens, 10)).
		text(6, percent(100*tokens)). // one share per token
		bytes(7, message{}.text(1, moniker)).
		bytes(9, nil). // unbonding time: the epoch
		bytes(10, commission).
		text(11, "1"))

	digest := sha256.Sum256(pubKey)
	inverted := make([]byte, len(operator))
	for i, b := range operator {
		inverted[i] = ^b
	}
	g.write("staking", key(0x11, lengthPrefixed(operator)), message{}.uint(1, power))
	g.write("staking", key(0x22, lengthPrefixed(digest[:20])), operator)
	g.write("staking", key(0x23, be64(power), lengthPrefixed(inverted)), operator)
}

// percent returns n/100 as a stored SDK decimal: an integer scaled by 10^18.
func percent(n uint64) string {
	return fmt.Sprintf("%d%016d", n, 0)
}
