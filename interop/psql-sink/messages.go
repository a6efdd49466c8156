package main

import (
	"encoding/hex"
	"fmt"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
)

type message struct {
	typeURL         string
	value, response proto
	// Empty if one of its events names a module.
	module string
	events []abci.Event
}

// allEvents begins with the event that the SDK adds for each message.
func (m message) allEvents(signer string) []abci.Event {
	pairs := []string{"action", m.typeURL, "sender", signer}
	if m.module != "" {
		pairs = append(pairs, "module", m.module)
	}
	return append([]abci.Event{event("message", pairs...)}, m.events...)
}

// messages gives those of one transaction.
func (a *app) messages(signer string) (messages []message) {
	switch draw := a.random.IntN(100); {
	case draw < 70:
		return []message{a.send(signer)}
	case draw < 80:
		return []message{a.delegate(signer)}
	case draw < 90:
		for range 1 + a.random.IntN(3) {
			messages = append(messages, a.withdraw(signer))
		}
		return messages
	case draw < 96:
		return []message{a.transfer(signer)}
	default:
		return []message{a.vote(signer)}
	}
}

func (a *app) send(from string) message {
	to, amount := pick(a.random, a.accounts).address, coin{a.random.amount(), stakingDenom}
	if a.random.percent(20) {
		amount.denom = *pick(a.random, a.vouchers)
	}
	return message{
		typeURL: "/cosmos.bank.v1beta1.MsgSend",
		value:   proto{}.text(1, from).text(2, to).bytes(3, amount.proto()),
		module:  "bank",
		events:  sent(from, to, amount),
	}
}

func (a *app) rewards(delegator, validator string) (coin, []abci.Event) {
	amount := coin{1 + a.random.amount()/1000, stakingDenom}
	return amount, append(sent(distribution, delegator, amount),
		event("withdraw_rewards", "amount", amount.String(), "validator", validator, "delegator", delegator))
}

func (a *app) withdraw(delegator string) message {
	validator := *pick(a.random, a.validators)
	amount, events := a.rewards(delegator, validator)
	return message{
		typeURL:  "/cosmos.distribution.v1beta1.MsgWithdrawDelegatorReward",
		value:    proto{}.text(1, delegator).text(2, validator),
		response: proto{}.bytes(1, amount.proto()),
		module:   "distribution",
		events:   events,
	}
}

func (a *app) delegate(delegator string) message {
	validator, amount := *pick(a.random, a.validators), coin{a.random.amount(), stakingDenom}
	var events []abci.Event
	// Adding to a delegation pays out its rewards.
	if a.random.percent(50) {
		_, events = a.rewards(delegator, validator)
	}
	events = append(events, moved(delegator, bondedPool, amount)...)
	return message{
		typeURL: "/cosmos.staking.v1beta1.MsgDelegate",
		value:   proto{}.text(1, delegator).text(2, validator).bytes(3, amount.proto()),
		module:  "staking",
		events: append(events, event("delegate", "validator", validator, "delegator", delegator,
			"amount", amount.String(), "new_shares", a.fraction(amount.amount))),
	}
}

func (a *app) vote(voter string) message {
	proposal, option := 900+a.random.Uint64N(5), 1+a.random.Uint64N(4)
	weighted := fmt.Sprintf(`[{"option":%d,"weight":"1.000000000000000000"}]`, option)
	return message{
		typeURL: "/cosmos.gov.v1.MsgVote",
		value:   proto{}.number(1, proposal).text(2, voter).number(3, option),
		module:  "gov",
		events:  []abci.Event{event("proposal_vote", "voter", voter, "option", weighted, "proposal_id", decimal(proposal))},
	}
}

type channel struct {
	id, counterparty, connection, escrow string
	sequence                             uint64
}

func newChannels() (channels []channel) {
	for i := range uint64(10) {
		id := "channel-" + decimal(140+i)
		escrow := moduleAddress("ics20-1\x00transfer/" + id)
		channels = append(channels, channel{id, "channel-" + decimal(i), "connection-" + decimal(250+i), escrow, 0})
	}
	return channels
}

// transfer has the events of ibc-go 10.
func (a *app) transfer(from string) message {
	channel, to := pick(a.random, a.channels), address("osmo", a.random.bytes(20))
	channel.sequence++
	amount := coin{a.random.amount(), stakingDenom}
	timeout := uint64(genesisTime.Add(24*time.Hour).UnixNano()) + a.random.Uint64N(uint64(time.Hour))
	data := fmt.Appendf(nil, `{"denom":%q,"amount":"%d","sender":%q,"receiver":%q}`, amount.denom, amount.amount, from, to)
	return message{
		typeURL: "/ibc.applications.transfer.v1.MsgTransfer",
		value: proto{}.text(1, "transfer").text(2, channel.id).bytes(3, amount.proto()).
			text(4, from).text(5, to).number(7, timeout),
		response: proto{}.number(1, channel.sequence),
		events: append(sent(from, channel.escrow, amount),
			event("send_packet", "packet_data_hex", hex.EncodeToString(data),
				"packet_timeout_height", "0-0", "packet_timeout_timestamp", decimal(timeout),
				"packet_sequence", decimal(channel.sequence),
				"packet_src_port", "transfer", "packet_src_channel", channel.id,
				"packet_dst_port", "transfer", "packet_dst_channel", channel.counterparty,
				"packet_channel_ordering", "ORDER_UNORDERED",
				"packet_connection", channel.connection, "connection_id", channel.connection),
			event("message", "module", "ibc_channel"),
			event("ibc_transfer", "sender", from, "receiver", to, "denom", amount.denom, "amount", decimal(amount.amount), "memo", ""),
			event("message", "module", "transfer")),
	}
}
