package main

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// The application. All that it does follows from the height.

func transactions(height int64) (all []tx) {
	for index := range height % 4 {
		all = append(all, fmt.Appendf(nil, "%d/%d", height, index))
	}
	// It takes three parts.
	if height%10 == 7 {
		all = append(all, tx(strings.Repeat(fmt.Sprintf("%08d", height), 20_000)))
	}
	return all
}

func results(height int64) (all []*txResult) {
	for index := range int64(len(transactions(height))) {
		result := &txResult{GasWanted: 1000 + height, GasUsed: index, Events: events("fee", height)}
		switch {
		case height%8 == 5:
			// It serializes to nothing.
			result = &txResult{}
		case index == 1:
			result.Code, result.Codespace, result.Log, result.GasWanted = 11, "sdk", "out of gas", -1
		default:
			result.Data, result.Info = fmt.Append(nil, height), "unhashed"
			result.Events = append(result.Events, events("sent", height)...)
		}
		all = append(all, result)
	}
	return all
}

// ownEvents are a block's events from before and after its transactions. Some blocks have neither.
func ownEvents(height int64) (begin, end []event) {
	if height%3 != 0 {
		begin = events("begin", height)
	}
	if height%3 == 1 {
		end = events("end", height)
	}
	return begin, end
}

// changesParams says whether the results also have the field for new consensus parameters.
func changesParams(height int64) bool { return height%7 == 2 }

// updatesValidator says whether the results also have a validator's update.
func updatesValidator(height int64) bool { return height%8 == 1 }

func events(kind string, height int64) []event {
	return []event{{Type: kind, Attributes: []attribute{pair("at", fmt.Sprint(height))}}}
}

func pair(key, value string) (made attribute) {
	assign(&made.Key, key)
	assign(&made.Value, value)
	return made
}

// Attributes are bytes in 0.34, and text after it.
func assign[T string | []byte](to *T, text string) { *to = T(text) }

func (n *node) appHash(height int64) []byte {
	if n.noAppHash {
		return nil
	}
	hash := sha256.Sum256(fmt.Append(nil, height))
	return hash[:]
}
