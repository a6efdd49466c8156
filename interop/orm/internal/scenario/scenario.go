// Package scenario plays seeded operations against one release of the ORM, and prints each with
// its outcome and the bytes that it changed.
package scenario

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand"
	"os"
	"slices"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

const (
	// File is read from the working directory.
	File = "tables.proto"
	// FileID takes two bytes as a varint.
	FileID = 130
	steps  = 1200
)

// Prefix is the module's.
var Prefix = []byte{0x07, 0xff}

// Table is what both releases' tables can do.
type Table interface {
	Insert(context.Context, proto.Message) error
	Update(context.Context, proto.Message) error
	Save(context.Context, proto.Message) error
	Delete(context.Context, proto.Message) error
}

// Iterator is what both releases' stores are listed by.
type Iterator interface {
	Valid() bool
	Next()
	Key() []byte
	Value() []byte
	Close() error
}

// Release is one ORM over an empty store.
type Release struct {
	Context context.Context
	Table   func(proto.Message) Table
	Entries func() Iterator
	// Outcome names an error that a constraint gave.
	Outcome func(error) string
	// NeedsKeyTimes is for a release that panics on an unset time in a primary key.
	NeedsKeyTimes bool
}

// Must ends the program on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Register compiles File against the linked ORM's own options, and makes its messages known.
func Register() protoreflect.FileDescriptor {
	linked := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{linked, &protocompile.SourceResolver{}}}
	definition := protodesc.ToFileDescriptorProto(Must(compiler.Compile(context.Background(), File))[0])
	// Through bytes, so that the options get the ORM's generated types.
	Must(0, proto.Unmarshal(Must(proto.Marshal(definition)), definition))
	file := Must(protodesc.NewFile(definition, protoregistry.GlobalFiles))
	Must(0, protoregistry.GlobalFiles.RegisterFile(file))
	for i := range file.Messages().Len() {
		Must(0, protoregistry.GlobalTypes.RegisterMessage(dynamicpb.NewMessageType(file.Messages().Get(i))))
	}
	return file
}

// Play prints the scenario to standard output.
func Play(file protoreflect.FileDescriptor, release Release) {
	out := bufio.NewWriter(os.Stdout)
	random := rand.New(rand.NewSource(7))
	written := map[protoreflect.Name][]proto.Message{}
	before := map[string]string{}
	for range steps {
		descriptor := file.Messages().Get(random.Intn(file.Messages().Len()))
		name := descriptor.Name()
		row := randomMessage(random, descriptor, 2)
		if earlier := written[name]; len(earlier) > 0 && random.Intn(2) == 0 {
			row = vary(random, pick(random, earlier...), row)
		}
		if release.NeedsKeyTimes && name == "Keyed" {
			row.ProtoReflect().Mutable(descriptor.Fields().ByName("time"))
			row.ProtoReflect().Mutable(descriptor.Fields().ByName("span"))
		}
		table := release.Table(row)
		verb := pick(random, "insert", "insert", "update", "save", "save", "delete")
		if name == "Settings" && verb != "delete" {
			verb = "save"
		}
		operation := map[string]func(context.Context, proto.Message) error{
			"insert": table.Insert, "update": table.Update, "save": table.Save, "delete": table.Delete,
		}[verb]

		given := Must(proto.MarshalOptions{Deterministic: true}.Marshal(row))
		outcome := "ok"
		if err := operation(release.Context, row); err != nil {
			outcome = release.Outcome(err)
		} else if verb != "delete" {
			written[name] = append(written[name], row)
		}
		fmt.Fprintf(out, "%s %s %x %s\n", verb, name, given, outcome)
		after := contents(release.Entries())
		printChanges(out, before, after)
		before = after
	}
	Must(0, out.Flush())
}

func contents(entries Iterator) map[string]string {
	all := map[string]string{}
	for ; entries.Valid(); entries.Next() {
		all[hex.EncodeToString(entries.Key())] = hex.EncodeToString(entries.Value())
	}
	return Must(all, entries.Close())
}

func printChanges(out *bufio.Writer, before, after map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, stays := after[key]; !stays {
			fmt.Fprintf(out, "- %s\n", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, had := before[key]; !had || old != after[key] {
			fmt.Fprintf(out, "+ %s %s\n", key, after[key])
		}
	}
}
