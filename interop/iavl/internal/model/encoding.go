package model

import (
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a protobuf message under construction.
type message []byte

// uint leaves out a zero, as proto3 does.
func (m message) uint(field protowire.Number, n uint64) message {
	if n == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), n)
}

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(value))
}

func packAny(typeName string, value message) message {
	return message{}.text(1, "/"+typeName).bytes(2, value)
}

func key(prefix byte, parts ...[]byte) []byte {
	return append([]byte{prefix}, slices.Concat(parts...)...)
}

func lengthPrefixed(address []byte) []byte {
	return key(byte(len(address)), address)
}

func be64(n uint64) []byte {
	return binary.BigEndian.AppendUint64(nil, n)
}
