package main

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/secp256k1"
	"github.com/cometbft/cometbft/types"
)

const (
	accountCount   = 300_000
	validatorCount = 150
	stakingDenom   = "uatom"
)

var (
	feeCollector = moduleAddress("fee_collector")
	minter       = moduleAddress("mint")
	distribution = moduleAddress("distribution")
	bondedPool   = moduleAddress("bonded_tokens_pool")
)

type account struct {
	key      secp256k1.PubKey
	address  string
	sequence uint64
}

// app makes the transactions of a chain, and the results that SDK 0.53 gives for them. It keeps no balances.
type app struct {
	random     random
	accounts   []account
	validators []string
	vouchers   []string
	channels   []channel
	// The last block's, which the next one hands out.
	fees uint64
}

func newApp() *app {
	a := &app{random: random{rand.New(rand.NewPCG(1, 2))}, channels: newChannels()}
	for range accountCount {
		key := secp256k1.PubKey(append([]byte{2 + byte(a.random.IntN(2))}, a.random.bytes(32)...))
		a.accounts = append(a.accounts, account{key, address("cosmos", key.Address()), a.random.Uint64N(500)})
	}
	for range validatorCount {
		a.validators = append(a.validators, address("cosmosvaloper", a.random.bytes(20)))
	}
	for range 40 {
		a.vouchers = append(a.vouchers, fmt.Sprintf("ibc/%X", a.random.bytes(32)))
	}
	return a
}

func (a *app) block(count int) (types.Txs, *abci.ResponseFinalizeBlock) {
	txs := make(types.Txs, count)
	results := &abci.ResponseFinalizeBlock{
		Events:    a.beginBlock(),
		TxResults: make([]*abci.ExecTxResult, count),
		AppHash:   a.random.bytes(32),
	}
	for i := range count {
		txs[i], results.TxResults[i] = a.transaction()
	}
	return txs, results
}

// beginBlock mints, and shares that and the fees among the validators.
func (a *app) beginBlock() []abci.Event {
	minted := coin{9_000_000 + a.random.Uint64N(1000), stakingDenom}
	pot := coin{minted.amount + a.fees, stakingDenom}
	a.fees = 0

	events := []abci.Event{
		event("coin_received", "receiver", minter, "amount", minted.String()),
		event("coinbase", "minter", minter, "amount", minted.String()),
	}
	events = append(events, sent(minter, feeCollector, minted)...)
	events = append(events, event("mint", "bonded_ratio", a.fraction(0), "inflation", "0.100000000000000000",
		"annual_provisions", a.fraction(minted.amount*5_256_000), "amount", decimal(minted.amount)))
	events = append(events, sent(feeCollector, distribution, pot)...)
	share := pot.amount * 98 / 100 / validatorCount
	for _, validator := range a.validators {
		events = append(events,
			event("commission", "amount", a.fraction(share/20)+stakingDenom, "validator", validator),
			event("rewards", "amount", a.fraction(share)+stakingDenom, "validator", validator))
	}
	return tagged(events, "mode", "BeginBlock")
}

// fraction gives a decimal of the SDK, which has 18 places.
func (a *app) fraction(whole uint64) string {
	return fmt.Sprintf("%d.%018d", whole, a.random.Uint64N(1e18))
}

// memo is an exchange's deposit number, a wallet's name, or nothing.
func (a *app) memo() string {
	switch draw := a.random.IntN(100); {
	case draw < 50:
		return decimal(1e8 + a.random.Uint64N(1e10))
	case draw < 75:
		return fmt.Sprintf("Sent from a mobile wallet, order %x", a.random.bytes(8))
	default:
		return ""
	}
}

func (a *app) transaction() (types.Tx, *abci.ExecTxResult) {
	signer := pick(a.random, a.accounts)
	messages := a.messages(signer.address)
	gas := uint64(len(messages)) * (100_000 + a.random.Uint64N(200_000))
	fee := coin{gas / 200, stakingDenom}
	signature := a.random.bytes(64)
	tx := proto{}.bytes(1, body(messages, a.memo())).bytes(2, authInfo(signer, fee, gas)).bytes(3, signature)

	result := &abci.ExecTxResult{
		GasWanted: int64(gas),
		GasUsed:   int64(gas/2 + a.random.Uint64N(gas/2)),
		Events: append(sent(signer.address, feeCollector, fee),
			event("tx", "fee", fee.String(), "fee_payer", signer.address),
			event("tx", "acc_seq", signer.address+"/"+decimal(signer.sequence)),
			event("tx", "signature", base64.StdEncoding.EncodeToString(signature))),
	}
	signer.sequence++
	a.fees += fee.amount

	// One that fails pays its fee, and has no other events.
	if a.random.percent(3) {
		result.Codespace, result.Code, result.GasUsed = "sdk", 11, int64(gas+1+a.random.Uint64N(2000))
		result.Log = fmt.Sprintf("out of gas in location: WriteFlat; gasWanted: %d, gasUsed: %d: out of gas", gas, result.GasUsed)
		return types.Tx(tx), result
	}
	for i, message := range messages {
		result.Data = proto(result.Data).bytes(2, anyOf(message.typeURL+"Response", message.response))
		result.Events = append(result.Events, tagged(message.allEvents(signer.address), "msg_index", decimal(uint64(i)))...)
	}
	return types.Tx(tx), result
}

func body(messages []message, memo string) (body proto) {
	for _, message := range messages {
		body = body.bytes(1, anyOf(message.typeURL, message.value))
	}
	return body.text(2, memo)
}

func authInfo(signer *account, fee coin, gas uint64) proto {
	const signModeDirect = 1
	key := anyOf("/cosmos.crypto.secp256k1.PubKey", proto{}.bytes(1, signer.key))
	mode := proto{}.bytes(1, proto{}.number(1, signModeDirect))
	return proto{}.
		bytes(1, proto{}.bytes(1, key).bytes(2, mode).number(3, signer.sequence)).
		bytes(2, proto{}.bytes(1, fee.proto()).number(2, gas))
}
