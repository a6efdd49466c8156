package main

import (
	"crypto/sha256"
	"math/rand/v2"
	"slices"
	"strconv"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cosmos/btcutil/bech32"
	"google.golang.org/protobuf/encoding/protowire"
)

type random struct{ *rand.Rand }

func (r random) bytes(count int) []byte {
	bytes := make([]byte, count)
	for i := range bytes {
		bytes[i] = byte(r.Uint32())
	}
	return bytes
}

func (r random) percent(chance int) bool { return r.IntN(100) < chance }

// amount is about as likely to have three digits as twelve.
func (r random) amount() uint64 { return 1 + r.Uint64N(1<<(10+r.IntN(30))) }

func pick[T any](r random, from []T) *T { return &from[r.IntN(len(from))] }

func address(prefix string, bytes []byte) string {
	return must(bech32.EncodeFromBase256(prefix, bytes))
}

func moduleAddress(name string) string {
	hash := sha256.Sum256([]byte(name))
	return address("cosmos", hash[:20])
}

func decimal(number uint64) string { return strconv.FormatUint(number, 10) }

// proto is a protobuf message, built field by field. As in proto3, a zero is left out.
type proto []byte

func (p proto) number(field protowire.Number, value uint64) proto {
	if value == 0 {
		return p
	}
	return protowire.AppendVarint(protowire.AppendTag(p, field, protowire.VarintType), value)
}

func (p proto) bytes(field protowire.Number, value []byte) proto {
	if len(value) == 0 {
		return p
	}
	return protowire.AppendBytes(protowire.AppendTag(p, field, protowire.BytesType), value)
}

func (p proto) text(field protowire.Number, value string) proto { return p.bytes(field, []byte(value)) }

func anyOf(typeURL string, value proto) proto { return proto{}.text(1, typeURL).bytes(2, value) }

type coin struct {
	amount uint64
	denom  string
}

func (c coin) String() string { return decimal(c.amount) + c.denom }

func (c coin) proto() proto { return proto{}.text(1, c.denom).text(2, decimal(c.amount)) }

// event takes keys and values in turn. By default the SDK marks every attribute for indexing.
func event(kind string, pairs ...string) abci.Event {
	attributes := make([]abci.EventAttribute, 0, len(pairs)/2+1)
	for pair := range slices.Chunk(pairs, 2) {
		attributes = append(attributes, abci.EventAttribute{Key: pair[0], Value: pair[1], Index: true})
	}
	return abci.Event{Type: kind, Attributes: attributes}
}

// tagged adds an attribute to each event.
func tagged(events []abci.Event, key, value string) []abci.Event {
	for i := range events {
		events[i].Attributes = append(events[i].Attributes, abci.EventAttribute{Key: key, Value: value, Index: true})
	}
	return events
}

// moved gives the events of a change of two balances.
func moved(from, to string, amount coin) []abci.Event {
	return []abci.Event{
		event("coin_spent", "spender", from, "amount", amount.String()),
		event("coin_received", "receiver", to, "amount", amount.String()),
	}
}

// sent gives the events of the bank's SendCoins.
func sent(from, to string, amount coin) []abci.Event {
	return append(moved(from, to, amount),
		event("transfer", "recipient", to, "sender", from, "amount", amount.String()),
		event("message", "sender", from))
}
