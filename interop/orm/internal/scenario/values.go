package scenario

import (
	"bytes"
	"math"
	"math/rand"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func pick[T any](random *rand.Rand, choices ...T) T {
	return choices[random.Intn(len(choices))]
}

// edge gives a number of at most so many bits, at or just below a change of length in some codec.
func edge(random *rand.Rand, bits int) uint64 {
	number := uint64(1)<<pick(random, 0, 1, 7, 14, 22, 30, 31, 32, 46, 63, 64) - uint64(random.Intn(2))
	if random.Intn(4) == 0 {
		number = random.Uint64()
	}
	return number & (math.MaxUint64 >> (64 - bits))
}

func randomMessage(random *rand.Rand, descriptor protoreflect.MessageDescriptor, depth int) proto.Message {
	message := dynamicpb.NewMessage(descriptor)
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		switch {
		case random.Intn(8) == 0, field.Name() == "id" && descriptor.Name() == "Indexed":
		case field.IsMap():
			for range random.Intn(3*depth + 1) {
				key := randomValue(random, field.MapKey(), depth).MapKey()
				message.Mutable(field).Map().Set(key, randomValue(random, field.MapValue(), depth))
			}
		case field.IsList():
			for range random.Intn(3) {
				message.Mutable(field).List().Append(randomValue(random, field, depth))
			}
		default:
			message.Set(field, randomValue(random, field, depth))
		}
	}
	return message
}

// vary gives an earlier row with a few fields of another, so that keys and indexes collide.
func vary(random *rand.Rand, earlier, other proto.Message) proto.Message {
	row := proto.Clone(earlier).ProtoReflect()
	fields := row.Descriptor().Fields()
	for range random.Intn(4) {
		field := fields.Get(pick(random, 0, random.Intn(fields.Len())))
		row.Clear(field)
		if other.ProtoReflect().Has(field) {
			row.Set(field, other.ProtoReflect().Get(field))
		}
	}
	return row.Interface()
}

func randomValue(random *rand.Rand, field protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf(pick(random, "", "a", "ab", "abc", "b", "żółć", "a/b", "😀"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf(bytes.Repeat([]byte{pick[byte](random, 0, 1, 0xff)}, pick(random, 0, 1, 20, 127, 128, 300)))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(random.Intn(2) == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(pick[protoreflect.EnumNumber](random, 0, 1, 300, -3))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(uint32(edge(random, 32)))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOf(edge(random, 64))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOf(int32(edge(random, 32)))
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return protoreflect.ValueOf(int64(edge(random, 64)))
	}
	var message proto.Message
	nanos := pick[int32](random, 0, 0, 5, 1<<24, 500_000_000, 999_999_999)
	switch field.Message().Name() {
	case "Timestamp":
		seconds := pick[int64](random, -62135596800, -1, 0, 1700000000, 253402300799)
		message = &timestamppb.Timestamp{Seconds: seconds, Nanos: nanos}
	case "Duration":
		seconds := pick[int64](random, -315576000000, -1, 0, 90, 315576000000)
		if seconds < 0 {
			nanos = -nanos
		}
		message = &durationpb.Duration{Seconds: seconds, Nanos: nanos}
	default:
		message = randomMessage(random, field.Message(), depth-1)
	}
	return protoreflect.ValueOf(message.ProtoReflect())
}
